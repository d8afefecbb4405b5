"""The output's transparency: each pixel is as opaque as the most opaque frame that shows it."""

from collections.abc import Sequence
from itertools import product

import numpy as np
from numpy import ndarray

from fastsr.io import Frames
from fastsr.io.metadata import OPAQUE, Opacity
from fastsr.io.pixels import Lazy
from fastsr.model.geometry import project

_BLOCK = 256  # small, so that most blocks are clear or opaque all over and need no interpolation


def merged_opacity(frames: Frames, used: Sequence[int], maps: ndarray, shape: tuple[int, int]) -> Opacity | None:
    """`maps` lead from the `used` frames, the reference first, to the output's pixels. None if all is opaque."""
    reference = frames.metadata(used[0]).opacity
    if reference is None:
        return None
    layers = [
        (frames.metadata(k).opacity, inverse, frames.size_of(k))
        for k, inverse in zip(used, np.linalg.inv(maps), strict=True)
    ]

    def window(rows: slice, cols: slice) -> ndarray:
        alpha = np.zeros((rows.stop - rows.start, cols.stop - cols.start), np.uint8)
        for top, left in product(range(0, alpha.shape[0], _BLOCK), range(0, alpha.shape[1], _BLOCK)):
            block, corner = alpha[top : top + _BLOCK, left : left + _BLOCK], (rows.start + top, cols.start + left)
            for layer in layers:
                _cover(block, np.array(corner), *layer)
                if block.min() == OPAQUE:
                    break
        return alpha[..., None]

    merged = Opacity(Lazy((*shape, 1), np.dtype(np.uint8), window), reference.is_band)
    return None if merged.is_opaque() else merged


def _cover(block: ndarray, corner: ndarray, opacity: Opacity | None, inverse: ndarray, size: tuple[int, int]) -> None:
    """Raise a block of the output to one frame's opacity, where that frame reaches."""
    ends = project(inverse, corner + np.array([[0, 0], [0, 1], [1, 0], [1, 1]]) * (np.array(block.shape) - 1))
    edge = np.array(size) - 0.5
    low, high = (np.clip(end, 0, np.array(size) - 1).astype(int) for end in (ends.min(0), ends.max(0) + 1))
    window = slice(low[0], high[0] + 1), slice(low[1], high[1] + 1)
    values = opacity.values[window][..., 0] if opacity else np.full((1, 1), OPAQUE, np.uint8)
    if values.max() <= block.min():
        return
    if values.min() == OPAQUE and ((ends >= -0.5) & (ends <= edge)).all():
        block[:] = OPAQUE
        return
    from scipy import ndimage

    points = project(inverse, corner + np.indices(block.shape).reshape(2, -1).T)
    shown = ndimage.map_coordinates(values, (points - low).T, order=1, mode="nearest")
    np.maximum(block, (shown * ((points >= -0.5) & (points <= edge)).all(1)).reshape(block.shape), out=block)
