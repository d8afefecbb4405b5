"""The default method's data term, from round to round: flow, sample weights, bounds, and a frame to check against."""

from dataclasses import replace

import numpy as np
from numpy import ndarray

from fastsr.methods.linear_light import as_if_blurred_after_the_curve
from fastsr.methods.problem import Problem
from fastsr.model.enlargement import Enlargement
from fastsr.model.noise import Noise
from fastsr.optim.data_term import DataTerm, predict
from fastsr.optim.fallback import blended, failure
from fastsr.optim.reconstruct import Reconstruction
from fastsr.optim.weights import Weights, weigh_against_estimate, weigh_against_reference

_SETTLED = 0.002  # change in the share of inliers
_MEMORY = np.float32(0.25)  # the power at which the reference's weights last: an estimate confirms its own ghosts
_SPARE_FROM = 5  # frames


class Reweighting:
    """The weights are renewed before each of the first `rounds`, until they settle. `unit` multiplies them.

    A frame near the reference is left out until the last renewal, when the estimate is checked against both.
    """

    def __init__(self, problem: Problem, noise: Noise, unit: float, rounds: int) -> None:
        burst, grid, count = problem.burst, problem.grid, len(problem.burst.weights)
        self._failure: ndarray | None = None
        if problem.assembled:  # its weights are final
            self._problem, self._rounds, self.start = problem, 0, problem.data_term()
            self._weights = Weights(burst.weights, burst.weights, 1)
            return
        self._noise, self._rounds, self._enlargement = noise, rounds, Enlargement(burst, grid)
        self._held_out = [burst.reference + (2 if burst.reference < 2 else -2)] * (count >= _SPARE_FROM)
        self._witnesses = [burst.reference, *self._held_out]
        views = self._enlargement.views()
        self._enlarged = views[:, self._witnesses]
        burst, self._weights = weigh_against_reference(burst, views, noise, problem.scene.blur, grid.scale)
        self._problem, self._factors = replace(problem, burst=burst), np.float32(unit) * self._weights.inliers**_MEMORY
        self.start = self._problem.data_term(self._without_held_out(self._weights.precisions * np.float32(unit)))

    def update(self, data: DataTerm, image: ndarray, n: int) -> DataTerm:
        scene, renews = self._problem.scene, n < self._rounds
        if not n or not (renews or scene.transfer or self._problem.burst.censored):
            return data
        if renews:
            self._problem = self._problem.refine_flow(image)
        burst, operator = self._problem.burst, self._problem.operator
        predicted = predict(operator, burst, image)
        if scene.transfer:
            burst = replace(burst, planes=as_if_blurred_after_the_curve(burst, operator, image, scene.transfer))
        burst = burst.imputed(predicted)
        if not renews:
            return data.with_planes(burst.planes)

        predicted[:, predicted[0] == 0] = np.nan
        ours, before = predicted[:, self._witnesses], self._weights.kept
        self._weights = weigh_against_estimate(burst, predicted, self._noise, n)
        weights = self._weights.precisions * self._factors
        if n + 1 < self._rounds and (scene.motion.estimates_flow or abs(self._weights.kept - before) > _SETTLED):
            return DataTerm(operator, burst, self._without_held_out(weights))
        self._rounds = n
        self._failure = failure(burst.only(self._witnesses), ours, self._enlarged, self._noise, operator.grid)
        return DataTerm(operator, burst, weights)

    def checked(self, fit: Reconstruction) -> Reconstruction:
        """With the enlargement wherever the estimate failed."""
        fit = replace(fit, inliers=self._weights.inliers)
        if self._failure is None:
            return fit
        image, shares = blended(fit.image, self._enlargement.image(), self._failure)
        return replace(fit, image=image, fallback=shares)

    def _without_held_out(self, weights: ndarray) -> ndarray:
        weights[self._held_out] = 0
        return weights
