"""Ma, Liao, Tao, Xu, Jia and Wu, "Handling Motion Blur in Multi-Frame Super-Resolution", CVPR 2015."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy import ndarray

from fastsr.burst import Burst
from fastsr.scene import Scene
from fastsr.solve.convex import absolute_misfit, change
from fastsr.solve.data_term import DataTerm, predict
from fastsr.solve.differences import Differences
from fastsr.solve.parameters import Parameters, amount, count, input_noise, internal, one_of, positive, power_law
from fastsr.solve.priors import plane_factors
from fastsr.solve.problem import Problem, Solution
from fastsr.solve.sharpness import relative_sharpness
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
        refinements: How often the kernels and the motion are fitted to the image.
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
        return filled, scene

    def solve(self, problem: Problem) -> Solution:
        scene, burst = problem.scene, problem.burst
        sharpness = relative_sharpness(burst, problem.grid, scene.noise)
        image, changes = DataTerm(problem.operator, burst, burst.valid).average(), []
        mask = np.ones_like(burst.valid)  # the start is too blurred to judge the samples by
        for stage in range(self.rounds):
            before, predicted = image.copy(), predict(problem.operator, burst, image)
            if stage:
                mask = self.expected_mask(scene, burst, predicted, sharpness)
            delta = internal(self.delta, scene, 1) * self.decay**stage
            self._maximise(problem, image, predicted, burst.valid * mask**2, delta)
            changes.append(change(image, before, scene))
        return Solution(image, burst.valid * mask, problem, tuple(changes))

    def expected_mask(self, scene: Scene, burst: Burst, predicted: ndarray, sharpness: ndarray) -> ndarray:
        """The E step: Eq. 14, or Eq. 27 if `hard`."""
        data_weight, mask = internal(self.data_weight, scene, -1), np.empty_like(burst.valid)
        log_c = 0 if self.hard else np.log(2 / (data_weight * internal(self.span, scene, 1)))
        odds, gamma = float(self.gamma * self.beta - log_c), float(self.gamma)
        expectation(burst.planes, predicted, burst.valid, sharpness, odds, data_weight, gamma, bool(self.hard), mask)
        return mask

    def _maximise(self, problem: Problem, image: ndarray, predicted: ndarray, weights: ndarray, delta: float) -> None:
        """The M step, in place: Eq. 21, then Eq. 20 by turns with its weights."""
        scene, softness = problem.scene, internal(self.softness, problem.scene, 1)
        mu = scene.request.strength * internal(self.eta, scene) / (internal(self.data_weight, scene, -1) * delta)
        factors = plane_factors(scene)
        shares = np.repeat(factors / len(factors), 2)
        edges = _gradients(image)
        shrink(edges, shares, delta)
        stiffness, amounts = np.empty((1, *image.shape[1:]), np.float32), np.array([mu], np.float32)
        for turn in range(self.reweightings):
            predicted = predict(problem.operator, problem.burst, image) if turn else predicted
            weigh(_gradients(image) - edges, shares, GRADIENT.spans, amounts, ABSOLUTE, softness, stiffness)
            pull = factors[:, None, None] * GRADIENT.transposed((stiffness * edges).reshape(-1, 2, *image.shape[1:]))
            data = absolute_misfit(problem, predicted, weights, softness)
            data.minimise(image, GRADIENT.fold(stiffness.repeat(2, 0)), factors, self.steps, pull=pull)


def _gradients(image: ndarray) -> ndarray:
    """(2 C, 1, H, W): both slopes of every plane, as the parts of one vector at each pixel."""
    return GRADIENT.apply(image).reshape(-1, 1, *image.shape[1:])
