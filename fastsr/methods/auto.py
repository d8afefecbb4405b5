"""The default method: a fitted edge-aware prior, and a variance for each sample.

It minimises `(A x - y)' W (A x - y) + R(x) + |gradient x|²_T` for x >= l, where W is the error model's, R is the filter
bank, and l is the lower bound. T stands for the error that all frames repeat, which more frames do not average away:
it grows with the coverage, so that sharpening stops where that error would be sharpened.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import ClassVar

import numpy as np
from numpy import ndarray

from fastsr.methods.back_projection import fitted_to_reference
from fastsr.methods.problem import Problem
from fastsr.methods.reweighting import Reweighting
from fastsr.optim.data_term import DataTerm
from fastsr.optim.flux import with_measured_flux
from fastsr.optim.priors.filter_bank import FilterBank, channel_factors
from fastsr.optim.priors.lower_bound import LowerBound
from fastsr.optim.reconstruct import Quadratic, Reconstruction, reconstruct
from fastsr.scene.scene import Scene
from fastsr_kernels.tikhonov import add_tikhonov

_FAINT, _CHROMA_EFFORT = 0.25, 0.4  # of luma's slope energy, and of its steps
_FLOW_EFFORT = 1.5  # the estimate must keep up with a changing flow
_SETTLED = 8e-4  # fall in cost per pixel at x2, in noise variances, under which a CG step is the round's last
_SPILL = 1.5  # a ratio of sigmas
_WIDEST_RATIO = 2.5  # of the whole error to the sensor's: bright stars must not set the noise of the sky
_MOST_JITTER = 0.16  # low-res pixels, that are taken to repeat
_THIN, _THIN_WEIGHT = 0.4, 0.003  # share of the mean coverage under which the prior was not fitted, and T's rise there
_BOUND_ROUNDS = 10  # more, at most, while the lower bound is broken


@dataclass(frozen=True)
class Auto:
    deblurs: ClassVar = True

    def prepare(self, scene: Scene) -> tuple["Auto", Scene]:
        return self, scene

    def solve(self, problem: Problem) -> Reconstruction:
        scene, grid = problem.scene, problem.grid
        sigma, noise = unit_error(scene), replace(scene.noise, sigma=_flat_sigma(scene))
        prior = FilterBank(sigma, scene.density, scene.blur.width, grid.zoom)
        factors = np.float32(scene.request.strength) * channel_factors(scene.colour.energies)
        jitter = min(noise.jitter, _MOST_JITTER)
        # The more the reference is favoured, the more of the jitter is flow's, whose finer errors do not repeat.
        zoom = max(grid.zoom / scene.frame_weights[scene.reference].item(), min(grid.zoom, 2))
        repeated = (jitter * zoom) ** 2 / 8
        effort = _FLOW_EFFORT if scene.motion.estimates_flow else 1
        reweighting = Reweighting(problem, noise, sigma**2, len(prior.steps))
        bound = LowerBound(
            problem.burst,
            grid,
            scene.noise.sigma * noise.dim**0.5,
            scene.blur.shaken[scene.reference] or scene.is_oversampled,
        )
        image = reweighting.start.average()

        def majoriser(data: DataTerm, image: ndarray, n: int) -> Quadratic:
            stencil = prior.stencil(image, n, data.coverage)
            add_tikhonov(data.coverage, _THIN * noise.dim * scene.density, _THIN_WEIGHT * noise.dim, repeated, stencil)
            rhs = bound.penalise(image, scene.density, stencil, factors) if n else None
            preconditioner = partial(prior.preconditioner, stencil, round=n, coverage=data.coverage)
            return Quadratic(factors, stencil, rhs, preconditioner)

        def steps() -> Iterator[int]:
            yield from (math.ceil(effort * count) for count in prior.steps)
            for _ in range(0 if scene.blur.varies else _BOUND_ROUNDS):  # with a blur for each frame, a round is dear
                if not bound.is_broken(image):
                    return
                yield prior.steps[-1]

        fit = reconstruct(
            reweighting.start,
            majoriser,
            steps(),
            update=reweighting.update,
            image=image,
            tolerance=_SETTLED * (sigma / effort) ** 2 * min(4 / math.prod(grid.scale), 1) ** 2,
            groups=_plane_groups(problem),
        )
        fit = reweighting.checked(fit)
        image = bound.project(fitted_to_reference(scene, fit.data.burst, grid, fit.image))
        if fit.inliers is not None and (light := bound.light(image)) is not None:
            image = with_measured_flux(image, light, fit.data, fit.inliers, scene.blur.margin)
        return replace(fit, image=image)


def unit_error(scene: Scene) -> float:
    """Of a sample whose weight is 1. It is that of the quietest parts, whose detail the prior must spare."""
    return _total_error(scene) * scene.noise.dim**0.5


def _total_error(scene: Scene) -> float:
    return min(scene.noise.total(scene.colour.energies.sum()), _WIDEST_RATIO * scene.noise.sigma)


def _flat_sigma(scene: Scene) -> float:
    """That of a sample on flat ground.

    Jitter that comes with many outliers is motion's, and stays on slopes. Else it is a codec's, and spills over.
    """
    return max(scene.noise.sigma, _total_error(scene) / min(1 + 3 * scene.noise.outliers, _SPILL))


def _plane_groups(problem: Problem) -> list[tuple[slice, float]]:
    """Planes that are solved together, and their share of the CG steps. Faint chroma is smooth, and settles early."""
    energies = problem.scene.colour.energies
    if len(energies) == 1 or problem.burst.mosaic is not None or energies[1] > _FAINT * energies[0]:
        return [(slice(None), 1)]
    return [(slice(1), 1), (slice(1, None), _CHROMA_EFFORT)]
