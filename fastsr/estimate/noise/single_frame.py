"""A rough noise level, from one picture."""

import math
from functools import lru_cache

import numpy as np
from numpy import ndarray
from scipy import fft

from fastsr.estimate.noise.blocks import are_filled, block_moments, exact_weights, least_noise
from fastsr.estimate.quantiles import quantile
from fastsr.model.burst import Burst
from fastsr.model.convolution import smooth
from fastsr.scene.scene import Scene
from fastsr_kernels.residuals import SQUARE

_QUIET, _QUIET_RATIO = 0.25, 0.81  # a quarter of the blocks of pure noise have an rms under this many sigma
_SECOND_DIFFERENCE = np.array([1, -2, 1])


def single_frame_noise(scene: Scene, bursts: list[Burst]) -> float:
    """From the first frame of the quietest burst."""
    step = 2 if scene.request.cfa else 1
    sigmas = [spatial_noise(each.planes[0, 0], exact_weights(each)[0], step) for each in bursts]
    sigma = min(min(filter(None, sigmas), default=0), spectral_noise(bursts[0].planes[0, 0, ::step, ::step]))
    return max(sigma, least_noise(scene))


def spatial_noise(image: ndarray, weights: ndarray, step: int = 1) -> float:
    """From second differences both ways, in the quieter blocks. Fine texture raises it, and compression lowers it."""
    image = np.where(weights[::step, ::step] > 0, image[::step, ::step], np.float32(np.nan))
    bends = smooth(np.ascontiguousarray(image[None]), _SECOND_DIFFERENCE)[:, 1:-1, 1:-1]
    known = np.isfinite(bends)
    ones = known.astype(np.float32)
    moments = block_moments(np.where(known, bends, 0) + ones, ones, ones)
    variances = moments[SQUARE][are_filled(moments)]
    return quantile(variances, _QUIET) ** 0.5 / 6 / _QUIET_RATIO if variances.size else 0.0


def spectral_noise(image: ndarray) -> float:
    """From the median of the power spectrum, which a grating that fills the view does not raise."""
    image = image[tuple(slice(max(size // 2 - 32, 0), size // 2 + 32) for size in image.shape)]
    spectrum = fft.rfft2((image - image.sum() / image.size) * _taper(*image.shape))
    return quantile(np.abs(spectrum)) / math.log(2) ** 0.5


@lru_cache(4)
def _taper(height: int, width: int) -> ndarray:
    """Hann's window, of norm 1."""
    taper = np.outer(np.hanning(height + 2)[1:-1], np.hanning(width + 2)[1:-1])
    return (taper / np.linalg.norm(taper)).astype(np.float32)
