"""The pilot of a burst whose frames differ in their blur."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy import ndarray
from scipy import fft

from fastsr.estimate.motion.alignment import Alignment, Comparison
from fastsr.estimate.motion.flow import refined_against
from fastsr.estimate.pilot import Pilot, mean_squares
from fastsr.estimate.pyramid import Level
from fastsr.estimate.shake.kernel_fit import slope_power
from fastsr.model.blur import blur_by
from fastsr.model.geometry import Grid, Shape, shifting
from fastsr.model.operator import Operator
from fastsr.scene.scene import Scene
from fastsr.solve.cg import Symmetric
from fastsr.solve.data_term import DataTerm
from fastsr.solve.outliers import agreement_with_reference

# Kernels fitted to a smoothed image come out too thin, and optics estimated on a rough one too narrow.
_FOR_KERNELS, _FOR_OPTICS = 0.005, 0.035
_COLD_STEPS, _WARM_STEPS = 4, 3


@dataclass(frozen=True)
class ShakenComparison(Comparison):
    """Each frame has a template of its own, blurred as that frame is."""

    parts: tuple[Comparison, ...] = ()

    def __getitem__(self, frames: ndarray | list[int] | slice) -> "ShakenComparison":
        chosen = np.arange(len(self.parts))[frames]
        return replace(self, level=self.level[frames], parts=tuple(self.parts[k] for k in chosen))

    def block_sums(self, alignment: Alignment, block: int) -> ndarray:
        return np.concatenate([part.block_sums(alignment[k : k + 1], block) for k, part in enumerate(self.parts)])


class ShakenPilot(Pilot):
    """Solved with `scene.psfs`, so that it is free of shake as well as of aliasing."""

    def __init__(
        self, scene: Scene, window: Grid, margin: int, start: ndarray | None = None, last: bool = False
    ) -> None:
        self.window, self.margin, self.grid = window, margin, window.padded(margin)
        whole = scene.cut(self.grid)
        self.burst = burst = whole.luma
        self.weights = agreement_with_reference(whole, self.grid, scene.noise, scene.psfs) * (burst.valid > 0)
        self.operator = Operator(burst.motion, burst.frame_shape, self.grid, scene.psfs)
        # The scene's own slope energy is the reference frame's, which its shake lowers.
        energy = (
            self._slope_energy(blur_by(scene.psf).apply(start)) if last and start is not None else scene.energies[0]
        )
        noisiness = scene.noise**2 * np.prod(window.scale) / energy
        stiffness = min((_FOR_OPTICS if last else _FOR_KERNELS) * noisiness, 10) + 1e-4
        self._stiffness = stiffness
        self._data = DataTerm(self.operator, burst, self.weights)
        self._preconditioner = _inverse_filter(scene, self.grid.shape, stiffness)
        self.image = self._solved(self._data, start)
        self.fused = blur_by(scene.psf).apply(self.image)
        self.motion = burst.motion
        if scene.model == "flow":
            self.motion = refined_against(burst, self.operator, self.image, scene.noise)

    @cached_property
    def leftover(self) -> float | None:
        residuals, weights, _ = self.closer_fit
        return mean_squares(residuals[1:], weights)[0]

    @cached_property
    def closer_fit(self) -> tuple[ndarray, ndarray, ndarray]:
        """This pilot's own prior is soft enough."""
        noise = self._unit_noise()
        images = np.concatenate([self.image, self._solved(self._data.with_frames(noise))])
        return self._compared(np.concatenate([self.burst.planes, noise]), images)

    @property
    def comparison(self) -> Comparison:
        return self.compared(self.weights)

    def compared(self, weights: ndarray) -> Comparison:
        level = Level(self.burst.planes[0], weights, shifting(self.burst.origins))
        common, parts = Comparison(level, self.image, self.grid.matrix, flow=self.motion.flow), {}
        for frames, template, sampler in self.operator.templates(self.image):
            for k, to_grid in zip(np.arange(len(weights))[frames], sampler.maps, strict=True):
                to_template = to_grid @ np.linalg.inv(self.burst.motion.maps[k])
                parts[k] = replace(common[k : k + 1], template=template, to_template=to_template, border=sampler.border)
        return ShakenComparison(**vars(common), parts=tuple(parts[k] for k in sorted(parts)))

    def _slope_energy(self, image: ndarray) -> float:
        """From one low-res pixel to the next."""
        inner, step = image[0, self.margin : -self.margin, self.margin : -self.margin], round(max(self.grid.scale))
        slopes = (np.square(each[step:] - each[:-step]) for each in (inner, inner.T))
        return sum(float(each.sum()) for each in slopes) / (2 * inner.size) + 1e-12

    def _solved(self, data: DataTerm, start: ndarray | None = None) -> ndarray:
        image = data.average() if start is None else start.copy()
        steps = _COLD_STEPS if start is None else _WARM_STEPS
        data.minimise(image, None, np.full(1, self._stiffness), steps, preconditioner=self._preconditioner)
        return image


def _inverse_filter(scene: Scene, shape: Shape, stiffness: float) -> Symmetric:
    """A preconditioner: the exact inverse if the samples were spread evenly over a periodic grid."""
    side = fft.next_fast_len(2 * max(max(psf.shape) for psf in scene.psfs), real=True)
    powers = [np.abs(fft.rfft2(psf, (side, side))) ** 2 for psf in scene.psfs]
    power = scene.density * np.average(powers, 0, scene.exposure.trust)
    period = fft.next_fast_len(shape[0], real=True), fft.next_fast_len(shape[1], real=True)
    lags, taps = np.arange(side) - side // 2, np.zeros(period, np.float32)
    np.add.at(taps, (lags[:, None] % period[0], lags % period[1]), fft.fftshift(fft.irfft2(power, (side, side))))
    inverse = 1 / (np.abs(fft.rfft2(taps)) + np.float32(stiffness) * slope_power(period))

    def apply(residual: ndarray) -> tuple[ndarray, float]:
        out = fft.irfft2(fft.rfft2(residual, period) * inverse, period)[:, : shape[0], : shape[1]].copy()
        return out, float(np.vdot(out, residual))

    return apply
