"""S K and its transpose, for frames that each have sparse kernels of their own, one for each region m of the grid:

    K x = sum over m of outer(down[m], across[m]) * (kernel[m] convolved with x).

Kernel n = k * M + m is `taps[starts[n] : starts[n + 1]]`, at `offsets` in the flattened image. A row's end thus
runs on into the next row, which no sample sees as long as `borders[k]` is as wide as frame k's kernels reach.
Flat images have `pad` zeros at each end: the largest offset and a `SPAN` more, so that no load needs a check.
"""

import numpy as np
from numpy import ndarray

from fastsr_kernels.jit import helper, kernel, prange
from fastsr_kernels.simd import (
    LANES,
    Vector,
    absolute,
    bundle,
    lane_max,
    load,
    load_span,
    peek,
    peek_span,
    poke,
    poke_stack,
    ramp,
    scratch,
    splat,
    store,
    store_stack,
)
from fastsr_kernels.spline import confine, interpolate, locate, split, tap_weights

_VECTORS = 64 // LANES
SPAN = _VECTORS * LANES  # pixels that are filtered at once

# taps, offsets, starts; down (M, H), across (M, W), and the (top, bottom, left, right) within which those are not zero
Paths = tuple[ndarray, ndarray, ndarray, ndarray, ndarray, ndarray]


@kernel
def convolve(flat: ndarray, pad: int, paths: Paths, k: int, out: ndarray) -> None:
    """Frame k's K of C flat images, to (C, H, W)."""
    for plane in range(len(flat)):
        _convolve(flat[plane], pad, paths, k, 0, out[plane])


@kernel
def sample(
    flat: ndarray, pad: int, paths: Paths, maps: ndarray, flow: ndarray, borders: ndarray, parts: int, out: ndarray
) -> None:
    """From C flat images to (C, N, h, w), in `parts` that threads may share."""
    taps, offsets, starts, down, across, boxes = paths
    for part in prange(parts):
        own = taps, offsets, starts, down, across, boxes
        _sample_frames(flat, pad, own, maps, flow, borders, np.int64(part), parts, out)


@kernel
def adjoint(
    values: ndarray,
    weights: ndarray,
    pad: int,
    paths: Paths,
    maps: ndarray,
    flow: ndarray,
    borders: ndarray,
    out: ndarray,
) -> None:
    """Add frame k's share of K' S' (weights * values) to `out[k % len(out)]`, (C, H, W). `weights` may be empty."""
    taps, offsets, starts, down, across, boxes = paths
    for part in prange(len(out)):
        own = taps, offsets, starts, down, across, boxes
        _adjoint_frames(values, weights, pad, own, maps, flow, borders, np.int64(part), out)


@helper
def _filtered(flat: ndarray, at: int, sign: int, paths: Paths, n: int) -> Vector:
    taps, offsets, starts = paths[:3]
    total = splat(0)
    for t in range(np.uint64(starts[n]), np.uint64(starts[n + 1])):
        total += taps[t] * peek_span(flat, (at + sign * offsets[t],), _VECTORS)
    return total


@helper
def _convolve(flat: ndarray, pad: int, paths: Paths, k: int, inset: int, out: ndarray) -> None:
    """But for `inset` pixels along the edges."""
    down, across, boxes = paths[3:]
    height, width = out.shape
    for i in range(inset, height - inset):
        for j in range(inset, width - inset, SPAN):
            total = splat(0)
            for m in range(len(boxes)):
                if boxes[m, 0] <= i < boxes[m, 1] and boxes[m, 2] - SPAN < j < boxes[m, 3]:
                    own = _filtered(flat, pad + i * width + j, 1, paths, k * len(boxes) + m)
                    total += own if len(boxes) == 1 else own * down[m, i] * load_span(across, (m, j), _VECTORS)
            store(out, (i, j), total)


@helper
def _correlate(cells: ndarray, pad: int, paths: Paths, k: int, reach: int, weighted: ndarray, out: ndarray) -> None:
    """Add K' `cells` to `out`. `weighted` is flat scratch space, which is zero before and after."""
    down, across, boxes = paths[3:]
    height, width = out.shape
    source = weighted if len(boxes) > 1 else cells
    for m in range(len(boxes)):
        top, bottom, left, right = boxes[m, 0], boxes[m, 1], boxes[m, 2], boxes[m, 3]
        rows = range(top, bottom if len(boxes) > 1 else top)
        for i in rows:
            for j in range(left, right, LANES):
                at = pad + i * width + j
                poke(weighted, (at,), down[m, i] * load(across, (m, j)) * peek(cells, (at,)))
        for i in range(max(top - reach, 0), min(bottom + reach, height)):
            for j in range(max(left - reach, 0), min(right + reach, width), SPAN):
                own = _filtered(source, pad + i * width + j, -1, paths, k * len(boxes) + m)
                store(out, (i, j), load_span(out, (i, j), _VECTORS) + own)
        for i in rows:
            weighted[pad + i * width + left : pad + i * width + right + LANES] = 0


