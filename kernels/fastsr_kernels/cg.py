"""The vector arithmetic of conjugate gradients, on (C, H, W) arrays."""

import numpy as np
from numpy import ndarray

from fastsr_kernels.jit import helper, kernel, prange, total
from fastsr_kernels.simd import LANES, lane_sum, load, splat, store


@kernel
def combine(a: float, x: ndarray, b: float, y: ndarray) -> None:
    """y = a * x + b * y."""
    for i in prange(y.shape[1]):
        _combine_lines(a, x, b, y, np.int64(i))


@kernel
def advance(step: float, direction: ndarray, applied: ndarray, x: ndarray, residual: ndarray) -> None:
    """x += step * direction, and residual -= step * applied."""
    for i in prange(x.shape[1]):
        _combine_lines(step, direction, 1.0, x, np.int64(i))
        _combine_lines(-step, applied, 1.0, residual, np.int64(i))


@helper
def _combine_lines(a: float, x: ndarray, b: float, y: ndarray, i: int) -> None:
    for c in range(len(y)):
        for j in range(0, y.shape[2], LANES):
            store(y, (c, i, j), a * load(x, (c, i, j)) + b * load(y, (c, i, j)))


@kernel
def divide(x: ndarray, diagonal: ndarray, out: ndarray) -> float:
    """out = x / diagonal. Returns the dot product of `x` and `out`."""
    dots = np.empty(x.shape[1])
    for i in prange(x.shape[1]):
        dots[i] = _divide_lines(x, diagonal, out, np.int64(i))
    return total(dots)


@helper
def _divide_lines(x: ndarray, diagonal: ndarray, out: ndarray, i: int) -> float:
    dot = splat(0)
    for c in range(len(x)):
        for j in range(0, x.shape[2], LANES):
            value = load(x, (c, i, j))
            quotient = value / (load(diagonal, (c, i, j)) + 1e-30)
            store(out, (c, i, j), quotient)
            dot += value * quotient
    return lane_sum(dot)
