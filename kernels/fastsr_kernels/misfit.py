"""Per-sample weights of an L1 data term and of its EM mask. Frames are (C, N, h, w), and weights are (N, h, w)."""

import numpy as np
from numpy import ndarray

from fastsr_kernels.jit import helper, kernel, prange
from fastsr_kernels.simd import LANES, Vector, load, maximum, minimum, splat, sqrt, store


@helper
def _squared_misfit(observed: ndarray, predicted: ndarray, k: int, i: int, j: int) -> Vector:
    """The mean over channels."""
    misfit = splat(0)
    for c in range(len(observed)):
        residual = load(observed, (c, k, i, j)) - load(predicted, (c, k, i, j))
        misfit += residual * residual
    return misfit * (1 / len(observed))


@kernel
def absolute_weights(observed: ndarray, predicted: ndarray, weights: ndarray, softness: float, out: ndarray) -> None:
    """The least-squares weights that stand for sqrt(weights * residual² + softness²) near these residuals."""
    for k in prange(len(out)):
        _absolute_frame(observed, predicted, weights, softness, out, np.int64(k))


@helper
def _absolute_frame(
    observed: ndarray, predicted: ndarray, weights: ndarray, softness: float, out: ndarray, k: int
) -> None:
    for i in range(out.shape[1]):
        for j in range(0, out.shape[2], LANES):
            weight = load(weights, (k, i, j))
            size = sqrt(weight * _squared_misfit(observed, predicted, k, i, j) + softness * softness)
            store(out, (k, i, j), 0.5 * weight / size)


@kernel
def expectation(
    observed: ndarray,
    predicted: ndarray,
    valid: ndarray,
    sharpness: ndarray,
    odds: float,
    data_weight: float,
    gamma: float,
    hard: bool,
    out: ndarray,
) -> None:
    """The E step: sigmoid(odds - data_weight * |residual| - gamma / sharpness), or with `hard` its argument's sign."""
    for k in prange(len(out)):
        _expect_frame(observed, predicted, valid, sharpness, odds, data_weight, gamma, hard, out, np.int64(k))


@helper
def _expect_frame(
    observed: ndarray,
    predicted: ndarray,
    valid: ndarray,
    sharpness: ndarray,
    odds: float,
    data_weight: float,
    gamma: float,
    hard: bool,
    out: ndarray,
    k: int,
) -> None:
    for i in range(out.shape[1]):
        for j in range(0, out.shape[2], LANES):
            misfit = sqrt(load(valid, (k, i, j)) * _squared_misfit(observed, predicted, k, i, j))
            against = data_weight * misfit + gamma / load(sharpness, (k, i, j)) - odds
            store(out, (k, i, j), against < 0 if hard else 1 / (1 + _exp(against)))


@helper
def _exp(x: Vector) -> Vector:
    """Of x clamped to -20..20, as the 32nd power of a Taylor series. LLVM's own would go lane by lane."""
    x = minimum(maximum(x, -20), 20) * (1 / 32)
    power = splat(1)
    for n in range(7, 0, -1):
        power = 1 + power * x * (1 / n)
    for _ in range(5):
        power *= power
    return power


@kernel
def slopes(frames: ndarray, valid: ndarray, step: int, sizes: ndarray, known: ndarray) -> None:
    """The gradient magnitude of (N, h, w) frames over `step` pixels, or 0 where `known` is: at an invalid pixel."""
    for k in prange(len(frames)):
        _slope_frame(frames, valid, step, sizes, known, np.int64(k))


@helper
def _slope_frame(frames: ndarray, valid: ndarray, step: int, sizes: ndarray, known: ndarray, k: int) -> None:
    for i in range(frames.shape[1]):
        for j in range(0, frames.shape[2], LANES):
            here, below, beside = (k, i, j), (k, i + step, j), (k, i, j + step)
            down, right = load(frames, below) - load(frames, here), load(frames, beside) - load(frames, here)
            seen = minimum(minimum(load(valid, below), load(valid, beside)), load(valid, here)) > 0
            store(sizes, here, seen * sqrt(down * down + right * right))
            store(known, here, seen)
