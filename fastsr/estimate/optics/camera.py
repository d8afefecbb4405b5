"""The camera's blur as a kernel: its optics, and the area of its pixels."""

import numpy as np

from fastsr.estimate.optics.lens import Lens
from fastsr.model.shake import convolved
from fastsr.scene.checks import MAX_PSF_SIDE

_THINNEST = 0.25  # variance, in output pixels, under which samples of a slanting Gaussian fall apart
ROUNDING = 1 / 3  # of a pixel's area, that is taken to be a Gaussian
_TAIL = 1e-3  # of a halo's kernel, that is left off at each end


def camera_psf(optics: float, scale: tuple[float, float]) -> np.ndarray:
    """Gaussian optics (sigma in low-res pixels) times the pixel's area, on the high-res grid, with sum 1."""
    return np.outer(*(camera_taps(optics**2, ratio) for ratio in scale)).astype(np.float32)


def camera_taps(variance: float, scale: float) -> np.ndarray:
    """The camera's blur along one axis. At an even scale their number is even, which keeps the pixel's area exact."""
    variance *= scale**2
    if variance < 1 / 3:  # too narrow for samples of a Gaussian to have its variance
        lens = np.array([variance / 2, 1 - variance, variance / 2])
    else:
        reach = int(4 * variance**0.5 + 0.5)
        lens = np.exp(-0.5 * np.arange(-reach, reach + 1) ** 2 / variance)
    taps = np.convolve(lens, _area_taps(scale))
    return taps / taps.sum()


def _area_taps(scale: float) -> np.ndarray:
    """The result's own pixels have an area too, so only the rest of the sensor's is blur: a box, at whole scales."""
    length, frequency = int(scale + 0.25) + 4, (np.arange(64) + 0.5) / 128
    waves = np.cos(2 * np.pi * np.outer(np.arange(length) - (length - 1) / 2, frequency))
    taps = waves @ (np.sinc(scale * frequency) / np.sinc(frequency))
    taps[[0, -1]] /= 2  # the tails alternate, so this stands in for the rest of them
    return np.trim_zeros((taps / taps.max()).round(3))


def lens_psf(lens: Lens, scale: tuple[float, float]) -> np.ndarray:
    """Like `camera_psf`, for any lens. It is separable, and so quick to apply, unless the lens slants."""
    cores = (0, 0) if lens.slant else (lens.down, lens.across)
    psf = np.outer(*(_haloed_taps(core, lens, ratio) for core, ratio in zip(cores, scale, strict=True)))
    if lens.slant:
        covariance = np.array([[lens.down, lens.slant], [lens.slant, lens.across]]) * np.outer(scale, scale)
        psf = convolved(psf, _gaussian(covariance))
    top, left = np.maximum(np.subtract(psf.shape, MAX_PSF_SIDE - 1) // 2, 0)
    psf = psf[top : psf.shape[0] - top, left : psf.shape[1] - left]
    return (psf / psf.sum()).astype(np.float32)


def _haloed_taps(variance: float, lens: Lens, scale: float) -> np.ndarray:
    core = _rounded(camera_taps(variance, scale))
    if not lens.halo:
        return core
    halo = lens.halo * camera_taps(variance + lens.spread, scale)
    taps = halo + (1 - lens.halo) * np.pad(core, (len(halo) - len(core)) // 2)
    cut = int(np.searchsorted(np.abs(taps).cumsum(), _TAIL))
    return taps[cut : len(taps) - cut]


def _rounded(taps: np.ndarray) -> np.ndarray:
    """Part of the way to a Gaussian of the same variance, since a pixel's area may or may not have square shoulders."""
    squares = np.square(np.arange(len(taps)) - (len(taps) - 1) / 2)
    if (variance := taps @ squares) < 2 * _THINNEST:
        return taps
    bell = np.exp(-0.5 * squares / variance)
    return taps + ROUNDING * (bell / bell.sum() - taps)


def _gaussian(covariance: np.ndarray) -> np.ndarray:
    variances, axes = np.linalg.eigh(covariance)
    deviations = np.sqrt(np.maximum(variances, _THINNEST))
    reach = np.ceil(3.5 * np.linalg.norm(axes * deviations, axis=1)).astype(int)
    offsets = np.moveaxis(np.indices(tuple(2 * reach + 1)), 0, -1) - reach
    return np.exp(-0.5 * np.square(offsets @ axes / deviations).sum(-1))
