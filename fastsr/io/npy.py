"""NumPy's .npy files."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from fastsr.io.axes import is_one_picture, stack_axes
from fastsr.io.formats import reading
from fastsr.io.metadata import Metadata
from fastsr.io.pixels import Frame, Mapped, plane


def read(path: Path, span: slice, alone: bool) -> Iterator[Frame]:
    return array_frames(path, Mapped.of(open_array(path)), span, alone)


def open_array(path: Path) -> np.memmap:
    with reading(path):
        return np.lib.format.open_memmap(path, "r")


def array_frames(path: Path, array: Any, span: slice, alone: bool) -> Iterator[Frame]:
    """The frames of a stored array that does not name its axes."""
    shape = array.shape
    if len(shape) == 2 or is_one_picture(shape) or (len(shape) == 3 and not alone and shape[2] < min(shape[:2])):
        yield from [Frame(plane(array, "YXC"[: len(shape)]))][span]
    else:
        axes = stack_axes(path, shape)
        yield from (Frame(plane(array, axes, k), label=str(k)) for k in range(shape[0])[span])


def write(path: Path, image: np.ndarray, meta: Metadata) -> None:
    with path.open("wb") as file:
        np.save(file, image)


class Canvas:
    """A new file that is filled a block at a time."""

    def __init__(self, path: Path, shape: tuple[int, ...], dtype: np.dtype, meta: Metadata) -> None:
        empty = np.lib.format.open_memmap(path, "w+", dtype, shape)
        self._path, self._offset, self._strides = path, empty.offset, empty.strides

    def put(self, top: int, left: int, block: np.ndarray) -> None:
        # Not through the map: a full disk would end the process with a bus error.
        with self._path.open("r+b") as file:
            for row, values in enumerate(block, top):
                file.seek(self._offset + row * self._strides[0] + left * self._strides[1])
                file.write(values.tobytes())


def view(path: Path, shape: tuple[int, ...]) -> np.ndarray:
    return np.lib.format.open_memmap(path, "r")
