"""Smoothing and halving of weighted stacks: pixels of weight zero, like those beyond the edge, leave no trace."""

import numpy as np
from numpy import ndarray

from fastsr_kernels.jit import helper, kernel, prange
from fastsr_kernels.simd import LANES, gather_quads, load, maximum, ramp, scratch, splat, store


@kernel
def average(values: ndarray, weights: ndarray, taps: ndarray, step: int, means: ndarray, totals: ndarray) -> None:
    """Weighted means under four `taps` each way, starting one pixel before `step * index`, and their total weights."""
    for n in prange(len(values)):
        _average_image(values, weights, taps, step, means, totals, np.int64(n))


@helper
def _average_image(
    values: ndarray, weights: ndarray, taps: ndarray, step: int, means: ndarray, totals: ndarray, n: int
) -> None:
    width = values.shape[2] + 2 * LANES + 4
    lines, zero = scratch((2, width)), splat(0)
    for i in range(means.shape[1]):
        for j in range(0, values.shape[2], LANES):
            value, total = zero, zero
            for t in range(4):
                weight = taps[t] * load(weights, (n, step * i + t - 1, j))
                value, total = value + weight * load(values, (n, step * i + t - 1, j)), total + weight
            store(lines, (0, j + 1), value)
            store(lines, (1, j + 1), total)
        for j in range(0, means.shape[2], LANES):
            a, b, c, d = gather_quads(lines, 0, zero, 0, ramp(j) * step)
            value = taps[0] * a + taps[1] * b + taps[2] * c + taps[3] * d
            a, b, c, d = gather_quads(lines, width, zero, 0, ramp(j) * step)
            total = taps[0] * a + taps[1] * b + taps[2] * c + taps[3] * d
            store(means, (n, i, j), value / maximum(total, 1e-20))
            store(totals, (n, i, j), total)
