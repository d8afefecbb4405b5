"""A symmetric 5 x 5 stencil that varies by pixel, stored as 13 planes.

Plane t couples pixel (i, j) with the pixel `OFFSETS[t]` further on, and that pixel with (i, j).
"""

import numpy as np
from numpy import ndarray

from fastsr_kernels.jit import helper, kernel, prange, total
from fastsr_kernels.simd import LANES, Vector, lane_sum, load, slide, splat, store

OFFSETS = tuple((down, right) for down in range(3) for right in range(-2, 3) if (down, right) >= (0, 0))


@kernel
def apply_stencil(stencil: ndarray, factors: ndarray, images: ndarray, add: bool, out: ndarray) -> float:
    """out[c] (+)= factors[c] * stencil @ images[c]. Returns the dot product of `images` and `out`."""
    dots = np.empty(images.shape[1])
    for i in prange(images.shape[1]):
        dots[i] = _apply_line(stencil, factors, images, add, out, np.int64(i))
    return total(dots)


@helper
def _ahead(stencil: ndarray, t: int, i: int, j: int, before: Vector, here: Vector, after: Vector) -> Vector:
    """Five planes from t - 2 on, times the five pixels of a row below."""
    left = load(stencil, (t - 2, i, j)) * slide(before, here, 14) + load(stencil, (t - 1, i, j)) * slide(
        before, here, 15
    )
    right = load(stencil, (t + 1, i, j)) * slide(here, after, 1) + load(stencil, (t + 2, i, j)) * slide(here, after, 2)
    return left + right + load(stencil, (t, i, j)) * here


@helper
def _behind(stencil: ndarray, right: int, i: int, j: int, above: Vector, higher: Vector) -> Vector:
    """What the two rows above send to row i, `right` columns on."""
    return load(stencil, (5 + right, i - 1, j)) * above + load(stencil, (10 + right, i - 2, j)) * higher


@helper
def _apply_line(stencil: ndarray, factors: ndarray, images: ndarray, add: bool, out: ndarray, i: int) -> float:
    # Loads that straddle cache lines are slow, so neighbours are slid out of whole vectors, and output lags by one.
    dot = zero = splat(0)
    for c in range(len(images)):
        x0 = below0 = lower0 = partial = to_left2 = to_left1 = to_right1 = to_right2 = zero
        x, below, lower = load(images, (c, i, 0)), load(images, (c, i + 1, 0)), load(images, (c, i + 2, 0))
        for j in range(0, images.shape[2] + LANES, LANES):
            n = j + LANES
            x1, below1, lower1 = load(images, (c, i, n)), load(images, (c, i + 1, n)), load(images, (c, i + 2, n))
            above, higher = load(images, (c, i - 1, j)), load(images, (c, i - 2, j))
            near, far = load(stencil, (1, i, j)), load(stencil, (2, i, j))
            left2, left1 = _behind(stencil, -2, i, j, above, higher), _behind(stencil, -1, i, j, above, higher)
            right1 = _behind(stencil, 1, i, j, above, higher) + near * x
            right2 = _behind(stencil, 2, i, j, above, higher) + far * x
            if j:
                result = factors[c] * (partial + slide(to_left1, left1, 1) + slide(to_left2, left2, 2))
                if add:
                    result += load(out, (c, i, j - LANES))
                store(out, (c, i, j - LANES), result)
                dot += result * x0
            partial = load(stencil, (0, i, j)) * x + near * slide(x, x1, 1) + far * slide(x, x1, 2)
            partial += _ahead(stencil, 5, i, j, below0, below, below1) + _ahead(
                stencil, 10, i, j, lower0, lower, lower1
            )
            partial += (
                _behind(stencil, 0, i, j, above, higher) + slide(to_right1, right1, 15) + slide(to_right2, right2, 14)
            )
            x0, x, below0, below, lower0, lower = x, x1, below, below1, lower, lower1
            to_left2, to_left1, to_right1, to_right2 = left2, left1, right1, right2
    return lane_sum(dot)
