"""Pointwise work on stacks: normalising frames, and changing the basis of their channels."""

import numpy as np
from numpy import ndarray

from fastsr_kernels.jit import helper, kernel, prange
from fastsr_kernels.simd import HUGE, LANES, absolute, load, maximum, minimum, splat, store


@kernel
def normalise(
    planes: ndarray, gains: ndarray, offsets: ndarray, white: float, trust: ndarray, weights: ndarray
) -> None:
    """Turn `planes` (C, N, pixels) into gains[k] * planes + offsets[k], and weigh each pixel.

    Frame k's weights are trust[k, 0], or trust[k, 1] where a channel reaches `white`, or 0 where one is not finite.
    """
    for k in prange(len(weights)):
        _normalise_frame(planes, gains[k], offsets[k], white, trust[k, 0], trust[k, 1], weights, np.int64(k))


@helper
def _normalise_frame(
    planes: ndarray, gain: float, offset: float, white: float, usual: float, clipped: float, weights: ndarray, k: int
) -> None:
    for j in range(0, planes.shape[2], LANES):
        finite, unclipped = splat(1), splat(1)
        for c in range(len(planes)):
            value = load(planes, (c, k, j))
            scaled = value * gain + offset
            usable = absolute(scaled) < HUGE
            finite, unclipped = finite * usable, unclipped * (value < white)
            store(planes, (c, k, j), minimum(maximum(scaled, -HUGE), HUGE) * usable)
        store(weights, (k, j), finite * (unclipped * usual + (1 - unclipped) * clipped))


@kernel
def mix(matrix: ndarray, planes: ndarray, out: ndarray) -> None:
    """out[a] = sum of matrix[a, c] * planes[c], for planes of shape (C, rows, columns)."""
    for i in prange(planes.shape[1]):
        _mix_line(matrix, planes, out, np.int64(i))


@helper
def _mix_line(matrix: ndarray, planes: ndarray, out: ndarray, i: int) -> None:
    for j in range(0, planes.shape[2], LANES):
        for a in range(len(out)):
            value = splat(0)
            for c in range(len(planes)):
                value += matrix[a, c] * load(planes, (c, i, j))
            store(out, (a, i, j), value)


@kernel
def pad_with_edges(image: ndarray, margin: int, out: ndarray) -> None:
    """As `np.pad` in its "edge" mode, but each thread leaves its rows in the cache that will read them."""
    for i in prange(len(out)):
        _pad_line(image, margin, out, np.int64(i))


@helper
def _pad_line(image: ndarray, margin: int, out: ndarray, i: int) -> None:
    row, width = min(max(i - margin, 0), len(image) - 1), image.shape[1]
    for j in range(0, out.shape[1], LANES):
        store(out, (i, j), load(image, (row, j - margin)))
    for j in range(margin):
        out[i, j] = image[row, 0]
    for j in range(margin + width, out.shape[1]):
        out[i, j] = image[row, width - 1]
