"""Correlation of a stack of images with a kernel. Images are zero beyond their edges."""

import numpy as np
from numpy import ndarray

from fastsr_kernels.jit import helper, kernel, prange
from fastsr_kernels.simd import LANES, load, splat, store

BAND = 16  # rows


@kernel
def separable(images: ndarray, down: ndarray, across: ndarray, top: int, left: int, out: ndarray) -> None:
    """out[n, i, j] = sum of down[a] * across[b] * images[n, i + top + a, j + left + b]."""
    bands = (out.shape[1] + BAND - 1) // BAND
    for job in prange(len(out) * bands):
        _separable_band(images, down, across, top, left, out, np.int64(job) // bands, np.int64(job) % bands * BAND)


@helper
def _separable_band(
    images: ndarray, down: ndarray, across: ndarray, top: int, left: int, out: ndarray, n: int, first: int
) -> None:
    # Four rows at a time keep four sums in flight.
    lines = np.empty((4, images.shape[2]), np.float32)
    for i in range(first, min(first + BAND, out.shape[1]), 4):
        for j in range(0, images.shape[2], LANES):
            a = b = c = d = splat(0)
            p, q, r = (
                load(images, (n, i + top, j)),
                load(images, (n, i + top + 1, j)),
                load(images, (n, i + top + 2, j)),
            )
            for t in range(len(down)):
                s = load(images, (n, i + top + t + 3, j))
                a, b, c, d = a + down[t] * p, b + down[t] * q, c + down[t] * r, d + down[t] * s
                p, q, r = q, r, s
            store(lines, (0, j), a)
            store(lines, (1, j), b)
            store(lines, (2, j), c)
            store(lines, (3, j), d)
        for j in range(0, out.shape[2], LANES):
            a = b = c = d = splat(0)
            for t in range(len(across)):
                at, tap = j + left + t, across[t]
                a, b = a + tap * load(lines, (0, at)), b + tap * load(lines, (1, at))
                c, d = c + tap * load(lines, (2, at)), d + tap * load(lines, (3, at))
            store(out, (n, i, j), a)
            store(out, (n, i + 1, j), b)
            store(out, (n, i + 2, j), c)
            store(out, (n, i + 3, j), d)


@kernel
def sparse(images: ndarray, taps: ndarray, offsets: ndarray, out: ndarray) -> None:
    """out[n, i, j] = sum of taps[t] * images[n, i + offsets[t, 0], j + offsets[t, 1]]."""
    for line in prange(len(out) * out.shape[1]):
        _sparse_line(images, taps, offsets, out, np.int64(line) // out.shape[1], np.int64(line) % out.shape[1])


@helper
def _sparse_line(images: ndarray, taps: ndarray, offsets: ndarray, out: ndarray, n: int, i: int) -> None:
    for j in range(0, out.shape[2], 4 * LANES):
        a = b = c = d = splat(0)
        for t in range(len(taps)):
            row, at, tap = i + offsets[t, 0], j + offsets[t, 1], taps[t]
            a, b = a + tap * load(images, (n, row, at)), b + tap * load(images, (n, row, at + LANES))
            c += tap * load(images, (n, row, at + 2 * LANES))
            d += tap * load(images, (n, row, at + 3 * LANES))
        store(out, (n, i, j), a)
        store(out, (n, i, j + LANES), b)
        store(out, (n, i, j + 2 * LANES), c)
        store(out, (n, i, j + 3 * LANES), d)
