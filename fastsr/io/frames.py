"""A burst of frames behind one interface, wherever its pixels lie."""

from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from fastsr import limits
from fastsr.errors import InputError
from fastsr.io.metadata import Metadata
from fastsr.io.pixels import ALL, Frame, fetch

_NO_METADATA = Metadata()


class Frames:
    """N frames of one size. `shape` is (N, h, w, C), and `dtype` is the one that the result is given in."""

    paths: tuple[Path, ...] = ()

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
    """The frames of an (N, h, w) or (N, h, w, C) array-like."""

    def __init__(self, array: Any, span: slice) -> None:
        has_channel_axis = stack_axes("frames", array.shape) == "NYXC"
        self._array, self._picked = array, range(array.shape[0])[span]
        shape = (len(self._picked), *array.shape[1:], 1)[:4]
        super().__init__(shape, np.dtype(array.dtype), has_channel_axis, "frames")

    def _window(self, k: int, rows: slice, cols: slice) -> np.ndarray:
        block = fetch(self._array[self._picked[k], rows, cols])
        return block if self.has_channel_axis else block[..., None]


class ListedFrames(Frames):
    """Frames that came one by one, each labelled with its name. Grey ones among colour ones are read as colour."""

    def __init__(self, frames: Sequence[Frame], has_channel_axis: bool = False) -> None:
        self._frames = frames
        height, width, _ = frames[0].pixels.shape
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


def check_alike(first: Frame, other: Frame) -> None:
    """Refuse a frame that cannot be a view of the same scene, in the same units, as the first."""
    a, b = first.pixels, other.pixels
    if a.shape[:2] != b.shape[:2]:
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


def is_one_picture(shape: tuple[int, ...]) -> bool:
    """Whether a 3-D shape is more likely (h, w, C) than a stack of very narrow frames."""
    return len(shape) == 3 and shape[2] in (1, 3, 4) and min(shape[:2]) > 4


def are_channels_first(shape: tuple[int, ...]) -> bool:
    """Whether a picture's shape is more likely (C, h, w) than (h, w, C)."""
    return shape[2] > 4 and 2 * shape[0] <= min(shape[1:])


def stack_axes(name: object, shape: tuple[int, ...]) -> str:
    """The axes of a stack of frames, unless they are ambiguous."""
    if is_one_picture(shape):
        problem = "looks like one (h, w, C) picture; pass a list of pictures, or (N, h, w, C)"
    elif len(shape) == 4 and are_channels_first(shape[1:]):
        problem = "looks like (N, C, h, w); put the channels last with np.moveaxis(frames, 1, -1)"
    elif len(shape) not in (3, 4):
        problem = "is not a stack of frames; pass (N, h, w) or (N, h, w, C)"
    else:
        return "NYXC"[: len(shape)]
    raise InputError(f"{name}: an array of shape {tuple(shape)} {problem}")
