"""What each hot kernel must do, counted from its source. A fused multiply-add is two operations.

Bytes are the least traffic: each array argument crosses once, and twice if it is updated in place.
"""

from types import SimpleNamespace

import numpy as np

from bench.speed.spy import name_of

_PLACE = 15 + 14 + 8 + 16  # a sample's projection, confinement, first tap and spline weights
_NETWORK = 112 + 140 + 560 + 432 + 375 + 45  # pooling, logarithms, hidden units, weights, couplings and their gathering


def _plane(array):
    return array.shape[-2] * array.shape[-1]


def _scatter(a):
    products, dealing = (94, 30) if len(a.out) == 13 else (24 * len(a.out), 2 * len(a.out))
    return a.values[0].size, _PLACE + 6 + products + dealing * _plane(a.out) / a.values[0].size, 0


# From a kernel's arguments: its pixels, its operations per pixel, and the bytes that it updates in place.
COSTS = {
    "stencil.apply_stencil": lambda a: (_plane(a.out), (52 + a.add) * len(a.out), a.add * a.out.nbytes),
    "filter_bank.build_stencil": lambda a: (_plane(a.out), 96 * len(a.image) + _NETWORK, 0),
    "preconditioner.precondition": lambda a: (_plane(a.out), 33 * len(a.out), 0),
    "cg.advance": lambda a: (_plane(a.x), 4 * len(a.x), 2 * a.x.nbytes),
    "cg.combine": lambda a: (_plane(a.y), 3 * len(a.y), a.y.nbytes),
    "blur.separable": lambda a: (a.out.size, 2 * (len(a.down) + len(a.across)), 0),
    "sampling.sample": lambda a: (a.out.size, _PLACE + 21, 0),
    "scatter.scatter": _scatter,
    "align.block_sums": lambda a: (a.values.size, _PLACE + 53 + 37, 0),
    "precision.precision": lambda a: (a.out.size, 50 * len(a.observed) + 75, a.predicted.nbytes),
}


def cost(kernel, arguments):
    """One call's (pixels, operations, bytes, bytes of its arguments)."""
    names = kernel.__wrapped__.__code__.co_varnames
    pixels, each, updated = COSTS[name_of(kernel)](SimpleNamespace(**dict(zip(names, arguments, strict=False))))
    held = sum(array.nbytes for array in arguments if isinstance(array, np.ndarray))
    return pixels, pixels * each, held + updated, held
