"""The noise level: roughly from one picture, and properly from what a pilot solve leaves unexplained."""

import numpy as np
from numpy import ndarray

from fastsr_kernels.align import EE, ONE

_BLOCK = 6
_QUIET_QUANTILE, _QUIET_RATIO = 0.25, 0.81  # a quarter of the blocks of pure noise have an rms under this many sigma


def spatial_noise(image: ndarray, weights: ndarray, step: int = 1) -> float:
    """From the finest checker pattern in the quieter blocks. Fine texture raises it, and compression lowers it."""
    image = np.where(weights > 0, image, np.float32(np.nan))[::step, ::step]
    for _ in range(2):
        image = (image[2:] - 2 * image[1:-1] + image[:-2]).T
    block = max(min(_BLOCK, *image.shape), 1)
    rows, cols = image.shape[0] // block, image.shape[1] // block
    squares = (image[: rows * block, : cols * block] ** 2).reshape(rows, block, cols, block)
    counts = np.isfinite(squares).sum((1, 3))
    variances = np.nansum(squares, (1, 3))[counts > 0] / counts[counts > 0] / 36
    if not variances.size:
        return 0.0
    return float(np.sqrt(np.sort(variances)[int(_QUIET_QUANTILE * variances.size)])) / _QUIET_RATIO


def residual_variances(sums: ndarray) -> ndarray:
    """Each frame's mean squared residual from (N, blocks, sums), capping blocks that hold outliers; NaN if unseen."""
    counts = sums[..., ONE]
    seen = counts > 0.2 * counts.max(1, keepdims=True)
    variances = np.where(seen, sums[..., EE] / (counts + 1e-20), np.inf)
    medians = np.take_along_axis(np.sort(variances, 1), seen.sum(1, keepdims=True) // 2, 1)
    with np.errstate(invalid="ignore"):
        return (np.minimum(variances, 4 * medians) * seen).sum(1) / seen.sum(1)
