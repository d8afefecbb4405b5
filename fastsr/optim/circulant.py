"""Least squares for frames that each have a blur of their own, where a product with A or A' is dear.

If samples lay evenly on a periodic grid, A' W A would be one filter P, however many and long the kernels: the mean over
the frames of |K|². That costs two FFTs. So each step solves for a direction with `sqrt(coverage) P sqrt(coverage)` in
the place of A' W A, and leaves only aliasing and uneven weights to the exact products. A step takes one with A' for the
gradient, and one with A for its length, which also keeps A x up to date.
"""

import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np
from numpy import ndarray
from scipy import fft

from fastsr.model.geometry import Shape
from fastsr.optim.cg import Symmetric, conjugate_gradients
from fastsr.optim.data_term import DataTerm

_INNER_STEPS = 5  # of CG with the filter, at most, for one direction
_WORTH = 52  # steps of plain CG that one exact step stands for, times the frequencies that alias to each
_TIKHONOV_WORTH = 4

Penalty = Callable[[ndarray, ndarray], float]  # (v, out): adds Q v to `out`, and returns v' out


def slope_power(shape: Shape) -> ndarray:
    """The half spectrum of the squared first differences."""
    down, across = (4 * np.sin(np.pi * each) ** 2 for each in (fft.fftfreq(shape[0]), fft.rfftfreq(shape[1])))
    return (down[:, None] + across).astype(np.float32)


class Circulant:
    """The filter P of a data term, and the two ways to find a direction with it."""

    def __init__(self, data: DataTerm) -> None:
        self._data, (self._power, self._period) = data, data.power

    def inverse(self, factors: ndarray, steps: int) -> tuple[Callable[[ndarray], ndarray], int]:
        """For a prior of squared first differences, which is a filter too; and the exact steps to take with it."""
        coverage = self._data.coverage
        density = np.float32(np.vdot(coverage, coverage) / (coverage.sum() + 1e-20))
        response = 1 / (density * self._power + factors[:, None, None] * slope_power(self._period) + np.float32(1e-12))
        return lambda descent: self._filtered(descent, response).copy(), math.ceil(steps / _TIKHONOV_WORTH)

    def inner_solve(
        self, penalty: Penalty, preconditioner: Symmetric, steps: int, is_fitted: bool
    ) -> tuple[Callable[[ndarray], ndarray], int]:
        """For any other prior. With a preconditioner that `is_fitted` to it, fewer inner steps do than were asked."""
        roots = np.sqrt(self._data.coverage)

        def product(direction: ndarray) -> tuple[ndarray, float]:
            applied = roots * self._filtered(roots * direction, self._power) if direction.any() else 0 * direction
            return applied, penalty(direction, applied)

        def solve(descent: ndarray) -> ndarray:
            direction = np.zeros_like(descent)
            conjugate_gradients(product, descent, preconditioner, direction, min(steps, _INNER_STEPS))
            return direction

        worth = _WORTH / self._data.operator.grid.zoom**2 if is_fitted else _INNER_STEPS
        return solve, math.ceil(steps / worth)

    def _filtered(self, images: ndarray, response: ndarray) -> ndarray:
        spectra = fft.rfft2(images, self._period)
        spectra *= response
        return fft.irfft2(spectra, self._period, overwrite_x=True)[:, : images.shape[1], : images.shape[2]]


def descend(
    data: DataTerm,
    penalty: Penalty,
    rhs: ndarray | None,
    image: ndarray,
    predicted: ndarray,
    planes: slice,
    solve: Callable[[ndarray], ndarray],
    steps: int,
) -> None:
    """Lower `(A x - y)' W (A x - y) + x' Q x - 2 rhs' x` for those `planes` of `image`, by flexible CG.

    `predicted` is A x, and changes in place with it.
    """
    x, last = image[planes], None
    for _ in range(steps):
        slope = np.zeros_like(x) if rhs is None else -rhs[planes]
        penalty(x, slope)
        residuals = replace(data.burst, planes=data.burst.planes[planes] - predicted[planes])
        descent = DataTerm(data.operator, residuals, data.weights).rhs - slope
        direction = solve(descent)
        seen, stiff = data.predict(direction), np.zeros_like(x)
        penalty(direction, stiff)
        if last:
            *before, weighted, curvature = last
            share = np.float32((np.vdot(seen, weighted) + np.vdot(direction, before[2])) / curvature)
            direction, seen, stiff = (
                new - share * old for new, old in zip((direction, seen, stiff), before, strict=True)
            )
        weighted = seen * data.weights
        curvature = float(np.vdot(seen, weighted) + np.vdot(direction, stiff))
        if not curvature > 1e-30:
            break
        length, last = (
            np.float32(np.vdot(descent, direction) / curvature),
            (direction, seen, stiff, weighted, curvature),
        )
        x += length * direction
        predicted[planes] += length * seen
