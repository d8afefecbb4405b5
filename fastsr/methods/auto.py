"""The default method: a fitted edge-aware prior, and a variance for each sample."""

import math
from dataclasses import dataclass, replace
from functools import partial
from typing import ClassVar

import numpy as np
from numpy import ndarray

from fastsr.methods.linear_light import as_if_blurred_after_the_curve
from fastsr.methods.problem import Problem
from fastsr.model.filters import squared_slopes
from fastsr.optim.data_term import DataTerm, predict
from fastsr.optim.priors.filter_bank import FilterBank, channel_factors
from fastsr.optim.reconstruct import Quadratic, Reconstruction, reconstruct
from fastsr.optim.weights import weigh_against_estimate, weigh_against_reference
from fastsr.scene.scene import Scene
from fastsr_kernels.tikhonov import add_tikhonov

_FAINT, _CHROMA_EFFORT = 0.25, 0.4  # of luma's slope energy, and of its steps
_SETTLED = 8e-4  # fall in cost per pixel at x2, in noise variances, under which a CG step is the round's last


@dataclass(frozen=True)
class Auto:
    deblurs: ClassVar = True

    def prepare(self, scene: Scene) -> tuple["Auto", Scene]:
        return self, scene

    def solve(self, problem: Problem) -> Reconstruction:
        scene, burst = problem.scene, problem.burst
        noise = scene.noise.sigma
        first = weigh_against_reference(burst, problem.grid, noise, scene.blur)
        agreement = np.sqrt(np.sqrt(first / np.maximum(burst.weights, 1e-9)))
        prior = FilterBank(noise, scene.density, scene.blur.width, problem.grid.zoom)
        factors = np.float32(scene.request.strength) * channel_factors(scene.colour.energies)
        effort = 2 if scene.motion.flow else 1
        tolerance = _SETTLED * (noise / effort) ** 2 * min(4 / math.prod(problem.grid.scale), 1) ** 2

        def update(data: DataTerm, image: ndarray, n: int) -> DataTerm:
            nonlocal problem
            if not n:
                return data
            problem = problem.refine_flow(image)
            burst, operator = problem.burst, problem.operator
            predicted = predict(operator, burst, image)
            if scene.transfer:
                burst = replace(burst, planes=as_if_blurred_after_the_curve(burst, operator, image, scene.transfer))
            burst = burst.imputed(predicted)
            slopes = squared_slopes(predicted, predicted[0] != 0) * np.float32(2 * (scene.noise.jitter / noise) ** 2)
            return DataTerm(operator, burst, weigh_against_estimate(burst, predicted, noise) * agreement / (1 + slopes))

        def majoriser(data: DataTerm, image: ndarray, n: int) -> Quadratic:
            stencil = prior.stencil(image, n, data.coverage)
            add_tikhonov(data.coverage, 0.4 * scene.density, 0.004, 0.5 * min(scene.noise.jitter**2, 0.02), stencil)
            return Quadratic(
                factors, stencil, None, partial(prior.preconditioner, stencil, round=n, coverage=data.coverage)
            )

        steps = [effort * count for count in prior.steps]
        data = problem.data_term(first)
        return reconstruct(data, majoriser, steps, update=update, tolerance=tolerance, groups=_plane_groups(problem))


def _plane_groups(problem: Problem) -> list[tuple[slice, float]]:
    """Planes that are solved together, and their share of the CG steps. Faint chroma is smooth, and settles early."""
    energies = problem.scene.colour.energies
    if len(energies) == 1 or problem.burst.mosaic is not None or energies[1] > _FAINT * energies[0]:
        return [(slice(None), 1)]
    return [(slice(1), 1), (slice(1, None), _CHROMA_EFFORT)]
