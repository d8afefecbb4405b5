"""B: the camera's blur on the high-res grid."""

from functools import cached_property, lru_cache

import numpy as np
from numpy import ndarray

from fastsr.model.arrays import aligned
from fastsr.model.geometry import Shape
from fastsr_kernels import blur

_POLE = 8**0.5 - 3
_SPLINE_INVERSE = 2**0.5 * _POLE ** np.abs(np.arange(-4, 5))  # undoes the quadratic B-spline's (1, 6, 1) / 8
_NEGLIGIBLE = 1.5e-3  # of a kernel's mass
_FAINT_HALO = 0.02  # and the negative mass that a pixel's area can have at a fractional scale


def gaussian_taps(sigma: float) -> ndarray:
    radius = int(4 * sigma + 0.5)
    taps = np.exp(-0.5 * (np.arange(-radius, radius + 1) / max(sigma, 1e-3)) ** 2)
    return taps / taps.sum()


def gaussian_psf(sigma: float) -> ndarray:
    return np.outer(gaussian_taps(sigma), gaussian_taps(sigma))


def covariance(psf: ndarray) -> ndarray:
    """Second moments about the kernel's middle."""
    offsets = np.indices(psf.shape).reshape(2, -1) - (np.array(psf.shape)[:, None] - 1) / 2
    return offsets * psf.ravel() @ offsets.T / psf.sum()


def width(psf: ndarray) -> float:
    """The sigma of a Gaussian with the same variance."""
    return float(np.sqrt(max(np.trace(covariance(psf)), 0) / 2))


def without_halo(psf: ndarray) -> ndarray:
    """A separable PSF stays so, and any PSF keeps its peak."""
    return psf.clip(0) * (np.outer(psf.sum(1) > 0, psf.sum(0) > 0) | (psf == psf.max()))


def smooth(images: ndarray, taps: ndarray) -> ndarray:
    """Filter the last two axes with an odd number of symmetric taps; zero is assumed beyond the edges."""
    out, taps, first = np.empty_like(images), taps.astype(np.float32), -(len(taps) // 2)
    blur.separable(images.reshape(-1, *images.shape[-2:]), taps, taps, first, first, out.reshape(-1, *out.shape[-2:]))
    return out


class Convolution:
    """Convolution with `psf`, less the blur that the sampler's spline adds, so that the two together apply `psf`.

    An even kernel leaves its result half a pixel off: sample it at positions moved by `shift`.
    """

    def __init__(self, psf: ndarray) -> None:
        self.psf = psf
        self.shift = np.array([-0.5 * (1 - size % 2) for size in psf.shape])
        down, across = psf.sum(1), psf.sum(0) / psf.sum()
        self._lines: tuple[ndarray, ndarray] | None = None
        if np.abs(np.outer(down, across) - psf).sum() < _NEGLIGIBLE:
            down, across = (_trimmed(np.convolve(line[::-1], _SPLINE_INVERSE)) for line in (down, across))
            self._lines, self.taps = (down, across), np.outer(down, across)
        else:
            taps = _convolution_matrix(psf.shape[0]) @ psf[::-1, ::-1] @ _convolution_matrix(psf.shape[1]).T
            self.taps = _thinned(taps)
        self._first: Shape = (-((self.taps.shape[0] - 1) // 2), -((self.taps.shape[1] - 1) // 2))
        self.radius = max(self.taps.shape) // 2

    def apply(self, images: ndarray, transposed: bool = False, out: ndarray | None = None) -> ndarray:
        """On (C, H, W) images."""
        out = aligned(images.shape) if out is None else out
        if self._lines is None:
            taps, offsets = self._sparse
            blur.sparse(images, taps, -offsets if transposed else offsets, out)
        else:
            blur.separable(images, *(self._reversed if transposed else (*self._lines, *self._first)), out)
        return out

    @cached_property
    def core(self) -> "Convolution | None":
        """If the PSF sharpens, that by its part inside the dark halo, with the same sum."""
        if self.psf.clip(max=0).sum() > -_FAINT_HALO * self.psf.sum():
            return None
        core = without_halo(self.psf)
        return Convolution(core * (self.psf.sum() / core.sum()))

    @cached_property
    def _sparse(self) -> tuple[ndarray, ndarray]:
        return self.taps[self.taps != 0], np.ascontiguousarray(np.argwhere(self.taps) + self._first)

    @cached_property
    def _reversed(self) -> tuple[ndarray, ndarray, int, int]:
        assert self._lines is not None
        (down, across), (top, left) = self._lines, self._first
        return down[::-1].copy(), across[::-1].copy(), 1 - len(down) - top, 1 - len(across) - left


def convolution_by(psf: ndarray) -> Convolution:
    """Every window and tile of a scene asks for the same."""
    return _remembered(psf.tobytes(), psf.dtype, psf.shape)


@lru_cache(8)
def _remembered(values: bytes, dtype: np.dtype, shape: Shape) -> Convolution:
    return Convolution(np.frombuffer(values, dtype).reshape(shape))


def _convolution_matrix(size: int) -> ndarray:
    return np.array([np.convolve(unit, _SPLINE_INVERSE) for unit in np.eye(size)]).T


def _trimmed(taps: ndarray) -> ndarray:
    """Without its negligible tails, whose mass goes to the end taps."""
    tails = np.maximum(np.abs(taps).cumsum(), np.abs(taps[::-1]).cumsum())
    cut = min(int(np.searchsorted(tails, _NEGLIGIBLE)), (len(taps) - 1) // 2)
    kept = taps[cut : len(taps) - cut].copy()
    kept[0] += taps[:cut].sum()
    kept[-1] += taps[len(taps) - cut :].sum()
    return (kept / _SPLINE_INVERSE.sum()).astype(np.float32)


def _thinned(taps: ndarray) -> ndarray:
    """With its smallest taps zeroed and empty margins cut, which makes a shake path cheap."""
    sizes = np.sort(np.abs(taps).ravel())
    kept = np.where(np.abs(taps) >= sizes[np.searchsorted(sizes.cumsum(), 4 * _NEGLIGIBLE * sizes.sum())], taps, 0)
    used = np.argwhere(kept)
    top, left = np.minimum(used.min(0), np.array(taps.shape) - 1 - used.max(0))
    kept = kept[top : taps.shape[0] - top, left : taps.shape[1] - left]
    return (kept * taps.sum() / _SPLINE_INVERSE.sum() ** 2 / kept.sum()).astype(np.float32)
