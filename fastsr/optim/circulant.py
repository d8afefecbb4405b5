"""Preconditioners for frames that each have a blur of their own, where a product with A' W A is dear.

If samples lay evenly on a periodic grid, A' W A would be one filter, however many and long the kernels: the mean over
the frames of |K|². That costs two FFTs, and leaves only aliasing and uneven weights to the exact products.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from numpy import ndarray
from scipy import fft

from fastsr.model.geometry import Shape
from fastsr.optim.cg import Symmetric, conjugate_gradients
from fastsr.optim.data_term import DataTerm
from fastsr.optim.reconstruct import Quadratic
from fastsr_kernels.jit import sharers
from fastsr_kernels.stencil import apply_stencil


def slope_power(shape: Shape) -> ndarray:
    """The half spectrum of the squared first differences."""
    down, across = (4 * np.sin(np.pi * each) ** 2 for each in (fft.fftfreq(shape[0]), fft.rfftfreq(shape[1])))
    return (down[:, None] + across).astype(np.float32)


def inverse_filter(data: DataTerm, density: float) -> Callable[[ndarray], Symmetric]:
    """For a prior of squared first differences, which is a filter too. `density` is the samples' weight per pixel."""
    power, period = _power(data)

    def for_planes(factors: ndarray) -> Symmetric:
        inverse = 1 / (np.float32(density) * power + factors[:, None, None] * slope_power(period))

        def apply(residual: ndarray) -> tuple[ndarray, float]:
            out = _filtered(residual, inverse, period).copy()
            return out, float(np.vdot(out, residual))

        return apply

    return for_planes


def with_inner_solve(data: DataTerm, prior: Quadratic, steps: int) -> Quadratic:
    """Preconditioned by `steps` of CG on the same problem, with `sqrt(coverage) |K|² sqrt(coverage)` for A' W A."""
    (power, period), roots = _power(data), np.sqrt(data.coverage)
    stencil, inner = prior.stencil, prior.preconditioner
    assert stencil is not None and inner is not None

    def for_planes(factors: ndarray) -> Symmetric:
        preconditioner = inner(factors)

        def product(direction: ndarray) -> tuple[ndarray, float]:
            applied = roots * _filtered(roots * direction, power, period)
            return applied, apply_stencil(stencil, factors, direction, True, sharers(), applied)

        def apply(residual: ndarray) -> tuple[ndarray, float]:
            out = np.zeros_like(residual)
            conjugate_gradients(product, residual, preconditioner, out, steps)
            return out, float(np.vdot(out, residual))

        return apply

    return replace(prior, preconditioner=for_planes)


def _power(data: DataTerm) -> tuple[ndarray, Shape]:
    grid = data.operator.grid
    period = fft.next_fast_len(grid.shape[0], real=True), fft.next_fast_len(grid.shape[1], real=True)
    return data.operator.blur.power(grid, data.weights.mean((1, 2)), period), period


def _filtered(images: ndarray, response: ndarray, period: Shape) -> ndarray:
    spectra = fft.rfft2(images, period)
    spectra *= response
    return fft.irfft2(spectra, period, overwrite_x=True)[:, : images.shape[1], : images.shape[2]]
