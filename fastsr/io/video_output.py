"""A video as an output: its refusals, and what it takes from its source. PyAV is imported when one is written."""

import math
from collections.abc import Iterable, Iterator
from fractions import Fraction
from pathlib import Path

import numpy as np

from fastsr.errors import InputError
from fastsr.io.commit import PathLike, as_path, check_target, replacing
from fastsr.io.depth import display_range
from fastsr.io.formats import reading
from fastsr.io.sources import Source, input_files, open_frames, stream_frames, video_file
from fastsr.io.timing import animation_times


def check_video_output(
    path: PathLike,
    like: Source = None,
    *,
    inputs: Iterable[PathLike] = (),
    overwrite: bool = False,
    codec: str | None = None,
    crf: int | None = None,
) -> None:
    """The refusals of `check_output`, for a video made from the source `like`."""
    from fastsr.io.video.encoders import CONTAINERS, candidates

    path = as_path(path)
    if path.suffix.lower() not in CONTAINERS:
        raise InputError(f"{path}: cannot write a video as '{path.suffix}'; use one of {' '.join(CONTAINERS)}")
    candidates(path, codec, crf)
    check_target(path, (*input_files(like), *inputs), overwrite)


def write_video(
    path: PathLike,
    frames: Iterable[np.ndarray],
    like: Source = None,
    span: slice | None = None,
    *,
    scale: tuple[float, float] = (1, 1),
    codec: str | None = None,
    crf: int | None = None,
) -> str | None:
    """Encode frames that enlarge `span` of `like` by `scale`. The source gives their timing, tags and other tracks.

    Returns a note that names what the format could not keep.
    """
    from fastsr.io.video import footage, writer
    from fastsr.io.video.encoders import candidates

    path, frames, span = as_path(path), iter(frames), span or slice(None)
    check_video_output(path, like, overwrite=True, codec=codec, crf=crf)
    source = video_file(like)
    with reading(source or path):
        clip = footage.of_video(source, span) if source else None
    first = next(frames, None)
    if first is None:
        raise InputError(f"{path}: there are no frames to write; give at least one")
    if math.prod(first.shape[2:]) not in (1, 3):
        raise InputError(f"{path}: video cannot hold {first.shape[2]} channels; give grey or RGB frames")
    levels = (0, 255 if clip.depth <= 8 else 65535) if clip else _clip_range(first, like, span)
    clip = clip or footage.of_pictures(8 * first.dtype.itemsize, animation_times(like, span))
    if not source and input_files(like):
        clip = footage.stating(clip, open_frames(like, slice(1)).meta)
    if clip.pixel_aspect:  # the picture keeps its shape under an uneven scale
        clip = clip._replace(pixel_aspect=(clip.pixel_aspect * Fraction(scale[0] / scale[1])).limit_denominator(10_000))
    with replacing(path) as draft, writer.refusing(path):
        rest = _alike(path, first, frames)
        depth, lost = writer.write(
            draft, first, rest, None, levels, clip, source, span, candidates(path, codec, crf), crf
        )
    notes = {
        f"the video holds {depth}-bit integers, so the {first.dtype.name} values are scaled to fit": depth < clip.depth,
        f"the output leaves out {', '.join(lost)}": lost,
    }
    return "; ".join(filter(notes.get, notes)) or None


def _alike(path: Path, first: np.ndarray, rest: Iterator[np.ndarray]) -> Iterator[np.ndarray]:
    for pixels in rest:
        if pixels.shape != first.shape:
            raise InputError(f"{path.name}: frames of {first.shape} and {pixels.shape}; give frames of one size")
        yield pixels


def _clip_range(first: np.ndarray, like: Source, span: slice | None) -> tuple[float, float]:
    """One black and one white for the whole clip, so that it neither flickers nor burns out after a dark start."""
    if like is None or first.dtype == np.uint8:
        return display_range(first)
    if levels := open_frames(like, slice(1)).meta.rescaled((1, 1)).levels:
        return levels
    values = (np.ma.masked_invalid(frame).compressed() for frame in stream_frames(like, span))
    return display_range(np.array([(found.min(), found.max()) for found in values if found.size]))
