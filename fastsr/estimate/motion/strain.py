"""How much each frame of a moving scene counts.

What deforms also changes its looks, and does so steadily. The fit takes that change for aliasing, so no residual shows
it. A frame's variance is therefore taken to grow with the strain of its flow, from a floor that a codec sets.
"""

import numpy as np
from numpy import ndarray

from fastsr.estimate.ranks import quantile

_RIGID = 0.005  # the strain that noise gives a rigid scene
_CODED = 0.04  # rms change of the fine detail from frame to frame, at which a codec errs as much as the usual strain
_COPIED = 0.4  # the share of a coded frame that repeats its neighbours, and is no new sample


def frame_weights(flow: ndarray, reference: int, details: ndarray) -> ndarray:
    """(N,), of mean 1 at most, from the (N, 2, h, w) flow in its own pixels and the frames' `fine_detail`."""
    if len(flow) < 3 or min(flow.shape) < 2:
        return np.ones(len(flow), np.float32)
    here = flow[..., :-1:4, :-1:4]
    squares = np.square(flow[..., 1::4, :-1:4] - here) + np.square(flow[..., :-1:4, 1::4] - here)
    strains = np.exp(np.log(np.sqrt(squares.sum(1)) + _RIGID).mean((1, 2)))
    # The reference's is where the others' trend leads: theirs, if they are all alike, as in turbulence.
    others = np.delete(strains, reference)
    strains[reference] = others.min() ** 2 / quantile(others)
    # A codec keeps more detail in some frames than in others. Then the reference is no better than the rest.
    unevenness = np.mean(np.diff(np.log(details), 2) ** 2) / 6
    coded = (unevenness / _CODED**2) ** 2
    weights = 1 / (strains / quantile(strains) + coded)
    return (weights / weights.mean() * (1 - _COPIED * coded / (1 + coded))).astype(np.float32)


def fine_detail(frames: ndarray) -> ndarray:
    """(N,): the usual size of the second differences both ways, on every third row."""
    down = frames[:, :-2:3] - 2 * frames[:, 1:-1:3] + frames[:, 2::3]
    roots = np.sqrt(np.abs(np.diff(down, 2)))
    return (roots.sum((1, 2)) / max(roots[0].size, 1)) ** 2 + 1e-9
