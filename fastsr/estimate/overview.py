"""One pass over the frames, in strips: a small picture of each, and the range of their values."""

from dataclasses import dataclass, replace

import numpy as np
from numpy import ndarray

from fastsr.burst import mixed
from fastsr.errors import InputError
from fastsr.estimate.defects import fixed_spikes
from fastsr.estimate.pyramid import BELL, BOX, Level, averaged
from fastsr.model.geometry import shifting, zooming
from fastsr.reader import Exposure, read_planes
from fastsr.request import Request

_AREA = 200**2  # of the overview, at most
_SHORTEST_SIDE = 48
_STRIP = 1 << 21  # pixels read at once
_PILE_UP = 5e-4  # share of the values at an extreme that shows clipping


@dataclass(frozen=True)
class Overview:
    level: Level
    exposure: Exposure  # with every gain 1
    low: float  # the least and greatest scene values
    high: float
    clips_low: bool
    clips_high: bool


def overview(request: Request) -> Overview:
    count, _, _, channels = request.frames.shape
    top, left, height, width = _surroundings(request)
    halvings = 0
    while (height * width) >> (2 * halvings) > _AREA and min(height, width) >> halvings >= 2 * _SHORTEST_SIDE:
        halvings += 1
    zero, ones = _typical_value(request), np.ones(count)
    exposure = Exposure(zero, 1.0, ones, 0 * ones, ones)
    exposure = replace(exposure, defects=fixed_spikes(request, (top, left, height, width), exposure))
    rows = max(_STRIP // width >> halvings, 1) << halvings
    batch = max(_STRIP // (min(rows, height) * width), 1)

    stacks, extremes = [], []
    for first in range(0, count, batch):
        frames, strips = np.arange(first, min(first + batch, count)), []
        for row in range(top, top + height, rows):
            origins, shape = np.tile((row, left), (len(frames), 1)), (min(rows, top + height - row), width)
            planes, weights = read_planes(request, frames, origins, shape, exposure[frames])
            extremes.append(_extremes(planes, weights))
            strip = mixed(np.full((1, channels), 1 / channels), planes)[0] if channels > 1 else planes[0], weights
            for _ in range(halvings - 1):
                strip = averaged(*strip, BOX, 2)
            strips.append(strip)
        stack = strips[0] if len(strips) == 1 else tuple(np.concatenate(part, 1) for part in zip(*strips, strict=True))
        stacks.append(averaged(stack[0], stack[1], BELL, 2) if halvings else stack)
    values, weights = (np.concatenate(part) for part in zip(*stacks, strict=True))

    lows, highs, at_low, at_high, sizes = np.array(extremes, float).T
    low, high = lows.min(), highs.max()
    if low > high:
        raise InputError("frames: every pixel is masked, transparent or NaN; give some valid pixels")
    unit = _contrast(values, weights) or high - low or abs(zero) or 1.0
    values *= np.float32(1 / unit)
    to_frame = shifting(np.array([top, left])) @ zooming(1 << halvings, 1 << halvings)
    level = Level(values, weights, np.tile(to_frame, (count, 1, 1)))
    piled_up = max(_PILE_UP * sizes.sum(), 3)
    clips_low, clips_high = at_low[lows == low].sum() > piled_up, at_high[highs == high].sum() > piled_up
    white = request.levels[1] if request.levels else zero + high
    exposure = replace(exposure, unit=float(unit), white=white)
    level = level.smoothed() if request.cfa and not halvings else level  # a tent filter turns a mosaic into luma
    return Overview(level, exposure, low / unit, high / unit, bool(clips_low), bool(clips_high))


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


def _typical_value(request: Request) -> float:
    """A pedestal to take off before narrowing to float32. Narrower types lose nothing without one."""
    if np.can_cast(request.frames.dtype, np.float32):
        return 0.0
    top, left, height, width = request.region
    line = request.frames.read(
        len(request.frames) // 2, slice(top + height // 2, top + height // 2 + 1), slice(left, left + width)
    )
    values = np.ma.compressed(line)
    values = values[np.isfinite(values)]
    return float(np.median(values)) if values.size else 0.0


def _extremes(planes: ndarray, weights: ndarray) -> tuple[float, float, int, int, int]:
    """The least and greatest valid values, and how often they occur among how many."""
    values = planes.ravel() if weights.min() > 0 else planes[:, weights > 0].ravel()
    low, high, some = values.min(initial=np.inf), values.max(initial=-np.inf), values[::7]
    return low, high, np.count_nonzero(some == low), np.count_nonzero(some == high), some.size


def _contrast(values: ndarray, weights: ndarray) -> float:
    """The span of the values, but for a few wild ones."""
    step = values.size // 4000 | 1
    some = np.sort(values.ravel()[::step][weights.ravel()[::step] > 0])
    return float(some[-1 - some.size // 500] - some[some.size // 500]) if some.size else 0.0
