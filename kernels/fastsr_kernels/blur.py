"""Correlation of a stack of images with a kernel. Images are zero beyond their edges."""

import numpy as np
from numpy import ndarray

from fastsr_kernels.jit import helper, kernel, prange
from fastsr_kernels.simd import LANES, Vector, bundle, load_span, scratch, slide, splat, store, unbundle

BAND = 32  # rows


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
    # Four rows at a time share their loads. The lines are padded, so that no load of them meets an edge.
    pad = (max(-left, 0) + LANES - 1) // LANES * LANES
    lines = scratch((4, pad + ((images.shape[2] + abs(left) + len(across)) // LANES + 8) * LANES))
    for i in range(first, min(first + BAND, out.shape[1]), 4):
        for j in range(0, images.shape[2], 2 * LANES):
            a = b = c = d = splat(0)
            p, q = load_span(images, (n, i + top, j), 2), load_span(images, (n, i + top + 1, j), 2)
            r = load_span(images, (n, i + top + 2, j), 2)
            for t in range(len(down)):
                s = load_span(images, (n, i + top + t + 3, j), 2)
                a, b, c, d = a + down[t] * p, b + down[t] * q, c + down[t] * r, d + down[t] * s
                p, q, r = q, r, s
            store(lines, (0, pad + j), a)
            store(lines, (1, pad + j), b)
            store(lines, (2, pad + j), c)
            store(lines, (3, pad + j), d)
        for row in range(4):
            for j in range(0, out.shape[2], 6 * LANES):
                store(out, (n, i + row, j), _along(lines, row, pad + j + left, across))


@helper
def _along(lines: ndarray, row: int, j: int, taps: ndarray) -> Vector:
    """Six vectors. Loads that straddle cache lines are slow, so each serves three taps."""
    total = splat(0)
    for t in range(0, len(taps), 3):
        seven = unbundle(load_span(lines, (row, j + t), 7))
        here, after = bundle(seven[:6]), bundle(seven[1:])
        total += taps[t] * here
        if t + 1 < len(taps):
            total += taps[t + 1] * slide(here, after, 1)
        if t + 2 < len(taps):
            total += taps[t + 2] * slide(here, after, 2)
    return total


@kernel
def sparse(images: ndarray, taps: ndarray, offsets: ndarray, out: ndarray) -> None:
    """out[n, i, j] = sum of taps[t] * images[n, i + offsets[t, 0], j + offsets[t, 1]]."""
    for line in prange(len(out) * out.shape[1]):
        _sparse_line(images, taps, offsets, out, np.int64(line) // out.shape[1], np.int64(line) % out.shape[1])


@helper
def _sparse_line(images: ndarray, taps: ndarray, offsets: ndarray, out: ndarray, n: int, i: int) -> None:
    for j in range(0, out.shape[2], 4 * LANES):
        total = splat(0)
        for t in range(len(taps)):
            total += taps[t] * load_span(images, (n, i + offsets[t, 0], j + offsets[t, 1]), 4)
        store(out, (n, i, j), total)
