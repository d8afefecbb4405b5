"""A burst of frames behind one interface, wherever its pixels lie."""

from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from fastsr import limits
from fastsr.errors import InputError
from fastsr.io.axes import stack_axes, stated_axes
from fastsr.io.metadata import Metadata
from fastsr.io.pixels import ALL, Frame, fetch, padded

_NO_METADATA = Metadata()


class Frames:
    """N frames of one size. `shape` is (N, h, w, C), and `dtype` is the one that the result is given in."""

    paths: tuple[Path, ...] = ()
    masters: tuple[Path, ...] = ()  # those of the paths that hold darks and flats
    sizes: tuple[tuple[int, int], ...] = ()  # of each frame, if they differ. Each is masked beyond its own

    def __init__(self, shape: tuple[int, ...], dtype: np.dtype, has_channel_axis: bool, name: object) -> None:
        count, height, width, channels = shape
        limits.check_frame_size(name, height, width, channels)
        if dtype.kind not in "buif":
            raise InputError(f"{name}: values of type {dtype} are not pixels; give integers or real numbers")
        self.shape = (count, height, width, channels)
        self.dtype = np.dtype(np.float32) if dtype.kind == "b" else dtype.newbyteorder("=")
        self.has_channel_axis = has_channel_axis

    def __len__(self) -> int:
        return self.shape[0]

    def size_of(self, k: int) -> tuple[int, int]:
        return self.sizes[k] if self.sizes else self.shape[1:3]

    @cached_property
    def names(self) -> tuple[str, ...]:
        return tuple(f"frame {k}" for k in range(len(self)))

    @property
    def meta(self) -> Metadata:
        return self.metadata(0)

    def metadata(self, k: int) -> Metadata:
        return _NO_METADATA

    def read(self, k: int, rows: slice = ALL, cols: slice = ALL) -> np.ndarray:
        """A window of frame k as (h, w, C): maybe a view, and masked, channel by channel, where it is invalid."""
        return self._window(k, rows, cols).astype(self.dtype, copy=False)

    def _window(self, k: int, rows: slice, cols: slice) -> np.ndarray:
        raise NotImplementedError


class ArrayFrames(Frames):
    """The frames of an array-like: (N, h, w) or (N, h, w, C), unless its names or `channel_axis` say otherwise."""

    def __init__(self, array: Any, span: slice, channel_axis: int | None = None) -> None:
        axes = stated_axes("frames", array, channel_axis) or stack_axes("frames", array.shape)
        size, kept = dict(zip(axes, array.shape, strict=True)), [axis for axis in axes if axis in "YXC"]
        self._array, self._axes, self._picked = array, axes, range(size.get("N", 1))[span]
        self._order = [kept.index(axis) for axis in "YXC" if axis in kept]
        shape = (len(self._picked), size["Y"], size["X"], size.get("C", 1))
        super().__init__(shape, np.dtype(array.dtype), "C" in axes, "frames")
        self._is_plain = type(array) is np.ndarray and axes in ("NYX", "NYXC")

    def _window(self, k: int, rows: slice, cols: slice) -> np.ndarray:
        if self._is_plain:  # a small call reads hundreds of windows
            return self._array[self._picked[k], rows, cols, ALL if self.has_channel_axis else None]
        key = {"N": self._picked[k], "Y": rows, "X": cols, "C": ALL, "_": 0}
        block = fetch(self._array[tuple(key[axis] for axis in self._axes)]).transpose(self._order)
        return block if self.has_channel_axis else block[..., None]


class DerivedFrames(Frames):
    """Other frames, as they are but for what a subclass changes."""

    def __init__(self, frames: Frames, dtype: np.dtype | None = None) -> None:
        super().__init__(frames.shape, frames.dtype if dtype is None else dtype, frames.has_channel_axis, "frames")
        self._frames, self.names, self.paths, self.masters = frames, frames.names, frames.paths, frames.masters
        self.sizes = frames.sizes

    def metadata(self, k: int) -> Metadata:
        return self._frames.metadata(k)

    def _window(self, k: int, rows: slice, cols: slice) -> np.ndarray:
        return self._frames.read(k, rows, cols)


class ListedFrames(Frames):
    """Frames that came one by one, each labelled with its name. Grey ones among colour ones are read as colour."""

    def __init__(self, frames: Sequence[Frame], has_channel_axis: bool = False) -> None:
        sizes = tuple((frame.pixels.shape[0], frame.pixels.shape[1]) for frame in frames)
        height, width = map(max, zip(*sizes, strict=True))
        self.sizes = sizes if len(set(sizes)) > 1 else ()
        self._frames = [frame._replace(pixels=padded(frame.pixels, height, width)) for frame in frames]
        channels = max(frame.pixels.shape[2] for frame in frames)
        dtype = np.result_type(*{frame.pixels.dtype for frame in frames})
        super().__init__(
            (len(frames), height, width, channels), dtype, has_channel_axis or channels > 1, frames[0].label
        )
        self.names = tuple(frame.label for frame in frames)

    def metadata(self, k: int) -> Metadata:
        return self._frames[k].meta

    def _window(self, k: int, rows: slice, cols: slice) -> np.ndarray:
        return with_channels(self._frames[k].pixels[rows, cols], self.shape[3])


def with_channels(block: np.ndarray, channels: int) -> np.ndarray:
    return block if block.shape[2] == channels else block.repeat(channels, axis=2)


def check_alike(first: Frame, other: Frame, any_size: bool = False) -> None:
    """Refuse a frame that cannot be a view of the same scene, in the same units, as the first."""
    a, b = first.pixels, other.pixels
    if a.shape[:2] != b.shape[:2] and not any_size:
        ours, theirs = (f"{x.shape[0]} x {x.shape[1]} pixels" for x in (a, b))
    elif a.shape[2] != b.shape[2] and {a.shape[2], b.shape[2]} != {1, 3}:
        ours, theirs = (f"{x.shape[2]} channels" for x in (a, b))
    elif a.dtype.name != b.dtype.name and not a.dtype.kind == b.dtype.kind == "f":
        ours, theirs = (f"{x.dtype.name} values" for x in (a, b))
    elif first.meta.cfa != other.meta.cfa:
        ours, theirs = (f"{x.meta.cfa or 'no'} mosaic" for x in (first, other))
    else:
        return
    raise InputError(f"{other.label} has {theirs} but {first.label} has {ours}; leave out the frames that differ")
