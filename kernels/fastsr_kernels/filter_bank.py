"""The fitted prior's stencil: filter energies, pooled, mixed into weights, and gathered into 13 planes.

Each band of rows runs the stages in step, a few rows apart, and keeps only the rows that are still needed.
Values travel in bundles of eight vectors, which stay in registers. Of eight filters, the first four are odd.
"""

import numpy as np
from numpy import ndarray

from fastsr_kernels.jit import helper, kernel, prange
from fastsr_kernels.simd import (
    LANES,
    Vector,
    bundle,
    load,
    load_span,
    load_stack,
    maximum,
    minimum,
    prefetch_stack,
    ramp,
    rough_exp2,
    rough_log2,
    scratch,
    slide,
    splat,
    store,
    store_stack,
    unbundle,
)

LOG_WEIGHT_RANGE = (-36.0, 9.0)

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
    # Rings of rows: row i is at i modulo the ring's length. An odd number of vectors spreads planes over the cache.
    pitch = ((width + 3 * LANES) // LANES | 1) * LANES
    energies, near, pairs = scratch((8, 3, pitch)), scratch((8, 5, pitch)), scratch((len(PAIRS), 3, pitch + 8 * LANES))
    wide, features = scratch((8, 1, pitch)), scratch((33, LANES))
    for i in range(top - 8, bottom):
        _measure(image, analysis, i + 4, energies)
        _pool(energies, i + 3, 1, 2.0, (0 <= i + 3 < height) / 16, near, (i + 3) % 5)
        if i >= top - 2:
            _pool(near, i + 1, 2, 1.0, 1 / 9, wide, 0)
            for j in range(0, width, LANES):
                prefetch_stack(out, (0, i, j), 13)  # the fetch hides behind the arithmetic
                _describe(wide, near, coverage, floors, i + 1, j, features)
                penalties = unbundle(_weights(hidden, weights, features) * _fits(coverage, i + 1, j))
                for k in range(len(couplings)):
                    store(pairs, (k, (i + 1) % 3, j + LANES), _dot(couplings, k, penalties))
        if i >= top:
            _gather(pairs, i, out)


@helper
def _measure(image: ndarray, analysis: ndarray, i: int, energies: ndarray) -> None:
    """The squared responses of the analysis filters, summed over the channels."""
    for j in range(0, image.shape[2], LANES):
        total = splat(0)
        for c in range(len(image)):
            responses, twice = splat(0), 2 * load(image, (c, i, j))
            for tap in range(4):
                down, right = 1 - tap // 3, 1 - tap % 3
                before, after = load(image, (c, i - down, j - right)), load(image, (c, i + down, j + right))
                odd, even = before - after, before + after - twice
                responses += _eight(analysis[tap], 0) * bundle((odd, odd, odd, odd, even, even, even, even))
            total += responses * responses
        store_stack(energies, (0, i % 3, j), total * _fits(image, i, j))


@helper
def _pool(ring: ndarray, i: int, gap: int, middle: float, scale: float, out: ndarray, row: int) -> None:
    """Sums of 3 x 3 values `gap` apart, weighted by (1, middle, 1) along each axis."""
    above, level, below = (i - gap) % ring.shape[1], i % ring.shape[1], (i + gap) % ring.shape[1]
    for k in range(0, 8, 4):
        before = here = splat(0)
        for j in range(0, ring.shape[2], LANES):
            after = load_stack(ring, (k, above, j), 4) + load_stack(ring, (k, below, j), 4)
            after += middle * load_stack(ring, (k, level, j), 4)
            if gap == 1:
                sides = slide(before, here, -1) + slide(here, after, 1)
            else:
                sides = slide(before, here, -2) + slide(here, after, 2)
            store_stack(out, (k, row, j - LANES), scale * (sides + middle * here))
            before, here = here, after


@helper
def _describe(
    wide: ndarray, near: ndarray, coverage: ndarray, floors: ndarray, i: int, j: int, features: ndarray
) -> None:
    """The logarithms of the coverage, the wide and the near energies."""
    least = _eight(floors, 0)
    store(features, (0, 0), rough_log2(load(coverage, (i, j)) + floors[8]))
    store_stack(features, (1, 0), rough_log2(load_stack(wide, (0, 0, j), 8) + least))
    store_stack(features, (9, 0), rough_log2(load_stack(near, (0, i % 5, j), 8) + least))


@helper
def _weights(hidden: ndarray, weights: ndarray, features: ndarray) -> Vector:
    """The hidden units are appended to the features, after the near energies."""
    for k in range(0, 16, 8):
        store_stack(features, (17 + k, 0), maximum(_layer(hidden, k, features, 0, 17), 0))
    return rough_exp2(minimum(maximum(_layer(weights, 0, features, 9, 24), LOG_WEIGHT_RANGE[0]), LOG_WEIGHT_RANGE[1]))


@helper
def _layer(matrix: ndarray, k: int, features: ndarray, first: int, count: int) -> Vector:
    """1 and `count` features, times columns k to k + 7 of `matrix`."""
    total = _eight(matrix[0], k)
    for n in range(count):
        total += _eight(matrix[1 + n], k) * load(features, (first + n, 0))
    return total


@helper
def _eight(values: ndarray, n: int) -> Vector:
    v = values[n:]
    return bundle((v[0], v[1], v[2], v[3], v[4], v[5], v[6], v[7]))


@helper
def _gather(pairs: ndarray, i: int, out: ndarray) -> None:
    for t in range(len(out)):
        for j in range(0, out.shape[2], 8 * LANES):
            total = splat(0)
            for n in range(_STARTS[t], _STARTS[t + 1]):
                total += load_span(pairs, (ROUTES[n, 1], (i + ROUTES[n, 2]) % 3, j + LANES + ROUTES[n, 3]), 8)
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
