"""One frame's pixels, in memory or read a window at a time, and the changes that all formats share."""

import math
import mmap
import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from fastsr.errors import InputError
from fastsr.io.metadata import Metadata

ALL = slice(None)


@dataclass(frozen=True)
class Lazy:
    """An (h, w) or (h, w, C) array that reads only the window it is indexed with."""

    shape: tuple[int, ...]
    dtype: np.dtype
    window: Callable[[slice, slice], np.ndarray]  # is given slices with explicit bounds and no step

    @property
    def ndim(self) -> int:
        return len(self.shape)

    def __getitem__(self, key: Any) -> np.ndarray:
        key = key if isinstance(key, tuple) else (key,)
        if not all(isinstance(index, slice | int | np.integer) for index in key[:2]):
            return self[ALL, ALL][key]
        rows, cols, *rest = (*key, ALL, ALL)[: max(len(key), 2)]
        (rows, within_rows), (cols, within_cols) = _cover(rows, self.shape[0]), _cover(cols, self.shape[1])
        return self.window(rows, cols)[within_rows, within_cols, *rest]

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.asarray(self[ALL, ALL], dtype)


def _cover(index: Any, size: int) -> tuple[slice, slice | int]:
    """The plain slice that covers an index, and the index within that slice."""
    picked = range(size)[index]
    if isinstance(picked, int):
        return slice(picked, picked + 1), 0
    first, last = sorted((picked[0], picked[-1])) if picked else (0, -1)
    return slice(first, last + 1), slice(None, None, picked.step)


Pixels = np.ndarray | Lazy


class Frame(NamedTuple):
    """What a format's reader yields."""

    pixels: Pixels  # (h, w, C)
    meta: Metadata = Metadata()
    label: str = ""  # its place in a file of several frames


@dataclass(frozen=True)
class Mapped:
    """An array that lies in a file. It is mapped anew for each read, so that it holds no file open."""

    path: Path
    offset: int
    shape: tuple[int, ...]
    dtype: np.dtype
    strides: tuple[int, ...] | None = None

    def __post_init__(self) -> None:
        if not self.strides and self.offset + math.prod(self.shape) * self.dtype.itemsize > self.path.stat().st_size:
            raise EOFError("it is shorter than its header says")

    @classmethod
    def of(cls, view: np.memmap) -> "Mapped":
        whole = view
        while isinstance(whole.base, np.memmap):
            whole = whole.base
        offset = whole.offset + view.ctypes.data - whole.ctypes.data
        return cls(Path(str(view.filename)), offset, view.shape, view.dtype, view.strides)

    def __getitem__(self, key: Any) -> np.ndarray:
        try:
            with self.path.open("rb") as file:
                mapping = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
        except OSError as error:
            raise InputError(
                f"{self.path}: cannot be read ({error.strerror}); keep it in place, where every worker can see it"
            ) from error
        return np.ndarray(self.shape, self.dtype, mapping, self.offset, self.strides)[key].copy()


def plane(array: Any, axes: str, index: int = 0) -> Lazy:
    """One frame of an array-like whose axes are rows (Y), columns (X), channels (C, S) and frames (any letter)."""
    size = dict(zip(axes, array.shape, strict=True))
    kept = [axis for axis in axes if axis in "YXCS"]
    order = [kept.index(axis) for axis in "YXCS" if axis in kept]
    channels = size.get("C", 1) * size.get("S", 1)

    def window(rows: slice, cols: slice) -> np.ndarray:
        key = {"Y": rows, "X": cols, "C": ALL, "S": ALL, "_": 0}
        block = fetch(array[tuple(key.get(axis, index) for axis in axes)]).transpose(order)
        return block.reshape(*block.shape[:2], channels)

    return Lazy((size["Y"], size["X"], channels), np.dtype(array.dtype), window)


def fetch(block: Any) -> np.ndarray:
    """The values of an indexed array-like. A dask window is computed in this thread, which may be a dask worker's."""
    if hasattr(block, "compute"):
        cluster = sys.modules.get("distributed")
        is_persisted = cluster and cluster.futures_of(block)  # only the cluster can hand over what it holds
        block = block.compute(scheduler=None if is_persisted else "synchronous")
    return block if isinstance(block, np.ma.MaskedArray) else np.asarray(block)


def pointwise(pixels: Pixels, function: Callable[[np.ndarray], np.ndarray]) -> Pixels:
    """Apply a function of each pixel's channels, lazily if the pixels are lazy."""
    if isinstance(pixels, np.ndarray):
        return function(pixels)
    sample = function(np.zeros((1, 1, pixels.shape[2]), pixels.dtype))
    shape = (*pixels.shape[:2], sample.shape[2])
    return Lazy(shape, sample.dtype, lambda rows, cols: function(pixels[rows, cols]))


def masked(pixels: np.ndarray, invalid: np.ndarray) -> np.ndarray:
    return np.ma.MaskedArray(pixels, np.broadcast_to(invalid, pixels.shape)) if invalid.any() else pixels


def padded(pixels: Pixels, height: int, width: int) -> Pixels:
    """With masked rows below and columns to the right, up to this size."""
    if pixels.shape[:2] == (height, width):
        return pixels

    def window(rows: slice, cols: slice) -> np.ndarray:
        block = np.ma.array(
            np.zeros((rows.stop - rows.start, cols.stop - cols.start, pixels.shape[2]), pixels.dtype), mask=True
        )
        if rows.start < pixels.shape[0] and cols.start < pixels.shape[1]:
            own = pixels[rows, cols]
            block[: own.shape[0], : own.shape[1]] = own
        return block

    return Lazy((height, width, pixels.shape[2]), pixels.dtype, window)


def grey_if_colourless(pixels: np.ndarray) -> np.ndarray:
    """One channel in place of three equal ones, for formats that store grey as colour."""
    first, *others = np.moveaxis(np.asarray(pixels), 2, 0)
    if all(np.array_equal(first[::step], other[::step]) for step in (16, 1) for other in others):
        return pixels[..., :1].copy()
    return pixels


def upright(pixels: np.ndarray, orientation: int) -> np.ndarray:
    """Undo an EXIF orientation."""
    if orientation in (5, 6, 7, 8):
        pixels = pixels.swapaxes(0, 1)
    return pixels[:: -1 if orientation in (3, 4, 7, 8) else 1, :: -1 if orientation in (2, 3, 6, 7) else 1]
