"""S, which samples a grid at every frame's pixels.

Samples within `border` of the grid's edge, or beyond it, count as zero. With a negative border
they read the nearest position that far from the edge instead.
"""

import numpy as np
from numpy import ndarray

from fastsr_kernels.jit import helper, kernel, prange
from fastsr_kernels.simd import (
    LANES,
    peek,
    poke,
    scratch,
    store,
)
from fastsr_kernels.spline import confine, interpolate, locate

LINES = 4  # rows of the frames that are taken at once


@kernel
def sample(images: ndarray, maps: ndarray, flow: ndarray, border: float, out: ndarray) -> None:
    """`images` is (C, H, W) and `out` is (C, N, h, w)."""
    for job in prange((out.shape[2] + LINES - 1) // LINES):
        _sample_lines(images, maps, flow, border, out, np.int64(job) * LINES)


@helper
def _sample_lines(images: ndarray, maps: ndarray, flow: ndarray, border: float, out: ndarray, top: int) -> None:
    """The same rows of every frame, which read the same rows of the image."""
    # Two short loops, one for positions and one for taps, run a good deal quicker than one long chain of steps.
    placed = scratch((3, (out.shape[3] // LANES + 1) * LANES))
    for k in range(out.shape[1]):
        for i in range(top, min(top + LINES, out.shape[2])):
            for j in range(0, out.shape[3], LANES):
                row, column = locate(maps, flow, k, i, j)
                row, column, inside = confine(row, column, images.shape[1], images.shape[2], border)
                poke(placed, (0, j), row)
                poke(placed, (1, j), column)
                poke(placed, (2, j), inside)
            for plane in range(len(images)):
                for j in range(0, out.shape[3], LANES):
                    value = interpolate(images, plane, peek(placed, (0, j)), peek(placed, (1, j)))[0]
                    store(out, (plane, k, i, j), value * peek(placed, (2, j)))
