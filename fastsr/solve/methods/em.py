"""Ma, Liao, Tao, Xu, Jia and Wu, "Handling Motion Blur in Multi-Frame Super-Resolution", CVPR 2015."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy import ndarray

from fastsr.estimate.shake import refine as shake
from fastsr.estimate.shake.pilot import ShakenPilot
from fastsr.model.operator import margin_for
from fastsr.model.shake import resized
from fastsr.scene.scene import Scene
from fastsr.solve.data_term import DataTerm, predict
from fastsr.solve.methods.convex import absolute_reweighted, change
from fastsr.solve.methods.parameters import (
    Parameters,
    amount,
    count,
    input_noise,
    internal,
    one_of,
    positive,
    power_law,
)
from fastsr.solve.methods.sharpness import relative_sharpness
from fastsr.solve.outliers import agreement_with_reference
from fastsr.solve.priors.differences import Differences
from fastsr.solve.priors.filter_bank import channel_factors
from fastsr.solve.problem import Problem, Solution
from fastsr_kernels.misfit import expectation
from fastsr_kernels.priors import ABSOLUTE, shrink, weigh

GRADIENT = Differences([[-1, 0], [1, 0]], [[-1, 1], [0, 0]])


@dataclass(frozen=True, kw_only=True)
class EM(Parameters):
    """Minimises data_weight * |E (A x - y)|₁ + eta * sum of min(|gradient x| / delta, 1), as delta falls.

    The mask E is each sample's chance of being useful, judged by its misfit and by its frame's sharpness there.

    Attributes:
        data_weight: Lambda, per unit of the input.
        eta: The prior's weight.
        delta: The first round's: steeper gradients are edges, which cost nothing more.
        decay: The factor by which delta falls in each round.
        gamma: How much a frame's relative blur counts against its samples.
        beta: With `gamma`, the prior log odds that a sample is useful: gamma * (beta - 1 / sharpness).
        hard: Keep or drop each sample (Eq. 27) rather than weigh it by its chance (Eq. 14).
        span: The range of levels, over which an outlier is uniform. By default, the picture's contrast.
        softness: The square root of epsilon: both norms take |d| as sqrt(d² + softness²).
        rounds: Of E step, shrinkage and M step.
        reweightings: In each M step.
        steps: Of conjugate gradients, after each reweighting.
        refinements: Rounds on sample windows, after each of which the kernels and the motion are fitted to the image.
        kernel_smoothness: The weight of a long kernel's squared gradient, against the misfit in noise variances.
    """

    data_weight: float | None = positive()
    eta: float | None = amount()
    delta: float | None = positive()
    decay: float = positive(0.7, most=1)
    gamma: float = amount(2.0)
    beta: float = amount(3.0)
    hard: bool = one_of(False, True)
    span: float | None = positive()
    softness: float | None = positive()
    rounds: int = count(3)
    reweightings: int = count(2)
    steps: int = count(10)
    refinements: int = count(2, least=0)
    kernel_smoothness: float = amount(300.0)

    @classmethod
    def paper(cls, white: float = 255) -> Self:
        """The settings with which the SupER benchmark runs the authors' code, for levels from 0 to `white`."""
        return cls(data_weight=6 / white, eta=0.1, softness=0.001**0.5 * white, span=white, refinements=3)

    def prepared(self, scene: Scene) -> tuple["EM", Scene]:
        noise, contrast = input_noise(scene), scene.exposure.unit
        filled = self._filled(data_weight=1 / noise, softness=noise, span=contrast, delta=contrast)
        last_delta = internal(filled.delta, scene) * self.decay ** (self.rounds - 1)
        mu = power_law(scene, 0.3, 0.8, -0.2, 0.5)
        filled = filled._filled(eta=mu * internal(filled.data_weight, scene) * last_delta)
        return filled, filled._refined(scene) if self.refinements and len(scene.used) > 1 else scene

    def solve(self, problem: Problem) -> Solution:
        (image, mask), changes = _start(problem), []
        sharpness = relative_sharpness(problem.burst, problem.grid, problem.scene.noise)
        for stage in range(self.rounds):
            before, problem = image.copy(), problem.with_flow_refined(image) if stage else problem
            predicted = predict(problem.operator, problem.burst, image)
            if stage:
                mask = self._expected(problem, predicted, sharpness)
            self._maximise(problem, image, predicted, mask, stage)
            changes.append(change(image, before, problem.scene))
        return Solution(image, problem.burst.valid * mask, problem, tuple(changes))

    def _refined(self, scene: Scene) -> Scene:
        """The paper's whole alternation, on sample windows: the image, the mask, then the kernels and the motion."""
        view, paths = scene.request.grid, shake.paths_of(scene)
        radius = paths.shape[1] // 2 + round(max(view.scale))  # room for a kernel to grow
        kernels = None if scene.request.psf_is_whole else resized(paths, radius)
        margin = margin_for(scene.psfs if kernels is None else [scene.psf]) + radius + 1
        grids = [window.padded(margin) for window in shake.enlarged(list(scene.samples), view)]
        images: list[ndarray | None] = [None] * len(grids)
        for stage in range(self.refinements):
            pilots = [self._pilot(Problem.cut(scene, g), image, stage) for g, image in zip(grids, images, strict=True)]
            refined, kernels = shake.refined_shake(scene, [*pilots], kernels, self.kernel_smoothness)
            scene = replace(refined, exposure=replace(refined.exposure, trust=scene.exposure.trust))
            images = [pilot.planes for pilot in pilots]
        return scene

    def _pilot(self, problem: Problem, image: ndarray | None, stage: int) -> "_Pilot":
        """One round on from `image`, with the weights that make a least-squares step one of IRLS on the masked L1."""
        burst, softness = problem.burst, internal(self.softness, problem.scene, 1)
        sharpness = relative_sharpness(burst, problem.grid, problem.scene.noise)
        image, mask = _start(problem) if image is None else (image, None)
        predicted = predict(problem.operator, burst, image)
        mask = self._expected(problem, predicted, sharpness) if mask is None else mask
        self._maximise(problem, image, predicted, mask, min(stage, self.rounds - 1))
        predicted = predict(problem.operator, burst, image)
        weights = burst.valid * self._expected(problem, predicted, sharpness) ** 2
        return _Pilot(problem, image, 2 * softness * absolute_reweighted(burst, predicted, weights, softness))

    def _expected(self, problem: Problem, predicted: ndarray, sharpness: ndarray) -> ndarray:
        """The E step: Eq. 14, or Eq. 27 if `hard`."""
        scene, burst = problem.scene, problem.burst
        data_weight, mask = internal(self.data_weight, scene, -1), np.empty_like(burst.valid)
        log_c = 0 if self.hard else np.log(2 / (data_weight * internal(self.span, scene, 1)))
        odds, gamma = float(self.gamma * self.beta - log_c), float(self.gamma)
        expectation(burst.planes, predicted, burst.valid, sharpness, odds, data_weight, gamma, bool(self.hard), mask)
        return mask

    def _maximise(self, problem: Problem, image: ndarray, predicted: ndarray, mask: ndarray, stage: int) -> None:
        """The M step, in place: Eq. 21, then Eq. 20 by turns with its weights."""
        scene, burst, softness = problem.scene, problem.burst, internal(self.softness, problem.scene, 1)
        weights, delta = burst.valid * mask**2, internal(self.delta, scene, 1) * self.decay**stage
        mu = scene.request.strength * internal(self.eta, scene) / (internal(self.data_weight, scene, -1) * delta)
        factors = channel_factors(scene.energies)
        shares = np.repeat(factors / len(factors), 2)
        edges = _gradients(image)
        shrink(edges, shares, delta)
        stiffness, amounts = np.empty((1, *image.shape[1:]), np.float32), np.array([mu], np.float32)
        for turn in range(self.reweightings):
            predicted = predict(problem.operator, burst, image) if turn else predicted
            weigh(_gradients(image) - edges, shares, GRADIENT.spans, amounts, ABSOLUTE, softness, stiffness)
            pull = factors[:, None, None] * GRADIENT.transposed((stiffness * edges).reshape(-1, 2, *image.shape[1:]))
            data = DataTerm(problem.operator, burst, absolute_reweighted(burst, predicted, weights, softness))
            data.minimise(image, GRADIENT.fold(stiffness.repeat(2, 0)), factors, self.steps, pull=pull)


class _Pilot(ShakenPilot):
    """A pilot whose image and weights are `em`'s own."""

    def __init__(self, problem: Problem, planes: ndarray, weights: ndarray) -> None:
        self.grid, self.operator, self.burst = problem.grid, problem.operator, problem.burst.luma
        self.planes, self.image = planes, problem.burst.luma_of(planes)
        self.motion, self.weights = self.burst.motion, weights * (self.burst.valid > 0)


def _start(problem: Problem) -> tuple[ndarray, ndarray]:
    """The first image and mask. A mask confirms itself, so this one comes from the reference, which holds no ghost."""
    burst = problem.burst
    weights = agreement_with_reference(burst, problem.grid, problem.scene.noise, problem.psfs)
    return DataTerm(problem.operator, burst, weights).average(), weights / (burst.valid + np.float32(1e-30))


def _gradients(image: ndarray) -> ndarray:
    """(2 C, 1, H, W): both slopes of every plane, as the parts of one vector at each pixel."""
    return GRADIENT.apply(image).reshape(-1, 1, *image.shape[1:])
