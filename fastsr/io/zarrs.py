"""Zarr arrays on disk."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import zarr

from fastsr.io.formats import reading
from fastsr.io.npy import array_frames
from fastsr.io.pixels import Frame


def read(path: Path, span: slice, alone: bool) -> Iterator[Frame]:
    return array_frames(path, open_array(path), span, alone)


def open_array(path: Path, mode: Any = "r") -> Any:
    with reading(path):
        return zarr.open_array(path, mode=mode)


def create(path: Path, shape: tuple[int, ...], dtype: Any, chunk: tuple[int, int]) -> None:
    zarr.create_array(path, shape=shape, dtype=dtype, chunks=(*chunk, *shape[2:]))
