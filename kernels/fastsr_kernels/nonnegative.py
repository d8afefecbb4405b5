"""Quadratic programmes over the simplex, by sequential minimal optimisation. Few taps end up in use."""

import numpy as np
from numpy import ndarray

from fastsr_kernels.jit import helper, kernel, prange
from fastsr_kernels.simd import HUGE, LANES, lane_max, load, maximum, scratch, splat, store


@kernel
def minimise(gram: ndarray, rhs: ndarray, tolerances: ndarray, steps: int, x: ndarray) -> None:
    """Lower each `x[n] @ G @ x[n] - 2 * rhs[n] @ x[n]` in place, keeping x >= 0 and its sum.

    `rhs` and `x` are (N, k, k), and G[p, q] is `gram[n, p - q + k - 1]`. Each step moves mass to the tap of steepest
    descent, from the tap in use that gains most by it, until their slopes differ by under `tolerances[n]`.
    """
    for n in prange(len(x)):
        _minimise_one(gram[n], rhs[n], tolerances[n], steps, x[n])


@helper
def _minimise_one(gram: ndarray, rhs: ndarray, tolerance: float, steps: int, x: ndarray) -> None:
    size, count = len(x), 0
    slopes, peaks = scratch((size, -(-size // LANES) * LANES)), scratch((size,))
    slopes[:, size:] = -HUGE
    rows, cols = np.empty(x.size, np.int64), np.empty(x.size, np.int64)
    for i in range(size):
        for j in range(size):
            slopes[i, j] = rhs[i, j]
            if x[i, j] > 0:
                rows[count], cols[count], count = i, j, count + 1
    for t in range(count):
        _move(gram, x[rows[t], cols[t]], rows[t], cols[t], 0.0, 0, 0, slopes, peaks)

    for _ in range(steps):
        i = _argmax(peaks)
        j = _argmax(slopes[i])
        source, most, amount = -1, np.float32(0), np.float32(0)
        for t in range(count):
            rise = slopes[i, j] - slopes[rows[t], cols[t]]
            curvature = 2 * (gram[size - 1, size - 1] - gram[i - rows[t] + size - 1, j - cols[t] + size - 1]) + 1e-30
            if rise > tolerance and rise * rise > most * curvature:
                source, most, amount = t, rise * rise / curvature, rise / curvature
        if source < 0:
            return
        row, column = rows[source], cols[source]
        amount = np.float32(min(amount, x[row, column]))
        if x[i, j] == 0 < amount:
            rows[count], cols[count], count = i, j, count + 1
        x[i, j] += amount
        x[row, column] -= amount
        if x[row, column] == 0:
            count -= 1
            rows[source], cols[source] = rows[count], cols[count]
        _move(gram, amount, i, j, amount, row, column, slopes, peaks)


@helper
def _move(
    gram: ndarray, added: float, a: int, b: int, taken: float, c: int, d: int, slopes: ndarray, peaks: ndarray
) -> None:
    """The slopes, and each row's greatest, once tap (a, b) has risen and tap (c, d) has fallen."""
    last = len(slopes) - 1
    for i in range(len(slopes)):
        peak = splat(-HUGE)
        for j in range(0, slopes.shape[1], LANES):
            slope = load(slopes, (i, j)) - added * load(gram, (i - a + last, j - b + last))
            slope += taken * load(gram, (i - c + last, j - d + last))
            store(slopes, (i, j), slope)
            peak = maximum(slope, peak)
        peaks[i] = lane_max(peak)


@helper
def _argmax(values: ndarray) -> int:
    place, most = 0, values[0]
    for n in range(1, len(values)):
        if values[n] > most:
            place, most = n, values[n]
    return place
