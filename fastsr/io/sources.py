"""Whatever the user passes as frames, opened for random access or streamed in order."""

import os
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import lru_cache
from itertools import chain, islice
from numbers import Integral
from pathlib import Path
from typing import Any

import numpy as np

from fastsr import limits
from fastsr.errors import InputError
from fastsr.io.axes import check_channel_axis, picture_axes
from fastsr.io.formats import NUMPY, VIDEO, ZARR, format_of, reading, true_format
from fastsr.io.frames import ArrayFrames, Frames, ListedFrames, check_alike, with_channels
from fastsr.io.georeference import is_placed
from fastsr.io.listing import input_format, is_stray, list_files
from fastsr.io.metadata import Metadata
from fastsr.io.orientation import turned_like
from fastsr.io.pixels import ALL, Frame, Lazy, Pixels, plane
from fastsr.io.stamps import Stamps, files_behind
from fastsr.io.store import Store

Source = Any  # an array-like, a path, a folder, a glob, a sequence of arrays or paths, or a Frames

_DECODING_THREADS = min(4, os.cpu_count() or 1)


def open_frames(source: Source, span: slice | None = None, channel_axis: int | None = None) -> Frames:
    """Open a burst. `span` picks frames of an array, stack or video, and files out of several."""
    check_channel_axis(channel_axis)
    source = _resolve(source)
    frames = _open(source if channel_axis is None else _as_arrays(source), checked_span(span), channel_axis)
    limits.check_frame_count("frames", len(frames))
    return frames


def stream_frames(source: Source, span: slice | None = None) -> Iterator[np.ndarray]:
    """Yield (h, w, C) frames in order, in memory that does not grow with their number."""
    source, span = _resolve(source), checked_span(span)
    if not isinstance(source, tuple):
        frames = _open(source, span)
        with Stamps(frames.paths, deep=True).unchanged():
            yield from map(frames.read, range(len(frames)))
        return
    with Stamps(source, deep=True).unchanged():
        # A colour clip may open on grey frames, so look ahead for colour. That ends at once for most colour clips.
        channels = next((frame.pixels.shape[2] for frame in _read(source, span) if frame.pixels.shape[2] > 1), 1)
        for frame in _read(source, span):
            yield with_channels(ListedFrames([frame]).read(0), channels)


def stream_metadata(source: Source, span: slice | None = None) -> Iterator[Metadata]:
    """That of each frame that `stream_frames` yields. None as a source has no frames."""
    if source is None:
        return
    source, span = _resolve(source), checked_span(span)
    if isinstance(source, tuple):
        yield from (frame.meta for frame in _read(source, span))
    else:
        frames = _open(source, span)
        yield from map(frames.metadata, range(len(frames)))


def count_frames(source: Source, span: slice | None = None) -> int:
    """How many frames `stream_frames` will yield: an estimate for videos and for folders of stacks."""
    source, span = _resolve(source), checked_span(span)
    if not isinstance(source, tuple):
        return len(_open(source, span))
    if len(source) > 1:
        return len(source[span])
    if video := video_file(source):
        with reading(video):
            return int(VIDEO.load(video).count(video, span))
    return sum(1 for _ in _read(source, span))


def input_files(source: Source) -> tuple[Path, ...]:
    """The files behind a source, without decoding them."""
    source = _resolve(() if source is None else source)
    return source if isinstance(source, tuple) else getattr(source, "paths", ())


def video_file(source: Source) -> Path | None:
    paths = input_files(source)
    return paths[0] if len(paths) == 1 and format_of(paths[0]) is VIDEO else None


class FileFrames(ListedFrames):
    """Frames from files. They pickle as their paths."""

    def __init__(self, paths: tuple[Path, ...], span: slice) -> None:
        store, frames = Store(), []
        with Stamps(paths).unchanged():
            for frame in _read(paths, span, may_be_placed=True):
                if opacity := frame.meta.opacity:
                    opacity.values = store.keep(opacity.values)
                frames.append(frame._replace(pixels=store.keep(frame.pixels)))
                limits.check_frame_count(paths[0], len(frames))
        super().__init__(frames)
        self.paths = tuple(path.absolute() for path in paths)
        self._span = (span.start, span.stop, span.step)
        self._stamps = tuple(path.stat().st_mtime_ns for path in paths)

    def __reduce__(self) -> tuple[Any, ...]:
        return _reopen, (self.paths, self._span, self._stamps)


@lru_cache(maxsize=1)
def _reopen(paths: tuple[Path, ...], span: tuple[int | None, ...], stamps: tuple[int, ...]) -> FileFrames:
    """A worker gets the same frames with every tile, and decodes them once. `stamps` tells rewritten files apart."""
    return FileFrames(paths, slice(*span))


def checked_span(span: slice | None) -> slice:
    if span is not None and not isinstance(span, slice):
        raise InputError(f"frame range: got a {type(span).__name__}; give a slice, such as slice(100, 130)")
    if span is not None and not all(isinstance(end, Integral | None) for end in (span.start, span.stop, span.step)):
        raise InputError(f"frame range: {span} is not in whole frames; give integers")
    if span is not None and span.step is not None and span.step < 1:
        raise InputError(f"frame range: a step of {span.step} does not go forward; use 1 or more")
    return span or ALL


