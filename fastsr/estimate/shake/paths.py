"""A frame's shake as thin paths of a few taps: (N, M, k, k) for N frames and M regions."""

import numpy as np
from numpy import ndarray

from fastsr.model.convolution import gaussian_taps, smooth
from fastsr.model.shake import deltas

# The frames cannot tell how thick all their paths are, and the thinnest that fit are thinner than a real one.
BASIS = np.array([0.065, 0.87, 0.065])
_STRAY = 0.05  # of the mass around a path's densest part
_FINE = 0.3  # cycles per low-res pixel
_STEADY, _LONG = 0.05, 0.4  # attenuations


def pruned(paths: ndarray, scale: tuple[float, float]) -> ndarray:
    """Without the stray taps that fit noise: those with little mass around them."""
    density = smooth(paths, gaussian_taps(0.5 * max(scale)))
    paths = paths * (density >= _STRAY * density.max((2, 3), keepdims=True))
    return paths / paths.sum((2, 3), keepdims=True)


def shrunk(paths: ndarray, scale: tuple[float, float], share: float) -> ndarray:
    """`share * paths + (1 - share) * delta` for each frame, or just the delta if that is too short to matter."""
    delta = deltas(1, paths.shape[2] // 2)
    paths = delta + share * (paths - delta)
    return np.where(_attenuation(paths, scale)[:, None, None, None] < _STEADY, delta, paths)


def is_long(paths: ndarray, scale: tuple[float, float]) -> ndarray:
    """(N,): where smoothing joins a path's taps into a line. A short path would only thicken."""
    return _attenuation(paths, scale) > _LONG


def _attenuation(paths: ndarray, scale: tuple[float, float]) -> ndarray:
    """(N,): the share of fine detail's contrast that a frame's mean path takes away, along its worst direction."""
    rows, cols = (np.indices(paths.shape[2:]) - paths.shape[2] // 2)[..., None] / np.reshape(scale, (2, 1, 1, 1))
    angles = np.arange(4) * np.pi / 4
    waves = np.exp(2j * np.pi * _FINE * (rows * np.sin(angles) + cols * np.cos(angles)))
    return 1 - np.abs(np.tensordot(paths.mean(1), waves, 2)).min(1)
