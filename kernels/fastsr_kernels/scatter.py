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
    floor,
    gather_quads,
    lane_max,
    load,
    maximum,
    minimum,
    peek,
    peek_span,
    poke,
    prefetch_stack,
    ramp,
    scatter_products,
    scratch,
    slide,
    splat,
    store,
    unbundle,
)
from fastsr_kernels.spline import confine, locate, split, tap_weights

PLANES = 4  # whose taps fill a cell of one cache line
_SLOT = 8  # of a stencil's cell, for each of three rows: five pairs of taps across, and three taps times the value
_RUN = 64  # samples; the same run of a row is visited in every frame in turn, so that its cells stay in cache
_BATCH = 2  # runs that are placed, and then added: two short loops are quicker than one long chain of steps


@kernel
def plan_bands(
    maps: ndarray, flow: ndarray, border: float, h: int, w: int, height: int, band: int
) -> tuple[ndarray, ndarray]:
    """Which runs of samples touch each band of grid rows: their (k, i, j) are `visits[starts[b] : starts[b + 1]]`."""
    bands, inset = -(-height // band), max(abs(border), 0.51)
    reach = np.empty((len(maps) * h * -(-w // _RUN), 5), np.int32)
    starts = np.zeros(bands + 2, np.int64)
    count = 0
    for run in range(0, w, _RUN):
        for i in range(h):
            for k in range(len(maps)):
                least, most = splat(height), splat(0)
                for j in range(run, min(run + _RUN, w), LANES):
                    row = maximum(minimum(maximum(locate(maps, flow, k, i, j)[0], inset), height - 1 - inset), 0.51)
                    least, most = minimum(row, least), maximum(row, most)
                first = int(-lane_max((-0.5 - floor(least - 0.5)) * (1 / band)))
                last = min(int(lane_max((floor(most - 0.5) + 2.5) * (1 / band))), bands - 1)
                reach[count, 0], reach[count, 1], reach[count, 2] = k, i, run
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
    stencil: ndarray,
) -> None:
    """S' (weights * values), from (C, N, h, w) to (C, H, W), for up to `PLANES` planes. `weights` may be empty.

    Unless it is empty, `stencil` becomes the 13 planes of S' diag(weights) S; then C is 1. Each thread owns bands.
    """
    for b in prange(len(starts) - 2):
        own = visits[starts[b] : starts[b + 1]]
        _scatter_band(values, weights, maps, flow, border, b * band, band, own, out, stencil)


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
    stencil: ndarray,
) -> None:
    planes, height, width = out.shape
    cell = 3 * _SLOT if stencil.size else 4 if planes == 1 else 8 if planes == 2 else 16
    pitch = (width * cell // LINE + 1 | 1) * LINE
    cells = scratch((band + 6, pitch))  # three rows at each end take other bands' samples
    batch, factors = scratch((_BATCH * _RUN // LANES, 4 + PLANES, LANES)), scratch((_BATCH * _RUN // LANES, 6, LANES))
    for first in range(0, len(visits), _BATCH):
        n = 0
        for visit in range(first, min(first + _BATCH, len(visits))):
            k, i, run = visits[visit, 0], visits[visit, 1], visits[visit, 2]
            later = min(visit + 4 * _BATCH, len(visits) - 1)
            for j in range(visits[later, 2], visits[later, 2] + _RUN + 1, LINE):
                prefetch_stack(weights, (visits[later, 0], visits[later, 1], j), 1)
                for plane in range(planes):
                    prefetch_stack(values, (plane, visits[later, 0], visits[later, 1], j), 1)
            for j in range(run, min(run + _RUN, values.shape[3]), LANES):
                row, column = locate(maps, flow, k, i, j)
                row, column, weight = confine(row, column, height, width, border)
                if weights.size:
                    weight *= load(weights, (k, i, j))
                (row, down), (column, right) = split(row), split(column)
                poke(batch, (n, 0, 0), bundle((minimum(maximum(row - (top - 3), 0), band + 3), column, right, weight)))
                a, b, c = tap_weights(down)
                if stencil.size:
                    poke(factors, (n, 0, 0), bundle((a * a, a * b, a * c, b * b, b * c, c * c)))
                else:
                    poke(factors, (n, 0, 0), bundle((a, b, c)))
                for plane in range(planes):
                    poke(batch, (n, 4 + plane, 0), load(values, (plane, k, i, j)) * weight)
                n += 1
        _add_to_cells(batch[:n], factors, pitch, cell, cells)
    bottom = min(top + band, height)
    if stencil.size:
        # The taps down sum to 1, so a row's share of S' W y is the sum of its couplings with all rows.
        sums = scratch((band + 4, width + LANES))
        for i in range(top - 2, bottom):
            for below in range(max(top - i, 0), 3):
                start = (i - top + 3) * pitch + below * _SLOT
                _deal_pairs(cells, start, below, i if i >= top else -1, stencil, i - top + 2, sums)
            for j in range(0, width if i >= top else 0, LANES):
                store(out, (0, i, j), peek(sums, (i - top + 2, j)))
    else:
        for i in range(top, bottom):
            for plane in range(planes):
                _deal_taps(cells, (i - top + 3) * pitch + 4 * plane, cell, plane, i, out)


@helper
def _add_to_cells(batch: ndarray, factors: ndarray, pitch: int, cell: int, cells: ndarray) -> None:
    for n in range(len(batch)):
        _add_vector(batch[n], factors[n], pitch, cell, cells)


@helper
def _add_vector(placed: ndarray, factors: ndarray, pitch: int, cell: int, cells: ndarray) -> None:
    row, column, right, weight, first, second, third, fourth = unbundle(peek_span(placed, (0, 0), 8))
    (u, v, w), rows = tap_weights(right), (0, pitch, 2 * pitch)
    taps = _taps(u, v, w, first)
    if cell == 4:
        scatter_products(cells, rows, row, pitch, column, 4, bundle(taps), factors)
    elif cell == 8:
        scatter_products(cells, rows, row, pitch, column, 8, bundle(taps + _taps(u, v, w, second)), factors)
    elif cell == 16:
        record = bundle(taps + _taps(u, v, w, second) + _taps(u, v, w, third) + _taps(u, v, w, fourth))
        scatter_products(cells, rows, row, pitch, column, 16, record, factors)
    else:
        left, last = u * weight, w * weight
        slot = bundle((left * u, left * v, left * w, last * v, last * w, taps[0], taps[1], taps[2]))
        slots = 0, _SLOT, 2 * _SLOT, pitch, pitch + _SLOT, 2 * pitch
        scatter_products(cells, slots, row, pitch, column, 3 * _SLOT, slot, factors)


@helper
def _taps(u: Vector, v: Vector, w: Vector, amount: Vector) -> tuple[Vector, ...]:
    return u * amount, v * amount, w * amount, splat(0)


@helper
def _deal_taps(cells: ndarray, start: int, cell: int, c: int, i: int, out: ndarray) -> None:
    v0 = w0 = zero = splat(0)
    for j in range(0, out.shape[2], LANES):
        u, v, w, _ = gather_quads(cells, start, ramp(j), cell, zero)
        store(out, (c, i, j), u + slide(v0, v, -1) + slide(w0, w, -2))
        v0, w0 = v, w


@helper
def _deal_pairs(cells: ndarray, start: int, below: int, i: int, out: ndarray, line: int, sums: ndarray) -> None:
    uv0 = uw0 = vv0 = vw0 = ww0 = v0 = w0 = zero = splat(0)
    for j in range(0, out.shape[2], LANES):
        uu, uv, uw, vw = gather_quads(cells, start, ramp(j), 3 * _SLOT, zero)
        ww, u, v, w = gather_quads(cells, start + 4, ramp(j), 3 * _SLOT, zero)
        vv = 14 * uw + 2 * (uv + vw) - uu - ww  # holds at every phase, and lets a slot fit one vector
        store(out, (5 * below, i, j), uu + slide(vv0, vv, -1) + slide(ww0, ww, -2))
        store(out, (5 * below + 1, i, j), uv + slide(vw0, vw, -1))
        store(out, (5 * below + 2, i, j), uw)
        taps = u + slide(v0, v, -1) + slide(w0, w, -2)
        poke(sums, (line, j), peek(sums, (line, j)) + taps)
        if below:
            store(out, (5 * below - 1, i, j), slide(uv0, uv, -1) + slide(vw0, vw, -2))
            store(out, (5 * below - 2, i, j), slide(uw0, uw, -2))
            poke(sums, (line + below, j), peek(sums, (line + below, j)) + taps)
        uv0, uw0, vv0, vw0, ww0, v0, w0 = uv, uw, vv, vw, ww, v, w
