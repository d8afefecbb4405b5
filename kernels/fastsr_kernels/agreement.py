"""How well two pictures agree, by a vote of their blocks."""

import math

import numpy as np
from numpy import ndarray

from fastsr_kernels.jit import helper, kernel, prange
from fastsr_kernels.simd import HUGE, LANES, bundle, load, maximum, scratch, splat, store_stack

# Sums of the slopes down and right, of the pictures a and b, and of their products.
_ONE, _A_DOWN, _A_RIGHT, _B_DOWN, _B_RIGHT, _AA, _AB, _BB = range(8)
_SUMS = 8


@kernel
def vote(warped: ndarray, values: ndarray, weights: ndarray, noise: float, block: int, out: ndarray) -> None:
    """`out[k]` becomes the sums of v r and of v over the blocks of `warped[k]` (NaN where unknown) and `values[k]`.

    r is the correlation of their slopes, less each one's mean slope. A block of n pixels, whose slopes have the
    variance e, has the vote v = n e² / (e² + noise⁴): flat ones abstain, and none outweighs the others.
    """
    for k in prange(len(out)):
        _vote_frame(warped, values, weights, noise, block, out, np.int64(k))


@helper
def _vote_frame(
    warped: ndarray, values: ndarray, weights: ndarray, noise: float, block: int, out: ndarray, k: int
) -> None:
    lanes, s = scratch((_SUMS, LANES)), scratch((_SUMS,))
    out[k, 0] = out[k, 1] = 0
    for top in range(0, values.shape[1], block):
        for j in range(0, values.shape[2], LANES):
            sums = splat(0)
            for i in range(top, top + block):
                a, b = load(warped, (k, i, j)), load(values, (k, i, j))
                down, right = load(warped, (k, i + 1, j)) - a, load(warped, (k, i, j + 1)) - a
                known = load(weights, (k, i, j)) * load(weights, (k, i + 1, j)) * load(weights, (k, i, j + 1)) > 0
                known *= down + right > -HUGE
                ad, ar = maximum(down, -HUGE) * known, maximum(right, -HUGE) * known
                bd, br = (load(values, (k, i + 1, j)) - b) * known, (load(values, (k, i, j + 1)) - b) * known
                sums += bundle((known, ad, ar, bd, br, ad * ad + ar * ar, ad * bd + ar * br, bd * bd + br * br))
            store_stack(lanes, (0, 0), sums)
            for first in range(0, LANES, block):
                for n in range(_SUMS):
                    s[n] = 0
                    for lane in range(first, first + block):
                        s[n] += lanes[n, lane]
                if s[_ONE] < block:
                    continue
                aa = max(s[_AA] - (s[_A_DOWN] ** 2 + s[_A_RIGHT] ** 2) / s[_ONE], 0.0)
                bb = max(s[_BB] - (s[_B_DOWN] ** 2 + s[_B_RIGHT] ** 2) / s[_ONE], 0.0)
                ab = s[_AB] - (s[_A_DOWN] * s[_B_DOWN] + s[_A_RIGHT] * s[_B_RIGHT]) / s[_ONE]
                share = (aa + bb) ** 2 / ((aa + bb) ** 2 + (2 * s[_ONE] * noise**2) ** 2)
                out[k, 0] += s[_ONE] * share * ab / max(math.sqrt(aa * bb), abs(ab) + 1e-30)
                out[k, 1] += s[_ONE] * share
