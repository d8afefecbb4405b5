"""Smoothing, halving and filling weighted stacks. Pixels of weight zero, like those beyond the edge, leave no trace."""

import numpy as np
from numpy import ndarray

from fastsr_kernels.jit import helper, kernel, prange
from fastsr_kernels.simd import (
    LANES,
    LINE,
    Vector,
    bundle,
    gather_quads,
    lane_max,
    load,
    maximum,
    peek,
    poke_stack,
    ramp,
    scratch,
    splat,
    store,
)
from fastsr_kernels.spline import interpolate


@kernel
def average(values: ndarray, weights: ndarray, taps: ndarray, step: int, means: ndarray, totals: ndarray) -> None:
    """Weighted means under 3 or 4 `taps` each way, starting one pixel before `step * index`, and their total weights.

    `step` is 1 or 2. All the images may share one plane of `weights`, which then have one plane of `totals`.
    """
    for n in prange(len(values)):
        _average_image(values, weights, taps, step, means, totals, np.int64(n))


@helper
def _average_image(
    values: ndarray, weights: ndarray, taps: ndarray, step: int, means: ndarray, totals: ndarray, n: int
) -> None:
    lines, m = scratch((2, values.shape[2] + 3 * LINE)), n % len(weights)
    first = 0 if taps[0] else 1
    for i in range(means.shape[1]):
        top = step * i - 1
        for j in range(0, values.shape[2], LANES):
            value = total = splat(0)
            for t in range(first, len(taps)):
                weight = taps[t] * load(weights, (m, top + t, j))
                value, total = value + weight * load(values, (n, top + t, j)), total + weight
            poke_stack(lines, (0, LINE + j), bundle((value, total)))
        for j in range(0, means.shape[2], LANES):
            value, total = _across(lines, 0, j, taps, step), _across(lines, 1, j, taps, step)
            store(means, (n, i, j), value / maximum(total, 1e-20))
            store(totals, (n, i, j), total)


@helper
def _across(lines: ndarray, n: int, j: int, taps: ndarray, step: int) -> Vector:
    if step == 1:
        a, b = peek(lines, (n, LINE + j - 1)), peek(lines, (n, LINE + j))
        c, d = peek(lines, (n, LINE + j + 1)), peek(lines, (n, LINE + j + 2))
    else:
        a, b, c, d = gather_quads(lines, n * lines.shape[1] + LINE + 2 * j - 1, splat(0), 0, ramp(0) * 2)
    three = taps[0] * a + taps[1] * b + taps[2] * c
    return three + taps[3] * d if len(taps) > 3 else three


@kernel
def fill(coarse: ndarray, weights: ndarray, enough: float, values: ndarray) -> None:
    """Blend `values` into `coarse` where `weights` fall short of `enough`. `coarse` is their halving, padded by one."""
    for n in range(len(values)):
        for i in range(values.shape[1]):
            for j in range(0, values.shape[2], LANES):
                lack = maximum(1 - load(weights, (n % len(weights), i, j)) * (1 / enough), 0)
                if lane_max(lack) > 0:
                    around = interpolate(coarse, n, splat(i / 2 + 0.75), ramp(j) * 0.5 + 0.75)[0]
                    store(values, (n, i, j), around * lack + load(values, (n, i, j)) * (1 - lack))
