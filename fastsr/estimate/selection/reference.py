"""Which frames are fit to be the reference: typical, clear and whole."""

import numpy as np
from numpy import ndarray

from fastsr.estimate.pyramid import Level
from fastsr.estimate.quantiles import nanmedian, quantile
from fastsr.model.filters import warped
from fastsr.model.geometry import Grid, project

_WORSE = 3  # times the median frame's fault
_HARMLESS = 0.02  # of the picture's variance or area
_WITNESSES = 15  # frames, at most, with which each is compared


def sound_frames(level: Level, maps: ndarray, sharpness: ndarray, view: Grid) -> ndarray:
    """Those with no fault that is several times the median frame's.

    The faults are the misfit to the other frames, which shows cloud and glare; the lack of sharpness, which shows
    blur and haze; and the share of the usual view that is masked or out of the frame.
    """
    centres, areas = project(maps, view.corners.mean(0)[None])[:, 0], level.weights.mean((1, 2))
    astray = np.abs(centres - nanmedian(centres)) / np.maximum(view.corners[3] - view.corners[0], level.shape)
    missing = 1 - areas / areas.max() + astray.sum(1)
    faults = np.array([_misfits(level, maps) + _HARMLESS, missing + _HARMLESS, 1 / (sharpness + 1e-20)]).T
    return (faults <= _WORSE * nanmedian(faults)).all(1)


def _misfits(level: Level, maps: ndarray) -> ndarray:
    """Each frame's own part of 1 - r², where r is its correlation with a typical other, whatever their gains."""
    to_level = np.linalg.inv(maps @ level.to_frame) @ level.to_frame
    seen = warped(np.where(level.weights > 0, level.values, np.nan), to_level, level.shape).reshape(len(maps), -1)
    known = np.isfinite(seen)
    values = np.where(known, seen, 0)
    ones, step = known.astype(np.float32), -(-len(seen) // _WITNESSES)
    values -= values.sum(1, keepdims=True) / np.maximum(ones.sum(1, keepdims=True), 1) * ones  # or float32 would not do
    powers = np.concatenate([ones, values, values * values])
    # Over the pixels that both of a pair show, means[p, q] is of a witness's p-th power times a frame's q-th.
    sums = (powers.reshape(3, len(seen), -1)[:, ::step] @ powers.T).reshape(3, -1, 3, len(seen)).astype(float)
    means = sums.swapaxes(1, 2) / (sums[0, :, 0] + 1e-9)
    variances = (means[2, 0] - means[1, 0] ** 2) * (means[0, 2] - means[0, 1] ** 2)
    pairs = nanmedian(1 - (means[1, 1] - means[1, 0] * means[0, 1]) ** 2 / (np.abs(variances) + 1e-30))
    return np.maximum(pairs - quantile(pairs) / 2, 0)
