"""Correlation of a stack of images with a kernel. Images are zero beyond their edges."""

import numpy as np
from numpy import ndarray

from fastsr_kernels.jit import helper, kernel, prange
from fastsr_kernels.simd import LANES, load_span, peek_span, poke, scratch, splat, store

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
    lines = scratch((4, pad + ((max(images.shape[2], out.shape[2]) + abs(left) + len(across)) // LANES + 3) * LANES))
    for i in range(first, min(first + BAND, out.shape[1]), 4):
        for j in range(0, images.shape[2], 2 * LANES):
            a = b = c = d = splat(0)
            p, q = load_span(images, (n, i + top, j), 2), load_span(images, (n, i + top + 1, j), 2)
            r = load_span(images, (n, i + top + 2, j), 2)
            for t in range(len(down)):
                s = load_span(images, (n, i + top + t + 3, j), 2)
                a, b, c, d = a + down[t] * p, b + down[t] * q, c + down[t] * r, d + down[t] * s
                p, q, r = q, r, s
            poke(lines, (0, pad + j), a)
            poke(lines, (1, pad + j), b)
            poke(lines, (2, pad + j), c)
            poke(lines, (3, pad + j), d)
        for j in range(0, out.shape[2], 2 * LANES):
            a = b = c = d = splat(0)
            for t in range(len(across)):
                at, tap = pad + j + left + t, across[t]
                a, b = a + tap * peek_span(lines, (0, at), 2), b + tap * peek_span(lines, (1, at), 2)
                c, d = c + tap * peek_span(lines, (2, at), 2), d + tap * peek_span(lines, (3, at), 2)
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
        total = splat(0)
        for t in range(len(taps)):
            total += taps[t] * load_span(images, (n, i + offsets[t, 0], j + offsets[t, 1]), 4)
        store(out, (n, i, j), total)
