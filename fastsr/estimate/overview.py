"""One pass over the frames, in strips: a small picture of each, and the range of their values."""

import math
from collections.abc import Sequence
from dataclasses import fields, replace

import numpy as np
from numpy import ndarray

from fastsr.errors import InputError
from fastsr.estimate.flaws.defects import find_spikes
from fastsr.estimate.photometry.signal_range import Extremes, estimate_range
from fastsr.estimate.pyramid import Level
from fastsr.model.burst import mixed
from fastsr.model.filters import BELL, BOX, averaged
from fastsr.model.geometry import Warp, project, shifting, zooming
from fastsr.model.photometry import Photometry, Sensor
from fastsr.scene.reader import read_planes
from fastsr.scene.request import Request
from fastsr.threads import mapped
from fastsr_kernels import pixels

_AREA = 200**2  # of the overview, at most
_SHORTEST_SIDE = 48
_STRIP = 1 << 18  # pixels read at once
_LARGE = 1 << 20  # pixels of a frame, from which threads do not just queue for the interpreter
_BRACKETED = 0.25  # of the contrast, between the frames' mean levels


def read_overview(request: Request, frames: ndarray) -> tuple[Sensor, Level]:
    """Of these frames. The level is in the sensor's units."""
    region, sensor = _surroundings(request), Sensor(*_rough_units(request))
    zero, rough = sensor.zero, sensor.unit
    sensor = replace(sensor, defects=find_spikes(request, frames, region, sensor))
    level, extremes = _read_luma(request, frames, region, sensor)
    if not level.weights.any():
        raise InputError("frames: every pixel is masked, transparent or NaN; give some valid pixels")

    black, white = ((value - zero) / rough for value in request.levels) if request.levels else extremes.clipping()
    if not request.levels and request.frames.dtype.kind in "ui":  # whatever the range, a type's last value is a bound
        last = (np.iinfo(request.frames.dtype.char).max - zero) / rough
        white = min(white, last) if math.isclose(extremes.highs.max(), last, rel_tol=1e-5) else white
    contrast, (low, high) = estimate_range(level, extremes)
    if white < np.inf and len(frames) > 1 and np.ptp(level.values[:, ::4, ::4].mean((1, 2))) > _BRACKETED * contrast:
        unclipped = _read_luma(request, frames, region, replace(sensor, white=white))[0]
        level = unclipped if unclipped.weights.any() else level
    level.values.clip(low, high, out=level.values)
    level.values[:] *= np.float32(1 / contrast)
    black, white, low, high = (float(value / contrast) for value in (black, white, low, high))
    return Sensor(zero, float(rough * contrast), black, white, (low, high), sensor.defects), level


def _read_luma(
    request: Request, frames: ndarray, region: tuple[int, int, int, int], sensor: Sensor
) -> tuple[Level, Extremes]:
    """Each frame's, halved until it is small."""
    channels, (top, left, height, width) = request.frames.shape[3], region
    halvings = 0
    while (height * width) >> (2 * halvings) > _AREA and min(height, width) >> halvings >= 2 * _SHORTEST_SIDE:
        halvings += 1
    rows = max(_STRIP // width >> halvings, 1) << halvings
    batch = max(_STRIP // (min(rows, height) * width * channels), 1)

    def read(first: int) -> tuple[tuple[ndarray, ndarray], ndarray]:
        some, strips, extremes = frames[first : first + batch], [], []
        for row in range(top, top + height, rows):
            origins, shape = np.full((len(some), 2), (row, left)), (min(rows, top + height - row), width)
            planes, weights, censored = read_planes(request, some, origins, shape, sensor, Photometry.equal(len(some)))
            extremes.append(np.empty((len(some), len(fields(Extremes)))))
            pixels.extremes(planes.reshape(channels, len(some), -1), weights.reshape(len(some), -1), extremes[-1])
            if censored and sensor.white < np.inf:
                weights.flat[censored.samples] = 0
            strip = mixed(np.full((1, channels), 1 / channels), planes)[0] if channels > 1 else planes[0], weights
            for _ in range(halvings - 1):
                strip = averaged(*strip, BOX, 2)
            strips.append(strip)
        return averaged(*_joined(strips, 1), BELL, 2) if halvings else _joined(strips, 1), np.array(extremes)

    stacks, extremes = zip(*mapped(read, range(0, len(frames), batch), threaded=height * width >= _LARGE), strict=True)
    to_frame = shifting(np.array([top, left])) @ zooming(1 << halvings, 1 << halvings)
    level = Level(*_joined(stacks, 0), np.full((len(frames), 3, 3), to_frame))
    # A tent filter turns a mosaic into luma.
    return level.smoothed() if request.cfa and not halvings else level, Extremes(*np.concatenate(extremes, 1).T)


def _joined(pairs: Sequence[tuple[ndarray, ndarray]], axis: int) -> tuple[ndarray, ndarray]:
    values, weights = zip(*pairs, strict=True)
    return pairs[0] if len(pairs) == 1 else (np.concatenate(values, axis), np.concatenate(weights, axis))


def _surroundings(request: Request) -> tuple[int, int, int, int]:
    """The region, and enough around it to find it again in frames that moved."""
    top, left, height, width = request.region
    if (height, width) == request.frames.shape[1:3]:
        return request.region
    if isinstance(request.motion, Warp):  # it says where each frame shows the region
        seen = project(np.linalg.inv(request.motion.maps), request.grid.corners).reshape(-1, 2)
        low, high = np.clip([seen.min(0), seen.max(0)], 0, request.frames.shape[1:3]).round().astype(int)
        (top, left), (height, width) = low.tolist(), (high - low).tolist()
    margin = min(max(height // 2, width // 2, 64), 512)
    bottom, right = (
        min(top + height + margin, request.frames.shape[1]),
        min(left + width + margin, request.frames.shape[2]),
    )
    top, left = max(top - margin, 0), max(left - margin, 0)
    return top, left, bottom - top, right - left


def _rough_units(request: Request) -> tuple[float, float]:
    """A pedestal and a span from one row, to bring any values within float32's precision and range."""
    if request.frames.dtype.itemsize < 4:
        return 0.0, 1.0
    top, left, height, width = request.region
    row = top + height // 2
    values = np.ma.compressed(
        request.frames.read(len(request.frames) // 2, slice(row, row + 1), slice(left, left + width))
    )
    values = values[np.isfinite(values)].astype(float)
    if not values.size:
        return 0.0, 1.0
    zero, spread = np.median(values), np.median(np.abs(values))
    return float(zero) * (request.frames.dtype != np.float32), max(float(spread), 1.0)
