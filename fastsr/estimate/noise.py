"""The noise level: roughly from one picture, and properly from what a pilot solve leaves unexplained."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache

import numpy as np
from numpy import ndarray

from fastsr.estimate.pilot import Pilot
from fastsr.estimate.ranks import quantile, weighted_quantile
from fastsr.model.burst import Burst
from fastsr.model.filters import block_totals, squared_slopes
from fastsr.model.noise import Noise
from fastsr.optim.reconstruct import reconstruct
from fastsr.scene.scene import Scene

_BLOCK = 6
_QUIET, _QUIET_RATIO = 0.25, 0.81  # a quarter of the blocks of pure noise have an rms under this many sigma
_WEAKER, _STEPS = 0.1, 8  # the prior and the CG steps of the fit that the noise is measured on
_NEAREST = 4  # frames around the reference, whose motion is known best
_INLIER = 0.2  # of a sample's own weight
_LOW, _LOW_ON_SLOPES = 0.15, 0.35  # quantiles
_UNEVEN = 0.4  # the log of the ratio of two halves' variances that chance and texture give
_UNLIKE = 1.5  # the ratio of two frames' variances that chance gives
_LEAK = 0.15  # of a block's variance, that shows in its squared mean
_LEAST_SHARE = 0.04  # of the noise's variance, that a fit must leave over to measure it by
_LEAST = 1e-3  # of the contrast: no model is more exact than this


def estimate_noise(scene: Scene, pilots: Sequence[Pilot]) -> Noise:
    """The frames and white noise of variance 1 are fitted alike. The ratio of their residuals is the frames' variance.

    The model is fitted to that ratio in small blocks, by low quantiles, which what moves does not reach. Where the
    frames are too few to leave a residual, the scene's noise stands.
    """
    measured = [_block_residuals(scene, pilot) for pilot in pilots]
    blocks, changes = (np.concatenate(each, -1) for each in zip(*measured, strict=True))
    kept, valid = np.sum([(pilot.data.weights.sum(), pilot.burst.weights.sum()) for pilot in pilots], 0).tolist()
    outliers = 1 - kept / valid if valid else 0
    if blocks.shape[1] < 3 or quantile(blocks[1], 0.75) < _LEAST_SHARE:
        return replace(scene.noise, outliers=outliers)
    # Blocks that the fit follows closely say little of their noise.
    variances, white, levels, slopes = blocks[:, blocks[1] >= quantile(blocks[1], 0.75) / 3]
    noise = _sensor_noise(np.maximum(variances / quantile(white, _LOW), _least_noise(scene) ** 2), levels)
    sigma = noise.sigma if scene.request.noise is None else scene.noise.sigma
    beyond = variances / quantile(white) - noise.sensor_variance(levels)
    jitter = max(weighted_quantile(beyond / (slopes + 1e-20), slopes, _LOW_ON_SLOPES), 0) ** 0.5
    lighting = max(quantile(changes), scene.noise.lighting**2) ** 0.5
    return replace(noise, sigma=sigma, jitter=jitter, lighting=lighting, outliers=outliers)


def estimate_precisions(scene: Scene, pilots: Sequence[Pilot]) -> ndarray:
    """Each frame's, by the lower quartile of its blocks' residuals against a typical frame's. The reference's is 1."""
    blocks = []
    for pilot in pilots:
        known = _exact(pilot.burst) & (pilot.predicted[0] != 0)
        squares, counts = _block_sums(np.square(pilot.burst.planes - pilot.predicted) * pilot.burst.weights, known)
        blocks.append(np.where(counts > counts.max(initial=0) / 3, squares / np.maximum(counts, 1), np.inf))
    ranked = np.sort(np.concatenate([each.reshape(len(each), -1) for each in blocks], 1))
    variances = ranked[np.arange(len(ranked)), np.isfinite(ranked).sum(1) // 4] + _LEAST**2
    ratios = np.where(np.isfinite(variances), _UNLIKE * min(quantile(variances), 1) / variances, 1)
    ratios[scene.reference] = 1
    return scene.photometry.precisions * np.minimum(ratios, 1)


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
    burst, prior = pilot.burst, replace(pilot.prior, factors=_WEAKER * pilot.prior.factors.repeat(2))
    white = np.resize(_white_noise(), burst.planes.shape) / np.sqrt(np.maximum(burst.weights, 1e-6))
    data = pilot.data.with_planes(np.concatenate([burst.planes, white]))
    images = reconstruct(data, prior, [_STEPS], image=np.concatenate([pilot.image, 0 * pilot.image])).image
    predicted = data.predict(images)
    near = np.argsort(np.abs(np.arange(len(burst.weights)) - burst.reference), kind="stable")[1 : 1 + _NEAREST]
    residuals = (data.burst.planes[:, near] - predicted[:, near]) * np.sqrt(burst.weights[near])
    levels, known = pilot.predicted[:, near], _exact(burst)[near] & (predicted[1, near] != 0)
    layers = np.concatenate([residuals**2, residuals, levels, squared_slopes(levels, levels[0] != 0)[None]])
    inliers = block_means(layers, known & (data.weights[near] > _INLIER * burst.weights[near]))
    inliers[:2] = np.maximum(inliers[:2] - inliers[2:4] ** 2, 0)
    squares, means = block_means(layers[[0, 2]], known)
    return inliers[[0, 1, 4, 5]], means**2 - _LEAK * (squares - means**2)


def single_frame_noise(scene: Scene, bursts: list[Burst]) -> float:
    """From the first frame of the quietest burst."""
    step = 2 if scene.request.cfa else 1
    sigmas = [spatial_noise(each.planes[0, 0], _exact(each)[0], step) for each in bursts]
    sigma = min(min(filter(None, sigmas), default=0), spectral_noise(bursts[0].planes[0, 0, ::step, ::step]))
    return max(sigma, _least_noise(scene))


def _least_noise(scene: Scene) -> float:
    rounding = 12**-0.5 / scene.sensor.unit if scene.request.frames.dtype.kind in "ui" else 0
    return max(_LEAST, min(rounding, 0.01))


def spatial_noise(image: ndarray, weights: ndarray, step: int = 1) -> float:
    """From second differences both ways, in the quieter blocks. Fine texture raises it, and compression lowers it."""
    image = np.where(weights[::step, ::step] > 0, image[::step, ::step], np.float32(np.nan))
    for _ in range(2):
        image = (image[2:] - 2 * image[1:-1] + image[:-2]).T
    variances = block_means(np.square(image / 6)[None], np.isfinite(image))
    return quantile(variances, _QUIET) ** 0.5 / _QUIET_RATIO if variances.size else 0.0


def spectral_noise(image: ndarray) -> float:
    """From the median of the power spectrum, which a grating that fills the view does not raise."""
    image = image[tuple(slice(max(size // 2 - 32, 0), size // 2 + 32) for size in image.shape)]
    taper = np.outer(*(np.hanning(size + 2)[1:-1] for size in image.shape))
    power = np.abs(np.fft.rfft2((image - image.mean()) * taper)) ** 2
    return (quantile(power) / np.log(2) / np.vdot(taper, taper)) ** 0.5


def block_means(layers: ndarray, known: ndarray) -> ndarray:
    """(L, blocks): each layer's mean in the blocks of its last two axes that are not mostly unknown."""
    sums = _block_sums(layers, known).reshape(len(layers) + 1, -1)
    sums = sums[:, sums[-1] > sums[-1].max(initial=0) / 3]
    return sums[:-1] / sums[-1]


def _block_sums(layers: ndarray, known: ndarray) -> ndarray:
    """Of each layer's known values, and last their counts."""
    block = max(min(_BLOCK, *known.shape[-2:]), 1)
    layers = np.concatenate([np.where(known, layers, 0), known[None]], dtype=np.float32)
    return block_totals(layers, block)


def _exact(burst: Burst) -> ndarray:
    """The valid samples, but for those that are censored in every channel and so hold no noise."""
    exact = burst.weights > 0
    if burst.censored:
        exact.flat[burst.censored.samples[burst.censored.may_be_higher.all(0)]] = False
    return exact


@cache
def _white_noise() -> ndarray:
    """Of variance 1. Its length is prime, so that repeating it leaves no two frames alike."""
    return np.random.default_rng(0).standard_normal(65537, np.float32)
