"""The vector updates of diagonally preconditioned conjugate gradients, on arrays of shape (rows, columns)."""

import numpy as np
from numpy import ndarray

from fastsr_kernels.jit import helper, kernel, prange
from fastsr_kernels.simd import LANES, lane_sum, load, splat, store
from fastsr_kernels.stencil import total


@kernel
def reduce_residual(step: float, product: ndarray, inverse_diagonal: ndarray, residual: ndarray) -> float:
    """residual -= step * product. Returns its squared norm in the preconditioner's metric."""
    norms = np.empty(len(residual))
    for i in prange(len(residual)):
        norms[i] = _reduce_line(step, product, inverse_diagonal, residual, np.int64(i))
    return total(norms)


@helper
def _reduce_line(step: float, product: ndarray, inverse_diagonal: ndarray, residual: ndarray, i: int) -> float:
    norm = splat(0)
    for j in range(0, residual.shape[1], LANES):
        left = load(residual, (i, j)) - step * load(product, (i, j))
        store(residual, (i, j), left)
        norm += left * left * load(inverse_diagonal, (i, j))
    return lane_sum(norm)


@kernel
def advance(
    step: float, turn: float, inverse_diagonal: ndarray, residual: ndarray, direction: ndarray, x: ndarray
) -> None:
    """x += step * direction; direction = inverse_diagonal * residual + turn * direction."""
    for i in prange(len(x)):
        _advance_line(step, turn, inverse_diagonal, residual, direction, x, np.int64(i))


@helper
def _advance_line(
    step: float, turn: float, inverse_diagonal: ndarray, residual: ndarray, direction: ndarray, x: ndarray, i: int
) -> None:
    for j in range(0, x.shape[1], LANES):
        previous = load(direction, (i, j))
        store(x, (i, j), load(x, (i, j)) + step * previous)
        store(direction, (i, j), load(inverse_diagonal, (i, j)) * load(residual, (i, j)) + turn * previous)
