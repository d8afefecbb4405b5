"""A quick look for shake: do the frames differ in how steep their slopes are?

Misalignment, aliasing and noise leave a frame's slopes as steep as they were, and a mover alters only a few blocks.
"""

from collections.abc import Sequence

import numpy as np
from numpy import ndarray

from fastsr.estimate.pilot import Pilot
from fastsr.estimate.ranks import quantile
from fastsr.model.filters import block_totals
from fastsr_kernels.precision import UNJUDGED

_BLOCK = 6  # points on a side, two pixels apart
_SLIGHT, _PLAIN = 0.035, 0.15  # natural logarithms of slope energy
_SHARE = 0.2
_DOUBT = 4  # times the scatter of a frame's median is put down to chance


def looks_shaken(pilots: Sequence[Pilot]) -> bool:
    """Whether many frames are slightly softer than the sharpest along some direction, or one is plainly so."""
    losses = softness(pilots)
    return bool(np.mean(losses > _SLIGHT) > _SHARE or losses.max() > _PLAIN)


def softness(pilots: Sequence[Pilot]) -> ndarray:
    """Per frame, the log of the slope energy that it lacks along its worst direction, beyond doubt."""
    own, expected = np.concatenate([_block_energies(pilot) for pilot in pilots], -1)
    if not expected.any():
        return np.zeros(expected.shape[1])
    ratios, votes = np.log((own + 1e-20) / (expected + 1e-20)), np.sqrt(expected)
    order = ratios.argsort(-1)
    tally = np.take_along_axis(votes, order, -1).cumsum(-1)
    middle = np.take_along_axis(order, (tally >= tally[..., -1:] / 2).argmax(-1, keepdims=True), -1)
    medians = np.take_along_axis(ratios, middle, -1)[..., 0]
    sharpest = np.sort(medians, 1)[:, [int(0.9 * (medians.shape[1] - 1) + 0.5)]]
    shares = votes / (tally[..., -1:] + 1e-20)
    scatter = (shares * np.abs(ratios - medians[..., None])).sum(-1) * np.sqrt((shares**2).sum(-1))
    return (sharpest - medians - _DOUBT * quantile(scatter)).max(0)


def _block_energies(pilot: Pilot) -> ndarray:
    """(frames or their prediction, direction, N, blocks), summed over the same points."""
    burst = pilot.burst
    predicted = pilot.predicted[0]
    known = (predicted != 0) & (burst.weights > UNJUDGED)
    rows, cols = (max(size - 3, 0) // (2 * _BLOCK) for size in burst.frame_shape)
    # The corners of a square of side 2 have one colour in a mosaic; one of two columns holds green.
    first = int(not known[:, ::2, ::2].any())

    def corners(stack: ndarray) -> list[ndarray]:
        points = np.ascontiguousarray(stack[:, ::2, first::2])
        return [points[:, i : i + rows * _BLOCK, j : j + cols * _BLOCK] for i in (0, 1) for j in (0, 1)]

    usable = np.logical_and.reduce(corners(known))
    energies = np.empty((2, 4, len(known), rows * cols), np.float32)
    for out, stack in zip(energies, (burst.planes[0], predicted), strict=True):
        a, b, c, d = corners(stack)
        falling, rising = (d - a) * usable, (c - b) * usable
        for direction, slopes in zip(out, (falling, rising, falling + rising, falling - rising), strict=True):
            direction[:] = block_totals(slopes * slopes, _BLOCK).reshape(direction.shape)
    return energies
