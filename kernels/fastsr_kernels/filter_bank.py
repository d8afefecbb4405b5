"""The fitted prior's stencil: filter energies, pooled, mixed into weights, and gathered into 13 planes.

Each band of rows runs the stages in step, a few rows apart, and keeps only the rows that are still needed.
Of eight filters, the first four are odd.
"""

import numpy as np
from numpy import ndarray

from fastsr_kernels.jit import helper, kernel, prange
from fastsr_kernels.simd import (
    LANES,
    LINE,
    Vector,
    bundle,
    load,
    load_span,
    maximum,
    minimum,
    peek_span,
    peek_stack,
    poke,
    poke_stack,
    prefetch_stack,
    ramp,
    rough_exp2,
    rough_log2,
    scratch,
    splat,
    store,
    unbundle,
)

LOG_WEIGHT_RANGE = (-36.0, 9.0)
_SPAN = 3 * LANES  # pixels that pass through the network together: four units of them just fit 16 registers
_NEAR, _HIDDEN, _WEIGHTS, _UNITS = 9, 17, 33, 41  # where each kind of unit starts, after the coverage and wide energies

# Pairs of taps in a 3 x 3 window, numbered row by row. Every filter is even or odd, so a pair is coupled
# exactly as its mirror image through the centre is, and only one of the two is computed.
_ALL_PAIRS = {(a, b): min((a, b), (8 - b, 8 - a)) for a in range(9) for b in range(a, 9)}
_DISTINCT = sorted(set(_ALL_PAIRS.values()))
PAIRS = np.array(_DISTINCT)
# For each pair: its plane of the stencil, its place in PAIRS, and the way from its first tap to the centre.
ROUTES = np.array(
    sorted(
        (5 * (b // 3 - a // 3) + b % 3 - a % 3, _DISTINCT.index(twin), 1 - a // 3, 1 - a % 3)
        for (a, b), twin in _ALL_PAIRS.items()
    )
)
_STARTS = np.searchsorted(ROUTES[:, 0], np.arange(14))


@kernel
def build_stencil(
    image: ndarray,  # (C, H, W)
    coverage: ndarray,  # (H, W)
    analysis: ndarray,  # (4, 8): the filters whose energies are measured
    floors: ndarray,  # (9,): added to the energies and to the coverage before their logarithm
    hidden: ndarray,  # (18, 16): from 1, the coverage, the wide and the near energies
    weights: ndarray,  # (25, 8): from 1, the near energies and the hidden units, to log weights
    couplings: ndarray,  # (25, 8): from weights to PAIRS
    bands: int,  # of rows
    out: ndarray,  # (13, H, W)
) -> None:
    height = len(coverage)
    for band in prange(bands):
        top, bottom = np.int64(band) * height // bands, (np.int64(band) + 1) * height // bands
        _build_band(image, coverage, analysis, floors, hidden, weights, couplings, top, bottom, out)


@helper
def _build_band(
    image: ndarray,
    coverage: ndarray,
    analysis: ndarray,
    floors: ndarray,
    hidden: ndarray,
    weights: ndarray,
    couplings: ndarray,
    top: int,
    bottom: int,
    out: ndarray,
) -> None:
    height, width = coverage.shape
    # Rings of rows, between zeros: row i is at i modulo the ring's length. An odd pitch spreads planes over the cache.
    pitch = ((width + 4 * LANES) // LINE + 3 | 1) * LINE
    energies, near, pairs = scratch((8, 3, pitch)), scratch((8, 5, pitch)), scratch((len(PAIRS), 3, pitch))
    wide, line, units = scratch((8, 1, pitch)), scratch((pitch,)), scratch((_UNITS, _SPAN))
    for i in range(top - 8, bottom):
        _measure(image, analysis, i + 4, energies)
        _pool(energies, i + 3, 1, 2.0, (0 <= i + 3 < height) / 16, width, line, near, (i + 3) % 5)
        if i >= top - 2:
            _pool(near, i + 1, 2, 1.0, 1 / 9, width, line, wide, 0)
            for j in range(0, width, _SPAN):
                for n in range(0, _SPAN, LINE):
                    prefetch_stack(out, (0, i, j + n), 13)  # the fetch hides behind the arithmetic
                _describe(wide, near, coverage, floors, i + 1, j, units)
                _weigh(hidden, weights, units)
                for n in range(0, _SPAN, LANES):
                    penalties = peek_stack(units, (_WEIGHTS, n), 8) * _fits(coverage, i + 1, j + n)
                    for k in range(len(PAIRS)):
                        poke(pairs, (k, (i + 1) % 3, LINE + j + n), _dot(couplings, k, unbundle(penalties)))
        if i >= top:
            _gather(pairs, i, out)


@helper
def _measure(image: ndarray, analysis: ndarray, i: int, energies: ndarray) -> None:
    """The squared responses of the analysis filters, summed over the channels."""
    row = i % 3
    for c in range(len(image)):
        for j in range(0, image.shape[2], LANES):
            a, b = load(image, (c, i - 1, j - 1)), load(image, (c, i - 1, j))
            d, e = load(image, (c, i - 1, j + 1)), load(image, (c, i, j - 1))
            p, q = load(image, (c, i + 1, j + 1)), load(image, (c, i + 1, j))
            r, s = load(image, (c, i + 1, j - 1)), load(image, (c, i, j + 1))
            twice, fits = 2 * load(image, (c, i, j)), _fits(image, i, j)
            odd = _responses(analysis, 0, (a - p, b - q, d - r, e - s)) * fits
            even = _responses(analysis, 4, (a + p - twice, b + q - twice, d + r - twice, e + s - twice)) * fits
            odd, even = odd * odd, even * even
            if c:
                odd += peek_stack(energies, (0, row, LINE + j), 4)
                even += peek_stack(energies, (4, row, LINE + j), 4)
            poke_stack(energies, (0, row, LINE + j), odd)
            poke_stack(energies, (4, row, LINE + j), even)


@helper
def _responses(analysis: ndarray, k: int, taps: tuple[Vector, ...]) -> Vector:
    total = _four(analysis, 0, k) * taps[0] + _four(analysis, 1, k) * taps[1]
    return total + _four(analysis, 2, k) * taps[2] + _four(analysis, 3, k) * taps[3]


@helper
def _four(matrix: ndarray, n: int, k: int) -> Vector:
    return bundle((matrix[n, k], matrix[n, k + 1], matrix[n, k + 2], matrix[n, k + 3]))


@helper
def _pool(
    ring: ndarray, i: int, gap: int, middle: float, scale: float, width: int, line: ndarray, out: ndarray, row: int
) -> None:
    """Sums of 3 x 3 values `gap` apart, weighted by (1, middle, 1) along each axis."""
    above, level, below = (i - gap) % ring.shape[1], i % ring.shape[1], (i + gap) % ring.shape[1]
    for k in range(8):
        for j in range(LINE, LINE + width, 2 * LANES):
            sides = peek_span(ring, (k, above, j), 2) + peek_span(ring, (k, below, j), 2)
            poke(line, (j,), sides + middle * peek_span(ring, (k, level, j), 2))
        for j in range(LINE, LINE + width, 2 * LANES):
            sides = peek_span(line, (j - gap,), 2) + peek_span(line, (j + gap,), 2)
            poke(out, (k, row, j), scale * (sides + middle * peek_span(line, (j,), 2)))


@helper
def _describe(wide: ndarray, near: ndarray, coverage: ndarray, floors: ndarray, i: int, j: int, units: ndarray) -> None:
    """The logarithms of the coverage, the wide and the near energies."""
    poke(units, (0, 0), rough_log2(load_span(coverage, (i, j), 3) + floors[8]))
    for k in range(8):
        poke(units, (1 + k, 0), rough_log2(peek_span(wide, (k, 0, LINE + j), 3) + floors[k]))
        poke(units, (_NEAR + k, 0), rough_log2(peek_span(near, (k, i % 5, LINE + j), 3) + floors[k]))


@helper
def _weigh(hidden: ndarray, weights: ndarray, units: ndarray) -> None:
    for k in range(0, 16, 4):
        poke(units, (_HIDDEN + k, 0), maximum(_layer(hidden, k, units, 0), 0))
    least, most = LOG_WEIGHT_RANGE
    for k in range(0, 8, 4):
        poke(units, (_WEIGHTS + k, 0), rough_exp2(minimum(maximum(_layer(weights, k, units, _NEAR), least), most)))


@helper
def _layer(matrix: ndarray, k: int, units: ndarray, first: int) -> Vector:
    """1 and the units from `first` on, times columns k to k + 3 of `matrix`: four rows of units, end to end."""
    ones = bundle((1, 1, 1))
    a, b, c, d = matrix[0, k] * ones, matrix[0, k + 1] * ones, matrix[0, k + 2] * ones, matrix[0, k + 3] * ones
    for n in range(1, len(matrix)):
        x = peek_span(units, (first + n - 1, 0), 3)
        a, b = a + matrix[n, k] * x, b + matrix[n, k + 1] * x
        c, d = c + matrix[n, k + 2] * x, d + matrix[n, k + 3] * x
    return bundle(unbundle(a) + unbundle(b) + unbundle(c) + unbundle(d))


@helper
def _gather(pairs: ndarray, i: int, out: ndarray) -> None:
    rows = (i - 1) % 3, i % 3, (i + 1) % 3
    for t in range(len(out)):
        for j in range(0, out.shape[2], 4 * LANES):
            total = splat(0)
            for n in range(_STARTS[t], _STARTS[t + 1]):
                total += peek_span(pairs, (ROUTES[n, 1], rows[1 + ROUTES[n, 2]], LINE + j + ROUTES[n, 3]), 4)
            store(out, (t, i, j), total)


@helper
def _fits(plane: ndarray, i: int, j: int) -> Vector:
    """1 where a 3 x 3 window lies wholly inside."""
    return (ramp(j) > 0) * (ramp(j) < plane.shape[-1] - 1) * (0 < i < plane.shape[-2] - 1)


@helper
def _dot(matrix: ndarray, k: int, vectors: tuple[Vector, ...]) -> Vector:
    total = matrix[k, 0] * vectors[0]
    for n in range(1, len(vectors)):
        total += matrix[k, n] * vectors[n]
    return total
