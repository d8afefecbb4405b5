"""Which type can hold the merged values of some frames. A region is (top, left, height, width)."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from fastsr.errors import InputError
from fastsr.io.frames import Frames

Region = tuple[int, int, int, int]

_PATCH, _PATCHES, _BLOCK = 128, 4, 8  # pixels a side of a sample, their number, and of the blocks that are averaged
_LOSS = 0.05  # of the light, that rounding may move
_OVERSHOOT = 0.1  # of the range of floats, which noise and sharpening carry past black and white
_STRIP = 1 << 20  # pixels read at once


def default_dtype(frames: Frames, region: Region) -> np.dtype:
    """The frames' own, unless they count so few photons that rounding their mean would lose the light."""
    if frames.meta.development:
        return np.dtype(np.uint16)
    is_counted = frames.dtype.kind != "f" and min(region[2:]) >= _BLOCK
    return np.dtype(np.float32) if is_counted and _are_few_photons(frames, region) else frames.dtype


def _are_few_photons(frames: Frames, region: Region) -> bool:
    patches = list(_patches(frames, region))
    values = np.concatenate(
        [patch if type(patch) is np.ndarray else np.ma.compressed(patch) for patch in patches], None
    )
    values = values.astype(np.float32)
    if not values.size:
        return False
    # A camera may add an offset to its counts. The pixels that caught nothing then pile up on it.
    is_piled_up = np.count_nonzero(values == values.min()) > 0.1 * values.size
    black = values.min() if is_piled_up else (frames.meta.levels or (0,))[0]
    light = np.abs(values - black).mean()
    if _LOSS * light > 0.5:  # more than any rounding
        return False
    counts = np.ma.stack(patches).astype(np.float32)
    count, height, width, channels = counts.shape
    means = counts.reshape(count, height // _BLOCK, _BLOCK, width // _BLOCK, _BLOCK, channels).mean((2, 4))
    loss = np.abs(means - means.round()).mean()
    # Shot noise has the variance of its mean, while a picture that is merely dim, as in a fade, is smooth.
    variance = np.mean(np.diff(counts, axis=2) ** 2) / 2
    return bool(loss > _LOSS * light and variance > light / 4)


def _patches(frames: Frames, region: Region) -> Iterator[np.ndarray]:
    """Along the region's diagonal, and through the burst."""
    top, left, height, width = region
    rows, cols = (min(size, _PATCH) // _BLOCK * _BLOCK for size in (height, width))
    for n in range(1, 2 * _PATCHES, 2):
        k, row, col = (n * room // (2 * _PATCHES) for room in (len(frames), height - rows, width - cols))
        yield frames.read(k, slice(top + row, top + row + rows), slice(left + col, left + col + cols))


def checked_dtype(wanted: Any, frames: Frames, region: Region) -> np.dtype:
    """The type that was asked for, unless it cannot hold the frames' values."""
    try:
        dtype = np.dtype(wanted).newbyteorder("=")
    except (TypeError, ValueError):
        dtype = np.dtype(object)
    if dtype.kind not in "uif" or dtype.itemsize > 8:
        raise InputError(f"dtype: {wanted!r} is not a type of pixel; give one such as 'float32' or 'uint16'")
    own = frames.dtype
    if dtype.kind != "f" and own.kind != "f" and dtype.itemsize < own.itemsize:
        raise InputError(f"dtype: {dtype} would clip the frames' {own} values; give {own} or float32")
    if frames.meta.development:
        _check_holds(dtype, np.array(frames.meta.rescaled((1, 1)).levels, own))
    elif not np.can_cast(own, dtype):
        _check_holds(dtype, np.array([end for strip in _strips(frames, region) for end in _extremes(strip)], own))
    return dtype


def checked_stream(dtype: np.dtype, seen: Iterable[np.ndarray], rest: Iterator[np.ndarray]) -> Iterator[np.ndarray]:
    """The rest of a clip, for as long as `dtype` can hold all its values so far."""
    ends = [end for pixels in seen for end in _extremes(pixels)]
    for pixels in rest:
        if not np.can_cast(pixels.dtype, dtype):
            values = np.array(ends + _extremes(pixels), pixels.dtype)
            _check_holds(dtype, values)
            ends = _extremes(values)
        yield pixels


def _check_holds(dtype: np.dtype, values: np.ndarray) -> None:
    """Refuse a type that would clip these values, or round them all away."""
    if not values.size:
        return
    low, high = float(values.min()), float(values.max())
    peak, slack = max(-low, high), _OVERSHOOT * (high - low) * (values.dtype.kind == "f")
    if dtype.kind == "f":
        fits = peak == 0 or float(np.finfo(dtype).smallest_normal) <= peak <= float(np.finfo(dtype).max)
    else:
        are_fractions = 0 < peak < 2 and values.dtype.kind == "f"
        fits = np.iinfo(dtype).min - slack <= low and high <= np.iinfo(dtype).max + slack and not are_fractions
    if not fits:
        raise InputError(
            f"dtype: {dtype} cannot hold the frames' values, which run from {low:.6g} to {high:.6g}; "
            f"give {np.result_type(values.dtype, np.float32)}, or leave it out"
        )


def _strips(frames: Frames, region: Region) -> Iterator[np.ndarray]:
    """Of the first, the middle and the last frame, since all show one scene."""
    top, left, height, width = region
    step = max(_STRIP // width, 1)
    for k in {0, len(frames) // 2, len(frames) - 1}:
        for row in range(top, top + height, step):
            yield frames.read(k, slice(row, min(row + step, top + height)), slice(left, left + width))


def _extremes(pixels: np.ndarray) -> list[Any]:
    """The least and the greatest valid value, if there is one."""
    values = np.ma.compressed(pixels)
    values = values[np.isfinite(values)]
    return [values.min(), values.max()] if values.size else []
