"""How much harder to smooth real footage, whose errors average out less than the white noise of the model.

Each sign of that is a ratio that is 1 for a burst that fits the model.
"""

from dataclasses import replace

import numpy as np
from numpy import ndarray

from fastsr.estimate.noise import block_variances, checker
from fastsr.estimate.pilot import Pilot
from fastsr.estimate.ranks import quantile
from fastsr.scene.scene import Scene

_MOST, _MOST_FROM_GRAIN = 5, 2.2
_MOST_ERROR = 0.008
_FRAMES = 10  # that are looked at
_CHANCE = 1.15  # what a ratio reaches on simulated bursts


def with_caution(scene: Scene, pilots: list[Pilot], variance: float) -> Scene:
    """With its `caution` and `edge_error`. `variance` is the noise's."""
    residuals, weights, predicted = (each[..., :_FRAMES, :, :] for each in pilots[0].closer_fit)
    residuals, slopes = residuals * np.sqrt(weights), _slopes(predicted[0])
    squares = np.square(residuals[..., 1:-1, 1:-1])
    caution = 1.0 if scene.shot else _missing_grain(pilots, variance)
    # What flow or a shake kernel fails to follow shows the other signs too, but is weighed out rather than smoothed.
    if not (scene.flow or scene.psfs):
        uneven = scene.shot or scene.sky is not None  # bright parts are noisier, and that is no misfit
        edges = 1.0 if uneven else (_excess_at_edges(squares, slopes) / _CHANCE) ** 2
        caution = min(max(caution, edges) * max(_persistence(residuals) / _CHANCE, 1), _MOST)
    error = _edge_error(squares, slopes, weights[:, 1:-1, 1:-1], scene.noise)
    return replace(scene, caution=caution, edge_error=error)


def _missing_grain(pilots: list[Pilot], variance: float) -> float:
    """Frames with less fine grain than their residual were compressed or denoised."""
    references = [
        (pilot.burst.planes[0, pilot.burst.reference], pilot.burst.valid[pilot.burst.reference]) for pilot in pilots
    ]
    grains = np.concatenate([block_variances(*checker(image, valid > 0.1)) for image, valid in references])
    grains = grains[grains > 1e-6 * variance]
    return float(np.sqrt(variance / quantile(grains)).clip(1, _MOST_FROM_GRAIN)) if grains.size else 1.0


def _edge_error(squares: ndarray, slopes: ndarray, weights: ndarray, noise: float) -> float:
    """Of the median frame, since one that is noisier throughout is weighed down instead."""
    steepness = slopes * slopes / 6  # about the squared slope
    frames, unit = np.einsum("cnij,nij->cn", squares, steepness)
    errors = (frames - noise**2 * unit) / (np.einsum("nij,nij->n", weights * steepness, steepness) + 1e-20)
    return float(np.clip(quantile(errors), 0, _MOST_ERROR))


def _slopes(predicted: ndarray) -> ndarray:
    """The sizes of the central differences, down plus across."""
    seen = predicted != 0
    down, across = predicted[:, 2:, 1:-1] - predicted[:, :-2, 1:-1], predicted[:, 1:-1, 2:] - predicted[:, 1:-1, :-2]
    known = seen[:, 2:, 1:-1] & seen[:, :-2, 1:-1] & seen[:, 1:-1, 2:] & seen[:, 1:-1, :-2]
    return (np.abs(down) + np.abs(across)) * known


def _excess_at_edges(squares: ndarray, slopes: ndarray) -> float:
    """Compression, sharpening and demosaicking err most at edges, just where the prior trusts the frames."""
    frames, noise = (np.einsum("cnij,nij->c", squares, slopes) + 1e-20) / (squares.sum((1, 2, 3)) + 1e-20)
    return float(frames / noise) if slopes.any() else 1.0


def _persistence(residuals: ndarray) -> float:
    """Video codecs and fixed patterns repeat their errors, so that N frames count as fewer."""
    repeats = sum(np.einsum("cnij,cnij->c", residuals[:, lag:], residuals[:, :-lag]) for lag in (1, 2))
    frames, noise = repeats / (np.einsum("cnij,cnij->c", residuals, residuals) + 1e-20)
    return float(1 + 2 * (frames - noise))
