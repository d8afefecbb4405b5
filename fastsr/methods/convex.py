"""The convex baselines, all solved by iteratively reweighted least squares."""

from dataclasses import dataclass

import numpy as np
from numpy import ndarray

from fastsr.methods.parameters import (
    Parameters,
    amount,
    count,
    input_noise,
    internal,
    one_of,
    positive,
    power_law,
)
from fastsr.methods.problem import Problem
from fastsr.optim.data_term import DataTerm
from fastsr.optim.irls import absolute_majoriser
from fastsr.optim.priors.differences import Differences, step
from fastsr.optim.priors.filter_bank import channel_factors
from fastsr.optim.priors.potentials import Prior
from fastsr.optim.reconstruct import Quadratic, Reconstruction, reconstruct
from fastsr.scene.scene import Scene
from fastsr_kernels.priors import ABSOLUTE, HUBER, QUADRATIC
from fastsr_kernels.stencil import OFFSETS

_CURVE = np.array([1, -2, 1])
SECOND_DIFFERENCES = Differences(_CURVE[:, None], _CURVE[None], np.diag(_CURVE) / 2, np.diag(_CURVE)[::-1] / 2)
# The Laplacian alone leaves the image free to grow without bound past the view's edge, so faint slopes tie it down.
LAPLACIAN = Differences(np.array([[0, -1, 0], [-1, 4, -1], [0, -1, 0]]) / 4, step(1, 0) / 32, step(0, 1) / 32)


@dataclass(frozen=True, kw_only=True)
class GMRF(Parameters):
    """Minimises |A x - y|² + weight * sum of (x - the mean of its four neighbours)². Hardie et al., 1997.

    Attributes:
        weight: Of the prior.
        steps: Of conjugate gradients.
    """

    weight: float | None = amount()
    steps: int = count(40)

    def prepare(self, scene: Scene) -> tuple["GMRF", Scene]:
        return self._filled(weight=power_law(scene, 1.3, 2, 1.4, 0.3)), scene

    def solve(self, problem: Problem) -> Reconstruction:
        scene = problem.scene
        weight = scene.request.strength * internal(self.weight, scene)
        return _reweighted(
            problem, Prior(LAPLACIAN, QUADRATIC, 1, weight, channel_factors(scene.colour.energies)), 1, self.steps
        )


@dataclass(frozen=True, kw_only=True)
class HMRF(Parameters):
    """Minimises |A x - y|² + weight * sum of Huber's function of four second differences. Schultz and Stevenson, 1996.

    Attributes:
        weight: Of the prior.
        threshold: T, above which a difference costs in proportion to its size rather than its square.
        rounds: Of reweighting.
        steps: Of conjugate gradients, in each round.
    """

    weight: float | None = amount()
    threshold: float | None = positive()
    rounds: int = count(6)
    steps: int = count(10)

    def prepare(self, scene: Scene) -> tuple["HMRF", Scene]:
        filled = self._filled(threshold=0.3 * input_noise(scene))
        slope = input_noise(scene) * power_law(scene, 0.14, 0.85, 0, 0.2)
        return filled._filled(weight=slope / internal(filled.threshold, scene)), scene

    def solve(self, problem: Problem) -> Reconstruction:
        scene = problem.scene
        weight, threshold = scene.request.strength * internal(self.weight, scene), internal(self.threshold, scene, 1)
        prior = Prior(SECOND_DIFFERENCES, HUBER, threshold, weight, channel_factors(scene.colour.energies))
        return _reweighted(problem, prior, self.rounds, self.steps)


@dataclass(frozen=True, kw_only=True)
class BTV(Parameters):
    """Minimises |A x - y|₁ + weight * sum of alpha^(|l| + |m|) * |x - x shifted by (l, m)|₁. Farsiu et al., 2004.

    Attributes:
        weight: Of the prior, in which each pair of pixels counts once.
        alpha: How a pair's weight falls with its distance.
        radius: The longest shift along each axis.
        softness: Both norms take |d| as sqrt(d² + softness²).
        rounds: Of reweighting.
        steps: Of conjugate gradients, in each round.
    """

    weight: float | None = amount()
    alpha: float = positive(0.6, most=1)
    radius: int = one_of(2, 1)
    softness: float | None = positive()
    rounds: int = count(6)
    steps: int = count(10)

    def prepare(self, scene: Scene) -> tuple["BTV", Scene]:
        return self._filled(weight=power_law(scene, 0.12, 0.9, -0.2, 0.5), softness=input_noise(scene)), scene

    def solve(self, problem: Problem) -> Reconstruction:
        scene = problem.scene
        pairs, distances = bilateral_differences(self.radius)
        weights = scene.request.strength * internal(self.weight, scene) * self.alpha**distances
        softness = internal(self.softness, scene, 1)
        prior = Prior(pairs, ABSOLUTE, softness, weights, channel_factors(scene.colour.energies))
        return _reweighted(problem, prior, self.rounds, self.steps, softness)


def bilateral_differences(radius: int) -> tuple[Differences, ndarray]:
    """Between each pair of pixels within `radius` along both axes, and how many steps lie between them."""
    shifts = [shift for shift in OFFSETS[1:] if np.abs(shift).max() <= radius]
    return Differences(*(step(*shift) for shift in shifts)), np.abs(shifts).sum(1)


def _reweighted(
    problem: Problem, prior: Prior, rounds: int, steps: int, softness: float | None = None
) -> Reconstruction:
    """IRLS. The misfit is L1 if it is given a `softness`."""

    def update(data: DataTerm, image: ndarray, predicted: ndarray | None, _: int) -> DataTerm:
        if softness is None:
            return data
        return absolute_majoriser(data, data.predict(image, predicted), problem.burst.weights, softness)

    def majoriser(_: DataTerm, image: ndarray, __: int) -> Quadratic:
        return Quadratic(prior.factors, prior.stencil(image))

    return reconstruct(problem.data_term(), majoriser, [steps] * rounds, update=update)
