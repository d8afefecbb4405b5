"""A frame's shake as a thin path of a few taps, (N, k, k) for a burst.

Paths are drawn with a pen a fraction of a pixel wide. The frames cannot tell how thick all their paths are,
and the thinnest taps that fit them are thinner than a real path.
"""

import numpy as np
from numpy import ndarray

from fastsr.model.blur import Blur
from fastsr.model.convolution import gaussian_taps, smooth
from fastsr.model.shake import convolved, deltas, reach, resized

_PEN, _WIDEST_PEN = 0.045, 0.13  # variances, in low-res and in output pixels
_STRAY = 0.05  # of the mass around a path's densest part
_FINE = 0.3  # cycles per low-res pixel
_STEADY = 0.05  # dimming that is too little to matter


def shaken_blur(psf: ndarray, paths: ndarray, scale: tuple[float, float]) -> Blur:
    return Blur((psf,) * len(paths), resized(paths, reach(paths)), _pen(scale))


def with_pen(psf: ndarray, scale: tuple[float, float]) -> ndarray:
    return convolved(psf, np.outer(_pen(scale), _pen(scale)))


def pruned(paths: ndarray, scale: tuple[float, float]) -> ndarray:
    """Without the stray taps that fit noise: those with little mass around them."""
    density = smooth(paths, gaussian_taps(0.5 * max(scale)))
    paths = paths * (density >= _STRAY * density.max((1, 2), keepdims=True))
    return paths / paths.sum((1, 2), keepdims=True)


def snapped(paths: ndarray, scale: tuple[float, float], least: float = _STEADY) -> ndarray:
    """With a delta for each path that is too short to matter."""
    return np.where(dimming(paths, scale)[:, None, None] < least, deltas(1, paths.shape[1] // 2), paths)


def dimming(paths: ndarray, scale: tuple[float, float]) -> ndarray:
    """The share of fine detail's contrast that each path takes away, along its worst direction."""
    rows, cols = (np.indices(paths.shape[1:]) - paths.shape[1] // 2)[..., None] / np.reshape(scale, (2, 1, 1, 1))
    angles = np.arange(4) * np.pi / 4
    waves = np.exp(2j * np.pi * _FINE * (rows * np.sin(angles) + cols * np.cos(angles)))
    return 1 - np.abs(np.tensordot(paths, waves, 2)).min(1)


def _pen(scale: tuple[float, float]) -> ndarray:
    variance = min(_PEN * scale[0] * scale[1], _WIDEST_PEN)
    return np.array([variance / 2, 1 - variance, variance / 2])
