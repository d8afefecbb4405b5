"""How much each frame of a moving scene counts.

What deforms also changes its looks, and does so steadily. The fit takes that change for aliasing, so no residual shows
it. A frame's variance is therefore taken to grow with the strain of its flow, from a floor that a codec sets.
"""

import numpy as np
from numpy import ndarray

from fastsr.estimate.quantiles import quantile

_RIGID = 0.005  # the strain that noise gives a rigid scene
_CODED = 0.04  # a sign of a codec, at which it errs as much as the usual strain does
_REDUNDANT = 0.4  # the share of a coded frame that is no new sample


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
