"""The plainest prior: squared first differences, down and across."""

import numpy as np
from numpy import ndarray

from fastsr_kernels.jit import helper, kernel, total
from fastsr_kernels.simd import LANES, Vector, lane_sum, load, maximum, ramp, splat, store

CENTRE, BESIDE, BELOW = 0, 1, 5  # planes of a stencil


@kernel
def apply_membrane(factors: ndarray, images: ndarray, out: ndarray) -> float:
    """As `apply_stencil` with `add`, for the prior of weight 1 everywhere, which needs no stencil."""
    channels, height, width = images.shape
    dots = np.empty(height)
    for i in range(height):
        dot = splat(0)
        for c in range(channels):
            for j in range(0, width, LANES):
                here, column = load(images, (c, i, j)), ramp(j)
                neighbours = (column > 0) + (column < width - 1) + (i > 0) + (i < height - 1)
                around = load(images, (c, i, j - 1)) + load(images, (c, i, j + 1))
                around += load(images, (c, i - 1, j)) + load(images, (c, i + 1, j))
                result = load(out, (c, i, j)) + factors[c] * (neighbours * here - around)
                store(out, (c, i, j), result)
                dot += result * here
        dots[i] = lane_sum(dot)
    return total(dots)


@kernel
def add_membrane(coverage: ndarray, enough: float, weight: float, least: float, stencil: ndarray) -> None:
    """Add the prior to `stencil`, weighing `least` plus a `weight` that fades as `coverage` rises to `enough`."""
    height, width = coverage.shape
    for i in range(height):
        for j in range(0, width, LANES):
            here, column = least + _faded(coverage, enough, weight, i, j), ramp(j)
            beside, below = here * (column < width - 1), here * (i < height - 1)
            before = (least + _faded(coverage, enough, weight, i, j - 1)) * (column > 0)
            above = (least + _faded(coverage, enough, weight, i - 1, j)) * (i > 0)
            store(stencil, (CENTRE, i, j), load(stencil, (CENTRE, i, j)) + beside + below + before + above)
            store(stencil, (BESIDE, i, j), load(stencil, (BESIDE, i, j)) - beside)
            store(stencil, (BELOW, i, j), load(stencil, (BELOW, i, j)) - below)


@helper
def _faded(coverage: ndarray, enough: float, weight: float, i: int, j: int) -> Vector:
    lack = maximum(1 - load(coverage, (i, j)) * (1 / enough), 0)
    return weight * lack * lack
