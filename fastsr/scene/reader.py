"""From stored frames to float32 planes, a window at a time."""

from collections.abc import Sequence
from functools import partial

import numpy as np
from numpy import ndarray

from fastsr.model.burst import Censored
from fastsr.model.filters import inpainted
from fastsr.model.geometry import Shape
from fastsr.model.photometry import Photometry, Sensor
from fastsr.scene.deinterlacing import deinterlace
from fastsr.scene.realignment import realigned
from fastsr.scene.request import Request
from fastsr_kernels import pixels

_HEADROOM = 0.05  # of the contrast


def read_planes(
    request: Request,
    frames: Sequence[int] | ndarray,
    origins: ndarray,
    shape: Shape,
    sensor: Sensor,
    photometry: Photometry,
    offsets: ndarray | None = None,
) -> tuple[ndarray, ndarray, Censored | None]:
    """Windows of `frames` in scene values, (C, N, h, w); their weights, (N, h, w); and which values are only bounds.

    With the channels' `offsets`, they and the rows are realigned. Else the values are the sensor's own, spikes and all.
    """
    if offsets is not None and (request.flaws.row_offset or offsets.any()):
        planes = realigned(request, offsets, origins, shape, partial(_stored_values, request, frames, sensor=sensor))
    else:
        planes = _stored_values(request, frames, origins, shape, sensor)
    ceilings = photometry.scene_values(sensor.white - 1e-4).astype(np.float32)
    scales, shifts = 1 / (sensor.unit * photometry.gains), -photometry.offsets / photometry.gains
    weights, flat = np.empty(planes.shape[1:], np.float32), (len(frames), -1)
    terms = np.array([scales, shifts, ceilings, photometry.weights], float)
    if not pixels.normalise(planes.reshape(len(planes), *flat), terms, weights.reshape(flat)):
        return planes, weights, None

    censored = Censored.of(planes, ceilings, weights)
    # A bound says little where a darker frame can measure past it.
    for n in np.flatnonzero(ceilings < ceilings.max()):
        shares = (planes[:, n] >= ceilings[n]).mean(0, dtype=np.float32)  # of the channels
        weights[n] /= 1 + np.square((ceilings.max() - ceilings[n]) / _HEADROOM * shares**2)
    for c, n in np.argwhere(np.isnan(planes).any((2, 3))) if censored.may_be_lower.any() else ():
        known = ~np.isnan(planes[c, n]) & (weights[n] > 0)
        planes[c, n] = inpainted(np.nan_to_num(planes[c, n, None]), known[None].astype(np.float32), 0.02)[0]
    return planes, weights, censored


def _stored_values(
    request: Request, frames: Sequence[int] | ndarray, origins: ndarray, shape: Shape, sensor: Sensor
) -> ndarray:
    """Less the sensor's zero, and NaN where invalid."""
    planes = np.empty((request.frames.shape[3], len(frames), *shape), np.float32)
    # Subtracting before narrowing keeps small variations on a large pedestal.
    zero = np.result_type(request.frames.dtype, np.float32).type(sensor.zero)
    channels, size = len(planes), planes[:, :1].size
    flat, interleaved = planes.reshape(channels, len(frames), -1), np.empty(size + 4 if channels > 1 else 0, np.float32)
    with np.errstate(all="ignore"):
        for n, (k, (top, left)) in enumerate(zip(frames, origins.tolist(), strict=True)):
            rows, cols = slice(top, top + shape[0]), slice(left, left + shape[1])
            block, window = request.frames.read(int(k), rows, cols), planes[:, n]
            floats = interleaved[:size].reshape(*shape, channels) if channels > 1 else window[0, ..., None]
            floats[:] = np.asarray(block) - zero if zero else block
            if channels > 1:
                pixels.split_channels(interleaved, n, flat)
            if type(block) is not ndarray and np.ma.is_masked(block):
                window[np.moveaxis(np.ma.getmaskarray(block), 2, 0)] = np.nan
            if request.mask is not None:
                window[:, request.mask_of(int(k), rows, cols) == 0] = np.nan
            if len(sensor.defects):
                _erase(window, sensor.defects, top, left)
            if (combing := request.flaws.combing) and k in combing.frames:
                deinterlace(window, request.frames, int(k), rows, cols, combing.noise)
            if (transients := request.flaws.transients) and transients.frame == k:
                _erase(window, transients.pixels, top, left)
    return planes


def _erase(window: ndarray, points: ndarray, top: int, left: int) -> None:
    """Those of a frame's (D, 2) pixels, sorted by row, that lie in a (C, h, w) window of it."""
    first, last = np.searchsorted(points[:, 0], (top, top + window.shape[1]))
    i, j = (points[first:last] - (top, left)).T
    inside = (j >= 0) & (j < window.shape[2])
    window[:, i[inside], j[inside]] = np.nan
