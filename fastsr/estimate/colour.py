"""A basis in which channels can be solved apart: luma first, then chroma by falling strength."""

import numpy as np
from numpy import ndarray

from fastsr.model.filters import BOX, averaged
from fastsr.scene.burst import Burst, mixed


def luma_first(channels: int) -> ndarray:
    """An orthonormal basis whose first row weighs all channels alike."""
    basis = np.cos(np.pi * np.outer(np.arange(channels), np.arange(channels) + 0.5) / channels)
    return basis / np.linalg.norm(basis, axis=1, keepdims=True)


def slope_covariance(planes: ndarray, weights: ndarray) -> ndarray:
    """Between the planes of one (C, h, w) picture."""
    known = weights > 0
    pairs = known[1:] & known[:-1], known[:, 1:] & known[:, :-1]
    slopes = (planes[:, 1:] - planes[:, :-1]) * pairs[0], (planes[:, :, 1:] - planes[:, :, :-1]) * pairs[1]
    down, across = (np.einsum("aij,bij->ab", each, each, dtype=float) for each in slopes)
    return (down + across) / max(sum(map(np.count_nonzero, pairs)), 1)


def decorrelated(basis: ndarray, covariance: ndarray) -> tuple[ndarray, ndarray]:
    """`basis` with its chroma turned to the principal axes of `covariance`, and each new plane's variance."""
    variances, axes = np.linalg.eigh(covariance[1:, 1:])
    chroma = axes.T[::-1] @ basis[1:]
    return np.concatenate([basis[:1], chroma]), np.maximum([covariance[0, 0], *variances[::-1]], 1e-12)


def binned_colours(burst: Burst) -> tuple[ndarray, ndarray]:
    """The planes and weights of the first mosaic, with each 2 x 2 cell as one colour pixel."""
    assert burst.mosaic
    colours, weights = averaged(burst.planes[0, :1].repeat(3, 0), burst.valid[0] * burst.mosaic.sites, BOX, 2)
    return mixed(burst.mosaic.to_camera.T, colours), weights.min(0)
