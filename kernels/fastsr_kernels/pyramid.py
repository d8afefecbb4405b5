"""Smoothing, halving and filling weighted stacks. Pixels of weight zero, like those beyond the edge, leave no trace."""

import numpy as np
from numpy import ndarray

from fastsr_kernels.jit import helper, kernel, prange
from fastsr_kernels.simd import LANES, gather_quads, lane_max, load, maximum, ramp, scratch, splat, store
from fastsr_kernels.spline import interpolate


@kernel
def average(values: ndarray, weights: ndarray, taps: ndarray, step: int, means: ndarray, totals: ndarray) -> None:
    """Weighted means under four `taps` each way, starting one pixel before `step * index`, and their total weights.

    All the images may share one plane of `weights`, which then have one plane of `totals`.
    """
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
                weight = taps[t] * load(weights, (n % len(weights), step * i + t - 1, j))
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
