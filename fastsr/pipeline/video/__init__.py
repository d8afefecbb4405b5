"""The same solve over time: every few frames get a full still, and those between are made from them."""

import math
from collections.abc import Iterator
from numbers import Integral
from typing import Any

from numpy import ndarray

from fastsr import limits
from fastsr.errors import InputError
from fastsr.io import Source
from fastsr.methods.registry import method_for
from fastsr.pipeline.tiles.canvas import output_dtype, output_shape
from fastsr.pipeline.tiles.progress import Progress, reporting
from fastsr.pipeline.video.clip import Clip
from fastsr.pipeline.video.sequence import Sequence

_COPIES = 5  # of an output frame as floats, held at once


def super_resolve_video(
    frames: Source,
    scale: float | tuple[float, float] = 2,
    *,
    method: Any = "auto",
    window: int | None = None,
    motion: Any = "auto",
    psf: Any = None,
    noise: float | None = None,
    levels: tuple[float, float] | None = None,
    transfer: str = "auto",
    strength: float = 1,
    mask: Any = None,
    cfa: str | None = None,
    roi: tuple[int, int, int, int] | None = None,
    span: slice | None = None,
    dtype: Any = None,
    progress: Progress = False,
) -> Iterator[ndarray]:
    """Yield one sharper, larger picture for each frame of a clip, in memory that does not grow with its length.

    The keywords are those of `super_resolve`, but for these:

    Args:
        frames: Also any iterator of pictures, which is read only a window ahead.
        window: How many frames around each one are merged. Default: 13, or 17 from a scale of 4.
        motion: A model's name, or known (N, 2) shifts or (N, 3, 3) matrices toward any one view.
        roi: The same rectangle of every frame.
        progress: True for a bar, or a function of (frames done, frames in all). An iterator's total is 0.

    Raises:
        InputError: At the call if an argument makes no sense; later if a frame cannot be read.
    """
    if window is not None and (not isinstance(window, Integral) or window < 1):
        raise InputError(f"window: {window!r} makes no sense; give a number of frames, 1 or more")
    solver = method_for(method)
    keywords = {"motion": motion, "psf": psf, "noise": noise, "levels": levels, "strength": strength}
    clip = Clip(frames, span, scale, keywords | {"mask": mask, "cfa": cfa, "roi": roi, "transfer": transfer})
    limits.check_frame_count("frames", clip.reaches(0) + 1)
    first = clip.request(range(1), 0)
    window = int(window or (13 if max(first.grid.scale) < 4 else 17))
    planes = (*first.grid.shape, first.channels)
    limits.check_memory(4 * _COPIES * math.prod(planes), "each frame", "pick a region with roi, or a smaller scale")
    sequence = Sequence(clip, solver, window, output_dtype(first, dtype), planes)
    if dtype is not None:
        clip.hold_to(sequence.dtype)

    def pictures() -> Iterator[ndarray]:
        with reporting(progress, clip.length, "frame") as advance:
            for pixels in sequence:
                advance()
                yield pixels.reshape(shape)

    shape = output_shape(first)
    return pictures()
