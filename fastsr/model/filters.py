"""Small filters on stacks of images, whose pixels may have weights."""

import numpy as np
from numpy import ndarray

from fastsr.model.geometry import NO_FLOW, Shape, shifting
from fastsr_kernels import morphology, pixels, pyramid, sampling

BOX = np.array([0, 1, 1], np.float32) / 2
BELL = np.array([1, 3, 3, 1], np.float32) / 8
TENT = np.array([1, 2, 1], np.float32) / 4
BINOMIAL = np.array([1, 4, 6, 4, 1], np.float32) / 16
_PAST_PADDING = shifting(np.ones(2))


def averaged(values: ndarray, weights: ndarray, taps: ndarray, step: int = 1) -> tuple[ndarray, ndarray]:
    """Weighted local means of an (N, h, w) stack, and their weights. A step of 2 halves the size, rounding up."""
    means = np.empty((len(values), *(-(-size // step) for size in values.shape[1:])), np.float32)
    totals = np.empty_like(means[: len(weights)])
    pyramid.average(values, weights, taps, step, means, totals)
    return means, totals


def squared_slopes(planes: ndarray, known: ndarray) -> ndarray:
    """(N, h, w): the squared gradient of (C, N, h, w) planes, from `known` neighbours, as a mean over the planes."""
    squares = np.empty(known.shape, np.float32)
    pixels.square_slopes(np.ascontiguousarray(planes, np.float32), known.astype(np.float32, order="C"), squares)
    return squares


def eroded(images: ndarray, radius: int, sign: float = 1.0) -> ndarray:
    """The least value within a square."""
    out = np.empty_like(images)
    morphology.erode(images, radius, sign, out)
    return out


def dilated(images: ndarray, radius: int) -> ndarray:
    return eroded(images, radius, -1.0)


def resample(images: ndarray, maps: ndarray, shape: Shape) -> ndarray:
    """Smoothly read each of N stacks (N, C, H, W) at `maps[n] @ pixel`, repeating their edges."""
    return _sampled(_padded(images), maps, shape, NO_FLOW)


def warped(images: ndarray, maps: ndarray, shape: Shape, flow: ndarray = NO_FLOW) -> ndarray:
    """Smoothly read each of (N, H, W) images at `maps[n] @ (pixel + flow[n])`. NaN lies beyond their edges."""
    padded = np.full((len(images), 1, images.shape[1] + 2, images.shape[2] + 2), np.nan, np.float32)
    padded[:, 0, 1:-1, 1:-1] = images
    return _sampled(padded, maps, shape, flow)[:, 0]


def _sampled(padded: ndarray, maps: ndarray, shape: Shape, flow: ndarray) -> ndarray:
    shifted, out = np.empty((len(padded), 3, 3), np.float32), np.empty((*padded.shape[:2], 1, *shape), np.float32)
    shifted[:] = _PAST_PADDING @ maps
    for n in range(len(padded)):
        sampling.sample(padded[n], shifted[n : n + 1], flow[n : n + 1], -0.5, out[n])
    return out[:, :, 0]


def inpainted(values: ndarray, weights: ndarray, enough: float) -> ndarray:
    """(C, H, W) `values`, blended in place into their surroundings where `weights` (C or 1) fall short of `enough`."""
    if weights.min() < enough and values.shape[1:] != (1, 1):
        pyramid.fill(_padded(inpainted(*averaged(values, weights, BELL, 2), enough / 16)), weights, enough, values)
    return values


def _padded(images: ndarray) -> ndarray:
    """With their edges repeated once."""
    images = np.concatenate([images[..., :1, :], images, images[..., -1:, :]], -2)
    return np.concatenate([images[..., :1], images, images[..., -1:]], -1)
