"""Frames that are blurred differently become comparable once each has the other's blur too."""

from dataclasses import replace

import numpy as np
from numpy import ndarray

from fastsr.model.blur import Blur
from fastsr.model.burst import Burst
from fastsr.model.geometry import Grid
from fastsr_kernels.blur import sparse
from fastsr_kernels.precision import UNJUDGED

_FAINT = 0.003  # of a kernel's mass
_SEEN = 0.97  # share of a kernel that must fall on known pixels


def cross_blurred(burst: Burst, views: ndarray, blur: Blur, scale: tuple[float, float]) -> tuple[Burst, ndarray]:
    """The frames with the reference's blur, and the reference's `views` of them, each with its frame's.

    The views are NaN wherever either result reaches into what is unknown.
    """
    known = np.isfinite(views[0]) & (burst.weights > UNJUDGED)
    step = 2 if burst.mosaic is not None else 1  # mixes only sites of one colour
    window = Grid(tuple(burst.origins[burst.reference]), (1, 1), burst.frame_shape)
    paths = [_at_frame_scale(psf, np.multiply(scale, step)) for psf in blur.over(window).whole]
    frames, predicted = np.empty_like(burst.planes), np.empty_like(views)
    for k, own in enumerate(paths):
        frames[:, k], seen = _blurred(burst.planes[:, k], known[k], *paths[burst.reference], step)
        predicted[:, k], also_seen = _blurred(views[:, k], known[k], *own, step)
        predicted[:, k, ~(seen & also_seen)] = np.nan
    return replace(burst, planes=frames), predicted


def _at_frame_scale(psf: ndarray, scale: ndarray) -> tuple[ndarray, ndarray]:
    """Taps and their offsets."""
    radius = int(max(psf.shape / scale) / 2) + 1
    down, across = (
        np.maximum(1 - np.abs(np.arange(-radius, radius + 1)[:, None] - (np.arange(size) - (size - 1) / 2) / ratio), 0)
        for size, ratio in zip(psf.shape, scale, strict=True)
    )
    taps = down @ np.asarray(psf) @ across.T
    kept = np.abs(taps) >= min(_FAINT, 0.1 * taps.max())
    return (taps[kept] / taps[kept].sum()).astype(np.float32), np.ascontiguousarray(radius - np.argwhere(kept))


def _blurred(planes: ndarray, known: ndarray, taps: ndarray, offsets: ndarray, step: int) -> tuple[ndarray, ndarray]:
    stack = np.concatenate([np.where(known, planes, 0), known[None]], dtype=np.float32)
    out = np.empty_like(stack)
    sparse(stack, taps, step * offsets, out)
    return out[:-1] / np.maximum(out[-1], 0.1), out[-1] > _SEEN
