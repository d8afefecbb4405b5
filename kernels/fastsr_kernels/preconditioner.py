"""P = flat + H sharp H, for two positive maps and the high-pass H = 1 - (1, 2, 1) x (1, 2, 1) / 16."""

import numpy as np
from numpy import ndarray

from fastsr_kernels.jit import helper, kernel, prange, total
from fastsr_kernels.simd import LANES, Vector, lane_sum, load, scratch, slide, splat, store

_BAND = 32


@kernel
def weigh_bands(
    diagonal: ndarray, factors: ndarray, coverage: ndarray, gains: ndarray, floor: float, flat: ndarray, sharp: ndarray
) -> None:
    """Fill the (C, H, W) maps from the prior's `diagonal` and the data's `coverage`."""
    for c in range(len(factors)):
        for i in range(len(coverage)):
            for j in range(0, coverage.shape[1], LANES):
                seen, prior = load(coverage, (i, j)), factors[c] * load(diagonal, (i, j))
                data = gains[0] * seen + floor
                both = data + gains[2] * prior
                store(flat, (c, i, j), 1 / (data + prior))
                store(sharp, (c, i, j), gains[1] * seen / both / both)


@kernel
def precondition(flat: ndarray, sharp: ndarray, residual: ndarray, out: ndarray) -> float:
    """out = P residual. Returns their dot product."""
    dots = np.empty(-(-residual.shape[1] // _BAND))
    for band in prange(len(dots)):
        dots[band] = _precondition_band(flat, sharp, residual, np.int64(band) * _BAND, out)
    return total(dots)


@helper
def _precondition_band(flat: ndarray, sharp: ndarray, residual: ndarray, top: int, out: ndarray) -> float:
    channels, height, width = residual.shape
    boosted = scratch((1, 4, width))  # a ring of rows
    dot = 0.0
    for c in range(channels):
        for i in range(top - 2, min(top + _BAND, height)):
            before, here = splat(0), _down(residual, c, i, i + 1, i + 2, 0)
            for j in range(0, width, LANES):
                after = _down(residual, c, i, i + 1, i + 2, j + LANES)
                detail = load(residual, (c, i + 1, j)) - _across(before, here, after)
                store(boosted, (0, (i + 1) & 3, j), load(sharp, (c, i + 1, j)) * detail)
                before, here = here, after
            line, before, here = splat(0), splat(0), _down(boosted, 0, (i - 1) & 3, i & 3, (i + 1) & 3, 0)
            for j in range(0, width if i >= top else 0, LANES):
                after, own = _down(boosted, 0, (i - 1) & 3, i & 3, (i + 1) & 3, j + LANES), load(residual, (c, i, j))
                result = load(flat, (c, i, j)) * own + load(boosted, (0, i & 3, j)) - _across(before, here, after)
                store(out, (c, i, j), result)
                line, before, here = line + result * own, here, after
            dot += lane_sum(line)
    return dot


@helper
def _down(planes: ndarray, c: int, above: int, i: int, below: int, j: int) -> Vector:
    return load(planes, (c, above, j)) + 2 * load(planes, (c, i, j)) + load(planes, (c, below, j))


@helper
def _across(before: Vector, here: Vector, after: Vector) -> Vector:
    return (slide(before, here, -1) + 2 * here + slide(here, after, 1)) * (1 / 16)
