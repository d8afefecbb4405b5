"""One pass over the frames, in strips: a small picture of each, and the range of their values."""

from dataclasses import replace

import numpy as np
from numpy import ndarray

from fastsr.errors import InputError
from fastsr.estimate.defects import fixed_spikes
from fastsr.estimate.pyramid import Level
from fastsr.model.burst import mixed
from fastsr.model.filters import BELL, BOX, averaged
from fastsr.model.geometry import shifting, zooming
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
_PILE_UP = 5e-4  # share of the values at an extreme that shows clipping


def read_overview(request: Request) -> tuple[Sensor, Level]:
    region, sensor = _surroundings(request), Sensor(*_rough_units(request))
    zero, rough = sensor.zero, sensor.unit
    sensor = replace(sensor, defects=fixed_spikes(request, region, sensor))
    level, extremes = _binned(request, region, sensor)

    lows, highs, at_low, at_high, sizes = extremes.T
    low, high, piled_up = lows.min(), highs.max(), max(_PILE_UP * sizes.sum(), 21)
    if low > high:
        raise InputError("frames: every pixel is masked, transparent or NaN; give some valid pixels")
    black = low if at_low[lows == low].sum() > piled_up else -np.inf
    white = high if at_high[highs == high].sum() > piled_up else np.inf
    if request.levels:
        black, white = ((value - zero) / rough for value in request.levels)

    dim, _, bright = _spread(level)
    contrast = max(bright - dim, 0.01 * (high - low)) or 1.0
    if white < np.inf and np.ptp(level.values[:, ::4, ::4].mean((1, 2))) > _BRACKETED * contrast:
        unclipped = _binned(request, region, replace(sensor, white=white))[0]
        level = unclipped if unclipped.weights.any() else level
    level.values[:] *= np.float32(1 / contrast)
    black, white, low, high = (float(value / contrast) for value in (black, white, low, high))
    return Sensor(zero, float(rough * contrast), black, white, (low, high), sensor.defects), level


def _binned(request: Request, region: tuple[int, int, int, int], sensor: Sensor) -> tuple[Level, ndarray]:
    """The luma of every frame, halved until it is small; and the `extremes` of each piece read."""
    (count, _, _, channels), (top, left, height, width) = request.frames.shape, region
    halvings = 0
    while (height * width) >> (2 * halvings) > _AREA and min(height, width) >> halvings >= 2 * _SHORTEST_SIDE:
        halvings += 1
    rows = max(_STRIP // width >> halvings, 1) << halvings
    batch = max(_STRIP // (min(rows, height) * width), 1)

    def binned(first: int) -> tuple[tuple[ndarray, ndarray], list[tuple[float, ...]]]:
        frames, strips, extremes = np.arange(first, min(first + batch, count)), [], []
        for row in range(top, top + height, rows):
            origins, shape = np.tile((row, left), (len(frames), 1)), (min(rows, top + height - row), width)
            planes, weights, censored = read_planes(
                request, frames, origins, shape, sensor, Photometry.equal(len(frames))
            )
            extremes.append(pixels.extremes(planes.reshape(channels, -1), weights.ravel()))
            if censored and sensor.white < np.inf:
                weights.flat[censored.samples] = 0
            strip = mixed(np.full((1, channels), 1 / channels), planes)[0] if channels > 1 else planes[0], weights
            for _ in range(halvings - 1):
                strip = averaged(*strip, BOX, 2)
            strips.append(strip)
        return averaged(*_joined(strips, 1), BELL, 2) if halvings else _joined(strips, 1), [*extremes]

    pieces = list(mapped(binned, range(0, count, batch), threaded=height * width >= _LARGE))
    stacks, extremes = [stack for stack, _ in pieces], [row for _, each in pieces for row in each]
    to_frame = shifting(np.array([top, left])) @ zooming(1 << halvings, 1 << halvings)
    level = Level(*_joined(stacks, 0), np.tile(to_frame, (count, 1, 1)))
    # A tent filter turns a mosaic into luma.
    return level.smoothed() if request.cfa and not halvings else level, np.array(extremes, float)


def _joined(pairs: list[tuple[ndarray, ndarray]], axis: int) -> tuple[ndarray, ndarray]:
    values, weights = zip(*pairs, strict=True)
    return pairs[0] if len(pairs) == 1 else (np.concatenate(values, axis), np.concatenate(weights, axis))


def _surroundings(request: Request) -> tuple[int, int, int, int]:
    """The region, and enough around it to find it again in frames that moved."""
    top, left, height, width = request.region
    margin = int(np.clip(max(height, width) // 2, 64, 512))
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


def _spread(level: Level) -> tuple[float, float, float]:
    """The least, middle and greatest values, but for a few wild ones."""
    step = level.values.size // 4000 | 1
    some = np.sort(level.values.ravel()[::step][level.weights.ravel()[::step] > 0])
    dim, middle, bright = some[[len(some) // 500, len(some) // 2, -1 - len(some) // 500]] if some.size else (0, 0, 0)
    return float(dim), float(middle), float(bright)
