"""The default method: a fitted edge-aware prior, with outliers weighed out by EM."""

import math
from dataclasses import dataclass, replace

import numpy as np
from numpy import ndarray

from fastsr.scene.scene import Scene
from fastsr.solve.data_term import DataTerm, predict
from fastsr.solve.linear_light import as_if_blurred_after_the_curve
from fastsr.solve.outliers import agreement_with_estimate, agreement_with_reference
from fastsr.solve.priors.filter_bank import FilterBank, channel_factors
from fastsr.solve.priors.floor import Floor
from fastsr.solve.priors.guard import Guard
from fastsr.solve.problem import Problem, Solution

_CLEAN = 0.998  # share of the weight kept, above which a second look would find nothing
_ROUNDS_FOR_RINGS = 10  # extra, at most
_FAINT, _CHROMA_EFFORT = 0.25, 0.4  # of luma's slope energy, and of its steps
_SETTLED = 8e-4  # fall in cost per pixel at x2, in noise variances, under which a CG step is the round's last


@dataclass(frozen=True)
class Auto:
    """Rounds of: weigh each sample by its chance of being an inlier, fit the prior to the image so far, run CG."""

    def prepared(self, scene: Scene) -> tuple["Auto", Scene]:
        return self, scene

    def solve(self, problem: Problem) -> Solution:
        scene, usual = problem.scene, 1.0  # a typical sample's weight
        if scene.shot:
            problem, usual = replace(problem, burst=scene.shot.weighed(problem.burst)), scene.shot.least
        noise = scene.noise * usual**0.5
        weights = agreement_with_reference(problem.burst, problem.grid, noise, problem.psfs)
        looks = _second_looks(problem, weights)
        # The estimate can confirm its own ghosts, so the reference's verdict keeps a say.
        verdict = np.sqrt(np.sqrt(weights / np.maximum(problem.burst.valid, 1e-9))) if looks else 1
        data = DataTerm(problem.operator, problem.burst, weights)
        image, changes = data.average(), []
        floor, guard = Floor(scene, image), Guard(scene, image, usual)
        prior = FilterBank(noise, scene.density, scene.blur, problem.grid.zoom)
        factors = np.float32(scene.request.strength * scene.caution) * channel_factors(scene.energies)
        effort = 2 if scene.flow else 1  # patchy weights take more CG steps
        tolerance = _SETTLED * (noise / effort) ** 2 * min(4 / math.prod(problem.grid.scale), 1) ** 2

        for stage, steps in enumerate(prior.steps + prior.steps[-1:] * _ROUNDS_FOR_RINGS):
            if stage in looks:
                problem = problem.with_flow_refined(image)
                weights = agreement_with_estimate(problem.burst, predict(problem.operator, problem.burst, image), noise)
                weights *= verdict
                data = DataTerm(problem.operator, problem.burst, weights)
            if stage and scene.srgb:
                data = data.with_frames(as_if_blurred_after_the_curve(problem, image))
            stencil = prior.stencil(image, stage, data.coverage)
            guard.add_to(stencil, data.coverage)
            pull = floor.hold_up(image, stencil, factors)
            fallen = 0.0
            for planes, share in _plane_groups(problem):
                fallen += data.of_planes(planes).minimise(
                    image[planes],
                    stencil,
                    factors[planes],
                    math.ceil(share * effort * steps),
                    tolerance,
                    None if pull is None else pull[planes],
                    prior.preconditioner(stencil, factors[planes], stage, data.coverage),
                )
            changes.append((fallen / scene.density) ** 0.5 / noise)
            if stage + 1 >= len(prior.steps) and not floor.is_broken(image):
                break
        return Solution(floor.enforced(image), weights, problem, tuple(changes))


def _plane_groups(problem: Problem) -> list[tuple[slice, float]]:
    """Planes that are solved together, and their share of the CG steps. Faint chroma is smooth, and settles early."""
    energies = problem.scene.energies
    if len(energies) == 1 or problem.burst.mosaic or energies[1] > _FAINT * energies[0]:
        return [(slice(None), 1)]
    return [(slice(1), 1), (slice(1, None), _CHROMA_EFFORT)]


def _second_looks(problem: Problem, weights: ndarray) -> tuple[int, ...]:
    """The rounds before which the samples, and any flow, are judged again."""
    if problem.scene.flow:
        return 1, 2, 3
    return () if weights[:, ::4].sum() >= _CLEAN * problem.burst.valid[:, ::4].sum() else (1, 2)
