"""A basis in which channels can be solved apart: the principal components of their slopes."""

import numpy as np
from numpy import ndarray

from fastsr.estimate.ranks import quantile
from fastsr.model.burst import Burst
from fastsr.model.filters import BOX, averaged
from fastsr.model.photometry import Colour

_LUMA_BIAS = 0.05  # keeps the first component from being a pure difference of channels, which has no offset to fit
_WILD = 30  # times the 99th percentile of the squared slopes, past which one counts no more


def estimate_colour(bursts: list[Burst]) -> Colour:
    """From the first frame of each burst, whose planes must be the camera's channels."""
    slopes = np.concatenate([_slopes(*_channels(burst)) for burst in bursts], 1)
    if slopes.size:
        squares = np.einsum("cp,cp->p", slopes, slopes) + 1e-30
        slopes *= np.sqrt(np.minimum(_WILD * quantile(squares, 0.99), squares) / squares)
    covariance = slopes @ slopes.T.astype(float) / max(slopes.shape[1], 1)
    basis = np.linalg.eigh(covariance + _LUMA_BIAS * (covariance.diagonal().mean() + 1e-20))[1].T[::-1]
    basis = basis * np.copysign(1, basis.sum(1, keepdims=True))
    return Colour(basis, np.maximum(np.einsum("ac,ac->a", basis @ covariance, basis), 1e-12))


def _channels(burst: Burst) -> tuple[ndarray, ndarray]:
    """(C, h, w) values and their weights. Each 2 x 2 cell of a mosaic is one colour pixel."""
    if burst.mosaic is None:
        return burst.planes[:, 0], burst.weights[0]
    channels, weights = averaged(burst.planes[0, :1].repeat(3, 0), burst.weights[0] * burst.mosaic, BOX, 2)
    return channels, weights.min(0)


def _slopes(channels: ndarray, weights: ndarray) -> ndarray:
    """(C, P): the differences between valid neighbours."""
    known = weights > 0
    down = np.diff(channels, axis=1).reshape(len(channels), -1).compress((known[1:] & known[:-1]).ravel(), 1)
    across = np.diff(channels, axis=2).reshape(len(channels), -1).compress((known[:, 1:] & known[:, :-1]).ravel(), 1)
    return np.concatenate([down, across], 1)
