"""Preconditioned conjugate gradients."""

from collections.abc import Callable

import numpy as np
from numpy import ndarray

from fastsr_kernels import cg

Product = Callable[[ndarray], tuple[ndarray, float]]  # p -> (A p, p' A p)


def conjugate_gradients(
    product: Product, rhs: ndarray, diagonal: ndarray, x: ndarray, steps: int, tolerance: float = 0.0
) -> int:
    """Improve `x` in place toward A x = rhs, for a symmetric positive definite A with about this `diagonal`.

    Stops early once a step would change `x` by less than `tolerance` rms. Returns the steps taken.
    """

    def lines(array: ndarray) -> ndarray:
        return array.reshape(-1, array.shape[-1])

    inverse, residual, direction = lines(1 / diagonal), lines(rhs.copy()), np.zeros_like(x)
    norm = cg.reduce_residual(1.0, lines(product(x)[0]), inverse, residual)
    cg.advance(0.0, 0.0, inverse, residual, lines(direction), lines(x))
    settled = tolerance**2 * x.size * float(diagonal.ravel()[::61].mean())
    for taken in range(steps):
        if not norm > settled + 1e-30:
            return taken
        applied, curvature = product(direction)
        if not curvature > 0:
            return taken
        step, previous = norm / curvature, norm
        norm = cg.reduce_residual(step, lines(applied), inverse, residual)
        cg.advance(step, norm / previous, inverse, residual, lines(direction), lines(x))
    return steps