@helper
def _sample_frames(
    flat: ndarray,
    pad: int,
    paths: Paths,
    maps: ndarray,
    flow: ndarray,
    borders: ndarray,
    part: int,
    parts: int,
    out: ndarray,
) -> None:
    height, width = paths[3].shape[1], paths[4].shape[1]
    shaken, placed = scratch((len(flat), height, width)), scratch((3, out.shape[3] + LANES))
    for k in range(part, len(maps), parts):
        unread = max(int(min(abs(borders[k]), min(height, width) - abs(borders[k]))) - 3, 0)
        for plane in range(len(flat)):
            _convolve(flat[plane], pad, paths, k, unread, shaken[plane])
        for i in range(out.shape[2]):
            for j in range(0, out.shape[3], LANES):
                row, column = locate(maps, flow, k, i, j)
                row, column, inside = confine(row, column, height, width, borders[k])
                poke(placed, (0, j), row)
                poke(placed, (1, j), column)
                poke(placed, (2, j), inside)
            for plane in range(len(flat)):
                for j in range(0, out.shape[3], LANES):
                    value = peek(placed, (2, j))
                    if lane_max(value) > 0:
                        value *= interpolate(shaken, plane, peek(placed, (0, j)), peek(placed, (1, j)))[0]
                    store(out, (plane, k, i, j), value)


@helper
def _adjoint_frames(
    values: ndarray,
    weights: ndarray,
    pad: int,
    paths: Paths,
    maps: ndarray,
    flow: ndarray,
    borders: ndarray,
    part: int,
    out: ndarray,
) -> None:
    parts, planes, height, width = out.shape
    size, vectors = height * width + 2 * pad, -(-values.shape[3] // LANES)
    cells, weighted = scratch((planes, size)), scratch((size if len(paths[5]) > 1 else 0,))
    placed, places = scratch((6 + planes, vectors * LANES)), np.empty(vectors * LANES, np.uint32)
    for k in range(part, len(maps) if min(height, width) >= 3 else 0, parts):
        for i in range(values.shape[2]):
            end = 0
            for j in range(0, values.shape[3], LANES):
                row, column = locate(maps, flow, k, i, j)
                row, column, inside = confine(row, column, height, width, borders[k])
                if weights.size:
                    inside *= load(weights, (k, i, j))
                (row, down), (column, right) = split(row), split(column)
                poke_stack(placed, (0, end), bundle((row, column, right, *tap_weights(down))))
                for plane in range(planes):
                    poke(placed, (6 + plane, end), load(values, (plane, k, i, j)) * inside)
                end += LANES * (lane_max(absolute(inside)) > 0)
            for n in range(end):
                places[n] = pad + np.int32(placed[0, n]) * width + np.int32(placed[1, n])
            for plane in range(planes):
                _deposit(placed, placed[6 + plane], places[:end], width, cells[plane])
        for plane in range(planes):
            _correlate(cells[plane], pad, paths, k, int(abs(borders[k])), weighted, out[part, plane])
        cells.fill(0)


@helper
def _deposit(placed: ndarray, amounts: ndarray, places: ndarray, width: int, cells: ndarray) -> None:
    """One lane of every vector, then the next: the taps of neighbouring samples overlap, which stalls the processor."""
    used, tap = ramp(0) < 3, ramp(-1)
    square, linear, constant = used * (1.5 * tap * tap - 1), used * tap / 2, used * (0.75 - 0.625 * tap * tap)
    for lane in range(LANES):
        for step in range(lane, len(places), LANES):
            n = np.uint64(step)
            at, right, a, b, c = places[n], placed[2, n], placed[3, n], placed[4, n], placed[5, n]
            taps = ((square * right + linear) * right + constant) * amounts[n]
            poke(cells, (at,), peek(cells, (at,)) + a * taps)
            poke(cells, (at + width,), peek(cells, (at + width,)) + b * taps)
            poke(cells, (at + 2 * width,), peek(cells, (at + 2 * width,)) + c * taps)


@kernel
def slope_energies(images: ndarray, usable: ndarray, block: int, out: ndarray) -> None:
    """The squared slopes of (N, h, w) `images`, summed to (4 directions, N, blocks down, blocks across)."""
    lines = scratch((4, images.shape[2]))
    for k in range(len(images)):
        for down in range(out.shape[2]):
            for j in range(0, images.shape[2], LANES):
                sums = splat(0)
                for i in range(down * block, (down + 1) * block):
                    known = load(usable, (k, i, j)) * load(usable, (k, i, j + 1))
                    known *= load(usable, (k, i + 1, j)) * load(usable, (k, i + 1, j + 1))
                    falling = load(images, (k, i + 1, j + 1)) - load(images, (k, i, j))
                    rising = load(images, (k, i + 1, j)) - load(images, (k, i, j + 1))
                    slopes = bundle((falling, rising, falling + rising, falling - rising))
                    sums += known * slopes * slopes
                store_stack(lines, (0, j), sums)
            for direction in range(4):
                for across in range(out.shape[3]):
                    total = np.float32(0)
                    for j in range(across * block, (across + 1) * block):
                        total += lines[direction, j]
                    out[direction, k, down, across] = total