def _resolve(source: Source) -> Any:
    """A Frames, an array-like, a list of pictures or a tuple of files."""
    if isinstance(source, Frames):
        return source
    if hasattr(source, "shape"):
        array = _as_array(source)
        return [array] if len(array.shape) == 2 else array
    if isinstance(source, str | os.PathLike):
        return tuple(list_files(source))
    if isinstance(source, bytes | dict) or not isinstance(source, Iterable):
        raise InputError(f"frames: cannot use a {type(source).__name__}; pass an array, a list, or a path")
    items = list(source)
    if items and all(isinstance(item, str | os.PathLike) for item in items):
        paths = tuple(chain.from_iterable(map(list_files, items)))
        # A shell expands burst/* to sidecars and all.
        return tuple(path for path in paths if not is_stray(path)) or paths
    return items


def _as_array(item: Any) -> Any:
    """Leave an array-like as it is, so that it is not loaded; convert anything else."""
    try:
        return item if isinstance(getattr(item, "dtype", None), np.dtype) else np.asarray(item)
    except (TypeError, ValueError) as error:
        raise InputError(f"frames: a {type(item).__name__} in it is not a picture; pass NumPy arrays") from error


def _as_arrays(source: Any) -> Any:
    """Only a bare array needs to be told where its channels are."""
    if not isinstance(source, tuple):
        return source
    arrays = []
    for path in source:
        if (kind := input_format(path)) is None or kind not in (NUMPY, ZARR):
            raise InputError(f"channel_axis: {path} says itself where its channels are; leave it out")
        arrays.append(kind.load(path).open_array(path))
    return arrays if len(arrays) > 1 else arrays[0]


def _open(source: Any, span: slice, channel_axis: int | None = None) -> Frames:
    if isinstance(source, tuple):
        return FileFrames(source, span)
    if isinstance(source, Frames):
        return source if span == ALL else _Picked(source, span)
    arrays = source[span] if isinstance(source, list) else [source]
    frames = (
        _from_pictures(arrays, channel_axis) if isinstance(source, list) else ArrayFrames(source, span, channel_axis)
    )
    frames.paths = tuple(dict.fromkeys(chain.from_iterable(map(files_behind, arrays))))
    return frames


class _Picked(Frames):
    """A range of frames that are already open."""

    def __init__(self, frames: Frames, span: slice) -> None:
        self._frames, self._picked = frames, range(len(frames))[span]
        super().__init__((len(self._picked), *frames.shape[1:]), frames.dtype, frames.has_channel_axis, "frames")
        self.names, self.paths, self.sizes = frames.names[span], frames.paths, frames.sizes[span]

    def metadata(self, k: int) -> Metadata:
        return self._frames.metadata(self._picked[k])

    def _window(self, k: int, rows: slice, cols: slice) -> np.ndarray:
        return self._frames.read(self._picked[k], rows, cols)


def _from_pictures(items: list[Any], channel_axis: int | None) -> Frames:
    limits.check_frame_count("frames", min(len(items), 1))
    frames: list[Frame] = []
    for k, item in enumerate(items):
        picture = _as_array(item)
        axes = picture_axes(f"frame {k}", picture, channel_axis)
        is_plain = isinstance(picture, np.ndarray) and axes in ("YX", "YXC")
        pixels: Any = np.atleast_3d(picture) if is_plain else plane(picture, axes)
        frames.append(Frame(pixels, label=f"frame {k}"))
        check_alike(frames[0], frames[-1])
    return ListedFrames(frames, has_channel_axis="C" in axes)


def _read(paths: tuple[Path, ...], span: slice, may_be_placed: bool = False) -> Iterator[Frame]:
    """The files' frames, named, turned like and checked against the first."""
    first = None
    for frame in _read_file(paths[0], span, alone=True) if len(paths) == 1 else _read_files(paths[span]):
        first = first or frame
        frame = turned_like(first, frame)
        check_alike(first, frame, any_size=may_be_placed and is_placed(first.meta) and is_placed(frame.meta))
        yield frame
    if first is None:
        limits.check_frame_count(paths[0], 0)


def _read_files(paths: tuple[Path, ...]) -> Iterator[Frame]:
    def start(path: Path) -> Iterator[Frame]:
        frames = _read_file(path, ALL, alone=False)
        return chain(list(islice(frames, 1)), frames)

    with ThreadPoolExecutor(_DECODING_THREADS) as pool:
        for batch in range(0, len(paths), _DECODING_THREADS):
            yield from chain.from_iterable(pool.map(start, paths[batch : batch + _DECODING_THREADS]))


def _read_file(path: Path, span: slice, alone: bool) -> Iterator[Frame]:
    kind = input_format(path)
    if kind is None:
        raise InputError(f"{path}: '{path.suffix}' is not a known image or video type; convert it to PNG or TIFF")
    reader, stamps = true_format(path, kind).load(path), Stamps([path])
    with stamps.unchanged(), reading(path):
        for frame in reader.read(path.absolute(), span, alone):
            stamps.check()
            label = f"{path.name}[{frame.label}]" if frame.label else path.name
            yield frame._replace(pixels=_watched(frame.pixels, stamps), label=label)


def _watched(pixels: Pixels, stamps: Stamps) -> Pixels:
    """Pixels that are still in their file are refused once it has changed."""
    if not isinstance(pixels, Lazy):
        return pixels

    def window(rows: slice, cols: slice) -> np.ndarray:
        with stamps.unchanged():
            return pixels.window(rows, cols)

    return Lazy(pixels.shape, pixels.dtype, window)
