"""The evidence for shake: do the frames differ in how steep their slopes are?

Motion and aliasing move a frame's slopes and leave them as steep as they were, and a mover alters only a few blocks.
"""

from collections.abc import Sequence

import numpy as np
from numpy import ndarray

from fastsr.estimate.pilot import Pilot
from fastsr.estimate.ranks import quantile
from fastsr.model.filters import BELL, averaged, block_totals
from fastsr_kernels.precision import UNJUDGED

_BLOCK = 6  # points on a side, two pixels apart
_CHANCE = 0.03  # softness that steady frames reach
_DOUBT = 4  # times the scatter of a frame's median is put down to chance
_MISFIT = 0.15  # and this much of the share of the slope energy that the pilots do not explain


def credence(pilots: Sequence[Pilot]) -> ndarray:
    """(N,), from 0 to 1: how much of its fitted kernel each frame keeps. The rest is a delta.

    Where many frames are soft, even the sharpest may be smeared. One frame alone needs twice the evidence.
    """
    losses = softness(pilots)
    return np.clip(np.maximum(quantile(losses, 0.8), losses / 2) / _CHANCE - 1, 0, 1).astype(np.float32)


def softness(pilots: Sequence[Pilot]) -> ndarray:
    """Per frame, the log of the slope energy that it lacks along its worst direction, beyond doubt."""
    own, expected, residual = np.concatenate([_block_energies(pilot) for pilot in pilots], -1)
    if not expected.any():
        return np.zeros(expected.shape[1])
    # Noise steepens slopes too. A frame's own is what its flatter blocks leave unexplained.
    ranks = (
        (residual.shape[-1] - 0.7 * (expected > 0).sum(-1, keepdims=True)).astype(int).clip(max=residual.shape[-1] - 1)
    )
    own = np.maximum(own - np.take_along_axis(np.sort(residual), ranks, -1), 0.1 * own)
    ratios, votes = np.log((own + 1e-20) / (expected + 1e-20)), np.sqrt(expected)
    order = ratios.argsort(-1)
    tally = np.take_along_axis(votes, order, -1).cumsum(-1)
    middle = np.take_along_axis(order, (tally >= tally[..., -1:] / 2).argmax(-1, keepdims=True), -1)
    medians = np.take_along_axis(ratios, middle, -1)[..., 0]
    sharpest = np.sort(medians, 1)[:, [int(0.9 * (medians.shape[1] - 1) + 0.5)]]
    shares = votes / (tally[..., -1:] + 1e-20)
    scatter = (shares * np.abs(ratios - medians[..., None])).sum(-1) * np.sqrt((shares**2).sum(-1))
    misfit = quantile((shares * np.minimum(residual / (expected + 1e-20), 1)).sum(-1), 0.75)
    return (sharpest - medians - _DOUBT * quantile(scatter)).max(0) - _MISFIT * misfit


def _block_energies(pilot: Pilot) -> ndarray:
    """(frames, their prediction or the difference; direction, N, blocks), summed over the same points."""
    predicted = pilot.predicted[0]
    known = ((predicted != 0) & (pilot.burst.weights > UNJUDGED)).astype(np.float32)
    # Halving takes out most noise and aliasing, and a mosaic's pattern.
    (own, shares), (expected, _) = (averaged(each, known, BELL, 2) for each in (pilot.burst.planes[0], predicted))
    rows, cols = ((size - 1) // _BLOCK for size in own.shape[1:])

    def corners(stack: ndarray) -> list[ndarray]:
        return [stack[:, i : i + rows * _BLOCK, j : j + cols * _BLOCK] for i in (0, 1) for j in (0, 1)]

    usable = np.logical_and.reduce(corners(shares > 0.9 * shares.max()))
    energies = np.empty((3, 4, len(known), rows * cols), np.float32)
    for out, stack in zip(energies, (own, expected, own - expected), strict=True):
        a, b, c, d = corners(stack)
        falling, rising = (d - a) * usable, (c - b) * usable
        for direction, slopes in zip(out, (falling, rising, falling + rising, falling - rising), strict=True):
            direction[:] = block_totals(slopes * slopes, _BLOCK).reshape(direction.shape)
    return energies
