"""Each frame's background level, for a merge that leaves exposures as they are."""

import numpy as np
from numpy import ndarray

from fastsr.model.enlargement import Enlargement
from fastsr.model.geometry import Grid
from fastsr.scene.scene import Scene

_SAMPLES = 4096  # of each frame in each window, about
_CHANCE = 12  # times IQR² / samples: the variance among levels that chance does not reach


def estimate_skies(scene: Scene) -> ndarray | None:
    """(C, N): each channel's level over its mean in all the frames. None if they differ no more than by chance.

    A level is the interquartile mean of the frame less the reference, so stars do not count. The levels are shrunk
    together by the share of their variance that chance explains.
    """
    differences = np.concatenate([_differences(scene, window) for window in scene.selection.windows], -1)
    levels, chances = np.zeros((2, *differences.shape[:2]))
    for index in np.ndindex(levels.shape):
        ranked = np.sort(differences[index][np.isfinite(differences[index])])
        if (middle := ranked[len(ranked) // 4 : 3 * len(ranked) // 4]).size:
            levels[index], chances[index] = middle.mean(), _CHANCE * (middle[-1] - middle[0]) ** 2 / len(ranked)
    levels -= levels.mean(1, keepdims=True)
    share = 1 - (chances.mean() + 1e-10) / (np.mean(levels**2) + 1e-20)
    return np.float32(share) * levels.astype(np.float32) if share > 0 else None


def _differences(scene: Scene, window: Grid) -> ndarray:
    """(C, N, P) in the camera's channels; NaN where unknown."""
    burst = scene.read(window).in_basis(np.eye(scene.request.channels))
    known = burst.weights if burst.mosaic is None else burst.weights * burst.mosaic[:, None]
    differences = np.where(known > 0, burst.planes - Enlargement(burst, window).views(), np.float32(np.nan))
    step = int((burst.weights[0].size / _SAMPLES) ** 0.5) | 1  # odd, to meet every colour of a mosaic
    return differences[..., ::step, ::step].reshape(*differences.shape[:2], -1)
