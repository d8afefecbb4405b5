"""The error model. Each sample's weight is the inverse of its variance,

    v = e * (1 + 2 u² / (1 + u) + 2 u² / knee),    e = sensor + (jitter * slope)² / 2,    u = max(r² - allowed, 0) / e.

e is what `Noise` expects; the other half of the slope's term repeats in every frame, so the prior answers for it.
r² is the squared residual, pooled over 5 x 5 samples. What a `Tolerance` does not allow of it is added variance, and
past the knee the weight falls faster, so that an occluder has no pull. The reference has no u.
"""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy import ndarray

from fastsr.model.blur import Blur
from fastsr.model.burst import Burst
from fastsr.model.filters import BELL, TENT, averaged, resample
from fastsr.model.geometry import zooming
from fastsr.model.noise import Noise
from fastsr.optim.cross_blur import cross_blurred
from fastsr_kernels.precision import precision


class Tolerance(NamedTuple):
    """How a residual is measured, and how much of it the prediction's own error explains."""

    raw: float  # the share of the squared residual in r²
    smooth: float  # and of its squared local mean
    noise: float  # allowed, as a multiple of the noise's variance
    detail: float  # and of the prediction's squared Laplacian
    slope: float  # and of its squared slope
    give: float  # the share of those last two that adds to e in the divisor of u
    knee: float


# The reference is aliased, so only local means are compared with it.
_OF_REFERENCE = Tolerance(raw=0.0, smooth=7.0, noise=2.5, detail=2.0, slope=0.01, give=1.0, knee=3.0)
_OF_ESTIMATE = Tolerance(raw=1.0, smooth=3.25, noise=1.1, detail=0.12, slope=0.0, give=0.7, knee=30.0)
_RARE, _LENIENCE = 0.02, 2.0  # a share of outliers; and what is added to `noise` and `detail` where there are none
_KERNEL_ERROR = 30.0  # added to `noise` under shake, or the sharpest frames are rejected for their detail
_WIDEST = 25  # times sigma², that e may be: the prior would shrink a star whose samples all weigh next to nothing
_OCCLUDED = 8  # times the lighting's rms, past which a change is something in the way
_LEAK = 0.015  # of a residual's local variance, that shows in its local mean


class Weights(NamedTuple):
    precisions: ndarray  # (N, h, w): 1 / v
    inliers: ndarray  # (N, h, w): e / v
    shares: ndarray  # (N,): each frame's mean of those
    kept: float  # and that of all frames


def weigh_against_reference(
    burst: Burst, views: ndarray, noise: Noise, blur: Blur, scale: tuple[float, float]
) -> tuple[Burst, Weights]:
    """The frames in the reference's light, and their weights by its `views` of them, which cannot confirm a ghost.

    Frames that differ in blur first get one another's.
    """
    compared, tolerance = burst, _lenient(_OF_REFERENCE, noise, blur)
    if blur.varies:
        compared, views = cross_blurred(burst, views, blur, scale)
    if noise.lighting:
        offsets = _lighting(compared, views, noise)
        burst, views = replace(burst, planes=burst.planes - offsets), views + offsets
    if burst.mosaic is not None:  # each colour is more aliased
        tolerance = tolerance._replace(detail=3 * tolerance.detail, slope=3 * tolerance.slope)
    return burst, _weighed(compared, views, noise, tolerance)


def weigh_against_estimate(burst: Burst, predicted: ndarray, noise: Noise, blur: Blur, rounds: int) -> Weights:
    """By what the estimate predicts. Its error in detail falls with each of its `rounds`."""
    tolerance = _lenient(_OF_ESTIMATE, noise, blur)
    return _weighed(burst, predicted, noise, tolerance._replace(detail=tolerance.detail / 3 ** (rounds - 1)))


def _lenient(tolerance: Tolerance, noise: Noise, blur: Blur) -> Tolerance:
    """Where outliers are rare, a misfit is more likely the prediction's own."""
    more = _LENIENCE * math.exp(-noise.outliers / _RARE)
    return tolerance._replace(
        noise=tolerance.noise + more + _KERNEL_ERROR * bool(blur.shaken.any()), detail=tolerance.detail + more
    )


def _lighting(burst: Burst, predicted: ndarray, noise: Noise) -> ndarray:
    """Wiener's estimate of the smooth part of each frame's residual."""
    known = np.isfinite(predicted[0]) & (burst.weights > 0)
    residuals = np.where(known, burst.planes - predicted, 0)
    weights = known / (1 + np.square(residuals[0] / np.float32(_OCCLUDED * noise.lighting)))
    moments = np.concatenate([residuals, np.square(residuals[:1])]).reshape(-1, *burst.frame_shape)
    for taps, step in ((BELL, 2), (TENT, 1), (TENT, 1)):
        moments, weights = averaged(moments, weights, taps, step)
    moments = moments.reshape(-1, *weights.shape)
    offsets = moments[:-1] / (1 + np.maximum(moments[-1] - moments[0] ** 2, 0) * np.float32(_LEAK / noise.lighting**2))
    offsets[:, burst.reference] = 0
    return resample(offsets, zooming(0.5, 0.5), burst.frame_shape)


def _weighed(burst: Burst, predicted: ndarray, noise: Noise, tolerance: Tolerance) -> Weights:
    precisions, inliers = np.empty((2, *burst.weights.shape), np.float32)
    terms = *map(float, noise.sensor_terms), float(noise.jitter**2), float(_WIDEST * noise.sigma**2)
    step = 1 if burst.mosaic is None else 2
    kept, counts = precision(
        burst.planes, predicted, burst.weights, terms, tuple(tolerance), burst.reference, step, precisions, inliers
    ).T
    return Weights(
        precisions, inliers, (kept / np.maximum(counts, 1)).astype(np.float32), kept.sum() / max(counts.sum(), 1)
    )
