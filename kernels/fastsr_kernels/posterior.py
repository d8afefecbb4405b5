"""The default method's E step: how likely each sample is to show the scene as predicted."""

import numpy as np
from numpy import ndarray

from fastsr_kernels.jit import helper, kernel, prange
from fastsr_kernels.simd import HUGE, LANES, Vector, load, maximum, minimum, splat, store

UNJUDGED = 0.01  # samples of less weight, such as clipped ones, say nothing about their neighbours


@kernel
def posterior(
    observed: ndarray,
    predicted: ndarray,
    valid: ndarray,
    noise: float,
    slack: float,
    detail: float,
    cut: float,
    out: ndarray,
) -> None:
    """Fill `out` (N, h, w) with `valid` times the chance of being an inlier. `predicted` (C, N, h, w) is overwritten.

    The misfit is the smoothed residual squared, plus `detail` times the raw one. It is measured against
    `noise` squared plus `slack` times the prediction's squared slope, then pooled over 5 x 5.
    Chances under `cut` become zero: where nothing else is known, even a faint sample would be fitted.
    Nothing is held against a sample whose prediction is NaN.
    """
    for k in prange(len(out)):
        _judge_frame(observed, predicted, valid, noise, slack, detail, cut, out, np.int64(k))


@helper
def _smooth_line(images: ndarray, c: int, k: int, i: int, j: int) -> Vector:
    return load(images, (c, k, i, j - 1)) + 2 * load(images, (c, k, i, j)) + load(images, (c, k, i, j + 1))


@helper
def _judge_frame(
    observed: ndarray,
    predicted: ndarray,
    valid: ndarray,
    noise: float,
    slack: float,
    detail: float,
    cut: float,
    out: ndarray,
    k: int,
) -> None:
    channels, _, height, width = observed.shape
    for i in range(height):
        for j in range(0, width, LANES):
            slopes = splat(0)
            for c in range(channels):
                here = load(predicted, (c, k, i, j))
                for n in range(4):
                    step = 2 * (n % 2) - 1
                    neighbour = load(predicted, (c, k, i + step * (n // 2), j + step * (1 - n // 2)))
                    slopes += maximum((neighbour - here) * (neighbour - here), 0)
            store(out, (k, i, j), slopes)
    for c in range(channels):
        for i in range(height):
            for j in range(0, width, LANES):
                residual = load(observed, (c, k, i, j)) - load(predicted, (c, k, i, j))
                known = (residual > -HUGE) * (load(valid, (k, i, j)) > UNJUDGED)
                store(predicted, (c, k, i, j), maximum(residual, -HUGE) * known)
    for i in range(height):
        for j in range(0, width, LANES):
            misfit = splat(0)
            for c in range(channels):
                edges = _smooth_line(predicted, c, k, i - 1, j) + _smooth_line(predicted, c, k, i + 1, j)
                smoothed, raw = (
                    (edges + 2 * _smooth_line(predicted, c, k, i, j)) * 0.0625,
                    load(predicted, (c, k, i, j)),
                )
                misfit += smoothed * smoothed + detail * raw * raw
            variance = channels * noise * noise / maximum(load(valid, (k, i, j)), UNJUDGED)
            store(out, (k, i, j), misfit / (variance + 0.5 * slack * load(out, (k, i, j))))
    for i in range(height):
        for j in range(0, width, LANES):
            near = load(out, (k, i - 1, j)) + load(out, (k, i, j)) + load(out, (k, i + 1, j))
            store(predicted, (0, k, i, j), (2 * near + load(out, (k, i - 2, j)) + load(out, (k, i + 2, j))) * 0.125)
    for i in range(height):
        for j in range(0, width, LANES):
            pooled = (_smooth_line(predicted, 0, k, i, j - 1) + _smooth_line(predicted, 0, k, i, j + 1)) * 0.125
            pooled *= pooled
            store(
                out, (k, i, j), load(valid, (k, i, j)) * maximum(1 / (1 + pooled * pooled) - cut, 0) * (1 / (1 - cut))
            )


@kernel
def in_255ths(weights: ndarray, valid: ndarray, out: ndarray) -> None:
    """The chances that (N, h, w) `weights` were made of, ready to be cut down to bytes."""
    for k in range(len(out)):
        for i in range(out.shape[1]):
            for j in range(0, out.shape[2], LANES):
                at = k, i, j
                store(out, at, minimum(255.5 * load(weights, at) / (load(valid, at) + 1e-30), 255))
