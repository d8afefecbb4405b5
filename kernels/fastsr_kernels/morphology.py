"""Ranks: the least or greatest value around each pixel, and its median through a stack."""

from numpy import ndarray

from fastsr_kernels.jit import kernel
from fastsr_kernels.simd import HUGE, LANES, absolute, load, maximum, minimum, peek, poke, ramp, scratch, splat, store

_MISSING = 3e38


@kernel
def erode(images: ndarray, radius: int, sign: float, out: ndarray) -> None:
    """Within a square, as far as it is inside the image. A `sign` of -1 dilates instead."""
    _, height, width = images.shape
    line = scratch((width + 2 * radius + LANES,))
    line[:] = HUGE
    for n in range(len(images)):
        for i in range(height):
            for j in range(0, width, LANES):
                least = splat(HUGE)
                for row in range(max(i - radius, 0), min(i + radius + 1, height)):
                    least = minimum(sign * load(images, (n, row, j)), least)
                store(line, (radius + j,), least + HUGE * (ramp(j) > width - 1))
            for j in range(0, width, LANES):
                least = splat(HUGE)
                for t in range(2 * radius + 1):
                    least = minimum(load(line, (j + t,)), least)
                store(out, (n, i, j), sign * least)


@kernel
def median(rows: ndarray, least: int, out: ndarray) -> None:
    """Of each column's numbers, by insertion sort; NaN where they are fewer than `least`."""
    ranked = scratch((len(rows), LANES))
    for j in range(0, len(out), LANES):
        count = splat(0)
        for n in range(len(rows)):
            value = minimum(load(rows, (n, j)), _MISSING)
            count += value < _MISSING
            for m in range(n):
                other = peek(ranked, (m, 0))
                poke(ranked, (m, 0), minimum(value, other))
                value = maximum(value, other)
            poke(ranked, (n, 0), value)
        total = weights = splat(0)
        for m in range(len(rows)):
            weight = (absolute(count - (2 * m + 1)) < 2) * (count > least - 1)
            total, weights = total + weight * peek(ranked, (m, 0)), weights + weight
        store(out, (j,), total / weights)
