"""Noticing that an input has changed while it was in use."""

import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from fastsr.errors import InputError


class InputChanged(InputError):
    """What was read may be part old and part new."""


class Stamps:
    """How some files stood when this was made. A folder stands for its own entries, or with `deep` for all it holds."""

    def __init__(self, paths: Iterable[Path], deep: bool = False) -> None:
        self._deep = deep
        self._taken = {path.absolute(): self._stamp(path) for path in paths}

    def check(self) -> None:
        for path, stamp in self._taken.items():
            if self._stamp(path) != stamp:
                raise InputChanged(f"{path}: it changed while it was being read; run again once it is left alone")

    @contextmanager
    def unchanged(self) -> Iterator[None]:
        """Check afterwards, and after an error too, since a change is then its likely cause."""
        try:
            yield
        except InputChanged:
            raise
        except Exception:
            self.check()
            raise
        self.check()

    def _stamp(self, path: Path) -> int | None:
        try:
            parts = [path, *path.rglob("*")] if self._deep else [path]
            return sum(hash((stat.st_ino, stat.st_size, stat.st_mtime_ns)) for stat in map(Path.stat, parts))
        except OSError:
            return None


def files_behind(array: Any) -> tuple[Path, ...]:
    """Where a memmap, or a zarr array on a local disk, keeps its values."""
    if isinstance(array, np.memmap) and array.filename:
        return (Path(array.filename),)
    if is_local_store(getattr(array, "store", None)):
        return (array.store.root.absolute() / array.path,)
    return ()


def is_local_store(value: Any) -> bool:
    storage = sys.modules.get("zarr.storage")
    return storage is not None and isinstance(value, getattr(storage, "LocalStore", ()))
