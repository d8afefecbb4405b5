"""Each sample's weight: the inverse of the variance that the noise model and its own residual give it."""

import numpy as np
from numpy import ndarray

from fastsr_kernels.jit import helper, kernel, prange
from fastsr_kernels.simd import (
    HUGE,
    LANES,
    LINE,
    Vector,
    bundle,
    lane_sum,
    load,
    maximum,
    peek,
    peek_stack,
    poke,
    poke_stack,
    ramp,
    scratch,
    splat,
    store,
)

UNJUDGED = 0.01  # samples of less weight say nothing about their neighbours
CHROMA = 0.25  # how much its misfit counts: a camera interpolates chroma from fewer samples than luma, so it errs more
MISFIT, SLOPE, DETAIL, LEVEL = range(4)
_VALUE, _KNOWN, _RESIDUAL = range(3)
_RING = 8  # rows
Floats = tuple[float, ...]


@kernel
def precision(
    observed: ndarray,  # (C, N, h, w)
    predicted: ndarray,  # the same, NaN where unknown
    weights: ndarray,  # (N, h, w)
    noise: Floats,  # the sensor's variance at level 0, its rise with the level, its least; jitter²; the most of both
    tolerance: Floats,  # the fields of `optim.weights.Tolerance`
    reference: int,
    step: int,  # between samples of one colour
    out: ndarray,  # (N, h, w)
    inliers: ndarray,  # (N, h, w)
) -> ndarray:
    """out = 1 / variance, and inliers = expected / variance. Returns (N, 2): each frame's inliers and valid samples."""
    sums = np.empty((len(out), 2))
    for k in prange(len(out)):
        sums[k, 0], sums[k, 1] = _weigh_frame(
            observed, predicted, weights, noise, tolerance, reference, step, np.int64(k), out, inliers
        )
    return sums


