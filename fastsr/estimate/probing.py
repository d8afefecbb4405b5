"""Looking at the frames' stored values, before anything is known of them."""

import numpy as np
from numpy import ndarray

from fastsr.scene.request import Request

_LEAST = 128  # pixels a side


def probed_window(request: Request, most: tuple[int, int]) -> tuple[slice, slice]:
    """Rows and columns around the middle of the region."""
    (top, left, height, width), frame = request.region, request.frames.shape[1:3]
    return (
        _around(top + height // 2, min(height, most[0]), frame[0]),
        _around(left + width // 2, min(width, most[1]), frame[1]),
    )


def _around(middle: int, size: int, frame: int) -> slice:
    """Within the frame, but for its border, where sensors and codecs leave lines of their own."""
    border = min(frame // 32, 8)
    size = min(max(size, _LEAST), frame - 2 * border)
    start = min(max(middle - size // 2, border), frame - border - size)
    return slice(start, start + size)


def read_stored(
    request: Request, frames: range | list[int], rows: slice, cols: slice, channels: int | slice = np.s_[:]
) -> ndarray:
    """Stored values as floats, and NaN where they are invalid."""
    blocks = [request.frames.read(k, rows, cols)[..., channels] for k in frames]
    values = np.array(blocks, np.result_type(request.frames.dtype, np.float32))
    for k, block, own in zip(frames, blocks, values, strict=True):
        if type(block) is not ndarray:
            own[np.ma.getmaskarray(block)] = np.nan
        if request.mask is not None:
            own[request.mask_of(k, rows, cols) == 0] = np.nan
    return values
