"""Putting offset channels and rows back in their places."""

from collections.abc import Callable, Sequence

import numpy as np
from numpy import ndarray

from fastsr.model.filters import inpainted
from fastsr.model.geometry import Shape
from fastsr.scene.request import Request

_LOBES = 3  # of Lanczos's kernel


def realigned(
    request: Request, offsets: ndarray, origins: ndarray, shape: Shape, read: Callable[[ndarray, Shape], ndarray]
) -> ndarray:
    """(C, N, h, w) windows, less the rows' offset and the channels' `offsets`, from wider ones that `read` gives."""
    flaws, frame = request.flaws, np.array(request.frames.shape[1:3])
    margin = int(np.abs(offsets).max() + abs(flaws.row_offset)) + _LOBES + 1
    size = np.minimum(np.add(shape, 2 * margin), frame)
    corners = np.clip(origins - margin, 0, frame - size)
    wide = read(corners, (int(size[0]), int(size[1])))
    planes = np.empty((len(wide), len(origins), *shape), np.float32)
    for c, n in np.ndindex(planes.shape[:2]):
        plane, (top, left), odd = wide[c, n], origins[n] - corners[n], np.s_[1 - corners[n, 0] % 2 :: 2]
        plane[odd] = shifted(plane[odd], (0, flaws.row_offset))
        plane = shifted(plane, offsets[c])
        planes[c, n] = plane[top : top + shape[0], left : left + shape[1]]
    return planes


def shifted(plane: ndarray, offset: Sequence[float] | ndarray) -> ndarray:
    """Each pixel p read at p + offset. Holes keep their size, and clipped plateaus their level."""
    return _shifted_rows(_shifted_rows(plane, offset[0]).T, offset[1]).T


def _shifted_rows(plane: ndarray, offset: float) -> ndarray:
    if not offset:
        return plane
    count, whole = len(plane), int(np.floor(offset))
    steps = np.arange(1 - _LOBES, 1 + _LOBES) + whole
    taps = np.sinc(steps - offset) * np.sinc((steps - offset) / _LOBES)
    known = np.isfinite(plane)
    filled = inpainted(np.array([np.where(known, plane, 0)], np.float32), np.array([known], np.float32), 0.02)[0]
    near = filled[np.clip(np.arange(count) + steps[:, None], 0, count - 1)]
    values = np.tensordot((taps / taps.sum()).astype(np.float32), near, 1)
    values = np.where(near[_LOBES - 1] == near[_LOBES], near[_LOBES], values)
    sources = np.arange(count) + round(offset)
    values[~known[sources.clip(0, count - 1)] | ((sources < 0) | (sources >= count))[:, None]] = np.nan
    return values
