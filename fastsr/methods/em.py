"""Ma, Liao, Tao, Xu, Jia and Wu, "Handling Motion Blur in Multi-Frame Super-Resolution", CVPR 2015."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy import ndarray

from fastsr.estimate.shake import refine as shake
from fastsr.estimate.shake.pilot import ShakenPilot
from fastsr.estimate.shake.regions import kernel_windows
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
from fastsr.methods.sharpness import relative_sharpness
from fastsr.model.enlargement import Enlargement
from fastsr.model.geometry import Grid
from fastsr.optim.data_term import DataTerm, predict
from fastsr.optim.irls import absolute_majoriser
from fastsr.optim.priors.differences import Differences
from fastsr.optim.priors.filter_bank import channel_factors
from fastsr.optim.reconstruct import Quadratic, Reconstruction, minimise, rms_change
from fastsr.optim.weights import weigh_against_reference
from fastsr.scene.scene import Scene
from fastsr_kernels.misfit import expectation
from fastsr_kernels.priors import ABSOLUTE, shrink, weigh

_KNEE = 0.2  # of the span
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

    def prepare(self, scene: Scene) -> tuple["EM", Scene]:
        noise, contrast = input_noise(scene), scene.sensor.unit
        filled = self._filled(data_weight=1 / noise, softness=noise, span=contrast, delta=contrast)
        last_delta = internal(filled.delta, scene) * self.decay ** (self.rounds - 1)
        mu = power_law(scene, 0.3, 0.8, -0.2, 0.5)
        filled = filled._filled(eta=mu * internal(filled.data_weight, scene) * last_delta)
        return filled, filled._refine(scene) if self.refinements and len(scene.used) > 1 else scene

    def solve(self, problem: Problem) -> Reconstruction:
        (image, mask), changes = _start(problem), []
        sharpness = relative_sharpness(problem.burst, problem.grid, problem.scene.noise.sigma)
        for stage in range(self.rounds):
            before, problem = image.copy(), problem.refine_flow(image) if stage else problem
            predicted = predict(problem.operator, problem.burst, image)
            mask = self._expected(problem, predicted, sharpness) if stage else mask
            self._maximise(problem, image, predicted, mask, stage)
            changes.append(rms_change(image, before))
        return Reconstruction(image, problem.data_term(problem.burst.weights * mask), tuple(changes))

    def _refine(self, scene: Scene) -> Scene:
        """The paper's whole alternation, on sample windows: the image, the mask, then the kernels and the motion."""
        scene, margin = shake.with_room(scene, min(self.refinements, 3))
        windows = kernel_windows(scene)
        images: list[ndarray | None] = [None] * len(windows)
        for stage in range(self.refinements):
            pilots = []
            for n, window in enumerate(windows):
                images[n], pilot = self._pilot(Problem.prepare(scene, window.padded(margin)), window, images[n], stage)
                pilots.append(pilot)
            scene = shake.refine_shake(scene, pilots, self.kernel_smoothness, 1)
        return scene

    def _pilot(self, problem: Problem, window: Grid, image: ndarray | None, stage: int) -> tuple[ndarray, ShakenPilot]:
        """One round on from `image`, with the weights that make a least-squares step one of IRLS on Huber's loss.

        Until a frame's kernel is right, the mask drops the very edges that show it. So the kernels do without it.
        """
        burst, luma, knee = problem.burst, problem.burst.luma, _KNEE * internal(self.span, problem.scene, 1)
        scene, plain = problem.scene, problem.data_term()
        image = plain.average() if image is None else image
        predicted, mask = plain.predict(image), np.ones_like(burst.weights)
        if stage:
            mask = self._expected(problem, predicted, relative_sharpness(burst, problem.grid, scene.noise.sigma))
        predicted = plain.predict(image, self._maximise(problem, image, predicted, mask, min(stage, self.rounds - 1)))
        weights = 2 * knee * absolute_majoriser(plain, predicted, burst.weights, knee).weights
        data = DataTerm(problem.operator, luma, weights * (luma.weights > 0))
        prior, known = Quadratic(np.zeros(1)), predicted[:1] if burst.mosaic is None else None
        return image, ShakenPilot(window, data, prior, burst.luma_of(image), scene.psf, luma.warp, known=known)

    def _expected(self, problem: Problem, predicted: ndarray, sharpness: ndarray) -> ndarray:
        """The E step: Eq. 14, or Eq. 27 if `hard`."""
        scene, burst = problem.scene, problem.burst
        data_weight, mask = internal(self.data_weight, scene, -1), np.empty_like(burst.weights)
        log_c = 0 if self.hard else np.log(2 / (data_weight * internal(self.span, scene, 1)))
        odds, gamma = float(self.gamma * self.beta - log_c), float(self.gamma)
        expectation(burst.planes, predicted, burst.weights, sharpness, odds, data_weight, gamma, bool(self.hard), mask)
        return mask

    def _maximise(
        self, problem: Problem, image: ndarray, predicted: ndarray | None, mask: ndarray, stage: int
    ) -> ndarray | None:
        """The M step, in place: Eq. 21, then Eq. 20 by turns with its weights. It passes on A x as `minimise` does."""
        scene, softness = problem.scene, internal(self.softness, problem.scene, 1)
        weights, delta = problem.burst.weights * mask**2, internal(self.delta, scene, 1) * self.decay**stage
        mu = scene.request.strength * internal(self.eta, scene) / (internal(self.data_weight, scene, -1) * delta)
        factors = channel_factors(scene.colour.energies)
        shares = np.repeat(factors / len(factors), 2)
        edges = _gradients(image)
        shrink(edges, shares, delta)
        mus = np.array([mu], np.float32)
        data, penalties = problem.data_term(), np.empty((1, *image.shape[1:]), np.float32)
        for _ in range(self.reweightings):
            predicted = data.predict(image, predicted)
            data = absolute_majoriser(data, predicted, weights, softness)
            weigh(_gradients(image) - edges, shares, GRADIENT.spans, mus, ABSOLUTE, softness, penalties)
            rhs = factors[:, None, None] * GRADIENT.transposed((penalties * edges).reshape(-1, 2, *image.shape[1:]))
            prior = Quadratic(factors, GRADIENT.normal_stencil(penalties.repeat(2, 0)), rhs)
            predicted = minimise(data, prior, image, predicted, self.steps)
        return predicted


def _start(problem: Problem) -> tuple[ndarray, ndarray]:
    """The first image and mask. A mask confirms itself, so this one comes from the reference, which holds no ghost."""
    burst, scene, grid = problem.burst, problem.scene, problem.grid
    mask = weigh_against_reference(burst, Enlargement(burst, grid).views(), scene.noise, scene.blur, grid.scale)[
        1
    ].inliers
    return problem.data_term(problem.burst.weights * mask).average(), mask


def _gradients(image: ndarray) -> ndarray:
    """(2 C, 1, H, W): both slopes of every plane, as the parts of one vector at each pixel."""
    return GRADIENT.apply(image).reshape(-1, 1, *image.shape[1:])
