"""A video as an output: its refusals, and its black and white. PyAV is imported only when one is written."""

import math
from collections.abc import Iterable

import numpy as np

from fastsr.errors import InputError
from fastsr.io.depth import display_range
from fastsr.io.output import PathLike, as_path, check_target, replacing
from fastsr.io.sources import Source, input_files, open_frames, stream_frames, video_file


def check_video_output(
    path: PathLike, like: Source = None, *, inputs: Iterable[PathLike] = (), overwrite: bool = False
) -> None:
    """The refusals of `check_output`, for a video made from the source `like`."""
    from fastsr.io.video_writer import ENCODERS

    path = as_path(path)
    if path.suffix.lower() not in ENCODERS:
        raise InputError(f"{path}: cannot write a video as '{path.suffix}'; use one of {' '.join(ENCODERS)}")
    check_target(path, (*input_files(like), *inputs), overwrite)


def write_video(
    path: PathLike, frames: Iterable[np.ndarray], like: Source = None, span: slice | None = None
) -> str | None:
    """Encode frames made from `span` of `like`. A video source gives its timing, depth, colour tags and sound.

    Returns a note if the format is too shallow for the data.
    """
    from fastsr.io import video_writer

    path, frames = as_path(path), iter(frames)
    check_video_output(path, like, overwrite=True)
    first = next(frames, None)
    if first is None:
        raise InputError(f"{path}: there are no frames to write; give at least one")
    if math.prod(first.shape[2:]) not in (1, 3):
        raise InputError(f"{path}: video cannot hold {first.shape[2]} channels; give grey or RGB frames")
    source = video_file(like)
    levels = None if source else _clip_range(first, like, span)
    with replacing(path) as draft, video_writer.refusing(path):
        return video_writer.write(draft, first, frames, source, span or slice(None), levels)


def _clip_range(first: np.ndarray, like: Source, span: slice | None) -> tuple[float, float]:
    """One black and one white for the whole clip, so that it neither flickers nor burns out after a dark start."""
    if like is None or first.dtype == np.uint8:
        return display_range(first)
    if levels := open_frames(like, slice(1)).meta.rescaled((1, 1)).levels:
        return levels
    values = (np.ma.masked_invalid(frame).compressed() for frame in stream_frames(like, span))
    return display_range(np.array([(found.min(), found.max()) for found in values if found.size]))
