"""The multidimensional Lorentzian prior under graduated non-convexity, and its one-directional forerunner."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy import ndarray

from fastsr.methods.fuse import bilinear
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
from fastsr.optim.descent import GradientDescent
from fastsr.optim.priors.differences import Differences, step
from fastsr.optim.priors.filter_bank import channel_factors
from fastsr.optim.priors.potentials import Prior
from fastsr.optim.reconstruct import Reconstruction, rms_change
from fastsr.scene.scene import Scene
from fastsr_kernels.priors import LORENTZIAN

DIRECTIONS = {"down": (1, 0), "diagonal": (1, 1), "across": (0, 1), "antidiagonal": (1, -1)}
EDGES = Differences(*(step(*direction) for direction in DIRECTIONS.values()))  # Eq. 4

_HISTOGRAM_SIDE = 512  # output pixels
_PAPER_WHITE = 255


@dataclass(frozen=True, kw_only=True)
class _Lorentzian(Parameters):
    weight: float | None = amount()
    tau: float | None = positive()
    step: float | None = positive()
    momentum: float = amount(0.7, below=1)
    tolerance: float | None = amount()
    steps: int = count(20)

    def _descended(self, problem: Problem, differences: Differences, taus: Sequence[float]) -> Reconstruction:
        scene, burst = problem.scene, problem.burst
        weight = scene.request.strength * internal(self.weight, scene, 2)
        data = problem.data_term()
        descent = GradientDescent(data, self.step, self.momentum)
        image, changes = bilinear(burst, problem.grid), []
        for tau in taus:
            before, prior = (
                image.copy(),
                Prior(differences, LORENTZIAN, tau, weight, channel_factors(scene.colour.energies)),
            )
            descent.run(image, prior, self.steps, internal(self.tolerance, scene, 1))
            changes.append(rms_change(image, before))
        return Reconstruction(image, data, tuple(changes))


@dataclass(frozen=True, kw_only=True)
class MDL(_Lorentzian):
    """Minimises |A x - y|² + weight * sum of ln(1 + d² / tau²) over the first differences d in four directions.

    Gradient descent from the bilinear reference; each time that it settles, tau falls from `start` toward its target.

    Attributes:
        weight: Lambda, in the input's units squared.
        tau: The target: differences well above it count as edges.
        start: The first tau. By default twice the least half width of the edge images, or `headroom * tau` if larger.
        headroom: See `start`.
        bin_width: Of the edge images' histograms; by default 1/255 of the picture's contrast.
        decay: k, the factor by which tau falls.
        step: Beta. One that would diverge is cut to the longest safe one, which is also the default.
        momentum: Nesterov's; 0 is steepest descent.
        tolerance: Delta: a stage has settled once a step moves the image by less than this, rms.
        steps: The most in one stage.
    """

    start: float | None = positive()
    headroom: float = amount(4.0)
    bin_width: float | None = positive()
    decay: float = positive(0.8, most=0.999)

    @classmethod
    def paper(cls, white: float = _PAPER_WHITE, weight: float | None = None) -> Self:
        """The paper's settings, for levels from 0 to `white`. It gives no weight."""
        level = white / _PAPER_WHITE
        settings = {"tau": level, "tolerance": 0.005 * level, "bin_width": level}
        return cls(weight=weight, headroom=1, decay=0.9, step=0.1, momentum=0, steps=300, **settings)

    def prepare(self, scene: Scene) -> tuple["MDL", Scene]:
        noise = input_noise(scene)
        filled = self._filled(
            tau=noise * power_law(scene, 4.8, -0.8, -0.5, -0.15),
            tolerance=0.005 * noise,
            bin_width=scene.sensor.unit / _PAPER_WHITE,
        )
        tau, widths = internal(filled.tau, scene), _scene_half_widths(scene, internal(filled.bin_width, scene, 1))
        return filled._filled(
            weight=noise * max(tau * power_law(scene, 0.63, 0.83, -0.2, 0.43), 0.15 * noise),
            start=max(2 * widths.min() * scene.sensor.unit, self.headroom * tau),
        ), scene

    def solve(self, problem: Problem) -> Reconstruction:
        start, target = (internal(tau, problem.scene, 1) for tau in (self.start, self.tau))
        taus = [max(start, target)]
        while taus[-1] > target:
            taus.append(max(self.decay * taus[-1], target))
        return self._descended(problem, EDGES, taus)


@dataclass(frozen=True, kw_only=True)
class LBMAP(_Lorentzian):
    """`MDL`'s cost over one `direction` alone, descended at one tau. Cheng et al., 2007."""

    direction: str = one_of(*DIRECTIONS)
    momentum: float = amount(0.0, below=1)
    steps: int = count(100)

    def prepare(self, scene: Scene) -> tuple["LBMAP", Scene]:
        noise = input_noise(scene)
        filled = self._filled(tau=noise * power_law(scene, 4, -0.3, 0, 0), tolerance=0.02 * noise)
        return filled._filled(weight=noise * internal(filled.tau, scene) * power_law(scene, 0.7, 0.8, 0.5, 0.7)), scene

    def solve(self, problem: Problem) -> Reconstruction:
        edges = Differences(step(*DIRECTIONS[self.direction]))
        return self._descended(problem, edges, [internal(self.tau, problem.scene, 1)])


def half_widths(image: ndarray, bin_width: float) -> ndarray:
    """Eq. 6: for each edge image of an (H, W) picture, that of the Lorentzian whose peak is its histogram's."""
    bins = np.rint(EDGES.apply(image[None])[0, :, :-1, :-1] / bin_width)
    peaks = np.array([np.unique(each, return_counts=True)[1].max() / each.size for each in bins])
    return bin_width / (np.pi * peaks)


def _scene_half_widths(scene: Scene, bin_width: float) -> ndarray:
    """Of the middle of the bilinear start, with its channels averaged."""
    grid = scene.request.grid
    height, width = np.clip(grid.shape, 2, _HISTOGRAM_SIDE).tolist()
    middle = grid.window((grid.shape[0] - height) // 2, (grid.shape[1] - width) // 2, height, width)
    planes = bilinear(scene.only([scene.reference]).read(middle), middle)
    return half_widths(planes[0] / len(planes) ** 0.5, bin_width)
