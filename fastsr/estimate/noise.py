"""The noise level: roughly from one picture, and properly from what a pilot solve leaves unexplained."""

from dataclasses import dataclass, replace

import numpy as np
from numpy import ndarray

from fastsr.estimate.ranks import quantile
from fastsr.model.filters import TENT, averaged
from fastsr.scene.burst import Burst
from fastsr_kernels.align import DD, EE, LEVEL, ONE, RR

_UNEVEN = 3  # ratio of the variances in light and shade from which it pays to tell them apart
_BLOCK = 6
_QUIET_QUANTILE, _QUIET_RATIO = 0.25, 0.81  # a quarter of the blocks of pure noise have an rms under this many sigma


def spatial_noise(image: ndarray, weights: ndarray, step: int = 1) -> float:
    """From the finest checker pattern in the quieter blocks. Fine texture raises it, and compression lowers it."""
    return quiet_rms(*checker(image[::step, ::step], weights[::step, ::step] > 0)) / _QUIET_RATIO


def checker(image: ndarray, known: ndarray) -> tuple[ndarray, ndarray]:
    """Second differences both ways, scaled to keep the variance of white noise, and where they are known."""
    image = np.where(known, image, np.float32(np.nan))
    for _ in range(2):
        image = (image[2:] - 2 * image[1:-1] + image[:-2]).T
    return image / 6, np.isfinite(image)


def quiet_rms(values: ndarray, known: ndarray) -> float:
    variances = block_variances(values, known)
    return float(np.sqrt(variances[int(_QUIET_QUANTILE * variances.size)])) if variances.size else 0.0


def block_variances(values: ndarray, known: ndarray) -> ndarray:
    """The mean square of each block of the last two axes, in rising order."""
    block = max(min(_BLOCK, *values.shape[-2:]), 1)
    down, across = (np.eye(size // block, dtype=np.float32).repeat(block, 1) for size in values.shape[-2:])
    layers = np.array([np.where(known, values, 0) ** 2, known], np.float32)[..., : down.shape[1], : across.shape[1]]
    sums, counts = down @ layers @ across.T
    return np.sort(sums[counts > 0] / counts[counts > 0])


def residual_variances(sums: ndarray) -> ndarray:
    """Each frame's mean squared residual from (N, blocks, sums), capping blocks that hold outliers; NaN if unseen."""
    counts = sums[..., ONE]
    seen = counts > 0.2 * counts.max(1, keepdims=True)
    variances = np.where(seen, sums[..., EE] / (counts + 1e-20), np.inf)
    medians = np.take_along_axis(np.sort(variances, 1), seen.sum(1, keepdims=True) // 2, 1)
    with np.errstate(invalid="ignore"):
        return (np.minimum(variances, 4 * medians) * seen).sum(1) / seen.sum(1)


@dataclass(frozen=True)
class ShotNoise:
    """Variance relative to the scene's is `base + slope * luma`, and no less than `least`."""

    base: float
    slope: float
    least: float

    def weighed(self, burst: Burst) -> Burst:
        """With weights relative to the quietest samples. Levels are smoothed, or the darker samples would win."""
        variances = self.base + self.slope * averaged(burst.planes[0], burst.valid, TENT)[0]
        return replace(burst, valid=burst.valid / np.clip(variances / self.least, 1, 50))


def shot_noise(sums: ndarray, typical: float) -> ShotNoise | None:
    """How the variance, over `typical`, follows the level; None if it hardly does.

    Slope is fitted alongside, since edges leave residuals of their own and are often the brighter.
    """
    if not sums.size:
        return None
    blocks = sums.reshape(-1, sums.shape[-1])[:: sums.size // 20_000 | 1]
    blocks = blocks[blocks[:, ONE] > 0.3 * quantile(blocks[:, ONE]) + 1e-6].astype(float)
    if len(blocks) < 50:
        return None
    terms = np.stack([blocks[:, ONE], blocks[:, LEVEL], blocks[:, DD] + blocks[:, RR]], 1) / blocks[:, [ONE]]
    dim, bright = quantile(terms[:, 1], 0.15), quantile(terms[:, 1], 0.85)
    usual = (dim <= terms[:, 1]) & (terms[:, 1] <= bright)  # a few stars must not set the slope
    blocks, terms = blocks[usual], terms[usual]
    variances, fitted = blocks[:, EE] / blocks[:, ONE] / typical + 1e-3, np.ones(len(blocks))
    darker = terms[:, 1] < (dim + bright) / 2
    if variances[~darker].sum() * darker.sum() <= 1.3 * variances[darker].sum() * (~darker).sum():
        return None
    for _ in range(3):
        weighted = terms.T / (fitted * variances + variances**2 / 4 + fitted**2 / 4)
        line = np.linalg.lstsq(weighted @ terms, weighted @ variances)[0]
        fitted = np.maximum(terms @ line, 0.02)
    ends = np.maximum(line[0] + line[1] * np.array([dim, bright]), 0.02)
    return ShotNoise(float(line[0]), float(line[1]), float(ends[0])) if ends[1] > _UNEVEN * ends[0] else None
