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
    shares = (censored.may_be_higher & ~censored.may_be_lower).sum(0) / len(planes)  # of the channels
    shortfalls = (ceilings.max() - ceilings)[censored.samples // weights[0].size] if sensor.white < np.inf else 0
    weights.reshape(-1)[censored.samples] /= 1 + np.square(shortfalls / _HEADROOM * shares**2)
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
        for n, (k, (top, left)) in enumerate(zip(np.asarray(frames).tolist(), origins.tolist(), strict=True)):
            rows, cols = slice(top, top + shape[0]), slice(left, left + shape[1])
            block, window = request.frames.read(k, rows, cols), planes[:, n]
            floats = interleaved[:size].reshape(block.shape) if channels > 1 else window.reshape(block.shape)
            floats[:] = np.asarray(block) - zero if zero else block
            if channels > 1:
                pixels.split_channels(interleaved, n, flat)
            if type(block) is not ndarray and np.ma.is_masked(block):
                window[np.moveaxis(np.ma.getmaskarray(block), 2, 0)] = np.nan
            if request.mask is not None:
                window[:, request.mask_of(k, rows, cols) == 0] = np.nan
    if len(sensor.defects):
        _erase(planes, sensor.defects, origins)
    if combing := request.flaws.combing:
        for n in np.flatnonzero(np.isin(frames, combing.frames)).tolist():
            rows, cols = (slice(start, start + size) for start, size in zip(origins[n].tolist(), shape, strict=True))
            with np.errstate(all="ignore"):
                deinterlace(planes[:, n], request.frames, int(frames[n]), rows, cols, combing.noise)
    if transients := request.flaws.transients:
        for n in np.flatnonzero(np.equal(frames, transients.frame)).tolist():
            _erase(planes[:, n : n + 1], transients.pixels, origins[n : n + 1])
    return planes


def _erase(planes: ndarray, points: ndarray, origins: ndarray) -> None:
    """Those of the sensor's (D, 2) pixels, sorted by row, that lie in (C, N, h, w) windows."""
    first, last = points[:, 0].searchsorted((origins[:, 0].min(), origins[:, 0].max() + planes.shape[2]))
    places = points[first:last] - origins[:, None]
    n, d = np.nonzero(((places >= 0) & (places < planes.shape[2:])).all(2))
    planes[:, n, places[n, d, 0], places[n, d, 1]] = np.nan
