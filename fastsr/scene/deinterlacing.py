"""Frames woven from two fields of different times, read as their even field."""

import numpy as np
from numpy import ndarray

from fastsr.io import Frames
from fastsr.model.convolution import smooth
from fastsr.model.filters import BINOMIAL, dilated

_CHANGE = 8  # noise variances, of which a still scene's difference holds 2


def deinterlace(window: ndarray, frames: Frames, k: int, rows: slice, cols: slice, noise: float | None) -> None:
    """A (C, h, w) window of frame k, in place.

    Given the `noise`, odd rows are interpolated where something moves. Without, the whole view moves: they are
    missing, and the other frames fill them in.
    """
    odd = np.s_[1 - rows.start % 2 :: 2]
    if noise is None:
        window[:, odd] = np.nan
        return
    padded = np.pad(window, ((0, 0), (1, 1), (0, 0)), "reflect")
    between = (padded[:, :-2][:, odd] + padded[:, 2:][:, odd]) / 2
    np.copyto(window[:, odd], between, where=moving(frames, k, rows, cols, noise)[odd])


def moving(frames: Frames, k: int, rows: slice, cols: slice, noise: float) -> ndarray:
    """(h, w): where frame k differs from the one before or after it by more than noise."""
    before, own, after = (
        np.asarray(frames.read(j, rows, cols))[..., frames.shape[3] // 2].astype(np.result_type(frames.dtype, "f"))
        for j in (max(k - 1, 0), k, min(k + 1, len(frames) - 1))
    )
    changes = smooth(np.fmin(np.square((np.stack([before, after]) - own) / noise), 1e6, dtype=np.float32), BINOMIAL)
    return dilated(changes.max(0, keepdims=True), 2)[0] > _CHANGE
