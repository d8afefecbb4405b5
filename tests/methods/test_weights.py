"""The error model, against its formula in SciPy."""

import numpy as np
import pytest
from scipy import ndimage

from fastsr.optim.weights import Tolerance
from fastsr_kernels.precision import CHROMA, precision

DARK, SHOT, LEAST, JITTER, MOST = NOISE = 0.002, 0.004, 0.001, 0.01, 0.006
TOLERANCE = Tolerance(raw=1.0, smooth=2.0, noise=1.5, detail=0.1, slope=0.01, give=0.5, knee=10.0)


def filtered(values, taps):
    return ndimage.convolve(values, np.outer(taps, taps) / np.sum(taps) ** 2, axes=(-2, -1), mode="constant")


def expected_weights(observed, predicted, weights, step):
    rises = np.array([np.roll(predicted, way * step, axis) - predicted for way in (-1, 1) for axis in (2, 3)])
    residuals, t, pool = observed - predicted, TOLERANCE, [1, 2, 2, 2, 1]
    misfit = filtered(t.raw * residuals**2 + t.smooth * filtered(residuals, [1, 2, 1]) ** 2, pool)
    misfit = (misfit[0] + CHROMA * misfit[1:].sum(0)) / len(misfit)
    slope = filtered((rises**2).sum(0) / 2 / step**2, pool)
    own = filtered(t.detail * rises.sum(0) ** 2 / 32, pool).mean(0) + t.slope * slope.mean(0)
    sensor = np.maximum(DARK + SHOT * predicted[0], LEAST) / weights
    variance = sensor + JITTER * slope.sum(0) / 2
    excess = np.maximum(misfit - t.noise * (sensor + JITTER * slope.mean(0)) - own, 0) / (variance + t.give * own)
    excess[0] = 0
    inliers = 1 / (1 + 2 * excess**2 / (1 + excess) + 2 * excess**2 / t.knee)
    return inliers / np.minimum(variance, MOST / weights), inliers


@pytest.mark.parametrize(("channels", "step"), [(1, 1), (3, 1), (1, 2)])
def test_the_kernel_follows_the_formula(channels, step):
    rng = np.random.default_rng(channels + step)
    predicted = ndimage.gaussian_filter(rng.normal(0.3, 1.5, (channels, 3, 21, 37)), 1.5, axes=(2, 3)).astype("f4")
    observed = predicted + (rng.normal(size=predicted.shape) * np.linspace(0, 0.3, 37)).astype("f4")
    weights = rng.uniform(0.5, 1, predicted.shape[1:]).astype("f4")
    found = np.empty((2, *weights.shape), "f4")
    kept, counts = precision(observed, predicted.copy(), weights, NOISE, tuple(TOLERANCE), 0, step, *found).T
    expected = np.array(expected_weights(observed, predicted, weights, step))
    np.testing.assert_allclose(found[..., 4:-4, 4:-4], expected[..., 4:-4, 4:-4], rtol=2e-3)
    assert expected[1].min() < 0.1
    np.testing.assert_allclose(kept / counts, found[1].mean((1, 2)), rtol=1e-4)
