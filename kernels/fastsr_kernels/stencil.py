"""A symmetric 5 x 5 stencil that varies by pixel, stored as 13 planes.

Plane t couples pixel (i, j) with the pixel `OFFSETS[t]` further on, and that pixel with (i, j).
"""

import numpy as np
from numpy import ndarray

from fastsr_kernels.jit import helper, kernel, prange, total
from fastsr_kernels.simd import (
    LANES,
    LINE,
    bundle,
    lane_sum,
    load_span,
    load_stack,
    peek_span,
    poke,
    poke_stack,
    prefetch_stack,
    scratch,
    splat,
    store,
    unbundle,
)

OFFSETS = tuple((down, right) for down in range(3) for right in range(-2, 3) if (down, right) >= (0, 0))
_STEP = 2 * LANES
_AHEAD = 10 * LINE  # of the pixel in hand, where weights are prefetched


@kernel
def apply_stencil(stencil: ndarray, factors: ndarray, images: ndarray, add: bool, bands: int, out: ndarray) -> float:
    """out[c] (+)= factors[c] * stencil @ images[c], in `bands` of rows. Returns `images` dot `out`."""
    height = images.shape[1]
    dots = np.empty(height)
    for band in prange(bands):
        top, bottom = np.int64(band) * height // bands, (np.int64(band) + 1) * height // bands
        _apply_band(stencil, factors, images, add, out, dots, top, bottom)
    return total(dots)


@helper
def _apply_band(
    stencil: ndarray, factors: ndarray, images: ndarray, add: bool, out: ndarray, dots: ndarray, top: int, bottom: int
) -> None:
    """Each row of weights is read once: it takes from later pixels, and gives to them.

    `ring` holds three rows of the images between zeros, and `owed` the next two rows' dues.
    """
    channels, height, width = images.shape
    pitch = ((width + _STEP) // LINE + 3) * LINE
    ring, owed, last = scratch((channels, 3, pitch)), scratch((channels, 2, pitch)), scratch((len(stencil), 1, pitch))
    for i in range(max(top - 2, 0) - 2, bottom):
        weights, at = stencil, i
        if (height - 1 - i) * width < _STEP + 2:  # a vector that overruns this row might leave the stencil
            weights, at = last, 0
            for j in range(0, width, LANES):
                poke_stack(last, (0, 0, j), load_stack(stencil, (0, i, j), 13))
        for c in range(channels):
            for j in range(0, width, _STEP):
                poke(ring, (c, (i + 2) % 3, LINE + j), load_span(images, (c, i + 2, j), 2))
            if i >= max(top - 2, 0):
                dot = _apply_line(weights, at, factors[c], ring, add, out, owed, c, i, i if i >= top else -1)
                if i >= top:
                    dots[i] = dots[i] + dot if c else dot


@helper
def _apply_line(
    w: ndarray, at: int, factor: float, ring: ndarray, add: bool, out: ndarray, owed: ndarray, c: int, i: int, row: int
) -> float:
    """Row `i`, whose weights are row `at`, written to `row`: the two rows before a band only give."""
    dot, level, below, lower = bundle((0, 0)), i % 3, (i + 1) % 3, (i + 2) % 3
    for j in range(0, out.shape[2], _STEP):
        own, taken, to_below, to_lower = (
            peek_span(owed, (c, 0, j), 2),
            splat(0),
            peek_span(owed, (c, 1, j), 2),
            splat(0),
        )
        for n in range(0, _STEP, LINE):
            prefetch_stack(w, (0, at, j + n + _AHEAD), 13)
        for r in range(-2, 3):
            # Where these weights run over into another row, they meet the ring's zeros.
            x = peek_span(ring, (c, level, LINE + j - r), 2)
            to_below += peek_span(w, (5 + r, at, j - r), 2) * x
            to_lower += peek_span(w, (10 + r, at, j - r), 2) * x
            own += peek_span(w, (abs(r), at, j - max(r, 0)), 2) * x
            taken += peek_span(w, (5 + r, at, j), 2) * peek_span(ring, (c, below, LINE + j + r), 2)
            own += peek_span(w, (10 + r, at, j), 2) * peek_span(ring, (c, lower, LINE + j + r), 2)
        poke(owed, (c, 0, j), to_below)
        poke(owed, (c, 1, j), to_lower)
        result = factor * (own + taken)
        if add:
            result += load_span(out, (c, row, j), 2)
        store(out, (c, row, j), result)
        dot += result * peek_span(ring, (c, level, LINE + j), 2)
    first, second = unbundle(dot)
    return lane_sum(first + second)
