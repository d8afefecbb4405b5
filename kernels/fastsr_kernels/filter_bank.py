"""The fitted prior's stencil: filter energies, pooled, mixed into weights, and gathered into 13 planes.

Each band of rows runs the stages in step, a few rows apart, and keeps only the rows that are still needed.
Values travel in groups of eight vectors, which stay in registers. Of eight filters, the first four are odd.
"""

import numpy as np
from numpy import ndarray

from fastsr_kernels.jit import helper, kernel, prange
from fastsr_kernels.simd import LANES, Vector, load, maximum, minimum, ramp, rough_exp2, rough_log2, splat, store

LOG_WEIGHT_RANGE = (-36.0, 9.0)

# Pairs of taps in a 3 x 3 window, numbered row by row. Every filter is even or odd, so a pair is coupled
# exactly as its mirror image through the centre is, and only one of the two is computed.
_ALL_PAIRS = {(a, b): min((a, b), (8 - b, 8 - a)) for a in range(9) for b in range(a, 9)}
_DISTINCT = sorted(set(_ALL_PAIRS.values()))
PAIRS = np.array(_DISTINCT)
# For each pair: its plane of the stencil, its place in PAIRS, and the way from its first tap to the centre.
ROUTES = np.array(
    [
        (5 * (b // 3 - a // 3) + b % 3 - a % 3, _DISTINCT.index(twin), 1 - a // 3, 1 - a % 3)
        for (a, b), twin in _ALL_PAIRS.items()
    ]
)
_BAND = 128


@kernel
def build_stencil(
    image: ndarray,  # (C, H, W)
    coverage: ndarray,  # (H, W)
    analysis: ndarray,  # (8, 4): the filters whose energies are measured
    floors: ndarray,  # (9,): added to the energies and to the coverage before their logarithm
    hidden: ndarray,  # (16, 18): from 1, the coverage, the wide and the near energies
    weights: ndarray,  # (8, 25): from 1, the near energies and the hidden units, to log weights
    couplings: ndarray,  # (25, 8): from weights to PAIRS
    out: ndarray,  # (13, H, W)
) -> None:
    height = len(coverage)
    bands = 2 * max(height // (2 * _BAND), 1)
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
    # Rings of rows: row i is at i modulo the ring's length.
    energies = np.empty((4, 8, width), np.float32)
    pooled = np.empty((8, 8, width), np.float32)
    pairs = np.empty((4, len(couplings), width), np.float32)
    values = np.empty((40, LANES), np.float32)
    for i in range(top - 8, bottom):
        for j in range(0, width, LANES):
            _measure(image, analysis, i + 4, j, energies)
        for k in range(8 if i >= top - 6 else 0):
            for j in range(0, width, LANES):
                near = _pooled(energies, k, i + 3, j, 1, 2.0) * (0 <= i + 3 < height)
                store(pooled, ((i + 3) & 7, k, j), near)
        for j in range(0, width if i >= top - 2 else 0, LANES):
            _weigh(pooled, coverage, floors, hidden, weights, i + 1, j, values)
            penalties = _eight(values, 32)
            for k in range(len(couplings)):
                store(pairs, ((i + 1) & 3, k, j), _dot(couplings, k, 0, penalties))
        if i >= top:
            _gather(pairs, i, out)


@helper
def _measure(image: ndarray, analysis: ndarray, i: int, j: int, energies: ndarray) -> None:
    """The squared responses of the analysis filters, summed over the channels."""
    fits = _fits(image, i, j)
    for c in range(len(image)):
        odd0, even0 = _differences(image, c, i, j, 1, 1)
        odd1, even1 = _differences(image, c, i, j, 1, 0)
        odd2, even2 = _differences(image, c, i, j, 1, -1)
        odd3, even3 = _differences(image, c, i, j, 0, 1)
        for k in range(8):
            response = _dot(analysis, k, 0, (odd0, odd1, odd2, odd3) if k < 4 else (even0, even1, even2, even3))
            earlier = load(energies, (i & 3, k, j)) if c else splat(0)
            store(energies, (i & 3, k, j), earlier + fits * response * response)


@helper
def _differences(image: ndarray, c: int, i: int, j: int, down: int, right: int) -> tuple[Vector, Vector]:
    centre = load(image, (c, i, j))
    before, after = load(image, (c, i - down, j - right)) - centre, load(image, (c, i + down, j + right)) - centre
    return before - after, before + after


@helper
def _pooled(ring: ndarray, k: int, i: int, j: int, gap: int, middle: float) -> Vector:
    """The mean of 3 x 3 values `gap` apart, weighted by (1, middle, 1) along each axis."""
    total = splat(0)
    for down in range(-1, 2):
        row = (i + down * gap) & (len(ring) - 1)
        line = load(ring, (row, k, j - gap)) + load(ring, (row, k, j + gap)) + middle * load(ring, (row, k, j))
        total += line if down else middle * line
    return total * (1 / (2 + middle) ** 2)


@helper
def _weigh(
    pooled: ndarray,
    coverage: ndarray,
    floors: ndarray,
    hidden: ndarray,
    weights: ndarray,
    i: int,
    j: int,
    values: ndarray,
) -> None:
    """Leaves the weights in `values[32:]`."""
    for k in range(8):
        store(values, (k, 0), rough_log2(_pooled(pooled, k, i, j, 2, 1.0) + floors[k]))
        store(values, (8 + k, 0), rough_log2(load(pooled, (i & 7, k, j)) + floors[k]))
    seen, wide, near = rough_log2(load(coverage, (i, j)) + floors[8]), _eight(values, 0), _eight(values, 8)
    for k in range(16):
        unit = hidden[k, 0] + hidden[k, 1] * seen + _dot(hidden, k, 2, wide) + _dot(hidden, k, 10, near)
        store(values, (16 + k, 0), maximum(unit, 0))
    first, second, fits = _eight(values, 16), _eight(values, 24), _fits(coverage, i, j)
    for k in range(8):
        power = weights[k, 0] + _dot(weights, k, 1, near) + _dot(weights, k, 9, first) + _dot(weights, k, 17, second)
        store(values, (32 + k, 0), rough_exp2(minimum(maximum(power, LOG_WEIGHT_RANGE[0]), LOG_WEIGHT_RANGE[1])) * fits)


@helper
def _gather(pairs: ndarray, i: int, out: ndarray) -> None:
    for t in range(len(out)):
        for j in range(0, out.shape[2], LANES):
            store(out, (t, i, j), 0)
    for n in range(len(ROUTES)):
        t, k, down, right = ROUTES[n, 0], ROUTES[n, 1], ROUTES[n, 2], ROUTES[n, 3]
        for j in range(0, out.shape[2], LANES):
            store(out, (t, i, j), load(out, (t, i, j)) + load(pairs, ((i + down) & 3, k, j + right)))


@helper
def _fits(plane: ndarray, i: int, j: int) -> Vector:
    """1 where a 3 x 3 window lies wholly inside."""
    return (ramp(j) > 0) * (ramp(j) < plane.shape[-1] - 1) * (0 < i < plane.shape[-2] - 1)


@helper
def _eight(values: ndarray, n: int) -> tuple[Vector, ...]:
    return _four(values, n) + _four(values, n + 4)


@helper
def _four(values: ndarray, n: int) -> tuple[Vector, ...]:
    return load(values, (n, 0)), load(values, (n + 1, 0)), load(values, (n + 2, 0)), load(values, (n + 3, 0))


@helper
def _dot(matrix: ndarray, k: int, first: int, vectors: tuple[Vector, ...]) -> Vector:
    total = matrix[k, first] * vectors[0]
    for n in range(1, len(vectors)):
        total += matrix[k, first + n] * vectors[n]
    return total
