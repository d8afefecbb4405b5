"""Moments of a residual in small blocks, on which all noise is measured."""

import numpy as np
from numpy import ndarray

from fastsr.model.burst import Burst
from fastsr.scene.scene import Scene
from fastsr_kernels import residuals
from fastsr_kernels.residuals import COUNT

BLOCK = 6
LEAST = 1e-3  # of the contrast: no model is more exact than this


def block_moments(observed: ndarray, predicted: ndarray, weights: ndarray, side: int = BLOCK) -> ndarray:
    """(moments, N, blocks) of (N, h, w) frames; see the kernel."""
    count, height, width = observed.shape
    side = max(min(side, height, width), 1)
    out = np.empty((residuals.MOMENTS, count, height // side, width // side), np.float32)
    residuals.block_moments(observed, predicted, weights, side, out)
    return out.reshape(*out.shape[:2], -1)


def are_filled(moments: ndarray) -> ndarray:
    return moments[COUNT] > moments[COUNT].max(initial=0) / 3


def exact_weights(burst: Burst) -> ndarray:
    """Zero too for the samples that are censored in every channel, and so hold no noise."""
    if not burst.censored:
        return burst.weights
    weights = burst.weights.copy()
    weights.put(burst.censored.samples[burst.censored.may_be_higher.all(0)], 0)
    return weights


def least_noise(scene: Scene) -> float:
    rounding = 12**-0.5 / scene.sensor.unit if scene.request.frames.dtype.kind in "ui" else 0
    return max(LEAST, min(rounding, 0.01))
