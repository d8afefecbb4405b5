"""Where decoded frames are kept."""

import mmap
import os
import tempfile
import weakref
from typing import Any

import numpy as np

from fastsr.errors import InputError
from fastsr.io.pixels import Lazy, Pixels, masked

IN_MEMORY_BYTES = 256 << 20


class Store:
    """Keeps decoded frames: the first few hundred MB in memory, the rest in a nameless temporary file."""

    def __init__(self) -> None:
        self._room = IN_MEMORY_BYTES
        self._file: Any = None

    def keep(self, pixels: Pixels) -> Pixels:
        if isinstance(pixels, Lazy):
            return pixels
        self._room -= pixels.nbytes
        if self._room >= 0:
            return pixels
        values = self._spill(np.asarray(pixels))
        if not isinstance(pixels, np.ma.MaskedArray):
            return values
        invalid = self._spill(np.ma.getmaskarray(pixels))
        return Lazy(values.shape, values.dtype, lambda rows, cols: masked(values[rows, cols], invalid[rows, cols]))

    def _spill(self, pixels: np.ndarray) -> Lazy:
        try:
            if self._file is None:
                self._file = tempfile.TemporaryFile(prefix="fastsr-")  # noqa: SIM115
                weakref.finalize(self, self._file.close)
            offset = self._file.seek(0, os.SEEK_END)
            self._file.write(np.ascontiguousarray(pixels).data)
            self._file.flush()
        except OSError as error:
            raise InputError(
                f"the decoded frames do not fit in the temporary folder ({error}); pick fewer, or set TMPDIR"
            ) from error
        shape, dtype = pixels.shape, pixels.dtype

        def window(rows: slice, cols: slice) -> np.ndarray:
            mapping = mmap.mmap(self._file.fileno(), 0, access=mmap.ACCESS_READ)
            return np.ndarray(shape, dtype, mapping, offset)[rows, cols].copy()

        return Lazy(shape, dtype, window)
