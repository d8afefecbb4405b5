"""The error model, from what a solve leaves unexplained."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache, partial

import numpy as np
from numpy import ndarray

from fastsr.estimate.noise.blocks import BLOCK, LEAST, are_filled, block_moments, exact_weights, least_noise
from fastsr.estimate.pilot import Pilot
from fastsr.estimate.quantiles import quantile, weighted_quantile
from fastsr.model.noise import Noise
from fastsr.model.operator import Operator
from fastsr.optim.reconstruct import Reconstruction, minimise
from fastsr.scene.scene import Scene
from fastsr.threads import mapped
from fastsr_kernels.residuals import LEVEL, MEAN, SLOPE, SQUARE

_WEAKER = 0.1  # the prior of the fit that the noise is measured on
_FEWEST_STEPS, _MOST_STEPS = 3, 8  # of that fit, which must be closer where few frames leave little over
_NEAREST = 4  # frames around the reference, whose motion is known best
_INLIER = 0.2  # of a sample's own weight
_LOW, _LOW_ON_SLOPES = 0.15, 0.35  # quantiles
_UNEVEN = 0.4  # the log of the ratio of two halves' variances that chance and texture give
_UNLIKE = 1.5  # the ratio of two frames' variances that chance gives
_BLOCK_EXCESS, _FRAME_EXCESS = 3, 1.15  # times the noise's variance, which chance and the prior leave at most
_LEAK = 0.15  # of a block's variance, that shows in its squared mean
_LEAST_SHARE = 0.04  # of the noise's variance, that a fit must leave over to measure it by


def estimate_noise(scene: Scene, pilots: Sequence[Pilot]) -> Noise:
    """The frames and white noise of variance 1 are fitted alike. The ratio of their residuals is the frames' variance.

    The model is fitted to that ratio in small blocks, by low quantiles, which what moves does not reach. Where the
    frames are too few to leave a residual, the scene's noise stands.
    """
    measured = mapped(partial(_block_residuals, scene), pilots)
    blocks, changes = (np.concatenate(each, -1) for each in zip(*measured, strict=True))
    kept = sum(float(pilot.data.weights.sum()) for pilot in pilots)
    valid = sum(float(pilot.burst.weights.sum()) for pilot in pilots)
    outliers = 1 - kept / valid if valid else 0
    if blocks.shape[1] < 3 or quantile(blocks[1], 0.75) < _LEAST_SHARE:
        return replace(scene.noise, outliers=outliers)
    # Blocks that the fit follows closely say little of their noise.
    variances, white, levels, slopes = blocks[:, blocks[1] >= quantile(blocks[1], 0.75) / 3]
    noise = _sensor_noise(np.maximum(variances / quantile(white, _LOW), least_noise(scene) ** 2), levels)
    sigma = noise.sigma if scene.request.noise is None else scene.noise.sigma
    beyond = variances / quantile(white) - noise.sensor_variance(levels)
    jitter = max(weighted_quantile(beyond / (slopes + 1e-20), slopes, _LOW_ON_SLOPES), 0) ** 0.5
    lighting = max(quantile(changes), scene.noise.lighting**2) ** 0.5
    return replace(noise, sigma=sigma, jitter=jitter, lighting=lighting, outliers=outliers)


def estimate_precisions(scene: Scene, pilots: Sequence[Pilot]) -> ndarray:
    """Each frame's, by the lower quartile of its blocks' residuals against a typical frame's. The reference's is 1."""
    blocks = []
    for pilot in pilots:
        moments = block_moments(pilot.burst.planes[0], pilot.predicted[0], exact_weights(pilot.burst))
        blocks.append(np.where(are_filled(moments), moments[SQUARE], np.inf))
    ranked = np.sort(np.concatenate(blocks, 1))
    variances = ranked[np.arange(len(ranked)), np.isfinite(ranked).sum(1) // 4] + LEAST**2
    ratios = np.where(np.isfinite(variances), _UNLIKE * min(quantile(variances), 1) / variances, 1)
    ratios[scene.reference] = 1
    return scene.photometry.precisions * np.minimum(ratios, 1)


def is_noise(fit: Reconstruction, sigma: float) -> bool:
    """Whether that explains what the fit leaves, in every frame and in every block of it."""
    predicted = fit.data.predict(fit.image)
    burst = fit.data.burst.imputed(predicted)
    for observed, expected in zip(burst.planes, predicted, strict=True):
        counts, _, squares = block_moments(observed, expected, burst.weights)[: SQUARE + 1]
        totals = counts * squares / sigma**2
        if not (totals.max() < _BLOCK_EXCESS * BLOCK**2 and (totals.sum(1) < _FRAME_EXCESS * counts.sum(1)).all()):
            return False
    return True


def _sensor_noise(variances: ndarray, levels: ndarray) -> Noise:
    """From the quiet blocks of the darker and of the brighter half. Their difference is shrunk by what chance gives."""
    level, even = quantile(levels), quantile(variances, _LOW)
    halves = levels < level, levels >= level
    if min(map(np.count_nonzero, halves)) <= 20:
        return Noise(even**0.5)
    (dim, bright), low, high = (quantile(levels[half]) for half in halves), even, even
    for _ in range(3):  # a half's quietest blocks are its darkest, until the rise so far is divided out
        rise = np.maximum(low + (high - low) * (levels - dim) / (bright - dim + 1e-9), min(low, high) / 2)
        low, high = (
            old * quantile((variances / rise)[half], _LOW) for old, half in zip((low, high), halves, strict=True)
        )
    share = max(1 - _UNEVEN / (abs(np.log(high / low)) + 1e-9), 0)
    variance = max(even, (1 - share) * even + share * (high + low) / 2)
    return Noise(
        variance**0.5,
        share * (high - low) / (bright - dim + 1e-9) / variance,
        (dim + bright) / 2,
        min(low, high) / variance,
    )


def _block_residuals(scene: Scene, pilot: Pilot) -> tuple[ndarray, ndarray]:
    """Per block: the variances of the frames' residual and of white noise's, luma and slope²; and the lighting's."""
    burst, data, prior = pilot.burst, pilot.data, replace(pilot.prior, factors=_WEAKER * pilot.prior.factors)
    white = np.resize(_white_noise(), burst.planes.shape) / np.sqrt(burst.weights + np.float32(1e-6))
    steps = _FEWEST_STEPS + int((_MOST_STEPS - _FEWEST_STEPS) / max(scene.density, 1))
    images = pilot.image.copy(), 0 * pilot.image
    minimise(data, prior, images[0], pilot.predicted.copy(), steps)
    minimise(data.with_planes(white), prior, images[1], 0 * pilot.predicted, steps)
    near = np.abs(np.arange(len(burst.weights)) - burst.reference).argsort(kind="stable")[1 : 1 + _NEAREST]
    operator = Operator(burst.warp[near], burst.frame_shape, pilot.grid, data.operator.blur[near])
    predicted, own, weights = (
        operator.forward(np.concatenate(images)),
        burst.planes[0, near],
        exact_weights(burst)[near],
    )
    inlying = weights * (data.weights[near] > _INLIER * weights)
    real, pure = block_moments(own, predicted[0], inlying), block_moments(white[0, near], predicted[1], inlying)
    whole = block_moments(own, predicted[0], weights)
    blocks = np.array([_variances(real), _variances(pure), real[LEVEL], real[SLOPE]])
    return blocks[:, are_filled(pure)], (whole[MEAN] ** 2 - _LEAK * _variances(whole))[are_filled(whole)]


def _variances(moments: ndarray) -> ndarray:
    return np.maximum(moments[SQUARE] - moments[MEAN] ** 2, 0)


@cache
def _white_noise() -> ndarray:
    """Of variance 1. Its length is prime, so that repeating it leaves no two frames alike."""
    return np.random.default_rng(0).standard_normal(65537, np.float32)
