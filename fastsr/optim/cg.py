"""Preconditioned conjugate gradients."""

from collections.abc import Callable

from numpy import ndarray

from fastsr.model.arrays import aligned
from fastsr_kernels.cg import advance, combine, divide

Symmetric = Callable[[ndarray], tuple[ndarray, float]]  # a positive definite A, as v -> (A v, v' A v)


def conjugate_gradients(
    system: Symmetric, rhs: ndarray, preconditioner: Symmetric, x: ndarray, steps: int, tolerance: float = 0.0
) -> float:
    """Improve `x` in place toward A x = rhs, stopping early once a step lowers the cost by under `tolerance`.

    The cost is x' A x - 2 rhs' x, per element of `x`. Returns how much it fell.
    """
    residual = system(x)[0]
    combine(1.0, rhs, -1.0, residual)
    direction, norm = preconditioner(residual)
    fallen = 0.0
    for left in range(steps - 1, -1, -1):
        applied, curvature = system(direction)
        if not (norm > 1e-30 and curvature > 0):
            break
        step = norm / curvature
        advance(step, direction, applied, x, residual)
        fallen += step * norm / x.size
        if not left or step * norm < tolerance * x.size:
            break
        previous, (descent, norm) = norm, preconditioner(residual)
        combine(1.0, descent, norm / previous, direction)
    return fallen


def jacobi(diagonal: ndarray) -> Symmetric:
    """The preconditioner that divides by the system's diagonal."""

    def apply(residual: ndarray) -> tuple[ndarray, float]:
        out = aligned(residual.shape)
        return out, divide(residual, diagonal, out)

    return apply
