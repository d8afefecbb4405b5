"""Which frames are fit to be the reference: typical, clear and whole."""

import numpy as np
from numpy import ndarray

from fastsr.estimate.pyramid import Level
from fastsr.estimate.ranks import nanmedian
from fastsr.model.filters import warped
from fastsr.model.geometry import Grid, project

_WORSE = 3  # times the median frame's fault
_HARMLESS = 0.02  # of the picture's variance or area
_WITNESSES = 15  # frames, at most, whose median is the typical picture


def sound_frames(level: Level, maps: ndarray, sharpness: ndarray, view: Grid) -> ndarray:
    """Those with no fault that is several times the median frame's.

    The faults are the misfit to the frames' median, which shows cloud and glare; the lack of sharpness, which shows
    blur and haze; and the share of the usual view that is masked or out of the frame.
    """
    centres, areas = project(maps, view.corners.mean(0)[None])[:, 0], level.weights.mean((1, 2))
    astray = np.abs(centres - nanmedian(centres)) / np.maximum(view.corners[3] - view.corners[0], level.shape)
    missing = 1 - areas / areas.max() + astray.sum(1)
    faults = np.array([_misfits(level, maps) + _HARMLESS, missing + _HARMLESS, 1 / (sharpness + 1e-20)]).T
    return (faults <= _WORSE * nanmedian(faults)).all(1)


def _misfits(level: Level, maps: ndarray) -> ndarray:
    """1 - r², where r is a frame's correlation with the median of them all. No gain or offset changes it."""
    to_level = np.linalg.inv(maps @ level.to_frame) @ level.to_frame
    seen = warped(np.where(level.weights > 0, level.values, np.nan), to_level, level.shape).reshape(len(maps), -1)
    known = np.isfinite(seen)
    witnesses = np.where(known, _standardised(seen, known), np.nan)[:: -(-len(seen) // _WITNESSES)]
    typical = nanmedian(witnesses)
    known &= np.isfinite(typical)
    products = np.einsum("np,np->n", _standardised(seen, known), _standardised(typical, known))
    return 1 - np.square(products / np.maximum(known.sum(1), 1))


def _standardised(rows: ndarray, known: ndarray) -> ndarray:
    """Of mean 0 and variance 1 where `known`, and 0 elsewhere."""
    rows, counts = np.where(known, rows, 0), np.maximum(known.sum(1, np.float32, keepdims=True), 1)
    rows = (rows - rows.sum(1, keepdims=True) / counts) * known
    return rows / np.sqrt(np.einsum("np,np->n", rows, rows)[:, None] / counts + 1e-30)
