"""Frames that their map or sky coordinates put far apart. Those are the first guess, and the pixels refine it.

The frames are registered as resampled onto the reference's grid, and then merged as they were recorded.
"""

from dataclasses import replace

import numpy as np
from numpy import ndarray

from fastsr.errors import InputError
from fastsr.estimate.probing import read_stored
from fastsr.io import Frames
from fastsr.io.georeference import stated_motion
from fastsr.io.pixels import Lazy
from fastsr.model.filters import TENT, averaged, inpainted
from fastsr.model.geometry import Warp, pixel_positions, project, shifting
from fastsr.pipeline.placement import place_frames
from fastsr.scene.request import Request, anchor

_FAR = 1 / 8  # of the shorter side. Nearer frames are found without a guess, which may be wrong
_SPLINE_REACH = 6  # pixels


def with_stated_placement(request: Request) -> Request:
    """With the motion known, if the frames need their coordinates; else as it is."""
    if not isinstance(request.motion, str):
        return request
    frames, reference = request.frames, anchor(len(request.frames), request.reference, request.motion)
    guess, size = stated_motion(frames, reference), np.array(frames.size_of(reference))
    corners = np.array([[0, 0], [0, 1], [1, 0], [1, 1]]) * size
    if not frames.sizes and (guess is None or np.abs(project(guess, corners) - corners).max() < _FAR * size.min()):
        return request
    if guess is None:
        raise InputError("frames: their sizes differ and their coordinates do not agree; reproject them onto one grid")
    # Frames that are only shifted then need no interpolation.
    middle = project(np.linalg.inv(guess), size[None] // 2)[:, 0]
    guess = guess @ shifting(middle - middle.round())

    model = "affine" if request.motion in ("auto", "flow") else request.motion
    views = _Views(request, guess, reference)
    found = place_frames(
        Request.checked(views, request.grid.scale, reference=reference, motion=model, roi=request.region)
    )
    lost = np.flatnonzero(np.isnan(found[:, 0, 0])).tolist()
    found[lost] = np.eye(3)
    maps, dropped = found @ guess, dict.fromkeys(lost, "blank, a duplicate, or not found where its coordinates put it")
    return replace(request, motion=Warp(maps / maps[:, 2:, 2:]), dropped=dropped, is_placed=True)


class _Views(Frames):
    """Each frame's luma on the reference's grid, and NaN where it has none."""

    def __init__(self, request: Request, maps: ndarray, reference: int) -> None:
        frames = request.frames
        super().__init__((len(frames), *frames.size_of(reference), 1), np.dtype(np.float32), False, "frames")
        self._request, self._inverses = request, np.linalg.inv(maps)

    def _window(self, k: int, rows: slice, cols: slice) -> ndarray:
        return Lazy(self.shape[1:], self.dtype, lambda *window: self._resampled(k, *window)[..., None])[rows, cols]

    def _resampled(self, k: int, rows: slice, cols: slice) -> ndarray:
        from scipy.ndimage import map_coordinates

        shape, size = (rows.stop - rows.start, cols.stop - cols.start), self._request.frames.size_of(k)
        places = project(self._inverses[k], pixel_positions(shape) + np.array([rows.start, cols.start])).round(3)
        low, high = np.clip([places.min(0) - _SPLINE_REACH, places.max(0) + _SPLINE_REACH], 0, size).astype(int)
        if (high <= low).any():
            return np.full(shape, np.nan, np.float32)
        luma = read_stored(self._request, [k], *map(slice, low, high)).mean(3).astype(np.float32)
        known = np.isfinite(luma)
        values, weights = np.where(known, luma, 0), known.astype(np.float32)
        if self._request.cfa:
            values = averaged(values, weights, TENT)[0]
        places, order = (places - low).T.reshape(2, *shape), 3 if (places % 1).any() else 0
        view = map_coordinates(inpainted(values, weights, 0.02)[0], places, order=order, mode="nearest")
        return np.where(map_coordinates(weights[0], places, order=min(order, 1)) > 0.99, view, np.float32(np.nan))
