"""S, which samples a grid at every frame's pixels; its transpose; and S' W S folded into a stencil.

Samples within `border` of the grid's edge, or beyond it, count as zero. With a negative border
they read the nearest position that far from the edge instead.
"""

import numpy as np
from numpy import ndarray

from fastsr_kernels.jit import helper, kernel, prange
from fastsr_kernels.simd import (
    LANES,
    Vector,
    gather_quads,
    lane_max,
    load,
    maximum,
    minimum,
    ramp,
    scatter_quads,
    splat,
    store,
)
from fastsr_kernels.spline import confine, interpolate, locate, split, tap_weights

STRIP = 4  # vectors; a band is visited strip by strip, so that its cells stay in cache across frames


@kernel
def sample(images: ndarray, maps: ndarray, flow: ndarray, border: float, out: ndarray) -> None:
    """`images` is (C, H, W) and `out` is (C, N, h, w)."""
    for line in prange(out.shape[1] * out.shape[2]):
        _sample_line(images, maps, flow, border, out, np.int64(line))


@helper
def _sample_line(images: ndarray, maps: ndarray, flow: ndarray, border: float, out: ndarray, line: int) -> None:
    k, i = divmod(line, out.shape[2])
    for plane in range(len(images)):
        for j in range(0, out.shape[3], LANES):
            row, column = locate(maps, flow, k, i, j)
            row, column, inside = confine(row, column, images.shape[1], images.shape[2], border)
            store(out, (plane, k, i, j), interpolate(images, plane, row, column)[0] * inside)


@kernel
def plan_bands(
    maps: ndarray, flow: ndarray, border: float, h: int, w: int, height: int, band: int
) -> tuple[ndarray, ndarray]:
    """Which vectors of samples touch each band of grid rows: (k, i, j) is `visits[starts[b] : starts[b + 1]]`."""
    vectors, bands = (w + LANES - 1) // LANES, (height + band - 1) // band
    reach = np.empty((len(maps) * h * vectors, 5), np.int32)
    starts = np.zeros(bands + 2, np.int64)
    count = 0
    for strip in range(0, w, STRIP * LANES):
        for k in range(len(maps)):
            for i in range(h):
                for j in range(strip, min(strip + STRIP * LANES, w), LANES):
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
    terms: ndarray,
    out: ndarray,
) -> None:
    """S' (weights * values) if `out` has one plane, else the stencil of S' diag(weights * values) S.

    Each thread owns bands of `out`. It first sums tap products in the cell of each sample's first tap;
    each row of `terms` then adds one product to one plane: (product, plane, rows down, columns right).
    `weights` may be empty.
    """
    for b in prange(len(starts) - 2):
        _scatter_band(
            values, weights, maps, flow, border, b * band, band, visits[starts[b] : starts[b + 1]], terms, out
        )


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
    terms: ndarray,
    out: ndarray,
) -> None:
    planes, height, width = out.shape
    record = 16 if planes == 1 else 36
    pitch = width * record
    cells = np.zeros((band + 4, pitch), np.float32)  # the first and last rows take other bands' samples
    for n in range(len(visits)):
        k, i, j = visits[n, 0], visits[n, 1], visits[n, 2]
        row, column = locate(maps, flow, k, i, j)
        row, column, inside = confine(row, column, height, width, border)
        amount = load(values, (k, i, j)) * inside
        if weights.size:
            amount *= load(weights, (k, i, j))
        row, down = split(row)
        column, right = split(column)
        row, column = minimum(maximum(row - (top - 3), 0), band + 3), column * record
        (a, b, c), (u, v, w) = tap_weights(down), tap_weights(right)
        if planes == 1:
            a, b, c = a * amount, b * amount, c * amount
            products = (a * u, a * v, a * w, a, b * u, b * v, b * w, b, c * u, c * v, c * w, c, a, a, a, a)
            scatter_quads(cells, 0, row, pitch, column, products)
        else:
            across = (u * u, u * v, u * w, v * v, v * w, w * w)
            pairs = _times(a * a * amount, across) + _times(a * b * amount, across) + _times(a * c * amount, across)
            more = _times(b * b * amount, across) + _times(b * c * amount, across) + _times(c * c * amount, across)
            scatter_quads(cells, 0, row, pitch, column, pairs + more)
    _unfold_cells(cells, record, top, min(top + band, height), terms, out)


@helper
def _times(factor: Vector, six: tuple[Vector, ...]) -> tuple[Vector, ...]:
    return factor * six[0], factor * six[1], factor * six[2], factor * six[3], factor * six[4], factor * six[5]


@helper
def _unfold_cells(cells: ndarray, record: int, top: int, bottom: int, terms: ndarray, out: ndarray) -> None:
    planes, _, width = out.shape
    products = np.empty((record, width), np.float32)
    for i in range(top - 2, bottom):
        for j in range(0, width, LANES):
            for first in range(0, 12 if planes == 1 else record, 4):
                quads = gather_quads(cells, first, splat(i - top + 3), cells.shape[1], ramp(j) * record)
                for q in range(4):
                    store(products, (first + q, j), quads[q])
            if i + 2 < bottom:
                for plane in range(planes):
                    store(out, (plane, i + 2, j), 0)
        for t in range(len(terms)):
            product, plane, row, right = terms[t, 0], terms[t, 1], i + terms[t, 2], terms[t, 3]
            if top <= row < bottom:
                for j in range(0, width, LANES):
                    store(out, (plane, row, j), load(out, (plane, row, j)) + load(products, (product, j - right)))
