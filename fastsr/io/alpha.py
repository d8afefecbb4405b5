"""Transparency: taken off a frame's channels when it is read, and put back when the image is written."""

from dataclasses import replace

import numpy as np

from fastsr.io.metadata import OPAQUE, Metadata, Opacity
from fastsr.io.pixels import ALL, Frame, Lazy, Pixels, masked, pointwise


def split_alpha(frame: Frame, band: int = -1, is_premultiplied: bool = False) -> Frame:
    """The frame without its alpha band, masked where that is zero."""
    dtype = frame.pixels.dtype
    full = 1 if dtype.kind == "f" else frame.meta.levels[1] if frame.meta.levels else np.iinfo(dtype).max

    def colours(block: np.ndarray) -> np.ndarray:
        values, alpha = np.delete(block, band, axis=2), block[..., [band]]
        if is_premultiplied:
            values = values * (full / np.where(alpha == 0, full, alpha))
            values = (values if dtype.kind == "f" else np.rint(values).clip(max=full)).astype(dtype)
        return masked(values, alpha == 0)

    def opacity(block: np.ndarray) -> np.ndarray:
        return np.rint(block[..., [band]] * np.float32(OPAQUE / full)).clip(0, OPAQUE).astype(np.uint8)

    alpha = Opacity(pointwise(frame.pixels, opacity), is_band=True)
    is_needed = isinstance(frame.pixels, Lazy) or not alpha.is_opaque()
    meta = replace(frame.meta, opacity=alpha) if is_needed else frame.meta
    return frame._replace(pixels=pointwise(frame.pixels, colours), meta=meta)


def with_mask(frame: Frame, valid: Pixels) -> Frame:
    """The frame masked where (h, w, 1) `valid` is zero, which stays so in outputs that can hold a mask."""
    pixels = frame.pixels
    if isinstance(pixels, np.ndarray):
        shown: Pixels = masked(pixels, valid[ALL, ALL] == 0)
    else:
        shown = Lazy(pixels.shape, pixels.dtype, lambda *window: masked(pixels[window], valid[window] == 0))
    return frame._replace(pixels=shown, meta=replace(frame.meta, opacity=mask_opacity(valid)))


def mask_opacity(valid: Pixels) -> Opacity:
    return Opacity(pointwise(valid, lambda block: (block != 0) * np.uint8(OPAQUE)), is_band=False)


def opacity_of(shape: tuple[int, ...], meta: Metadata) -> Opacity | None:
    """The metadata's, if it is that of an image of this shape."""
    return meta.opacity if meta.opacity and meta.opacity.values.shape[:2] == shape[:2] else None


def join_alpha(image: np.ndarray, alpha: np.ndarray) -> np.ndarray:
    """With a window of an `Opacity` as its last channel, in the image's type."""
    full = 1 if image.dtype.kind == "f" else np.iinfo(image.dtype).max
    steps = np.array([full / OPAQUE * step for step in range(OPAQUE)] + [0]).astype(image.dtype)
    steps[OPAQUE] = full
    return np.dstack([image, steps[alpha]])
