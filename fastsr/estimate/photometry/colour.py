"""A basis in which channels can be solved apart: the principal components of their slopes."""

import numpy as np
from numpy import ndarray

from fastsr.estimate.quantiles import quantile
from fastsr.model.burst import Burst
from fastsr.model.filters import BOX, averaged
from fastsr.model.photometry import Colour
from fastsr.scene.scene import Scene

_LUMA_BIAS = 0.05  # keeps the first component from being a pure difference of channels, which has no offset to fit
_WILD = 30  # times the 99th percentile of the squared slopes, past which one counts no more


def estimate_colour(bursts: list[Burst]) -> Colour:
    """From the first frame of each burst, whose planes must be the camera's channels."""
    slopes = np.concatenate([_slopes(*_channels(burst)) for burst in bursts], 1)
    squares = np.einsum("cp,cp->p", slopes, slopes)
    if slopes.size and (wild := squares > (most := _WILD * quantile(squares, 0.99))).any():
        slopes[:, wild] *= np.sqrt(most / squares[wild])
    covariance = slopes @ slopes.T.astype(float) / max(slopes.shape[1], 1)
    if len(slopes) == 1:
        return Colour(np.ones((1, 1)), np.maximum(covariance[0], 1e-12))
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
    known, flat = weights > 0, (len(channels), -1)
    down, across = channels[:, 1:] - channels[:, :-1], channels[:, :, 1:] - channels[:, :, :-1]
    pairs = np.concatenate([known[1:] & known[:-1], known[:, 1:] & known[:, :-1]], None)
    slopes = np.concatenate([down.reshape(flat), across.reshape(flat)], 1)
    return slopes if pairs.all() else slopes.compress(pairs, 1)


def luma_gain(scene: Scene) -> float:
    """Of a burst's first plane, over the mean of its channels."""
    return 1 if scene.request.cfa else float(scene.colour.basis[0].sum())
