"""The result answers to the frames: where a plain enlargement predicts them better, that takes its place."""

import numpy as np
from numpy import ndarray

from fastsr.model.burst import Burst
from fastsr.model.convolution import gaussian_taps, smooth
from fastsr.model.filters import resample, squared_slopes
from fastsr.model.geometry import Grid
from fastsr.model.noise import Noise

_POOL = gaussian_taps(1.5)
_FAILS = 2.0, 4.0  # ratios of misfits, from the first doubt to none of the estimate
_SLIP = 0.15  # low-res pixels, by which any prediction may be misplaced


def failure(burst: Burst, predicted: ndarray, enlarged: ndarray, noise: Noise, grid: Grid) -> ndarray | None:
    """(H, W), from 0 to 1: how plainly the estimate fails any of these frames. None if it fails nowhere.

    Its pooled squared residual is held against the enlargement's, plus the noise's variance. Something that only one
    frame shows is missed by both, and so blames neither.
    """
    known = np.isfinite(predicted[0] + enlarged[0]) & (burst.weights > 0)
    ours, plain = (np.where(known, np.square(each - burst.planes).mean(0), 0) for each in (predicted, enlarged))
    dark, shot, least = noise.sensor_terms
    variances = np.maximum(dark + shot * burst.planes[0], least) / (burst.weights + 1e-12)
    variances += (noise.jitter**2 + _SLIP**2) * squared_slopes(np.nan_to_num(enlarged), known)
    ratios = smooth(ours, _POOL) / (smooth(np.where(known, plain + variances, 0).astype(np.float32), _POOL) + 1e-20)
    if ratios.max() <= _FAILS[0]:
        return None
    shares = smooth(np.interp(ratios, _FAILS, (0, 1)).astype(np.float32), _POOL)
    return resample(shares[:, None], np.linalg.inv(grid.matrix @ burst.warp.maps), grid.shape).max((0, 1))


def blended(image: ndarray, enlargement: ndarray, shares: ndarray) -> tuple[ndarray, ndarray]:
    """The image after falling back, and the shares that did: none where the reference has a hole."""
    shares = shares * np.isfinite(enlargement).all(0)
    return image + shares * np.nan_to_num(enlargement - image), shares
