"""Priors as differences and a potential, and the gradient step that descends them."""

import numpy as np
from numpy import ndarray

from fastsr_kernels.jit import helper, kernel, prange, total
from fastsr_kernels.simd import LANES, Vector, lane_sum, load, load_span, minimum, ramp, splat, sqrt, store

# Potentials of a squared difference q, at a scale s.
QUADRATIC = 0  # q
HUBER = 1  # q below s², and 2 s sqrt(q) - s² above
LORENTZIAN = 2  # ln(1 + q / s²)
ABSOLUTE = 3  # sqrt(q + s²)


@kernel
def shifted_sums(planes: ndarray, starts: ndarray, sources: ndarray, taps: ndarray, out: ndarray) -> None:
    """out[c, n, i, j] = sum of taps[t] * planes[c, plane, i + down, j + right], with zeros beyond the edges.

    t runs from `starts[n]` to `starts[n + 1]`, and `sources[t]` is (plane, down, right).
    """
    for i in prange(out.shape[2]):
        _sum_line(planes, starts, sources, taps, out, np.int64(i))


@helper
def _sum_line(planes: ndarray, starts: ndarray, sources: ndarray, taps: ndarray, out: ndarray, i: int) -> None:
    for c in range(len(out)):
        for n in range(out.shape[1]):
            for j in range(0, out.shape[3], 4 * LANES):
                summed = splat(0)
                for t in range(starts[n], starts[n + 1]):
                    summed += taps[t] * load_span(planes, (c, sources[t, 0], i + sources[t, 1], j + sources[t, 2]), 4)
                store(out, (c, n, i, j), summed)


@helper
def _squared_size(differences: ndarray, shares: ndarray, d: int, i: int, j: int) -> Vector:
    size = splat(0)
    for c in range(len(differences)):
        value = load(differences, (c, d, i, j))
        size += shares[c] * value * value
    return size


@kernel
def weigh(
    differences: ndarray, shares: ndarray, spans: ndarray, amounts: ndarray, potential: int, scale: float, out: ndarray
) -> None:
    """Fill `out` (D, H, W) with `amounts[d]` times the potential's slope, and scale `differences` (C, D, H, W) by it.

    The potential's argument is the sum of `shares[c] * differences[c]²`. Difference d reaches `spans[d]` pixels down
    and right of its own, and weighs nothing where that leaves the image.
    """
    for i in prange(out.shape[1]):
        _weigh_line(differences, shares, spans, amounts, potential, scale, out, np.int64(i))


@helper
def _weigh_line(
    differences: ndarray,
    shares: ndarray,
    spans: ndarray,
    amounts: ndarray,
    potential: int,
    scale: float,
    out: ndarray,
    i: int,
) -> None:
    _, height, width = out.shape
    for d in range(len(out)):
        columns = width - spans[d, 1] if i + spans[d, 0] < height else 0
        for j in range(0, width, LANES):
            weight = amounts[d] * _slope(potential, _squared_size(differences, shares, d, i, j), scale)
            weight *= ramp(j) < columns
            store(out, (d, i, j), weight)
            for c in range(len(differences)):
                store(differences, (c, d, i, j), weight * load(differences, (c, d, i, j)))


@helper
def _slope(potential: int, size: Vector, scale: float) -> Vector:
    if potential == HUBER:
        return minimum(scale / sqrt(size), 1)
    if potential == LORENTZIAN:
        return 1 / (size + scale * scale)
    if potential == ABSOLUTE:
        return 0.5 / sqrt(size + scale * scale)
    return splat(1)


@kernel
def shrink(differences: ndarray, shares: ndarray, delta: float) -> None:
    """Zero `differences` (C, D, H, W) wherever their size, measured as in `weigh`, is `delta` or less."""
    for i in prange(differences.shape[2]):
        _shrink_line(differences, shares, delta, np.int64(i))


@helper
def _shrink_line(differences: ndarray, shares: ndarray, delta: float, i: int) -> None:
    for d in range(differences.shape[1]):
        for j in range(0, differences.shape[3], LANES):
            kept = _squared_size(differences, shares, d, i, j) > delta * delta
            for c in range(len(differences)):
                store(differences, (c, d, i, j), kept * load(differences, (c, d, i, j)))


@kernel
def descend(
    normal: ndarray, rhs: ndarray, prior: ndarray, rates: ndarray, momentum: float, image: ndarray, ahead: ndarray
) -> float:
    """One gradient step on (C, H, W) planes. Returns the squared distance that `image` moved.

    image = ahead - rates[c, 0] * (normal - rhs) - rates[c, 1] * prior; then ahead = image + momentum * its move.
    """
    moves = np.empty(image.shape[1])
    for i in prange(image.shape[1]):
        moves[i] = _descend_line(normal, rhs, prior, rates, momentum, image, ahead, np.int64(i))
    return total(moves)


@helper
def _descend_line(
    normal: ndarray,
    rhs: ndarray,
    prior: ndarray,
    rates: ndarray,
    momentum: float,
    image: ndarray,
    ahead: ndarray,
    i: int,
) -> float:
    moved = splat(0)
    for c in range(len(image)):
        for j in range(0, image.shape[2], LANES):
            at = (c, i, j)
            new = load(ahead, at) - rates[c, 0] * (load(normal, at) - load(rhs, at)) - rates[c, 1] * load(prior, at)
            move = new - load(image, at)
            store(image, at, new)
            store(ahead, at, new + momentum * move)
            moved += move * move
    return lane_sum(moved)
