"""Each sample's weight: the inverse of the variance that the noise model and its own residual give it."""

import numpy as np
from numpy import ndarray

from fastsr_kernels.jit import helper, kernel, prange, total
from fastsr_kernels.simd import HUGE, LANES, Vector, lane_sum, load, maximum, scratch, splat, store

UNJUDGED = 0.01  # samples of less weight say nothing about their neighbours
MISFIT, SLOPE, DETAIL, LEVEL = range(4)
Floats = tuple[float, ...]


@kernel
def precision(
    observed: ndarray,  # (C, N, h, w)
    predicted: ndarray,  # the same, NaN where unknown; overwritten by the residuals
    weights: ndarray,  # (N, h, w)
    noise: Floats,  # the sensor's variance at level 0, its rise with the level, its least; jitter²; the most of both
    tolerance: Floats,  # the fields of `optim.weights.Tolerance`
    reference: int,
    step: int,  # between samples of one colour
    out: ndarray,  # (N, h, w)
    inliers: ndarray,  # (N, h, w)
) -> float:
    """out = 1 / variance, and inliers = expected / variance. Returns the mean of those over the valid samples."""
    kept, counts = np.empty(len(out)), np.empty(len(out))
    for k in prange(len(out)):
        n = np.int64(k)
        planes = np.empty((4, *out.shape[1:]), np.float32)
        _describe(observed, predicted, weights, step, n, planes)
        _compare(observed, predicted, weights, tolerance, n, planes)
        kept[k], counts[k] = _weigh(planes, weights, noise, tolerance, len(observed), n == reference, n, out, inliers)
    return total(kept) / (total(counts) + 1e-20)


@helper
def _describe(observed: ndarray, predicted: ndarray, weights: ndarray, step: int, k: int, planes: ndarray) -> None:
    """The prediction's squared slope and Laplacian, summed over the channels; and its level.

    A weight that followed the sample's own level would favour the dark side of the noise.
    """
    channels, _, height, width = observed.shape
    for i in range(height):
        for j in range(0, width, LANES):
            slopes = details = splat(0)
            for c in range(channels):
                here, laplacian = load(predicted, (c, k, i, j)), splat(0)
                for n in range(4):
                    away = step * (2 * (n % 2) - 1)
                    row, column = i + away * (n // 2), j + away * (1 - n // 2)
                    rise = load(predicted, (c, k, row, column)) - here
                    rise = maximum(rise, -HUGE) * (rise > -HUGE) * (load(weights, (k, row, column)) > 0)
                    slopes, laplacian = slopes + rise * rise, laplacian + rise
                details += laplacian * laplacian
            store(planes, (SLOPE, i, j), slopes * (0.5 / step**2))
            store(planes, (DETAIL, i, j), details * (1 / 32))
            level = load(predicted, (0, k, i, j))
            known = level > -HUGE
            store(planes, (LEVEL, i, j), maximum(level, -HUGE) * known + load(observed, (0, k, i, j)) * (1 - known))


@helper
def _compare(observed: ndarray, predicted: ndarray, weights: ndarray, tolerance: Floats, k: int, out: ndarray) -> None:
    channels, _, height, width = observed.shape
    raw_share, smooth_share = tolerance[:2]
    for c in range(channels):
        for i in range(height):
            for j in range(0, width, LANES):
                residual = load(observed, (c, k, i, j)) - load(predicted, (c, k, i, j))
                known = (residual > -HUGE) * (load(weights, (k, i, j)) > UNJUDGED)
                store(predicted, (c, k, i, j), maximum(residual, -HUGE) * known)
    for i in range(height):
        for j in range(0, width, LANES):
            misfit = splat(0)
            for c in range(channels):
                smoothed, raw = _tent(predicted, c, k, i, j), load(predicted, (c, k, i, j))
                misfit += raw_share * raw * raw + smooth_share * smoothed * smoothed
            store(out, (MISFIT, i, j), misfit)


@helper
def _weigh(
    planes: ndarray,
    weights: ndarray,
    noise: Floats,
    tolerance: Floats,
    channels: int,
    is_reference: bool,
    k: int,
    out: ndarray,
    inliers: ndarray,
) -> tuple[float, float]:
    _, height, width = planes.shape
    dark, shot, least, jitter, most = noise
    _, _, of_noise, of_detail, of_slope, give, knee = tolerance
    lines, kept, count = scratch((3, width)), splat(0), splat(0)
    for i in range(height):
        for n in range(3):
            for j in range(0, width, LANES):
                near = load(planes, (n, i - 1, j)) + load(planes, (n, i, j)) + load(planes, (n, i + 1, j))
                store(lines, (n, j), 2 * near + load(planes, (n, i - 2, j)) + load(planes, (n, i + 2, j)))
        for j in range(0, width, LANES):
            misfit, slope, detail = _pooled(lines, MISFIT, j), _pooled(lines, SLOPE, j), _pooled(lines, DETAIL, j)
            weight = load(weights, (k, i, j))
            sensor = maximum(dark + shot * load(planes, (LEVEL, i, j)), least) / (weight + 1e-12)
            expected = sensor + 0.5 * jitter * slope
            own = (of_detail * detail + of_slope * slope) * (1 / channels)
            allowed = of_noise * (sensor + jitter * slope * (1 / channels)) + own
            excess = maximum(misfit * (1 / channels) - allowed, 0) * (not is_reference) / (expected + give * own)
            share = (weight > 0) / (1 + 2 * excess * excess * (1 / (1 + excess) + 1 / knee))
            store(out, (k, i, j), share * maximum(1 / expected, weight * (1 / most)))
            store(inliers, (k, i, j), share)
            kept, count = kept + share, count + (weight > 0)
    return lane_sum(kept), lane_sum(count)


@helper
def _pooled(lines: ndarray, n: int, j: int) -> Vector:
    near = load(lines, (n, j - 1)) + load(lines, (n, j)) + load(lines, (n, j + 1))
    return (2 * near + load(lines, (n, j - 2)) + load(lines, (n, j + 2))) * (1 / 64)


@helper
def _tent(images: ndarray, c: int, k: int, i: int, j: int) -> Vector:
    return (_line(images, c, k, i - 1, j) + 2 * _line(images, c, k, i, j) + _line(images, c, k, i + 1, j)) * 0.0625


@helper
def _line(images: ndarray, c: int, k: int, i: int, j: int) -> Vector:
    return load(images, (c, k, i, j - 1)) + 2 * load(images, (c, k, i, j)) + load(images, (c, k, i, j + 1))
