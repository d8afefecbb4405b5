"""The transpose of `sampling.sample`, and S' W S assembled as a stencil.

Neighbouring samples share taps, and overlapping writes stall. So a sample adds to one cell in each of its three
rows, in its first column, and the cells are dealt out to their columns afterwards.
"""

import numpy as np
from numpy import ndarray

from fastsr_kernels.jit import helper, kernel, prange
from fastsr_kernels.simd import (
    LANES,
    LINE,
    Vector,
    bundle,
    gather_quads,
    lane_max,
    load,
    maximum,
    minimum,
    peek,
    poke,
    prefetch_stack,
    ramp,
    scatter_records,
    scratch,
    slide,
    splat,
    store,
)
from fastsr_kernels.spline import confine, locate, split, tap_weights

BATCH = 32  # visits that are placed, and then added: two short loops are quicker than one long chain of steps
PLANES = 4  # whose taps fill a cell of one cache line
STRIP = 64  # samples; the same row of a strip is visited in every frame in turn, so that its cells stay in cache


@kernel
def plan_bands(
    maps: ndarray, flow: ndarray, border: float, h: int, w: int, height: int, band: int
) -> tuple[ndarray, ndarray]:
    """Which vectors of samples touch each band of grid rows: (k, i, j) is `visits[starts[b] : starts[b + 1]]`."""
    vectors, bands = (w + LANES - 1) // LANES, (height + band - 1) // band
    reach = np.empty((len(maps) * h * vectors, 5), np.int32)
    starts = np.zeros(bands + 2, np.int64)
    count = 0
    for strip in range(0, w, STRIP):
        for i in range(h):
            for k in range(len(maps)):
                for j in range(strip, min(strip + STRIP, w), LANES):
                    row, column = locate(maps, flow, k, i, j)
                    top = split(confine(row, column, height, height, border)[0])[0]
                    first, last = int(-lane_max((-0.5 - top) / band)), min(int(lane_max((top + 2.5) / band)), bands - 1)
                    reach[count, 0], reach[count, 1], reach[count, 2] = k, i, j
                    reach[count, 3], reach[count, 4] = first, last
                    count += 1
                    for b in range(first, last + 1):
                        starts[b + 2] += 1
    for b in range(bands):
        starts[b + 2] += starts[b + 1]
    visits = np.empty((starts[bands + 1], 3), np.int32)
    for n in range(count):
        for b in range(reach[n, 3], reach[n, 4] + 1):
            at = starts[b + 1]
            visits[at, 0], visits[at, 1], visits[at, 2] = reach[n, 0], reach[n, 1], reach[n, 2]
            starts[b + 1] += 1
    return starts, visits


@kernel
def scatter(
    values: ndarray,
    weights: ndarray,
    maps: ndarray,
    flow: ndarray,
    border: float,
    band: int,
    starts: ndarray,
    visits: ndarray,
    out: ndarray,
) -> None:
    """S' (weights * values), from (C, N, h, w) to (C, H, W), for up to `PLANES` planes. `weights` may be empty.

    If `out` has the 13 planes of a stencil, it becomes S' diag(weights * values[0]) S instead.
    Each thread owns bands of `out`.
    """
    for b in prange(len(starts) - 2):
        _scatter_band(values, weights, maps, flow, border, b * band, band, visits[starts[b] : starts[b + 1]], out)


@helper
def _scatter_band(
    values: ndarray,
    weights: ndarray,
    maps: ndarray,
    flow: ndarray,
    border: float,
    top: int,
    band: int,
    visits: ndarray,
    out: ndarray,
) -> None:
    planes, height, width = out.shape
    # Three rows at each end take other bands' samples. One plane's cells are small, and run down the columns:
    # a sample's three then lie side by side.
    rows = band + 7 | 1
    pitch, cell = (4, 4 * rows) if planes == 1 else (width * LINE, LINE)
    cells = scratch((rows, width * (4 if planes == 1 else LINE)))
    batch = scratch((BATCH, 4 + PLANES, LANES))
    for first in range(0, len(visits), BATCH):
        count = min(BATCH, len(visits) - first)
        for n in range(count):
            k, i, j = visits[first + n, 0], visits[first + n, 1], visits[first + n, 2]
            later = min(first + n + BATCH, len(visits) - 1)
            prefetch_stack(values, (0, visits[later, 0], visits[later, 1], visits[later, 2]), 1)
            row, column = locate(maps, flow, k, i, j)
            row, column, inside = confine(row, column, height, width, border)
            if weights.size:
                inside *= load(weights, (k, i, j))
            (row, down), (column, right) = split(row), split(column)
            poke(batch, (n, 0, 0), minimum(maximum(row - (top - 3), 0), band + 3))
            poke(batch, (n, 1, 0), column)
            poke(batch, (n, 2, 0), down)
            poke(batch, (n, 3, 0), right)
            for c in range(min(len(values), PLANES)):
                poke(batch, (n, 4 + c, 0), load(values, (c, k, i, j)) * inside)
        for n in range(count):
            _add_to_cells(batch, n, planes, pitch, cell, cells)
    for i in range(top, min(top + band, height)):
        for c in range(planes if planes <= PLANES else 0):
            _deal_taps(cells, (i - top + 3) * pitch + 4 * c, cell, c, i, out)
        for below in range(3 if planes > PLANES else 0):
            _deal_pairs(cells, (i - top + 3) * pitch, below, i, out)


