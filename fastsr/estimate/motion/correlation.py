"""Shifts and rotations from no first guess, by correlating features."""

import numpy as np
from numpy import ndarray
from scipy import fft

from fastsr.estimate.pyramid import Level
from fastsr.model.filters import dilated
from fastsr_kernels.constellation import match_points

_WHITENING = 0.6  # 1 is phase correlation, which locks on to the noise in a smooth scene
_MAIN_LOBE = 3  # pixels, within which any picture resembles itself
_ANCHORS, _POINTS = 20, 64  # the strongest peaks, of which pairs propose a rotation; and those that judge it


def features(level: Level, noise: float) -> ndarray:
    """The Laplacian d, as d / (|d| + noise): a glow leaves no trace, and a lamp counts no more than any clear edge."""
    values, detail = np.where(level.weights > 0, level.values, np.float32(np.nan)), np.zeros_like(level.values)
    inner = 4 * values[:, 1:-1, 1:-1] - values[:, :-2, 1:-1] - values[:, 2:, 1:-1] - values[:, 1:-1, :-2]
    inner -= values[:, 1:-1, 2:]
    np.copyto(detail[:, 1:-1, 1:-1], inner, where=np.isfinite(inner))
    return detail / (np.abs(detail) + np.float32(noise))


def find_shifts(template: ndarray, frames: ndarray) -> ndarray:
    """(N, 2): the whole s for which `template[p + s]` is most like each frame's pixel p."""
    shape = _fast_size(frames.shape[1] * 3 // 2), _fast_size(frames.shape[2] * 3 // 2)
    cross = fft.rfft2(template, shape) * fft.rfft2(frames, shape).conj()
    return _highest(fft.irfft2(cross * (np.abs(cross) + 1e-20) ** -_WHITENING, shape))


def find_period(image: ndarray) -> ndarray:
    """(1, 2): the shift, beyond the nearest few pixels, under which a (1, h, w) image is most like itself."""
    shape = _fast_size(image.shape[1]), _fast_size(image.shape[2])
    surface = fft.irfft2(np.square(np.abs(fft.rfft2(image, shape))), shape)
    near = np.arange(-_MAIN_LOBE, _MAIN_LOBE + 1)
    surface[0, near[:, None] % shape[0], near % shape[1]] = -np.inf
    return _highest(surface)


def find_rotations(template: ndarray, frames: ndarray) -> ndarray:
    """(N, 3, 3): the rigid motion, at any angle, that lays each frame's peaks best on the (1, h, w) template."""
    maps, anchors = np.tile(np.eye(3), (len(frames), 1, 1)), _peaks(template[0])[0][:_ANCHORS]
    for matrix, frame in zip(maps, frames, strict=True):
        turn, shift = match_points(template[0], anchors, *_peaks(frame))
        matrix[:2] = (turn.real, -turn.imag, shift.real), (turn.imag, turn.real, shift.imag)
    return maps


def _peaks(image: ndarray) -> tuple[ndarray, ndarray]:
    """The strongest local extremes, strongest first: their places as row + i column, and their cubed values."""
    sizes = np.abs(image)
    rows, cols = np.nonzero((sizes == dilated(sizes[None], _MAIN_LOBE)[0]) & (sizes > 0))
    best = np.argsort(-sizes[rows, cols])[:_POINTS]
    return rows[best] + 1j * cols[best], image[rows[best], cols[best]] ** 3


def _highest(surfaces: ndarray) -> ndarray:
    """Where each is highest, as a signed shift."""
    count, height, width = surfaces.shape
    places = (divmod(place, width) for place in surfaces.reshape(count, -1).argmax(1).tolist())
    return np.array([(i - height * (2 * i >= height), j - width * (2 * j >= width)) for i, j in places])


def _fast_size(least: int) -> int:
    """A power of two times at most 8, for the FFT."""
    unit = 1 << max(least.bit_length() - 3, 0)
    return -(-least // unit) * unit
