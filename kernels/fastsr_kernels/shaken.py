"""S K and its transpose, for frames that each have sparse kernels of their own, one for each region m of the grid:

    K x = sum over m of outer(down[m], across[m]) * (kernel[m] convolved with x).

Kernel n = k * M + m is `taps[starts[n] : starts[n + 1]]`, at `offsets` in the flattened image. A row's end thus
runs on into the next row, which no sample sees as long as `borders[k]` is as wide as frame k's kernels reach.
"""

import numpy as np
from numpy import ndarray

from fastsr_kernels.jit import helper, kernel, prange
from fastsr_kernels.simd import LANES, load, load_span, scratch, splat, store
from fastsr_kernels.spline import confine, interpolate, locate, split, tap_weights

# taps, offsets, starts; down (M, H), across (M, W), and the (top, bottom, left, right) within which those are not zero
Paths = tuple[ndarray, ndarray, ndarray, ndarray, ndarray, ndarray]


@kernel
def convolve(images: ndarray, paths: Paths, k: int, out: ndarray) -> None:
    """Add frame k's K of the (C, H, W) `images` to `out`."""
    for plane in range(len(images)):
        _convolve(images[plane].ravel(), paths, k, out[plane])


@kernel
def sample(images: ndarray, paths: Paths, maps: ndarray, flow: ndarray, borders: ndarray, out: ndarray) -> None:
    """`images` is (C, H, W) and `out` is (C, N, h, w)."""
    taps, offsets, starts, down, across, boxes = paths
    for k in prange(len(maps)):
        _sample_frame(images, (taps, offsets, starts, down, across, boxes), maps, flow, borders[k], out, np.int64(k))


@kernel
def adjoint(
    values: ndarray, weights: ndarray, paths: Paths, maps: ndarray, flow: ndarray, borders: ndarray, out: ndarray
) -> None:
    """Add frame k's share of K' S' (weights * values) to `out[k % len(out)]`, (C, H, W). `weights` may be empty."""
    taps, offsets, starts, down, across, boxes = paths
    for part in prange(len(out)):
        for k in range(np.int64(part), len(maps), len(out)):
            own = taps, offsets, starts, down, across, boxes
            _adjoint_frame(values, weights, own, maps, flow, borders[k], out[part], k)


@helper
def _convolve(image: ndarray, paths: Paths, k: int, out: ndarray) -> None:
    taps, offsets, starts, down, across, boxes = paths
    for m in range(len(boxes)):
        n = k * len(boxes) + m
        own, steps = taps[starts[n] : starts[n + 1]], offsets[starts[n] : starts[n + 1]]
        for i in range(boxes[m, 0], boxes[m, 1]):
            for j in range(boxes[m, 2], boxes[m, 3], 4 * LANES):
                total, here = splat(0), i * out.shape[1] + j
                for t in range(len(own)):
                    total += own[t] * load_span(image, (here + steps[t],), 4)
                total *= down[m, i] * load_span(across, (m, j), 4)
                store(out, (i, j), load_span(out, (i, j), 4) + total)


@helper
def _correlate(cells: ndarray, paths: Paths, k: int, reach: int, weighted: ndarray, out: ndarray) -> None:
    """Add K' `cells` to `out`. `weighted` is flat scratch space, which is zero before and after."""
    taps, offsets, starts, down, across, boxes = paths
    height, width = out.shape
    for m in range(len(boxes)):
        n = k * len(boxes) + m
        own, steps = taps[starts[n] : starts[n + 1]], offsets[starts[n] : starts[n + 1]]
        top, bottom, left, right = boxes[m, 0], boxes[m, 1], boxes[m, 2], boxes[m, 3]
        for i in range(top, bottom):
            for j in range(left, right, LANES):
                store(
                    weighted[i * width : (i + 1) * width], (j,), down[m, i] * load(across, (m, j)) * load(cells, (i, j))
                )
        for i in range(max(top - reach, 0), min(bottom + reach, height)):
            for j in range(max(left - reach, 0), min(right + reach, width), 4 * LANES):
                total, here = load_span(out, (i, j), 4), i * width + j
                for t in range(len(own)):
                    total += own[t] * load_span(weighted, (here - steps[t],), 4)
                store(out, (i, j), total)
        weighted[top * width : bottom * width] = 0


@helper
def _sample_frame(
    images: ndarray, paths: Paths, maps: ndarray, flow: ndarray, border: float, out: ndarray, k: int
) -> None:
    _, height, width = images.shape
    for plane in range(len(images)):
        shaken = scratch((1, height, width))
        _convolve(images[plane].ravel(), paths, k, shaken[0])
        for i in range(out.shape[2]):
            for j in range(0, out.shape[3], LANES):
                row, column = locate(maps, flow, k, i, j)
                row, column, inside = confine(row, column, height, width, border)
                store(out, (plane, k, i, j), interpolate(shaken, 0, row, column)[0] * inside)


@helper
def _adjoint_frame(
    values: ndarray, weights: ndarray, paths: Paths, maps: ndarray, flow: ndarray, border: float, out: ndarray, k: int
) -> None:
    _, height, width = out.shape
    cells, weighted, lanes = scratch((height, width)), scratch((height * width,)), scratch((8, LANES))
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
        _correlate(cells, paths, k, int(abs(border)), weighted, out[plane])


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
