"""A symmetric 5 x 5 stencil that varies by pixel, stored as 13 planes.

Plane t couples pixel (i, j) with the pixel `OFFSETS[t]` further on, and that pixel with (i, j).
"""

import numpy as np
from numpy import ndarray

from fastsr_kernels.jit import helper, kernel, prange, total
from fastsr_kernels.simd import (
    LANES,
    Vector,
    lane_sum,
    load,
    load_stack,
    prefetch_stack,
    scratch,
    slide,
    splat,
    store,
    unbundle,
)

OFFSETS = tuple((down, right) for down in range(3) for right in range(-2, 3) if (down, right) >= (0, 0))
_AHEAD = 12 * LANES  # of the pixel in hand, where weights are prefetched


@kernel
def apply_stencil(stencil: ndarray, factors: ndarray, images: ndarray, add: bool, bands: int, out: ndarray) -> float:
    """out[c] (+)= factors[c] * stencil @ images[c], in `bands` of rows. Returns `images` dot `out`."""
    height = images.shape[1]
    dots = np.empty(height)
    for band in prange(bands):
        top, bottom = np.int64(band) * height // bands, (np.int64(band) + 1) * height // bands
        _apply_band(stencil, factors, images, add, out, dots, top, bottom)
    return total(dots)


@helper
def _apply_band(
    stencil: ndarray, factors: ndarray, images: ndarray, add: bool, out: ndarray, dots: ndarray, top: int, bottom: int
) -> None:
    """Each weight is read once: it takes from a later pixel, and gives to it. `owed` holds the next two rows' dues."""
    channels, _, width = images.shape
    owed = scratch((channels, 2, (width // LANES + 2) * LANES))
    for i in range(top - 2, bottom):
        for c in range(channels):
            dot = _apply_line(stencil, factors[c], images, add, out, owed, c, i, i if i >= top else -1)
            if i >= top:
                dots[i] = dots[i] + dot if c else dot


@helper
def _three_rows(images: ndarray, c: int, i: int, j: int) -> tuple[Vector, Vector, Vector]:
    return load(images, (c, i, j)), load(images, (c, i + 1, j)), load(images, (c, i + 2, j))


@helper
def _taken(weights: tuple[Vector, ...], before: Vector, here: Vector, after: Vector) -> Vector:
    left = weights[0] * slide(before, here, -2) + weights[1] * slide(before, here, -1)
    return left + weights[2] * here + weights[3] * slide(here, after, 1) + weights[4] * slide(here, after, 2)


@helper
def _given(weights: tuple[Vector, ...], x: Vector, carried: tuple[Vector, ...]) -> tuple[Vector, tuple[Vector, ...]]:
    """What `x` gives to a row below, two columns late; and what the next vector needs of this one."""
    a = weights[4] * x
    b = weights[3] * x + slide(carried[0], a, -1)
    c = weights[2] * x + slide(carried[1], b, -1)
    d = weights[1] * x + slide(carried[2], c, -1)
    return weights[0] * x + slide(carried[3], d, -1), (a, b, c, d)


@helper
def _apply_line(
    stencil: ndarray, factor: float, images: ndarray, add: bool, out: ndarray, owed: ndarray, c: int, i: int, row: int
) -> float:
    """Row `i`, written to `row`: the two rows before a band only give."""
    # Loads that straddle cache lines are slow, so neighbours are slid out of whole vectors, and output lags by one.
    dot = zero = splat(0)
    x0 = below0 = lower0 = far0 = near0 = own0 = due0 = zero
    to_below = to_lower = (zero, zero, zero, zero)
    x, below, lower = _three_rows(images, c, i, 0)
    for j in range(0, images.shape[2] + LANES, LANES):
        x1, below1, lower1 = _three_rows(images, c, i, j + LANES)
        due = load(owed, (c, 0, j))
        result = factor * (own0 + slide(due0, due, 2))
        if add:
            result += load(out, (c, row, j - LANES))
        store(out, (c, row, j - LANES), result)
        dot += result * x0

        w = unbundle(load_stack(stencil, (0, i, j), 13))
        prefetch_stack(stencil, (0, i, j + _AHEAD), 13)
        far = w[2] * x
        near = w[1] * x + slide(far0, far, -1)
        own0 = w[0] * x + slide(near0, near, -1) + w[1] * slide(x, x1, 1) + w[2] * slide(x, x1, 2)
        own0 += _taken(w[3:8], below0, below, below1) + _taken(w[8:], lower0, lower, lower1)
        first, to_below = _given(w[3:8], x, to_below)
        second, to_lower = _given(w[8:], x, to_lower)
        store(owed, (c, 0, j), load(owed, (c, 1, j)) + first)
        store(owed, (c, 1, j), second)
        x0, x, below0, below, lower0, lower, far0, near0, due0 = x, x1, below, below1, lower, lower1, far, near, due
    return lane_sum(dot)
