"""From stored frames to float32 planes, a window at a time."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np
from numpy import ndarray

from fastsr.model.geometry import Shape
from fastsr.scene.request import Request
from fastsr_kernels import pixels

NO_DEFECTS = np.empty((0, 2), int)
_BRACKET = 1.15  # ratio of gains
_HEAVY_NOISE = 0.05  # of the contrast
_CLIPPED_TRUST, _OUTSHONE_TRUST = 0.03, 1e-3


@dataclass(frozen=True)
class Exposure:
    """Frame k records the scene value x as `zero + unit * (gains[k] * x + offsets[k])`, up to `white`."""

    zero: float
    unit: float
    gains: ndarray
    offsets: ndarray
    trust: ndarray  # each frame's inverse noise variance, relative to the burst's
    white: float = np.inf
    noise: float = 0.0  # in scene values; the more there is, the more often it alone clips a pixel
    defects: ndarray = field(default_factory=lambda: NO_DEFECTS)  # (D, 2) sensor pixels to ignore, by row

    @property
    def ceilings(self) -> ndarray:
        """The scene value at which each frame clips."""
        return (min((self.white - self.zero) / self.unit, 1e30) - self.offsets) / self.gains

    @property
    def outshone(self) -> ndarray:
        """The frames that clip well before another does."""
        brighter = self.gains > _BRACKET * self.gains.min()
        return brighter & (self.ceilings < self.ceilings.max()) if brighter.any() else brighter

    def __getitem__(self, frames: ndarray | list[int] | slice) -> "Exposure":
        return replace(self, gains=self.gains[frames], offsets=self.offsets[frames], trust=self.trust[frames])


def read_planes(
    request: Request, frames: Sequence[int] | ndarray, origins: ndarray, shape: Shape, exposure: Exposure
) -> tuple[ndarray, ndarray]:
    """Windows of `frames` in scene values, (C, N, h, w), and their weights, (N, h, w)."""
    planes = np.empty((request.frames.shape[3], len(frames), *shape), np.float32)
    # Subtracting before narrowing keeps small variations on a large pedestal.
    zero = np.result_type(request.frames.dtype, np.float32).type(exposure.zero)
    channels, size = len(planes), planes[:, :1].size
    flat, interleaved = planes.reshape(channels, len(frames), -1), np.empty(size + 4 if channels > 1 else 0, np.float32)
    with np.errstate(all="ignore"):
        for n, (k, (top, left)) in enumerate(zip(frames, origins.tolist(), strict=True)):
            rows, cols = slice(top, top + shape[0]), slice(left, left + shape[1])
            block, window = request.frames.read(int(k), rows, cols), planes[:, n]
            floats = interleaved[:size].reshape(*shape, channels) if channels > 1 else window[0, ..., None]
            floats[:] = np.asarray(block) - zero if zero else block
            if channels > 1:
                pixels.split_channels(interleaved, n, flat)
            if type(block) is not ndarray and np.ma.is_masked(block):
                window[0][np.ma.getmaskarray(block).any(2)] = np.nan
            if request.mask is not None:
                window[0][request.mask_of(int(k), rows, cols) == 0] = np.nan
            if len(exposure.defects):
                first, last = np.searchsorted(exposure.defects[:, 0], (rows.start, rows.stop))
                i, j = (exposure.defects[first:last] - (top, left)).T
                window[0, i[(j >= 0) & (j < shape[1])], j[(j >= 0) & (j < shape[1])]] = np.nan

    # A clipped pixel is only a bound, which rings if fitted, and is worthless where another frame sees beyond it.
    white = exposure.white - exposure.zero
    bound = min(_CLIPPED_TRUST + (exposure.noise / _HEAVY_NOISE) ** 4, 1)
    trust = np.array([exposure.trust, np.where(exposure.outshone, _OUTSHONE_TRUST, bound * exposure.trust)]).T.copy()
    weights = np.empty(planes.shape[1:], np.float32)
    pixels.normalise(
        flat,
        1 / (exposure.unit * exposure.gains),
        -exposure.offsets / exposure.gains,
        float(white - 1e-4 * exposure.unit),
        trust,
        weights.reshape(len(weights), -1),
    )
    return planes, weights
