"""A clip that is read once, in order, of which only a sliding window is held."""

import os
from collections.abc import Iterable, Iterator, Sized
from dataclasses import dataclass
from itertools import chain, islice
from typing import Any

import numpy as np
from numpy import ndarray

from fastsr.errors import InputError
from fastsr.io import Source, count_frames, open_frames, stream_frames
from fastsr.io.dtypes import checked_stream
from fastsr.io.frames import ListedFrames, check_alike
from fastsr.io.pixels import Frame
from fastsr.io.sources import checked_span
from fastsr.scene import checks
from fastsr.scene.request import Request

_LONGEST_WAIT = 64  # copies of a frame that are read in search of the next one, which a live source may never send


@dataclass
class _Held:
    pixels: ndarray
    index: int  # in the source
    repeats: int = 1


class Clip:
    """Counts distinct frames: a run of exact copies is one, with `repeats`."""

    def __init__(self, source: Source, span: slice | None, scale: Any, keywords: dict[str, Any]) -> None:
        self._scale, self._keywords = scale, keywords
        self._held: dict[int, _Held] = {}
        self._stream: Iterator[ndarray]
        self._count = self._read = 0
        span, source = checked_span(span), _listed_if_paths(iter(source)) if _is_stream(source) else source
        if _is_stream(source):
            source = _within(source, span)
            opening = open_frames(list(islice(source, 1)))
            self._stream, self.length = chain([opening.read(0).copy()], _checked(source, opening.read(0))), 0
        else:
            self._stream, self.length = stream_frames(source, span), count_frames(source, span)
            opening = open_frames(source, slice(span.start, (span.start or 0) + 1 or None))
        self._meta, self._has_channel_axis = opening.meta, opening.has_channel_axis

    def hold_to(self, dtype: np.dtype) -> None:
        """Refuse the first frame to come whose values the output's type cannot hold."""
        self._stream = checked_stream(dtype, [held.pixels for held in self._held.values()], self._stream)

    def reaches(self, position: int) -> int:
        """Read up to `position`. Returns it, or the last position if the clip ends or holds still before it."""
        while self._count <= position + 1 and not self._holds_still() and self._advance():
            pass
        return min(position, self._count - 1)

    def copies(self, position: int) -> Iterator[int]:
        """Counts a frame's repeats, reading on while they last."""
        held, done = self._held[position], 1
        while done < held.repeats or (position == self._count - 1 and self._advance() and done < held.repeats):
            yield done
            done += 1

    def _holds_still(self) -> bool:
        return self._count > 0 and self._held[self._count - 1].repeats >= _LONGEST_WAIT

    def _advance(self) -> bool:
        if (pixels := next(self._stream, None)) is None:
            return False
        last = self._held.get(self._count - 1)
        if last and _same(last.pixels, pixels):
            last.repeats += 1
        else:
            self._held[self._count] = _Held(pixels, self._read)
            self._count += 1
        self._read += 1
        return True

    def forget_before(self, position: int) -> None:
        self._held = {n: held for n, held in self._held.items() if n >= position}

    def request(self, window: range, reference: int, blur: ndarray | None = None) -> Request:
        """For a still of the frames in `window`. Keywords that have an entry for each frame are cut to match."""
        held = [self._held[n] for n in window]
        pictures = [Frame(each.pixels, self._meta, f"frame {each.index}") for each in held]
        keywords, indices = dict(self._keywords), [each.index for each in held]
        if keywords["psf"] is None:
            keywords["psf"] = blur
        for name in ("mask", "psf"):
            if _axes(name, keywords[name]) == 3:
                keywords[name] = _picked(name, keywords[name], indices)
        if not isinstance(keywords["motion"], str):
            keywords["motion"] = _seen_from(keywords["motion"], indices, window.index(reference), held[0].pixels.shape)
        frames = ListedFrames(pictures, self._has_channel_axis)
        return Request.checked(frames, self._scale, reference=window.index(reference), **keywords)


def _is_stream(source: Source) -> bool:
    """Whether its length is unknown until it has been read."""
    return isinstance(source, Iterable) and not isinstance(source, Sized) and not hasattr(source, "shape")


def _within(pictures: Iterator[Any], span: slice) -> Iterator[Any]:
    if min(span.start or 0, span.stop or 0) < 0:
        raise InputError("frame range: an iterator has no known end to count back from; count from its start")
    return islice(pictures, span.start, span.stop, span.step)


def _listed_if_paths(items: Iterator[Any]) -> Any:
    first = list(islice(items, 1))
    return [*first, *items] if first and isinstance(first[0], str | os.PathLike) else chain(first, items)


def _checked(pictures: Iterator[Any], first: ndarray) -> Iterator[ndarray]:
    for k, picture in enumerate(pictures, 1):
        pixels = open_frames([picture]).read(0)
        check_alike(Frame(first, label="frame 0"), Frame(pixels, label=f"frame {k}"))
        yield pixels.copy()  # a camera's loop may fill one buffer again and again


def _same(a: ndarray, b: ndarray) -> bool:
    if a.shape != b.shape or not np.array_equal(a[len(a) // 2], b[len(b) // 2], equal_nan=True):
        return False
    return np.array_equal(a, b, equal_nan=True) and np.array_equal(np.ma.getmask(a), np.ma.getmask(b))


def _axes(name: str, value: Any) -> int:
    try:
        return np.ndim(value)
    except ValueError as error:
        raise InputError(f"{name}: its rows differ in length; give an array") from error


def _picked(name: str, values: Any, indices: list[int]) -> ndarray:
    if indices[-1] >= np.shape(values)[0]:
        raise InputError(f"{name}: it covers {np.shape(values)[0]} frames and the clip has more; give one for each")
    return np.array([np.asarray(values[index]) for index in indices])


def _seen_from(motion: Any, indices: list[int], reference: int, shape: tuple[int, ...]) -> ndarray:
    """Known motion toward any one view, turned toward the reference's."""
    if _axes("motion", motion) not in (2, 3):
        raise InputError("motion: a clip takes a model's name, (N, 2) shifts or (N, 3, 3) matrices; try 'flow'")
    maps = checks.known_motion(_picked("motion", motion, indices), len(indices), (shape[0], shape[1])).maps
    return np.linalg.inv(maps[reference]) @ maps
