"""Pointwise work on stacks: taking in frames, finding their range, and changing the basis of their channels."""

import numpy as np
from numpy import ndarray

from fastsr_kernels.jit import helper, kernel, prange, total
from fastsr_kernels.simd import (
    HUGE,
    LANES,
    Vector,
    absolute,
    gather_quads,
    lane_max,
    lane_sum,
    load,
    maximum,
    minimum,
    ramp,
    splat,
    store,
)


@kernel
def normalise(planes: ndarray, terms: ndarray, weights: ndarray) -> bool:
    """Turn `planes` (C, N, pixels) into scale * planes + offset, and give each pixel its frame's weight.

    `terms` is (4, N): scales, offsets, ceilings and weights. A pixel with no finite channel is zero, and so is its
    weight; one with some keeps NaN in the others. Returns whether there is any NaN, or any value at its ceiling.
    """
    inexact = np.empty(len(weights))
    for k in prange(len(weights)):
        inexact[k] = _normalise_frame(planes, terms, weights, np.int64(k))
    return total(inexact) > 0


@helper
def _normalise_frame(planes: ndarray, terms: ndarray, weights: ndarray, k: int) -> bool:
    scale, offset, ceiling, weight = splat(terms[0, k]), splat(terms[1, k]), terms[2, k], terms[3, k]
    highest, sizes = splat(-HUGE), splat(0)
    for c in range(len(planes)):
        for j in range(0, planes.shape[2], LANES):
            value = load(planes, (c, k, j)) * scale + offset
            store(planes, (c, k, j), value)
            store(weights, (k, j), splat(weight))
            highest, sizes = maximum(value, highest), sizes + absolute(value)
    return (
        lane_max(highest) >= ceiling if lane_sum(sizes) < HUGE else _mark_missing(planes, ceiling, weight, weights, k)
    )


@helper
def _mark_missing(planes: ndarray, ceiling: float, weight: float, weights: ndarray, k: int) -> bool:
    inexact = splat(0)
    for j in range(0, planes.shape[2], LANES):
        valid = splat(0)
        for c in range(len(planes)):
            valid = maximum(valid, absolute(load(planes, (c, k, j))) < HUGE)
        valid *= ramp(j) < planes.shape[2]
        for c in range(len(planes)):
            value = load(planes, (c, k, j))
            finite = absolute(value) < HUGE
            kept = finite + (1 - valid)  # 0 / 0 marks a missing channel
            store(planes, (c, k, j), minimum(maximum(value, -HUGE), HUGE) * finite * valid / kept)
            inexact += valid * (1 - finite * (value < ceiling))
        store(weights, (k, j), valid * weight)
    return lane_sum(inexact) > 0


@kernel
def mix(matrix: ndarray, planes: ndarray, out: ndarray) -> None:
    """out[a] = sum of matrix[a, c] * planes[c], for planes of shape (C, rows, columns)."""
    for i in prange(planes.shape[1]):
        _mix_line(matrix, planes, out, np.int64(i))


@helper
def _mix_line(matrix: ndarray, planes: ndarray, out: ndarray, i: int) -> None:
    for j in range(0, planes.shape[2], LANES):
        for a in range(len(out)):
            value = splat(0)
            for c in range(len(planes)):
                value += matrix[a, c] * load(planes, (c, i, j))
            store(out, (a, i, j), value)


@kernel
def pad_with_edges(image: ndarray, margin: int, out: ndarray) -> None:
    """As `np.pad` in its "edge" mode, but each thread leaves its rows in the cache that will read them."""
    for i in prange(len(out)):
        _pad_line(image, margin, out, np.int64(i))


@helper
def _pad_line(image: ndarray, margin: int, out: ndarray, i: int) -> None:
    row, width = min(max(i - margin, 0), len(image) - 1), image.shape[1]
    for j in range(0, out.shape[1], LANES):
        store(out, (i, j), load(image, (row, j - margin)))
    for j in range(margin):
        out[i, j] = image[row, 0]
    for j in range(margin + width, out.shape[1]):
        out[i, j] = image[row, width - 1]


@kernel
def split_channels(pixels: ndarray, k: int, planes: ndarray) -> None:
    """From flat `pixels`, with interleaved channels and four spare values, to frame `k` of `planes` (C, N, pixels)."""
    channels = len(planes)
    for j in range(0, planes.shape[2], LANES):
        for c in range(0, channels, 4):
            values = gather_quads(pixels, j * channels + c, ramp(0), channels, splat(0))
            for n in range(4):
                store(planes, (c + n, k, j), values[n])


@kernel
def extremes(planes: ndarray, weights: ndarray, out: ndarray) -> None:
    """Of each frame of `planes` (C, N, pixels), where `weights` are positive, in `out` (N, 5).

    They are the least and greatest values, their counts, and the total. With no value, the least is above the greatest.
    """
    for k in range(len(out)):
        low = negated = splat(HUGE)
        at_low = at_high = count = splat(0)
        for j in range(0, weights.shape[1], LANES):
            valid = load(weights, (k, j)) > 0
            for c in range(len(planes)):
                value, absent = load(planes, (c, k, j)), (1 - valid) * (4 * HUGE)
                low, at_low = _least(value + absent, low, at_low)
                negated, at_high = _least(absent - value, negated, at_high)
            count += valid
        out[k, 0], out[k, 1] = -lane_max(0 - low), lane_max(0 - negated)
        out[k, 2], out[k, 3] = (
            lane_sum(at_low * (1 - (low > out[k, 0]))),
            lane_sum(at_high * (1 - (negated > -out[k, 1]))),
        )
        out[k, 4] = lane_sum(count) * len(planes)


@helper
def _least(value: Vector, least: Vector, count: Vector) -> tuple[Vector, Vector]:
    """Each lane's least value so far, and how often it came."""
    return minimum(value, least), count * (1 - (value < least)) + (1 - (value > least))


@kernel
def excess(a: ndarray, b: ndarray) -> float:
    """The sum of max(a - b, 0) over every second row of two (C, H, W) arrays."""
    result = 0.0
    for c in range(len(a)):
        for i in range(0, a.shape[1], 2):
            line = splat(0)
            for j in range(0, a.shape[2], LANES):
                line += maximum(load(a, (c, i, j)) - load(b, (c, i, j)), 0)
            result += lane_sum(line)
    return result


@kernel
def square_slopes(planes: ndarray, known: ndarray, out: ndarray) -> None:
    """Half the sum of each pixel's squared steps to its four neighbours, where both are `known`; a mean over planes.

    `planes` is (C, N, h, w), and the others are (N, h, w).
    """
    for k in range(len(out)):
        for i in range(out.shape[1]):
            for j in range(0, out.shape[2], LANES):
                squares = splat(0)
                for row, column in ((i - 1, j), (i + 1, j), (i, j - 1), (i, j + 1)):
                    for c in range(len(planes)):
                        step = load(planes, (c, k, row, column)) - load(planes, (c, k, i, j))
                        squares += minimum(step * step, HUGE) * load(known, (k, row, column))
                store(out, (k, i, j), squares * load(known, (k, i, j)) * (0.5 / len(planes)))
