"""A quick linear solve of a sample window: de-aliased but not deblurred, to measure everything else against."""

from functools import cache, cached_property

import numpy as np
from numpy import ndarray

from fastsr.estimate.motion.alignment import Comparison
from fastsr.estimate.motion.flow import refined_against
from fastsr.estimate.noise import quiet_rms
from fastsr.estimate.pyramid import Level
from fastsr.model.blur import gaussian_psf
from fastsr.model.geometry import Grid, shifting
from fastsr.model.operator import Operator, margin_for
from fastsr.scene.scene import Scene
from fastsr.solve.data_term import DataTerm
from fastsr.solve.outliers import agreement_with_reference

_NARROW_BLUR = 0.25  # low-res pixels: no camera is sharper
_STEPS, _CLOSER_STEPS, _CLOSER_ROUNDS = 8, 4, 3
_SOFTER = 0.1  # the closer fit's prior
_LEAST_SHARE = 0.04  # of the noise, that must be left over to measure it by


class Pilot:
    def __init__(self, scene: Scene, window: Grid) -> None:
        scale = window.zoom
        psfs = [gaussian_psf(max(_NARROW_BLUR * scale, 0.5))] * len(scene.used)
        self.window, self.margin = window, margin_for(psfs)
        self.grid = window.padded(self.margin).in_whole_vectors()
        whole = scene.cut(self.grid)
        self.burst = burst = whole.luma
        self.weights = agreement_with_reference(whole, self.grid, scene.noise) * (burst.valid > 0)
        self.operator = Operator(burst.motion, burst.frame_shape, self.grid, psfs)
        self._stiffness = min(0.3 * (scene.noise * scale) ** 2 / scene.energies[0], 10) + 1e-3
        self._data = DataTerm(self.operator, burst, self.weights)
        self.image = self._data.average()
        self._data.minimise(self.image, None, np.full(1, self._stiffness), _STEPS)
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
        closest, share = mean_squares(*self.closer_fit[:2])
        return share * self.misfit / closest if share > _LEAST_SHARE else None

    @cached_property
    def closer_fit(self) -> tuple[ndarray, ndarray, ndarray]:
        """Residuals, weights and predictions of the frames and of pure noise, fitted under a much softer prior.

        The pilot's own residual holds detail that its prior smoothed away. The noise shows what a fit leaves over.
        """
        frames = np.concatenate([self.burst.planes, self._unit_noise()])
        images = np.concatenate([self.image, 0 * self.image])
        data, misfit = self._data.with_frames(frames), self.misfit
        for _ in range(_CLOSER_ROUNDS):
            data.minimise(images, None, np.full(2, _SOFTER * self._stiffness), _CLOSER_STEPS)
            fit = self._compared(frames, images)
            earlier, misfit = misfit, mean_squares(fit[0][:1], fit[1])[0]
            if misfit > 0.6 * earlier:
                break
        return fit

    def quiet_residual(self) -> float:
        """The rms residual of the quieter blocks of the frames next to the reference, with outliers left in."""
        residuals, predicted = self.burst.planes - self.predicted, self.predicted
        near = np.abs(np.arange(len(self.weights)) - self.burst.reference) == 1
        return quiet_rms(residuals[0, near], (self.burst.valid[near] > 0.1) & (predicted[0, near] != 0))

    @cached_property
    def misfit(self) -> float:
        """The mean squared residual."""
        return mean_squares(self.burst.planes - self.predicted, self.weights * (self.predicted[0] != 0))[0]

    @cached_property
    def predicted(self) -> ndarray:
        """(1, N, h, w); zero where a sample falls off the grid."""
        return self.operator.forward(self.image)

    def _unit_noise(self) -> ndarray:
        return np.resize(_white_noise(), self.burst.planes.shape)

    def _compared(self, frames: ndarray, images: ndarray) -> tuple[ndarray, ndarray, ndarray]:
        predicted = self.operator.forward(images)
        return frames - predicted, self.weights * (predicted[-1] != 0), predicted


@cache
def _white_noise() -> ndarray:
    """Of variance 1. Its length is prime, so that repeating it leaves no two frames alike."""
    return (np.random.default_rng(0).random(65537, np.float32) - 0.5) * 12**0.5


def mean_squares(residuals: ndarray, weights: ndarray) -> list[float]:
    total = float(np.einsum("nij->", weights)) + 1e-9
    return [float(np.vdot(weights * each, each)) / total + 1e-20 for each in residuals]
