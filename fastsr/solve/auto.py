"""The default method: a fitted edge-aware prior, with outliers weighed out by EM."""

from dataclasses import dataclass

import numpy as np

from fastsr.estimate.flow import refined_against
from fastsr.scene import Scene
from fastsr.solve.data_term import DataTerm, predict
from fastsr.solve.outliers import agreement_with_estimate, agreement_with_reference
from fastsr.solve.problem import Problem, Solution

Q = {"again": (1, 2)}
_CLEAN = 0.998  # share of the weight kept, above which a second look would find nothing


@dataclass(frozen=True)
class Auto:
    def prepared(self, scene: Scene) -> tuple["Auto", Scene]:
        return self, scene

    def solve(self, problem: Problem) -> Solution:
        scene, burst = problem.scene, problem.burst
        weights = agreement_with_reference(burst, problem.grid, scene.noise, problem.psfs)
        doubtful = weights.sum() < _CLEAN * burst.valid.sum()
        data = DataTerm(problem.operator, burst, weights)
        image = data.average()
        factors = scene.request.strength * (scene.energies[0] / scene.energies) ** 0.3
        for stage, steps in enumerate((8, 6, 6, 6)):
            if stage in Q["again"] and (doubtful or scene.model == "flow"):
                if scene.model == "flow":
                    problem = problem.moved(
                        refined_against(burst.luma, problem.operator, burst.luma_of(image), scene.noise)
                    )
                    burst = problem.burst
                weights = agreement_with_estimate(burst, predict(problem.operator, burst, image), scene.noise)
                data = DataTerm(problem.operator, burst, weights)
            data.minimise(image, _tv(image, scene.noise), factors, steps)
        return Solution(image, weights, problem)


def _tv(image: np.ndarray, noise: float) -> np.ndarray:
    down, right = np.diff(image, axis=1, append=image[:, -1:]), np.diff(image, axis=2, append=image[:, :, -1:])
    weight = 0.15 * noise / np.sqrt((down**2 + right**2).sum(0) + noise**2)
    stencil = np.zeros((13, *weight.shape), np.float32)
    stencil[1, :, :-1], stencil[5, :-1] = -weight[:, :-1], -weight[:-1]
    stencil[0] = -stencil[1] - stencil[5]
    stencil[0, 1:] -= stencil[5, :-1]
    stencil[0, :, 1:] -= stencil[1, :, :-1]
    return stencil
