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
_STRAY = 0.1  # of a pooled share, that one sample can give
_SLIP = 0.15  # low-res pixels, by which any prediction may be misplaced


def failure(
    frame: Burst, predicted: ndarray, enlarged: ndarray, noise: Noise, grid: Grid, slack: float
) -> list[ndarray]:
    """An (H, W) map, from 0 to 1, of how plainly the estimate fails one frame; or none if it fails nowhere.

    Its pooled squared residual is held against `slack` times the sum of the enlargement's and the noise's variance.
    Something that only this frame shows is missed by both, and so blames neither.
    """
    known = np.isfinite(predicted[0] + enlarged[0]) & (frame.weights > 0)
    variances = noise.sensor_variance(frame.planes[0]) / (frame.weights + np.float32(1e-12))
    ours, plain = (np.square(each - frame.planes).mean(0) for each in (predicted, enlarged))
    ours, plain = smooth(
        np.where(known, np.concatenate([ours / np.float32(slack), plain + variances]), np.float32(0)), _POOL
    )
    if not (ours > _FAILS[0] * plain).any():
        return []
    slips = np.float32(noise.jitter**2 + _SLIP**2) * smooth(squared_slopes(enlarged, known), _POOL)
    ratios = ours / (plain + slips + 1e-20)
    shares = smooth(np.clip((ratios - _FAILS[0]) / (_FAILS[1] - _FAILS[0]), 0, 1), _POOL)
    shares = np.maximum(shares - _STRAY, 0) / (1 - _STRAY)
    if not shares.any():
        return []
    return [resample(shares[None], np.linalg.inv(grid.matrix @ frame.warp.maps), grid.shape)[0, 0]]


def blended(image: ndarray, enlargement: ndarray, shares: ndarray) -> tuple[ndarray, ndarray]:
    """The image after falling back, and the shares that did: none where the reference has a hole."""
    shares = shares * np.isfinite(enlargement).all(0)
    return image + shares * np.nan_to_num(enlargement - image), shares
