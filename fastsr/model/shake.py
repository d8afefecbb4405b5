"""K: a frame's own shake, applied after the camera's blur that all frames share."""

from collections.abc import Sequence

import numpy as np
from numpy import ndarray

from fastsr_kernels import blur


class Shake:
    """Convolution with an odd-sized kernel. The cost follows the number of taps that are not zero."""

    def __init__(self, kernel: ndarray) -> None:
        self._taps = kernel[kernel != 0].astype(np.float32)
        self._offsets = np.ascontiguousarray(np.array(kernel.shape) // 2 - np.argwhere(kernel))
        self.radius = int(np.abs(self._offsets).max())

    def apply(self, images: ndarray, transposed: bool = False) -> ndarray:
        """On (C, H, W) images."""
        out = np.empty_like(images)
        blur.sparse(images, self._taps, -self._offsets if transposed else self._offsets, out)
        return out


class ShakenPsf(ndarray):
    """A frame's whole blur, which remembers its two factors so that the operator can apply them one by one."""

    factors: tuple[ndarray, Shake] | None = None  # lost by any arithmetic, as it should be


def shaken_psfs(psf: ndarray, kernels: Sequence[ndarray] | ndarray) -> list[ndarray]:
    """Each frame's whole blur: the camera's `psf` convolved with its kernel, or `psf` itself for a delta."""
    return [_shaken(psf, kernel) for kernel in kernels]


def factors(psf: ndarray) -> tuple[ndarray, Shake | None]:
    """The camera's part of a frame's whole blur, and its shake, as far as they are known apart."""
    return psf.factors if isinstance(psf, ShakenPsf) and psf.factors else (psf, None)


def deltas(count: int, radius: int) -> ndarray:
    """The (N, k, k) kernels of frames that do not shake."""
    kernels = np.zeros((count, 2 * radius + 1, 2 * radius + 1), np.float32)
    kernels[:, radius, radius] = 1
    return kernels


def resized(kernels: ndarray, radius: int) -> ndarray:
    """(..., k, k) kernels padded or cropped about their middle."""
    extra = radius - kernels.shape[-1] // 2
    if extra < 0:
        return kernels[..., -extra:extra, -extra:extra]
    return np.pad(kernels, [(0, 0)] * (kernels.ndim - 2) + [(extra, extra)] * 2)


def _shaken(psf: ndarray, kernel: ndarray) -> ndarray:
    shake = Shake(kernel)
    if not shake.radius:
        return psf
    shape = tuple(size + 2 * shake.radius for size in psf.shape)
    spectrum = np.fft.rfft2(psf, shape) * np.fft.rfft2(resized(kernel, shake.radius), shape)
    whole = np.fft.irfft2(spectrum, shape).view(ShakenPsf)
    whole.factors = psf, shake
    return whole
