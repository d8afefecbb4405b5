"""One way up for a burst whose orientation tags differ, as when a camera points at the ground or the sky."""

from dataclasses import replace

import numpy as np

from fastsr.io.metadata import Opacity
from fastsr.io.pixels import ALL, Frame, upright

_THUMBNAIL = 16  # blocks a side


def turned(pixels: np.ndarray, own: int, wanted: int) -> np.ndarray:
    """Pixels that were put upright by their `own` orientation, as the `wanted` one would have put them."""
    return upright(upright(pixels, {6: 8, 8: 6}.get(own, own)), wanted)


def turned_like(first: Frame, frame: Frame) -> Frame:
    """The frame under its own tag or under the first's, whichever makes it more like the first."""
    own, wanted = frame.meta.orientation, first.meta.orientation
    if own == wanted:
        return frame
    ours, theirs = frame.pixels[ALL, ALL], first.pixels[ALL, ALL]
    pixels = turned(ours, own, wanted)
    if _likeness(pixels, theirs) < _likeness(ours, theirs) or pixels.shape[:2] != theirs.shape[:2]:
        return frame
    meta = replace(frame.meta, orientation=wanted, pixel_size=first.meta.pixel_size, aspect=first.meta.aspect)
    if meta.cfa:
        sites = np.tile(np.reshape(list(meta.cfa), (2, 2)), (2, 2))[: 2 + ours.shape[0] % 2, : 2 + ours.shape[1] % 2]
        meta = replace(meta, cfa="".join(turned(sites, own, wanted)[:2, :2].flat))
    if opacity := meta.opacity:
        meta = replace(meta, opacity=Opacity(turned(opacity.values[ALL, ALL], own, wanted), opacity.is_band))
    return Frame(pixels, meta, frame.label)


def _likeness(a: np.ndarray, b: np.ndarray) -> float:
    """The covariance of their thumbnails."""
    if a.shape[:2] != b.shape[:2]:
        return -np.inf
    return float(np.vdot(_thumbnail(a), _thumbnail(b)))


def _thumbnail(pixels: np.ndarray) -> np.ndarray:
    rows, cols = (min(size, _THUMBNAIL) for size in pixels.shape[:2])
    height, width = pixels.shape[0] // rows, pixels.shape[1] // cols
    blocks = np.asarray(pixels)[: rows * height, : cols * width].reshape(rows, height, cols, width, -1)
    means = np.nan_to_num(blocks.mean((1, 3, 4), float))
    return means - means.mean()
