"""S K and its transpose, for frames that each have a sparse kernel of their own.

Frame k's kernel is `taps[starts[k] : starts[k + 1]]`, at `offsets` in the flattened image. A row's end thus
runs on into the next row, which no sample sees as long as `borders[k]` is as wide as the kernel reaches.
"""

import numpy as np
from numpy import ndarray

from fastsr_kernels.jit import helper, kernel, prange
from fastsr_kernels.simd import LANES, load, load_span, scratch, splat, store
from fastsr_kernels.spline import confine, interpolate, locate, split, tap_weights

Paths = tuple[ndarray, ndarray, ndarray]  # taps, offsets, starts


@kernel
def sample(images: ndarray, paths: Paths, maps: ndarray, flow: ndarray, borders: ndarray, out: ndarray) -> None:
    """`images` is (C, H, W) and `out` is (C, N, h, w)."""
    taps, offsets, starts = paths
    for k in prange(len(maps)):
        own = slice(starts[k], starts[k + 1])
        _sample_frame(images, taps[own], offsets[own], maps, flow, borders[k], out, np.int64(k))


@kernel
def adjoint(
    values: ndarray, weights: ndarray, paths: Paths, maps: ndarray, flow: ndarray, borders: ndarray, out: ndarray
) -> None:
    """Add frame k's share of K' S' (weights * values) to `out[k % len(out)]`, (C, H, W). `weights` may be empty."""
    taps, offsets, starts = paths
    for part in prange(len(out)):
        for k in range(np.int64(part), len(maps), len(out)):
            own = slice(starts[k], starts[k + 1])
            _adjoint_frame(values, weights, taps[own], offsets[own], maps, flow, borders[k], out[part], k)


@helper
def _correlate(image: ndarray, taps: ndarray, offsets: ndarray, sign: int, add: bool, out: ndarray) -> None:
    for j in range(0, len(out), 8 * LANES):
        total = load_span(out, (j,), 8) if add else splat(0)
        for t in range(len(taps)):
            total += taps[t] * load_span(image, (j + sign * offsets[t],), 8)
        store(out, (j,), total)


@helper
def _sample_frame(
    images: ndarray, taps: ndarray, offsets: ndarray, maps: ndarray, flow: ndarray, border: float, out: ndarray, k: int
) -> None:
    _, height, width = images.shape
    shaken = scratch((1, height, width))
    for plane in range(len(images)):
        _correlate(images[plane].ravel(), taps, offsets, 1, False, shaken.ravel())
        for i in range(out.shape[2]):
            for j in range(0, out.shape[3], LANES):
                row, column = locate(maps, flow, k, i, j)
                row, column, inside = confine(row, column, height, width, border)
                store(out, (plane, k, i, j), interpolate(shaken, 0, row, column)[0] * inside)


@helper
def _adjoint_frame(
    values: ndarray,
    weights: ndarray,
    taps: ndarray,
    offsets: ndarray,
    maps: ndarray,
    flow: ndarray,
    border: float,
    out: ndarray,
    k: int,
) -> None:
    _, height, width = out.shape
    cells, lanes = scratch((height, width)), scratch((8, LANES))
    for plane in range(len(out)):
        cells.fill(0)
        for i in range(values.shape[2]):
            for j in range(0, values.shape[3], LANES):
                row, column = locate(maps, flow, k, i, j)
                row, column, inside = confine(row, column, height, width, border)
                amount = load(values, (plane, k, i, j)) * inside
                if weights.size:
                    amount *= load(weights, (k, i, j))
                row, down = split(row)
                column, right = split(column)
                a, b, c = tap_weights(down)
                parts = (row, column, a * amount, b * amount, c * amount, *tap_weights(right))
                for n in range(8):
                    store(lanes, (n, 0), parts[n])
                _deposit(lanes, cells)
        _correlate(cells.ravel(), taps, offsets, -1, True, out[plane].ravel())


@helper
def _deposit(lanes: ndarray, cells: ndarray) -> None:
    """One value at a time: the quads of neighbouring samples overlap, which stalls the processor."""
    if min(cells.shape) < 3:
        return
    for lane in range(LANES):
        top, left = np.uint32(lanes[0, lane]), np.uint32(lanes[1, lane])
        u, v, w = lanes[5, lane], lanes[6, lane], lanes[7, lane]
        for n in range(3):
            line, share = top + np.uint32(n), lanes[2 + n, lane]
            cells[line, left] += share * u
            cells[line, left + np.uint32(1)] += share * v
            cells[line, left + np.uint32(2)] += share * w
