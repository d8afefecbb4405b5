"""How much each frame of a moving scene counts.

What deforms also changes its looks, and does so steadily. The fit takes that change for aliasing, so no residual shows
it. A frame's variance is therefore taken to grow with the strain of its flow, from a floor that a codec sets.
"""

import numpy as np
from numpy import ndarray

from fastsr.estimate.ranks import quantile

_RIGID = 0.005  # the strain that noise gives a rigid scene
_CODED = 0.04  # a sign of a codec, at which it errs as much as the usual strain does
_REDUNDANT = 0.4  # the share of a coded frame that is no new sample
_CHANCE = 1.5  # the variance of the log of the fine detail, times the pixels that it is measured on


def frame_weights(flow: ndarray, reference: int, codec: float) -> ndarray:
    """(N,), of mean 1 at most, from the (N, 2, h, w) flow in its own pixels and the larger sign of a `codec`."""
    if len(flow) < 3 or min(flow.shape) < 2:
        return np.ones(len(flow), np.float32)
    here = flow[..., :-1:4, :-1:4]
    squares = np.square(flow[..., 1::4, :-1:4] - here) + np.square(flow[..., :-1:4, 1::4] - here)
    strains = np.exp(np.log(np.sqrt(squares.sum(1)) + _RIGID).mean((1, 2)))
    # The reference's is where the others' trend leads: theirs, if they are all alike, as in turbulence.
    others = np.delete(strains, reference)
    strains[reference] = others.min() ** 2 / quantile(others)
    floor = (codec / _CODED) ** 4
    weights = 1 / (strains / quantile(strains) + floor)
    return (weights / weights.mean() * (1 - _REDUNDANT * floor / (1 + floor))).astype(np.float32)


def unevenness(frames: ndarray, gains: ndarray | float = 1) -> float:
    """The rms by which the fine detail varies from frame to frame beyond chance: a codec keeps more in some."""
    roots = np.sqrt(np.abs(np.diff(frames[:, :-2:3] - 2 * frames[:, 1:-1:3] + frames[:, 2::3], 2)))
    if len(frames) < 3 or not roots.size:
        return 0
    details = np.log(roots.mean((1, 2)) ** 2 / gains + 1e-9)
    return max(float(np.mean(np.diff(details, 2) ** 2)) / 6 - _CHANCE / roots[0].size, 0) ** 0.5


def copied_share(frames: ndarray) -> float:
    """Of the contrast in runs of four pixels, that which the next frame repeats exactly."""
    runs = [frames[:, ::3, n : frames.shape[2] - 3 + n : 4] for n in range(4)]
    contrasts = np.abs(runs[0][1:] - runs[3][1:])
    copied = np.logical_and.reduce([each[1:] == each[:-1] for each in runs])
    return float((contrasts * copied).sum() / (contrasts.sum() + 1e-20))
