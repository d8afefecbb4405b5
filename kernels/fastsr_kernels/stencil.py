"""A symmetric 5 x 5 stencil that varies by pixel, stored as 13 planes.

Plane t couples pixel (i, j) with the pixel `OFFSETS[t]` further on, and that pixel with (i, j).
"""

import numpy as np
from numpy import ndarray

from fastsr_kernels.jit import helper, kernel, prange
from fastsr_kernels.simd import LANES, Vector, lane_sum, load, splat, store

OFFSETS = tuple((down, right) for down in range(3) for right in range(-2, 3) if (down, right) >= (0, 0))


@kernel
def apply_stencil(stencil: ndarray, factors: ndarray, images: ndarray, add: bool, out: ndarray) -> float:
    """out[c] (+)= factors[c] * stencil @ images[c]. Returns the dot product of `images` and `out`."""
    dots = np.empty(images.shape[1])
    for i in prange(images.shape[1]):
        dots[i] = _apply_line(stencil, factors, images, add, out, np.int64(i))
    return total(dots)


@helper
def total(partial_sums: ndarray) -> float:
    """Summed in a fixed order, so that results do not depend on the thread count."""
    result = 0.0
    for value in partial_sums:
        result += value
    return result


@helper
def _pair(stencil: ndarray, images: ndarray, c: int, i: int, j: int, down: int, right: int) -> Vector:
    t = 5 * down + right
    ahead = load(stencil, (t, i, j)) * load(images, (c, i + down, j + right))
    return ahead + load(stencil, (t, i - down, j - right)) * load(images, (c, i - down, j - right))


@helper
def _apply_line(stencil: ndarray, factors: ndarray, images: ndarray, add: bool, out: ndarray, i: int) -> float:
    dot = splat(0)
    for c in range(len(images)):
        for j in range(0, images.shape[2], LANES):
            here = load(images, (c, i, j))
            near = load(stencil, (0, i, j)) * here
            far = splat(0)
            for right in range(1, 3):
                near += _pair(stencil, images, c, i, j, 0, right)
            for right in range(-2, 3):
                near += _pair(stencil, images, c, i, j, 1, right)
                far += _pair(stencil, images, c, i, j, 2, right)
            result = factors[c] * (near + far)
            if add:
                result += load(out, (c, i, j))
            store(out, (c, i, j), result)
            dot += result * here
    return lane_sum(dot)
