"""The plainest prior: squared first differences, down and across."""

import numpy as np
from numpy import ndarray

from fastsr_kernels.jit import helper, kernel, total
from fastsr_kernels.simd import LANES, Vector, lane_sum, load, maximum, ramp, splat, store

CENTRE, BESIDE, BELOW = 0, 1, 5  # planes of a stencil


@kernel
def apply_tikhonov(factors: ndarray, images: ndarray, out: ndarray) -> float:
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
def add_tikhonov(coverage: ndarray, enough: float, weight: float, share: float, stencil: ndarray) -> None:
    """Add the prior to `stencil`, weighing a `share` of `coverage`, plus a `weight` that fades toward `enough`."""
    height, width = coverage.shape
    terms = enough, weight, share
    for i in range(height):
        for j in range(0, width, LANES):
            here, column = _weight(coverage, terms, i, j), ramp(j)
            beside, below = here * (column < width - 1), here * (i < height - 1)
            before = _weight(coverage, terms, i, j - 1) * (column > 0)
            above = _weight(coverage, terms, i - 1, j) * (i > 0)
            store(stencil, (CENTRE, i, j), load(stencil, (CENTRE, i, j)) + beside + below + before + above)
            store(stencil, (BESIDE, i, j), load(stencil, (BESIDE, i, j)) - beside)
            store(stencil, (BELOW, i, j), load(stencil, (BELOW, i, j)) - below)


@helper
def _weight(coverage: ndarray, terms: tuple[float, float, float], i: int, j: int) -> Vector:
    (enough, weight, share), seen = terms, load(coverage, (i, j))
    lack = maximum(1 - seen * (1 / enough), 0)
    return share * seen + weight * lack * lack