@helper
def _weigh_frame(
    observed: ndarray,
    predicted: ndarray,
    weights: ndarray,
    noise: Floats,
    tolerance: Floats,
    reference: int,
    step: int,
    k: int,
    out: ndarray,
    inliers: ndarray,
) -> tuple[float, float]:
    """The stages run two rows apart, on rings of rows between zeros."""
    channels, _, height, width = observed.shape
    pitch = (width // LINE + 3 | 1) * LINE
    rows, measures, lines = scratch((channels, 3, _RING, pitch)), scratch((4, _RING, pitch)), scratch((3, pitch))
    kept = count = splat(0)
    for i in range(-4, height):
        _take(observed, predicted, weights, k, i + 4, rows)
        if i >= -2:
            _measure(observed, rows, tolerance, step, k, i + 2, measures)
        if i >= 0:
            sums = _weigh(measures, lines, weights, noise, tolerance, channels, k == reference, k, i, out, inliers)
            kept, count = kept + sums[0], count + sums[1]
    return lane_sum(kept), lane_sum(count)


@helper
def _take(observed: ndarray, predicted: ndarray, weights: ndarray, k: int, i: int, rows: ndarray) -> None:
    for c in range(len(observed)):
        for j in range(0, observed.shape[3], LANES):
            value, weight = load(predicted, (c, k, i, j)), load(weights, (k, i, j))
            residual = load(observed, (c, k, i, j)) - value
            judged = (residual > -HUGE) * (weight > UNJUDGED)
            poke(rows, (c, _VALUE, i % _RING, LINE + j), maximum(value, -HUGE))
            poke(rows, (c, _KNOWN, i % _RING, LINE + j), (value > -HUGE) * (weight > 0))
            poke(rows, (c, _RESIDUAL, i % _RING, LINE + j), maximum(residual, -HUGE) * judged)


@helper
def _measure(observed: ndarray, rows: ndarray, tolerance: Floats, step: int, k: int, i: int, out: ndarray) -> None:
    """The misfit, and the prediction's squared slope and Laplacian, summed over the channels; and its level.

    A weight that followed the sample's own level would favour the dark side of the noise.
    """
    raw_share, smooth_share = tolerance[:2]
    end, row = observed.shape[3] * (i < observed.shape[2]), i % _RING
    for c in range(len(observed)):
        for j in range(0, observed.shape[3], LANES):
            at, inside = LINE + j, ramp(j) < end
            here = peek(rows, (c, _VALUE, row, at))
            known = (here > -HUGE) * inside
            up, down = _rise(rows, c, i - step, at, here), _rise(rows, c, i + step, at, here)
            left, right = _rise(rows, c, i, at - step, here), _rise(rows, c, i, at + step, here)
            up, down, left, right = up * known, down * known, left * known, right * known
            laplacian, raw = up + down + left + right, peek(rows, (c, _RESIDUAL, row, at))
            smoothed = (_tent(rows, c, i - 1, at) + 2 * _tent(rows, c, i, at) + _tent(rows, c, i + 1, at)) * 0.0625
            misfit = (raw_share * raw * raw + smooth_share * smoothed * smoothed) * inside * (CHROMA if c else 1)
            slope = (up * up + down * down + left * left + right * right) * (0.5 / step**2)
            measured = bundle((misfit, slope, laplacian * laplacian * (1 / 32)))
            if c:
                measured += peek_stack(out, (0, row, at), 3)
            else:
                poke(out, (LEVEL, row, at), here * known + load(observed, (0, k, i, j)) * (1 - known))
            poke_stack(out, (0, row, at), measured)


@helper
def _rise(rows: ndarray, c: int, i: int, j: int, here: Vector) -> Vector:
    return (peek(rows, (c, _VALUE, i % _RING, j)) - here) * peek(rows, (c, _KNOWN, i % _RING, j))


@helper
def _tent(rows: ndarray, c: int, i: int, j: int) -> Vector:
    sides = peek(rows, (c, _RESIDUAL, i % _RING, j - 1)) + peek(rows, (c, _RESIDUAL, i % _RING, j + 1))
    return sides + 2 * peek(rows, (c, _RESIDUAL, i % _RING, j))


@helper
def _weigh(
    measures: ndarray,
    lines: ndarray,
    weights: ndarray,
    noise: Floats,
    tolerance: Floats,
    channels: int,
    is_reference: bool,
    k: int,
    i: int,
    out: ndarray,
    inliers: ndarray,
) -> tuple[Vector, Vector]:
    dark, shot, least, jitter, most = noise
    _, _, of_noise, of_detail, of_slope, give, knee = tolerance
    a, b, c, d, e = (i - 2) % _RING, (i - 1) % _RING, i % _RING, (i + 1) % _RING, (i + 2) % _RING
    for n in range(3):
        for j in range(LINE, LINE + out.shape[2], LANES):
            near = peek(measures, (n, b, j)) + peek(measures, (n, c, j)) + peek(measures, (n, d, j))
            poke(lines, (n, j), 2 * near + peek(measures, (n, a, j)) + peek(measures, (n, e, j)))
    kept = count = splat(0)
    for j in range(0, out.shape[2], LANES):
        misfit, slope, detail = _pooled(lines, MISFIT, j), _pooled(lines, SLOPE, j), _pooled(lines, DETAIL, j)
        weight = load(weights, (k, i, j))
        sensor = maximum(dark + shot * peek(measures, (LEVEL, c, LINE + j)), least) / (weight + 1e-12)
        expected = sensor + 0.5 * jitter * slope
        own = (of_detail * detail + of_slope * slope) * (1 / channels)
        allowed = of_noise * (sensor + jitter * slope * (1 / channels)) + own
        excess = maximum(misfit * (1 / channels) - allowed, 0) * (not is_reference) / (expected + give * own)
        share = (weight > 0) / (1 + 2 * excess * excess * (1 / (1 + excess) + 1 / knee))
        store(out, (k, i, j), share * maximum(1 / expected, weight * (1 / most)))
        store(inliers, (k, i, j), share)
        kept, count = kept + share, count + (weight > 0)
    return kept, count


@helper
def _pooled(lines: ndarray, n: int, j: int) -> Vector:
    at = LINE + j
    near = peek(lines, (n, at - 1)) + peek(lines, (n, at)) + peek(lines, (n, at + 1))
    return (2 * near + peek(lines, (n, at - 2)) + peek(lines, (n, at + 2))) * (1 / 64)
