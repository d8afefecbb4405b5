"""The default method's data term, from round to round: flow, sample weights, bounds, and frames to check against."""

from dataclasses import replace
from functools import cached_property

import numpy as np
from numpy import ndarray

from fastsr.methods.problem import Problem
from fastsr.model.burst import Burst
from fastsr.model.enlargement import Enlargement
from fastsr.model.linear_light import as_if_blurred_after_the_curve
from fastsr.model.noise import Noise
from fastsr.model.operator import Operator
from fastsr.optim.censoring import imputed
from fastsr.optim.data_term import DataTerm, predict
from fastsr.optim.fallback import blended, failure
from fastsr.optim.reconstruct import Reconstruction
from fastsr.optim.weights import weigh_against_estimate, weigh_against_reference

_SETTLED = 0.004  # change in the share of inliers
_SPARE_FROM = 5  # frames


class Reweighting:
    """The weights are renewed before each of the first `rounds`, until they settle. A `variance` weighs 1.

    While they change, a frame near the reference is left out. The estimate is checked against that frame at the last
    renewal, and against the reference at the end.
    """

    def __init__(self, problem: Problem, noise: Noise, variance: float, rounds: int) -> None:
        burst, grid, reference = problem.burst, problem.grid, problem.burst.reference
        if problem.assembled:  # its weights are final
            self._problem, self._rounds, self.start = problem, 0, problem.data_term()
            return
        self._noise, self._enlargement = noise, Enlargement(burst, grid)
        self._unit = np.float32(variance) * problem.scene.frame_weights[:, None, None]
        self._falls_back = not problem.scene.blur.shaken[reference]  # a smeared enlargement is no safer
        has_spare = self._falls_back and len(burst.weights) >= _SPARE_FROM
        self._spare = [reference + (2 if reference < 2 else -2)] * has_spare
        views = self._enlargement.views()
        self._enlarged = views[:, [reference, *self._spare]]
        burst, self._first = weigh_against_reference(burst.imputed(views), views, noise, problem.scene.blur, grid.scale)
        self._problem, self._weights = replace(problem, burst=burst), self._first
        self._rounds, self._failures = rounds, list[ndarray]()
        self.start = self._data_term(problem.operator, burst, self._unit, 0, 1)

    def update(self, data: DataTerm, image: ndarray, known: ndarray | None, n: int) -> DataTerm:
        scene, renews = self._problem.scene, n < self._rounds
        if not n:
            return data
        if not (renews or scene.transfer):
            burst = self._problem.burst
            return imputed(data, burst, image, known) if burst.censored and n % 2 == 0 else data
        if renews:
            self._problem = self._problem.refine_flow(image)
        burst, operator = self._problem.burst, self._problem.operator
        predicted = known.copy() if known is not None and operator is data.operator else predict(operator, burst, image)
        if scene.transfer:
            burst = replace(burst, planes=as_if_blurred_after_the_curve(burst, operator, image, scene.transfer))
        burst = burst.imputed(predicted)
        if not renews:
            return data.with_planes(burst.planes)

        predicted[:, predicted[0] == 0] = np.nan
        unseen, before = predicted[:, self._spare], self._weights.kept
        self._weights = weigh_against_estimate(burst, predicted, self._noise, scene.blur, n)
        np.multiply(self._weights.precisions, self._lasting, out=self._weights.precisions)
        # A frame that is often seen to err also errs where that does not show.
        data = self._data_term(operator, burst, self._unit * self._weights.shares[:, None, None], n, before)
        if self._spare and n + 1 == self._rounds:
            self._failures += self._failure(burst.only(self._spare), unseen, self._enlarged[:, 1:])
        return data

    def checked(self, fit: Reconstruction) -> Reconstruction:
        """With the enlargement wherever the estimate failed."""
        if self._problem.assembled:
            return fit
        fit = replace(fit, inliers=self._weights.inliers)
        if not self._falls_back:
            return fit
        own, grid = fit.data.burst.only([fit.data.burst.reference]), self._problem.grid
        operator = Operator(own.warp, own.frame_shape, grid, self._problem.scene.blur[[fit.data.burst.reference]])
        predicted = predict(operator, own, fit.image)
        predicted[:, predicted[0] == 0] = np.nan
        if failures := self._failures + self._failure(own, predicted, self._enlarged[:, :1]):
            image, shares = blended(fit.image, self._enlargement.image(), np.max(failures, 0))
            return replace(fit, image=image, fallback=shares)
        return fit

    @cached_property
    def _lasting(self) -> ndarray:
        """What stays of the weights against the reference, since an estimate confirms its own ghosts."""
        return np.sqrt(np.sqrt(self._first.inliers))

    def _failure(self, frame: Burst, predicted: ndarray, enlarged: ndarray) -> list[ndarray]:
        """A caller who asks for a stronger prior accepts a looser fit."""
        looser = max(self._problem.scene.request.strength, 1)
        return failure(frame, predicted, enlarged, self._noise, self._problem.grid, looser)

    def _data_term(self, operator: Operator, burst: Burst, factors: ndarray, n: int, kept_before: float) -> DataTerm:
        weights = np.multiply(self._weights.precisions, factors, out=self._weights.precisions)
        if not self._problem.scene.motion.estimates_flow and abs(self._weights.kept - kept_before) < _SETTLED:
            self._rounds = n + 1
        if n + 1 < self._rounds:
            weights[self._spare] = 0
        return DataTerm(operator, burst, weights)
