"""A clip as an output: its refusals, and what it takes from its source. PyAV is imported when it is needed."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import chain, repeat
from pathlib import Path

import numpy as np

from fastsr.errors import InputError
from fastsr.io.commit import PathLike, as_path, check_target, replacing
from fastsr.io.depth import display_range
from fastsr.io.formats import reading
from fastsr.io.metadata import Metadata, Opacity
from fastsr.io.picture_folder import check_folder, names_a_folder, write_folder
from fastsr.io.sources import Source, input_files, open_frames, stream_frames, stream_metadata, video_file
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
    """The refusals of `check_output`, for a clip made from the source `like`."""
    from fastsr.io.video.encoders import candidates

    inputs = (*input_files(like), *inputs)
    if names_a_folder(path):
        check_folder(as_path(path), inputs, overwrite, codec, crf)
    else:
        candidates(as_path(path), codec, crf)
        check_target(as_path(path), inputs, overwrite)


def write_video(
    path: PathLike,
    frames: Iterable[np.ndarray],
    like: Source = None,
    span: slice | None = None,
    *,
    scale: float | tuple[float, float] = 1,
    roi: tuple[int, int, int, int] | None = None,
    codec: str | None = None,
    crf: int | None = None,
    overwrite: bool = True,
) -> str | None:
    """Write frames that enlarge `span` and `roi` of `like` by `scale`, as a video file or a folder of pictures.

    The source gives their timing, transparency, tags and other tracks. Returns a note that names what was not kept.
    """
    from fastsr.io.video import footage, tracks, writer
    from fastsr.io.video.encoders import candidates

    check_video_output(path, like, overwrite=overwrite, codec=codec, crf=crf)
    is_folder, path, frames, span = names_a_folder(path), as_path(path), iter(frames), span or slice(None)
    source, factors = video_file(like), np.broadcast_to(scale, 2).tolist()
    with reading(source or path):
        clip = footage.of_video(source, span) if source else None
    first = next(frames, None)
    if first is None:
        raise InputError(f"{path}: there are no frames to write; give at least one")
    frames = _alike(path, first, frames)
    levels = (0, 255 if clip.depth <= 8 else 65535) if clip else _clip_range(first, like, span)
    metas = chain(stream_metadata(like, span), repeat(Metadata()))
    enlarged = (_enlarged(meta, (factors[0], factors[1]), roi, first.shape) for meta in metas)
    if is_folder:
        note = write_folder(path, zip(frames, enlarged, strict=False), levels, codec, overwrite)
        return _note(note, ["the timing", *tracks.names(source)] if source else [])
    if math.prod(first.shape[2:]) not in (1, 3):
        raise InputError(f"{path}: video cannot hold {first.shape[2]} channels; give grey or RGB frames, or a folder")
    if clip is None:
        opening = next(stream_metadata(like, span), Metadata())
        clip = footage.of_pictures(8 * first.dtype.itemsize, animation_times(like, span), opening)
    is_transparent = clip.may_be_transparent and any(map(_is_transparent, stream_metadata(like, span)))
    pictures = zip(frames, (meta.opacity for meta in enlarged) if is_transparent else repeat(None), strict=False)
    clip = clip.scaled(*factors)._replace(may_be_transparent=is_transparent)
    with replacing(path, overwrite) as draft, writer.refusing(path):
        depth, lost = writer.write(draft, pictures, first.shape, levels, clip, candidates(path, codec, crf), crf)
    shallow = f"the video holds {depth}-bit integers, so the {first.dtype.name} values are scaled to fit"
    return _note(shallow if depth < clip.depth else None, lost)


def _note(shallow: str | None, lost: list[str]) -> str | None:
    return "; ".join(filter(None, [shallow, f"the output leaves out {', '.join(lost)}" if lost else None])) or None


def _alike(path: Path, first: np.ndarray, rest: Iterator[np.ndarray]) -> Iterator[np.ndarray]:
    for pixels in chain([first], rest):
        if pixels.shape != first.shape:
            raise InputError(f"{path.name}: frames of {first.shape} and {pixels.shape}; give frames of one size")
        yield pixels


def _is_transparent(meta: Metadata) -> bool:
    return bool(meta.opacity and meta.opacity.is_band and not meta.opacity.is_opaque())


def _enlarged(
    meta: Metadata, scale: tuple[float, float], roi: tuple[int, int, int, int] | None, shape: tuple[int, ...]
) -> Metadata:
    """Of an output frame, which is as transparent as the frame whose view it shows."""
    top, left, height, width = map(int, roi) if roi else (0, 0, None, None)
    enlarged = meta.rescaled(scale, (top, left))
    if not meta.opacity:
        return enlarged
    from PIL import Image

    alpha = meta.opacity.values[top : height and top + height, left : width and left + width][..., 0]
    values = Image.fromarray(alpha).resize((shape[1], shape[0]), Image.Resampling.BILINEAR)
    return replace(enlarged, opacity=Opacity(np.asarray(values)[..., None], meta.opacity.is_band))


def _clip_range(first: np.ndarray, like: Source, span: slice | None) -> tuple[float, float]:
    """One black and one white for the whole clip, so that it neither flickers nor burns out after a dark start."""
    if like is None or first.dtype == np.uint8:
        return display_range(first)
    if levels := open_frames(like, slice(1)).meta.rescaled((1, 1)).levels:
        return levels
    values = (np.ma.masked_invalid(frame).compressed() for frame in stream_frames(like, span))
    return display_range(np.array([(found.min(), found.max()) for found in values if found.size]))
