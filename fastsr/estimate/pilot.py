"""A quick linear solve of a sample window: de-aliased but not deblurred, to measure everything else against."""

from functools import cached_property

import numpy as np
from numpy import ndarray

from fastsr.estimate.motion.alignment import Comparison
from fastsr.estimate.motion.flow import refined_against
from fastsr.estimate.noise import quiet_rms
from fastsr.estimate.pyramid import Level
from fastsr.model.arrays import aligned
from fastsr.model.blur import gaussian_psf
from fastsr.model.geometry import Grid, Shape, shifting
from fastsr.model.operator import Operator, margin_for
from fastsr.scene.scene import Scene
from fastsr.solve.data_term import DataTerm
from fastsr.solve.outliers import agreement_with_reference
from fastsr_kernels.membrane import add_membrane
from fastsr_kernels.stencil import OFFSETS

_NARROW_BLUR = 0.25  # low-res pixels: no camera is sharper
_STEPS, _CLOSER_STEPS = 8, 9
_SOFTER = 0.1  # the closer fit's prior
_LEAST_SHARE = 0.04  # of the noise, that must be left over to measure it by


class Pilot:
    def __init__(self, scene: Scene, window: Grid) -> None:
        scale = float(np.sqrt(np.prod(window.scale)))
        psfs = [gaussian_psf(max(_NARROW_BLUR * scale, 0.5))] * len(scene.used)
        self.window, self.margin = window, margin_for(psfs)
        self.grid = window.padded(self.margin).in_whole_vectors()
        whole = scene.cut(self.grid)
        self.burst = burst = whole.luma
        self.weights = agreement_with_reference(whole, self.grid, scene.noise) * (burst.valid > 0)
        self.operator = Operator(burst.motion, burst.frame_shape, self.grid, psfs)
        stiffness = min(0.3 * (scene.noise * scale) ** 2 / scene.energies[0], 10)
        self._stencil = membrane(self.grid.shape, stiffness + 1e-3)
        self._data = DataTerm(self.operator, burst, self.weights)
        self.image = self._data.average()
        self._data.minimise(self.image, self._stencil, np.ones(1), _STEPS)
        self.fused = self.operator.groups[0].blur.apply(self.image)
        self.motion = burst.motion
        if scene.model == "flow":
            self.motion = refined_against(burst, self.operator, self.image, scene.noise)

    @property
    def interior(self) -> ndarray:
        return self.fused[0, self.margin :, self.margin :][: self.window.shape[0], : self.window.shape[1]]

    @property
    def comparison(self) -> Comparison:
        level = Level(self.burst.planes[0], self.weights, shifting(self.burst.origins))
        return Comparison(level, self.fused, self.grid.matrix, self.margin - 1.5, self.motion.flow)

    @cached_property
    def leftover(self) -> float | None:
        """This pilot's squared residual over the noise's variance; None if the frames are too few to tell."""
        closest, share = _mean_squares(*self.closer_fit[:2])
        return share * self.misfit / closest if share > _LEAST_SHARE else None

    @cached_property
    def closer_fit(self) -> tuple[ndarray, ndarray, ndarray]:
        """Residuals, weights and predictions of the frames and of pure noise, fitted under a much softer prior.

        The pilot's own residual holds detail that its prior smoothed away. The noise shows what a fit leaves over.
        """
        frames = np.concatenate([self.burst.planes, self._unit_noise()])
        images = np.concatenate([self.image, 0 * self.image])
        self._data.with_frames(frames).minimise(images, self._stencil, np.full(2, _SOFTER), _CLOSER_STEPS)
        return self._compared(frames, images)

    def quiet_residual(self) -> float:
        """The rms residual of the quieter blocks of the frames next to the reference, with outliers left in."""
        residuals, _, predicted = self._compared(self.burst.planes, self.image)
        near = np.abs(np.arange(len(self.weights)) - self.burst.reference) == 1
        return quiet_rms(residuals[0, near], (self.burst.valid[near] > 0.1) & (predicted[0, near] != 0))

    @cached_property
    def misfit(self) -> float:
        """The mean squared residual."""
        return self._misfit_of(self.burst.planes, self.image)

    def _unit_noise(self) -> ndarray:
        return (np.random.default_rng(0).random(self.burst.planes.shape, np.float32) - 0.5) * 12**0.5

    def _compared(self, frames: ndarray, images: ndarray) -> tuple[ndarray, ndarray, ndarray]:
        predicted = self.operator.forward(images)
        return frames - predicted, self.weights * (predicted[-1] != 0), predicted

    def _misfit_of(self, frames: ndarray, image: ndarray) -> float:
        return _mean_squares(*self._compared(frames, image)[:2])[0]


def _mean_squares(residuals: ndarray, weights: ndarray) -> list[float]:
    total = float(weights.sum()) + 1e-9
    return [float(np.einsum("nij,nij,nij", weights, each, each)) / total + 1e-20 for each in residuals]


def membrane(shape: Shape, weight: float) -> ndarray:
    """The stencil of `weight` times the squared first differences, down and across."""
    stencil = aligned((len(OFFSETS), *shape))
    stencil[:] = 0
    add_membrane(np.zeros(shape, np.float32), 1.0, float(weight), stencil)
    return stencil
