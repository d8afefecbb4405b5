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

_BLOCK = 12  # pixels on a side
_CHANCE = 0.04  # softness that steady frames reach
_FLAT = 0.08  # of the blocks
_DOUBT = 4  # times the scatter of a frame's median is put down to chance
_MISFIT = 0.15  # and this much of the share of the slope energy that the pilots do not explain


def credence(pilots: Sequence[Pilot]) -> ndarray:
    """(N,), from 0 to 1: how much of its fitted kernel each frame keeps. The rest is a delta.

    Where many frames are soft, even the sharpest may be smeared. One frame alone needs twice the evidence.
    """
    losses = softness(pilots)
    return np.clip(np.maximum(quantile(losses, 0.8), losses / 2) / _CHANCE - 1, 0, 1).astype(np.float32)


def usual_residual(pilots: Sequence[Pilot]) -> float:
    """The median, which movers do not reach, at half the resolution, where there is less noise."""
    residuals = []
    for pilot in pilots:
        means, known = averaged((pilot.burst.planes - pilot.predicted)[0], _known(pilot), BELL, 2)
        residuals.append(means[known >= 0.9 * known.max()])
    return quantile(np.abs(np.concatenate(residuals)))


def _known(pilot: Pilot) -> ndarray:
    return ((pilot.predicted[0] != 0) & (pilot.burst.weights > UNJUDGED)).astype(np.float32)


def softness(pilots: Sequence[Pilot]) -> ndarray:
    """Per frame, the log of the slope energy that it lacks along its worst direction, beyond doubt.

    Halving takes out most aliasing and a mosaic's pattern. A dim scene needs halving again, to rise above its noise.
    """
    stacks, losses = [(each.burst.planes[0], each.predicted[0], _known(each)) for each in pilots], list[ndarray]()
    for level in range(2):
        stacks = [
            (averaged(own, known, BELL, 2)[0], *averaged(expected, known, BELL, 2)) for own, expected, known in stacks
        ]
        own, expected, residual = np.concatenate([_block_energies(*each, _BLOCK >> (level + 1)) for each in stacks], -1)
        if not expected.any():
            return losses[0] if losses else np.zeros(expected.shape[1])
        # Noise steepens slopes too, most of all fine ones. A frame's own is what its flattest blocks leave unexplained.
        ranks = -1 - ((1 - _FLAT) * (expected > 0).sum(-1, keepdims=True)).astype(int)
        noise = 0 if level else np.take_along_axis(np.sort(np.minimum(own, residual)), ranks, -1) * (expected > 0)
        losses.append(_losses(own, expected + noise, residual))
    return np.maximum(losses[0], losses[1] / 3)  # chance reaches further in fewer points


def _losses(own: ndarray, expected: ndarray, residual: ndarray) -> ndarray:
    """From the frames' slope energies, their predictions' and the differences', each (directions, N, blocks)."""
    expected = expected + 1e-20
    ratios, votes = np.log((own + 1e-20) / expected), np.sqrt(expected)
    order = ratios.argsort(-1)
    tally = np.take_along_axis(votes, order, -1).cumsum(-1)
    middle = np.take_along_axis(order, (tally >= tally[..., -1:] / 2).argmax(-1, keepdims=True), -1)
    medians = np.take_along_axis(ratios, middle, -1)[..., 0]
    sharpest = np.sort(medians, 1)[:, [int(0.9 * (medians.shape[1] - 1) + 0.5)]]
    shares = votes / (tally[..., -1:] + 1e-20)
    scatter = (shares * np.abs(ratios - medians[..., None])).sum(-1) * np.sqrt((shares**2).sum(-1))
    misfit = quantile((shares * np.minimum(residual / expected, 1)).sum(-1), 0.75)
    return (sharpest - medians - _DOUBT * quantile(scatter)).max(0) - _MISFIT * misfit


def _block_energies(own: ndarray, expected: ndarray, known: ndarray, block: int) -> ndarray:
    """(3, directions, N, blocks), summed over the same points."""
    rows, cols = ((size - 1) // block for size in own.shape[1:])

    def corners(stack: ndarray) -> list[ndarray]:
        return [stack[:, i : i + rows * block, j : j + cols * block] for i in (0, 1) for j in (0, 1)]

    usable = np.logical_and.reduce(corners(known > 0.9 * known.max()))
    energies = np.empty((3, 4, len(known), rows * cols), np.float32)
    for out, stack in zip(energies, (own, expected, own - expected), strict=True):
        a, b, c, d = corners(stack)
        falling, rising = (d - a) * usable, (c - b) * usable
        for direction, slopes in zip(out, (falling, rising, falling + rising, falling - rising), strict=True):
            direction[:] = block_totals(slopes * slopes, block).reshape(direction.shape)
    return energies