@helper
def _add_to_cells(batch: ndarray, n: int, planes: int, pitch: int, cell: int, cells: ndarray) -> None:
    row, column, amount = peek(batch, (n, 0, 0)), peek(batch, (n, 1, 0)), peek(batch, (n, 4, 0))
    (a, b, c), (u, v, w) = tap_weights(peek(batch, (n, 2, 0))), tap_weights(peek(batch, (n, 3, 0)))
    zero = splat(0)
    if planes == 1:
        u, v, w = u * amount, v * amount, w * amount
        taps = _taps(u, v, w, a) + _taps(u, v, w, b) + _taps(u, v, w, c) + (zero, zero, zero, zero)
        scatter_records(cells, 0, row, pitch, column, cell, bundle(taps))
    elif planes <= PLANES:
        second, third, fourth = peek(batch, (n, 5, 0)), peek(batch, (n, 6, 0)), peek(batch, (n, 7, 0))
        across = bundle(
            _taps(u, v, w, amount) + _taps(u, v, w, second) + _taps(u, v, w, third) + _taps(u, v, w, fourth)
        )
        for line in range(3):
            scatter_records(cells, line * pitch, row, pitch, column, cell, (a, b, c)[line] * across)
    else:
        pairs = u * u * amount, u * v * amount, u * w * amount, v * w * amount, w * w * amount
        scatter_records(cells, 0, row, pitch, column, cell, _cell(a * a, a * b, a * c, pairs))
        scatter_records(cells, pitch, row, pitch, column, cell, _cell(b * b, b * c, zero, pairs))
        scatter_records(cells, 2 * pitch, row, pitch, column, cell, _cell(c * c, zero, zero, pairs))


@helper
def _taps(u: Vector, v: Vector, w: Vector, amount: Vector) -> tuple[Vector, ...]:
    return u * amount, v * amount, w * amount, splat(0)


@helper
def _cell(level: Vector, below: Vector, lower: Vector, pairs: tuple[Vector, ...]) -> Vector:
    """Five pairs of taps across, for a row's coupling with itself and with each of the two under it; and a spare."""
    return bundle(_times(level, pairs) + _times(below, pairs) + _times(lower, pairs) + (lower,))


@helper
def _times(factor: Vector, five: tuple[Vector, ...]) -> tuple[Vector, ...]:
    return factor * five[0], factor * five[1], factor * five[2], factor * five[3], factor * five[4]


@helper
def _deal_taps(cells: ndarray, start: int, cell: int, c: int, i: int, out: ndarray) -> None:
    v0 = w0 = zero = splat(0)
    for j in range(0, out.shape[2], LANES):
        u, v, w, _ = gather_quads(cells, start, ramp(j), cell, zero)
        store(out, (c, i, j), u + slide(v0, v, -1) + slide(w0, w, -2))
        v0, w0 = v, w


@helper
def _deal_pairs(cells: ndarray, start: int, below: int, i: int, out: ndarray) -> None:
    uv0 = uw0 = vv0 = vw0 = ww0 = zero = splat(0)
    for j in range(0, out.shape[2], LANES):
        uu, uv, uw, vw = gather_quads(cells, start + 5 * below, ramp(j), LINE, zero)
        ww = gather_quads(cells, start + 5 * below + 1, ramp(j), LINE, zero)[3]
        vv = 14 * uw + 2 * (uv + vw) - uu - ww  # holds at every phase, and lets a cell fit one cache line
        store(out, (5 * below, i, j), uu + slide(vv0, vv, -1) + slide(ww0, ww, -2))
        store(out, (5 * below + 1, i, j), uv + slide(vw0, vw, -1))
        store(out, (5 * below + 2, i, j), uw)
        if below:
            store(out, (5 * below - 1, i, j), slide(uv0, uv, -1) + slide(vw0, vw, -2))
            store(out, (5 * below - 2, i, j), slide(uw0, uw, -2))
        uv0, uw0, vv0, vw0, ww0 = uv, uw, vv, vw, ww
