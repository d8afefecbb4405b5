"""Non-negative kernels that minimise a quadratic, by Lawson and Hanson's active set. Few taps end up in use."""

import math

import numpy as np
from numpy import ndarray

from fastsr_kernels.jit import helper, kernel, prange


@kernel
def minimise(couplings: ndarray, pulls: ndarray, tolerances: ndarray, most: int, out: ndarray) -> None:
    """For each n, the x >= 0 of at most `most` taps with the least `x @ G @ x - 2 * pulls[n] @ x`.

    `pulls` and `out` are (N, k, k), and G[p, q] is `couplings[n, p - q + k - 1]`. A tap is taken into use
    while its slope exceeds `tolerances[n]`.
    """
    for n in prange(len(out)):
        _minimise_one(couplings[n], pulls[n], tolerances[n], most, out[n])


@helper
def _minimise_one(coupling: ndarray, pull: ndarray, tolerance: float, most: int, out: ndarray) -> None:
    taps, values, wanted = np.empty((most, 2), np.int64), np.empty(most), np.empty(most)
    factor, line = np.empty((most, most)), np.empty(len(pull))
    count = 0
    for _ in range(3 * most):
        slope, row, column = _steepest(coupling, pull, taps, values, count, line)
        if count == most or not slope > tolerance:
            break
        taps[count, 0], taps[count, 1], values[count] = row, column, 0
        changed, count = count, count + 1
        while True:
            _factorise(coupling, taps, changed, count, factor)
            _solve(factor, pull, taps, count, wanted)
            changed = _advance(taps, values, wanted, count)
            if changed == count:
                break
            count -= 1
    for t in range(count):
        out[taps[t, 0], taps[t, 1]] = values[t]


@helper
def _steepest(
    coupling: ndarray, pull: ndarray, taps: ndarray, values: ndarray, count: int, line: ndarray
) -> tuple[float, int, int]:
    size = len(pull)
    best, row, column = -math.inf, 0, 0
    for i in range(size):
        for j in range(size):
            line[j] = pull[i, j]
        for t in range(count):
            value, down, left = values[t], np.uint64(i - taps[t, 0] + size - 1), np.uint64(size - 1 - taps[t, 1])
            for j in range(size):
                line[j] -= value * coupling[down, left + np.uint64(j)]
        for j in range(size):
            if line[j] > best:
                best, row, column = line[j], i, j
    return best, row, column


@helper
def _factorise(coupling: ndarray, taps: ndarray, first: int, count: int, factor: ndarray) -> None:
    """Cholesky's rows from `first` on, with the diagonal inverted."""
    middle = len(coupling) // 2
    for a in range(first, count):
        for b in range(a + 1):
            rest = coupling[taps[a, 0] - taps[b, 0] + middle, taps[a, 1] - taps[b, 1] + middle]
            for c in range(b):
                rest -= factor[a, c] * factor[b, c]
            factor[a, b] = rest * factor[b, b] if b < a else 1 / math.sqrt(max(rest, 1e-300))


@helper
def _solve(factor: ndarray, pull: ndarray, taps: ndarray, count: int, out: ndarray) -> None:
    for a in range(count):
        rest = pull[taps[a, 0], taps[a, 1]]
        for b in range(a):
            rest -= factor[a, b] * out[b]
        out[a] = rest * factor[a, a]
    for a in range(count - 1, -1, -1):
        out[a] = value = out[a] * factor[a, a]
        for b in range(a):
            out[b] -= factor[a, b] * value


@helper
def _advance(taps: ndarray, values: ndarray, wanted: ndarray, count: int) -> int:
    """Move toward `wanted` until a tap reaches zero, and drop it. Returns its place, or `count` if there is none."""
    step, blocking = 1.0, count
    for t in range(count):
        if wanted[t] < 0 and values[t] < step * (values[t] - wanted[t]):
            step, blocking = values[t] / (values[t] - wanted[t]), t
    for t in range(count):
        values[t] += step * (wanted[t] - values[t])
    for t in range(blocking, count - 1):
        taps[t, 0], taps[t, 1], values[t] = taps[t + 1, 0], taps[t + 1, 1], values[t + 1]
    return blocking
