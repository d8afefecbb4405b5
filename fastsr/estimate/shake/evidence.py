"""The evidence for shake, before kernels are fitted and after, as the share of them to keep: from 0 to 1."""

from collections.abc import Sequence

import numpy as np
from numpy import ndarray

from fastsr.estimate.pilot import Pilot
from fastsr.estimate.quantiles import quantile
from fastsr.model.filters import BELL, averaged
from fastsr_kernels.precision import UNJUDGED
from fastsr_kernels.shaken import slope_energies

_BLOCK = 6  # halved pixels on a side
_CHANCE = 0.04  # softness that steady frames reach
_DOUBT = 4  # standard errors
_EVEN = 0.8  # of a loss that is the same in all directions, what is put down to shadows and noise
_OVERFIT = 0.1  # of the residual: what kernels take away by fitting noise, aliasing or a mover


def share_by_softness(pilots: Sequence[Pilot]) -> np.float32:
    """Where some frames are soft, even the sharpest may be smeared. One frame alone needs twice the evidence."""
    losses = softness(pilots)
    return _share(max(quantile(losses, 0.8), losses.max() / 2), _CHANCE)


def share_by_fit(steady: Sequence[Pilot], shaken: Sequence[Pilot]) -> np.float32:
    return _share(1 - _usual_residual(shaken) / _usual_residual(steady), _OVERFIT)


def _share(evidence: float, chance: float) -> np.float32:
    """None up to what chance gives, and all from twice that."""
    return np.float32(min(max(evidence / chance - 1, 0), 1))


def softness(pilots: Sequence[Pilot]) -> ndarray:
    """Per frame, the log of the slope energy that it lacks along its worst direction, beyond doubt.

    Motion and aliasing move a frame's slopes and leave them as steep as they were, and a mover alters few blocks.
    """
    own, expected = np.concatenate([_block_energies(pilot) for pilot in pilots], -1) + np.float32(1e-20)
    if not own.size:
        return np.zeros(own.shape[1])
    ratios, votes = np.log(own / expected), np.sqrt(expected)
    votes /= votes.sum(-1, keepdims=True)
    starts = np.arange(0, own.size, own.shape[-1]).reshape(4, -1)
    order = ratios.argsort(-1) + starts[..., None]
    medians = ratios.take(order.take(starts + (votes.take(order).cumsum(-1) >= 0.5).argmax(-1)))
    losses = np.sort(medians, 1)[:, [int(0.9 * (medians.shape[1] - 1) + 0.5)]] - medians
    blocks = 1 / (votes * votes).sum(-1)  # that count; with two or so, their scatter says nothing
    errors = (votes * np.abs(ratios - medians[..., None])).sum(-1) / np.sqrt(np.maximum(blocks - 2, 0.01))
    return losses.max(0) - _EVEN * np.maximum(losses.min(0), 0) - _DOUBT * quantile(errors)


def _block_energies(pilot: Pilot) -> ndarray:
    """(2, directions, N, blocks): of the frames and of their predictions."""
    own, expected, usable = _halved(pilot)
    energies = np.empty((2, 4, len(own), *((size - 1) // _BLOCK for size in own.shape[1:])), np.float32)
    for images, out in zip((own, expected), energies, strict=True):
        slope_energies(images, usable, _BLOCK, out)
    return energies.reshape(2, 4, len(own), -1)


def _usual_residual(pilots: Sequence[Pilot]) -> float:
    """The rms of the frames' medians. Movers do not reach a median, and the frames that fit worst count most."""
    halved = [(np.abs(own - expected), usable) for own, expected, usable in map(_halved, pilots)]
    frames = [np.concatenate([each[k][usable[k] > 0] for each, usable in halved]) for k in range(len(halved[0][0]))]
    return float(np.square([quantile(each) for each in frames if each.size] or 0).mean() + 1e-20) ** 0.5


def _halved(pilot: Pilot) -> tuple[ndarray, ndarray, ndarray]:
    """The frames, their predictions and where both are known, without most noise, aliasing and a mosaic's pattern."""
    known = ((pilot.predicted[0] != 0) & (pilot.burst.weights > UNJUDGED)).astype(np.float32)
    (own, shares), (expected, _) = (averaged(each[0], known, BELL, 2) for each in (pilot.burst.planes, pilot.predicted))
    return own, expected, np.greater(shares, 0.9 * shares.max(), out=shares)
