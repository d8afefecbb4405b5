"""Outputs that are filled tile by tile."""

import os
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from fastsr.errors import InputError
from fastsr.io.commit import ZARR_FINGERPRINT, as_path, check_target, replacing, writing
from fastsr.io.depth import WIDENING, widened
from fastsr.io.formats import NUMPY, TIFF, ZARR, Format, format_of, reading
from fastsr.io.metadata import Metadata
from fastsr.io.output import check_output, fitting
from fastsr.io.pixels import Lazy


class Sink:
    """Takes (h, w) or (h, w, C) blocks in any order, from any thread."""

    shared = False  # whether a pickled copy may be written from another process
    resumes = False  # whether finished blocks outlive the run

    def __init__(self, shape: tuple[int, ...], dtype: np.dtype) -> None:
        self.shape, self.dtype = shape, dtype

    def write(self, top: int, left: int, block: np.ndarray, note: bytes = b"") -> None:
        """A sink that resumes keeps the `note` with the block."""
        self._put(top, left, np.asarray(block, self.dtype).reshape(block.shape[:2] + self.shape[2:]))

    def has(self, top: int, left: int) -> bool:
        """Whether an earlier run with the same fingerprint finished this block."""
        return False

    def note(self, top: int, left: int) -> bytes:
        """What was written with a block that it has."""
        raise NotImplementedError

    def view(self) -> Any:
        """The finished output, as an array that is read lazily."""
        raise NotImplementedError

    def _put(self, top: int, left: int, block: np.ndarray) -> None:
        raise NotImplementedError


class _LocalSink(Sink):
    """Writes one block at a time, since blocks may share one of the target's own chunks."""

    def __init__(
        self,
        shape: tuple[int, ...],
        dtype: np.dtype,
        put: Callable[[int, int, np.ndarray], None],
        view: Callable[[], Any],
    ) -> None:
        super().__init__(shape, dtype)
        self._put_unlocked, self._view, self._lock = put, view, threading.Lock()

    def view(self) -> Any:
        return self._view()

    def _put(self, top: int, left: int, block: np.ndarray) -> None:
        with self._lock:
            self._put_unlocked(top, left, block)


class WideningSink(Sink):
    """Takes and shows floats in the units of 8 bits, which another sink stores in 16."""

    def __init__(self, stored: Sink) -> None:
        super().__init__(stored.shape, np.dtype(np.float32))
        self._stored = stored

    def view(self) -> Any:
        stored = self._stored.view()
        return Lazy(self.shape, self.dtype, lambda rows, cols: stored[rows, cols] / np.float32(WIDENING))

    def _put(self, top: int, left: int, block: np.ndarray) -> None:
        self._stored.write(top, left, widened(block))


class _ZarrSink(Sink):
    """Leaves a file for each finished block, so that a later run can skip it."""

    shared = resumes = True

    def __init__(self, path: Path, draft: Path, shape: tuple[int, ...], dtype: np.dtype) -> None:
        super().__init__(shape, dtype)
        self._path, self._draft, self._array = path, draft, ZARR.load(path).open_array(draft, "r+")

    def write(self, top: int, left: int, block: np.ndarray, note: bytes = b"") -> None:
        with writing(self._path):
            super().write(top, left, block)
            with replacing(self._marker(top, left)) as draft:
                draft.write_bytes(note)

    def has(self, top: int, left: int) -> bool:
        return self._marker(top, left).exists()

    def note(self, top: int, left: int) -> bytes:
        return self._marker(top, left).read_bytes()

    def view(self) -> Any:
        return view_output(self._path, self.shape)

    def _put(self, top: int, left: int, block: np.ndarray) -> None:
        _assign(self._array, top, left, block)

    def _marker(self, top: int, left: int) -> Path:
        return (self._draft / ZARR_FINGERPRINT).with_name(f"{top}-{left}")


def check_sink(
    out: Any, shape: tuple[int, ...], dtype: np.dtype, *, inputs: Iterable[Path] = (), overwrite: bool = False
) -> None:
    """Refuse, before the work starts, an output that cannot or must not be streamed into."""
    if isinstance(out, str | os.PathLike):
        _streamed_format(as_path(out))
        check_output(out, shape, dtype, inputs=inputs, overwrite=overwrite)
    else:
        _check_array(out, shape, dtype)


def view_output(path: Path, shape: tuple[int, ...]) -> Any:
    """A file that was streamed into, as an array that is read lazily."""
    kind = _streamed_format(path)
    with reading(path):
        return kind.load(path).open_array(path) if kind is ZARR else kind.load(path).view(path, shape)


def _streamed_format(path: Path) -> Format:
    kind = format_of(path)
    if kind is None or kind not in (NUMPY, TIFF, ZARR):
        raise InputError(f"{path}: cannot stream into '{path.suffix}'; use .npy, .tif or .zarr")
    return kind


@contextmanager
def open_sink(
    out: Any,
    shape: tuple[int, ...],
    dtype: Any,
    chunk: tuple[int, int],
    meta: Metadata,
    fingerprint: str,
    overwrite: bool = True,
) -> Iterator[Sink]:
    """Stream an image of `shape` into an array-like, or a .npy, .tif or .zarr path, in blocks of size `chunk`."""
    shape, dtype = tuple(map(int, shape)), np.dtype(dtype)
    if not isinstance(out, str | os.PathLike):
        _check_array(out, shape, dtype)
        yield _LocalSink(tuple(out.shape), dtype, lambda *placed: _assign(out, *placed), lambda: out)
        return
    path = as_path(out).absolute()
    kind = _streamed_format(path)
    module = kind.load(path)
    check_target(path, (), overwrite, is_folder=kind is ZARR)
    if kind is ZARR:
        from fastsr.io.resumable import resumable_zarr

        with resumable_zarr(path, shape, dtype, (int(chunk[0]), int(chunk[1])), fingerprint, overwrite) as draft:
            yield _ZarrSink(path, draft, shape, dtype)
        return
    with replacing(path, overwrite) as draft:
        with writing(path):
            canvas = module.Canvas(draft, shape, dtype, fitting(meta, shape))
        yield _LocalSink(shape, dtype, writing(path)(canvas.put), lambda: view_output(path, shape))


def _assign(array: Any, top: int, left: int, block: np.ndarray) -> None:
    array[top : top + block.shape[0], left : left + block.shape[1]] = block


def _check_array(out: Any, shape: tuple[int, ...], dtype: np.dtype) -> None:
    found = tuple(getattr(out, "shape", ()))
    if (*found, 1)[:3] != (*shape, 1)[:3] or len(found) > 3:
        raise InputError(
            f"out: its shape is {found} but the result's is {shape}; pass an array of that shape, or a path"
        )
    if (
        not hasattr(out, "__setitem__")
        or getattr(out, "read_only", False)
        or (isinstance(out, np.ndarray) and not out.flags.writeable)
    ):
        raise InputError("out: the array is read-only; pass one that can be written")
    if not (np.can_cast(dtype, out.dtype) or np.can_cast(np.float32, out.dtype)):
        raise InputError(f"out: {out.dtype} cannot hold the result's {dtype} values; pass an array of {dtype}")
