"""The constraint x >= l, where l is the flat dark ground that lights stand on. It stops stars from ringing.

By ADMM, with the scaled dual u and the penalty rho. A round adds rho * |x - z + u|² to the cost, and after it

    z = max(x + u, l),    u = u + x - z.
"""

import numpy as np
from numpy import ndarray

from fastsr.model.burst import Burst, mixed
from fastsr.model.filters import eroded, resample
from fastsr.model.geometry import Grid, zooming
from fastsr_kernels.pixels import excess

_BLOCK, _REACH = 20, 4  # low-res pixels
_NOISE_REACH = 4.5  # sigmas by which noise alone takes the least of a block under its median
_TAIL = 4  # times the distance from the median to the lower quartile, that the darkest value is taken to be
_NOISE_SPREAD = 3.2  # sigmas that this comes to for noise alone, by chance
_HIDDEN = 1, 4  # sigmas: the least and the most that are allowed for valleys that noise hides
_DEEPENING = 8  # times its depth in the frame, by which deblurring may deepen a valley
_RHO = np.array([0.034, 0.004], np.float32)  # of the data's weight: where the bound was ever active, and elsewhere
_UNBOUNDED = -1e3
_TOLERANCE = 0.001  # share of the light above the bound, that may lie under it
_LIGHTS = 0.2  # of the variance about the ground


class LowerBound:
    """In the camera's channels. It idles until the image breaks it."""

    def __init__(self, burst: Burst, grid: Grid, noise: float, is_smeared: bool) -> None:
        self._basis, (self._l, self._ground) = burst.basis, _ground(burst, grid, noise)
        if is_smeared:  # then the reference hides the scene's valleys
            self._l[:] = _UNBOUNDED
        self._u: ndarray | None = None
        self._active = np.zeros(grid.shape, bool)

    def is_broken(self, image: ndarray) -> bool:
        channels = self._channels(image)
        return excess(self._l, channels) > _TOLERANCE * excess(channels, self._ground)

    def project(self, image: ndarray) -> ndarray:
        """With what the rounds have left under the bound cut off."""
        return mixed(self._basis, np.maximum(self._channels(image), self._l))

    def light(self, image: ndarray) -> ndarray | None:
        """What stands farther above the ground than the bound lies under it. None if that is little of the picture."""
        above = self._channels(image) - self._ground
        light = np.maximum(above + 2 * (self._l - self._ground), 0)
        return light if np.vdot(light, light) > _LIGHTS * np.vdot(above, above) else None

    def penalise(self, image: ndarray, density: float, stencil: ndarray, factors: ndarray) -> ndarray | None:
        """Update z and u, add rho to the prior's `stencil`, and return the right-hand side rho * (z - u)."""
        if self._u is None and not self.is_broken(image):
            return None
        shifted = self._channels(image) + (0 if self._u is None else self._u)
        z = np.maximum(shifted, self._l)
        self._u = shifted - z
        self._active |= (self._u < 0).any(0)
        rho = np.where(self._active, *np.float32(density) * _RHO)
        stencil[0] += rho
        return rho * factors[:, None, None] * mixed(self._basis, z - self._u)

    def _channels(self, image: ndarray) -> ndarray:
        return image if len(image) == 1 else mixed(self._basis.T, image)


def _ground(burst: Burst, grid: Grid, noise: float) -> tuple[ndarray, ndarray]:
    """The bound and the reference's local median. Near anything darker than that, the bound is far below."""
    own = burst.only([burst.reference])
    channels = (own.planes if len(own.planes) == 1 else mixed(burst.basis.T, own.planes))[:, 0]
    values = np.where((own.weights if burst.mosaic is None else own.weights * burst.mosaic) > 0, channels, np.inf)
    down, across = (max(size // _BLOCK, 1) for size in burst.frame_shape)
    rows, cols = burst.frame_shape[0] // down, burst.frame_shape[1] // across
    blocks = values[:, : down * rows, : across * cols].reshape(-1, down, rows, across, cols).swapaxes(2, 3)
    blocks = np.sort(blocks.reshape(-1, down, across, rows * cols))
    ranks = (np.isfinite(blocks).sum(-1, keepdims=True) * np.array([0.25, 0.5])).astype(int)
    quartiles, medians = np.moveaxis(np.nan_to_num(np.take_along_axis(blocks, ranks, -1), posinf=_UNBOUNDED), -1, 0)
    spreads = _TAIL * (medians - quartiles)
    medians, spreads = resample(np.array([medians, spreads]), zooming(1 / rows, 1 / cols), burst.frame_shape)
    depths = np.maximum(np.maximum(medians - eroded(values, _REACH), spreads) - np.float32(_NOISE_REACH * noise), 0)
    # Valleys that noise hides in one frame still widen a block's spread.
    hidden = np.float32(noise) * np.clip(_DEEPENING * (spreads / np.float32(noise) - _NOISE_SPREAD), *_HIDDEN)
    both = np.array([medians - _DEEPENING * depths - hidden, medians])
    bound, median = resample(both, np.linalg.inv(grid.matrix @ own.warp.maps[0]), grid.shape)
    return bound, median
