"""Frames that are blurred differently become comparable once each has the other's blur too."""

from dataclasses import replace
from functools import lru_cache

import numpy as np
from numpy import ndarray

from fastsr.model.blur import Blur
from fastsr.model.burst import Burst
from fastsr.model.geometry import Grid
from fastsr_kernels.blur import sparse
from fastsr_kernels.precision import UNJUDGED
from fastsr_kernels.simd import HUGE

_FAINT = 0.06  # of a kernel's largest tap
_SEEN = 0.97  # share of a kernel that must fall on known pixels


def cross_blurred(burst: Burst, views: ndarray, blur: Blur, scale: tuple[float, float]) -> tuple[Burst, ndarray]:
    """The frames with the reference's blur, and the reference's `views` of them, each with its frame's.

    The views are NaN wherever either result reaches into what is unknown.
    """
    known = np.isfinite(views[0]) & (burst.weights > UNJUDGED)
    step = 2 if burst.mosaic is not None else 1  # mixes only sites of one colour
    window = Grid(tuple(burst.origins[burst.reference]), (1, 1), burst.frame_shape)
    kernels = [_at_frame_scale(psf, scale[0] * step, scale[1] * step) for psf in blur.over(window).whole]
    # The last plane of each is the share of the kernel that falls on known pixels.
    frames, predicted = np.empty((2, len(views) + 1, *known.shape), np.float32)
    for stack, values in ((frames, burst.planes), (predicted, views)):
        stack[-1] = known
        np.multiply(np.fmax(values, -HUGE), stack[-1], out=stack[:-1])
    frames = _blurred(frames.reshape(-1, *burst.frame_shape), kernels[burst.reference], step).reshape(frames.shape)
    for k, own in enumerate(kernels):
        predicted[:, k] = _blurred(np.ascontiguousarray(predicted[:, k]), own, step)
    predicted[-1][np.minimum(frames[-1], predicted[-1]) <= _SEEN] = np.nan
    return replace(burst, planes=frames[:-1] / np.maximum(frames[-1], 0.1)), predicted[:-1] / predicted[-1]


def _at_frame_scale(psf: ndarray, down: float, across: float) -> ndarray:
    """Without its faint taps."""
    taps = _tents(psf.shape[0], down) @ psf @ _tents(psf.shape[1], across).T
    taps *= np.abs(taps) >= _FAINT * taps.max()
    return (taps / taps.sum()).astype(np.float32)


@lru_cache(64)
def _tents(size: int, ratio: float) -> ndarray:
    radius = int(size / ratio / 2) + 1
    return np.maximum(
        1 - np.abs(np.arange(-radius, radius + 1)[:, None] - (np.arange(size) - (size - 1) / 2) / ratio), 0
    )


def _blurred(images: ndarray, kernel: ndarray, step: int) -> ndarray:
    out, (rows, cols) = np.empty_like(images), np.nonzero(kernel)
    offsets = np.stack([kernel.shape[0] // 2 - rows, kernel.shape[1] // 2 - cols], 1)
    sparse(images, kernel[rows, cols], step * offsets, out)
    return out
