"""The pilot of a burst whose frames differ in their blur."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from numpy import ndarray
from scipy import fft

from fastsr.estimate.motion.alignment import Alignment, Comparison
from fastsr.estimate.pilot import Pilot, luma_data_term, refined_warp
from fastsr.estimate.pyramid import Level
from fastsr.estimate.shake.kernel_fit import slope_power
from fastsr.model.convolution import convolution_by
from fastsr.model.geometry import Grid, Indices, Shape, shifting
from fastsr.optim.cg import Symmetric
from fastsr.optim.reconstruct import Quadratic, reconstruct
from fastsr.scene.scene import Scene

# The prior's weights. Kernels fitted to a smoothed image come out too thin, and optics on a rough one too narrow.
_FOR_KERNELS, _FOR_OPTICS = 0.005, 0.035
_COLD_STEPS, _WARM_STEPS = 4, 3


@dataclass(frozen=True)
class ShakenComparison(Comparison):
    """Each frame has a template of its own, blurred as that frame is."""

    parts: tuple[Comparison, ...] = ()

    def __getitem__(self, frames: Indices) -> "ShakenComparison":
        chosen = np.arange(len(self.parts))[frames]
        return replace(self, level=self.level[frames], parts=tuple(self.parts[k] for k in chosen))

    def block_sums(self, alignment: Alignment, block: int) -> ndarray:
        return np.concatenate([part.block_sums(alignment[k : k + 1], block) for k, part in enumerate(self.parts)])


class ShakenPilot(Pilot):
    """Solved with the scene's blur, so that it is free of shake as well as of aliasing."""

    def comparison(self, weights: ndarray | None = None) -> Comparison:
        level = Level(
            self.burst.planes[0], self.data.weights if weights is None else weights, shifting(self.burst.origins)
        )
        common, parts = Comparison(level, self.image, self.grid.matrix, flow=self.warp.flow), {}
        for frames, template, sampler in self.data.operator.templates(self.image):
            for k, to_grid in zip(np.arange(len(level.values))[frames], sampler.maps, strict=True):
                to_template = to_grid @ np.linalg.inv(self.burst.warp.maps[k])
                parts[k] = replace(common[k : k + 1], template=template, to_template=to_template, border=sampler.border)
        return ShakenComparison(**vars(common), parts=tuple(parts[k] for k in sorted(parts)))


def solve_shaken_pilot(
    scene: Scene, window: Grid, margin: int, start: ndarray | None = None, last: bool = False
) -> ShakenPilot:
    data, energy = luma_data_term(scene, window.padded(margin), scene.blur), scene.colour.energies[0]
    if last and start is not None:  # the scene's own slope energy is the reference frame's, which its shake lowers
        energy = _slope_energy(convolution_by(scene.psf).apply(start)[0, margin:-margin, margin:-margin], window)
    weight = min((_FOR_OPTICS if last else _FOR_KERNELS) * (scene.noise.sigma * window.zoom) ** 2 / energy, 10) + 1e-4
    prior = Quadratic(np.full(1, weight), preconditioner=_inverse_filter(scene, data.operator.grid.shape))
    steps, image = (_COLD_STEPS, None) if start is None else (_WARM_STEPS, start.copy())
    image = reconstruct(data, prior, [steps], image=image).image
    return ShakenPilot(window, data, prior, image, scene.psf, refined_warp(scene, data, image))


def _slope_energy(image: ndarray, grid: Grid) -> float:
    """From one low-res pixel to the next."""
    step = round(max(grid.scale))
    return (
        sum(float(np.square(each[step:] - each[:-step]).sum()) for each in (image, image.T)) / (2 * image.size) + 1e-12
    )


def _inverse_filter(scene: Scene, shape: Shape) -> Callable[[ndarray], Symmetric]:
    """A preconditioner: the exact inverse if the samples were spread evenly over a periodic grid."""
    side = fft.next_fast_len(2 * max(max(psf.shape) for psf in scene.blur.whole), real=True)
    powers = [np.abs(fft.rfft2(psf, (side, side))) ** 2 for psf in scene.blur.whole]
    power = scene.density * np.average(powers, 0, scene.photometry.weights)
    period = fft.next_fast_len(shape[0], real=True), fft.next_fast_len(shape[1], real=True)
    lags, taps = np.arange(side) - side // 2, np.zeros(period, np.float32)
    np.add.at(taps, (lags[:, None] % period[0], lags % period[1]), fft.fftshift(fft.irfft2(power, (side, side))))
    response = np.abs(fft.rfft2(taps))

    def for_planes(factors: ndarray) -> Symmetric:
        inverse = 1 / (response + factors[:, None, None] * slope_power(period))

        def apply(residual: ndarray) -> tuple[ndarray, float]:
            out = fft.irfft2(fft.rfft2(residual, period) * inverse, period)[:, : shape[0], : shape[1]].copy()
            return out, float(np.vdot(out, residual))

        return apply

    return for_planes
