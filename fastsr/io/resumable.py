"""The draft of a zarr. It outlives an interrupted run, so that the same job can go on from its finished tiles."""

import hashlib
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import locket
import numpy as np

from fastsr.errors import InputError
from fastsr.io import zarrs
from fastsr.io.commit import ZARR_FINGERPRINT, ZARR_FINISHED, commit, writing
from fastsr.io.stamps import InputChanged


@contextmanager
def resumable_zarr(
    path: Path, shape: tuple[int, ...], dtype: np.dtype, chunk: tuple[int, int], fingerprint: str, overwrite: bool
) -> Iterator[Path]:
    """Yield this job's draft in `<path>.partial`, new or as an earlier run left it, and commit it if all goes well."""
    record = f"{fingerprint} {shape} {dtype} {chunk}".encode()
    with _locked_folder(path) as folder:
        # Named by its job, so that the last tiles of a cancelled one, which workers may still write, land elsewhere.
        draft = folder / f"job-{hashlib.sha256(record).hexdigest()[:16]}"
        with writing(path):
            if not (draft / ZARR_FINGERPRINT).exists():
                _empty(folder)
                zarrs.create(draft, shape, dtype, chunk)
                (draft / ZARR_FINGERPRINT).parent.mkdir()
            (draft / ZARR_FINGERPRINT).write_bytes(record)
        try:
            yield draft
        except InputChanged:
            _empty(folder)
            raise
        with writing(path):
            (draft / ZARR_FINISHED).touch()
        commit(draft, path, overwrite)
        _empty(folder)


@contextmanager
def _locked_folder(path: Path) -> Iterator[Path]:
    """The system releases the lock however its process ends. The folder goes once it holds no draft."""
    folder = Path(f"{path.resolve()}.partial")
    lock = locket.lock_file(folder / "lock", timeout=0)
    with writing(path):
        folder.mkdir(exist_ok=True)
        try:
            lock.acquire()
        except locket.LockError:
            raise InputError(f"{path}: another job is writing it; wait for that, or choose another name") from None
    try:
        yield folder
    finally:
        is_spent = not any(folder.glob("job-*"))
        lock.release()
        if is_spent:
            with suppress(OSError):  # the next job has moved in
                (folder / "lock").unlink()
                folder.rmdir()


def _empty(folder: Path) -> None:
    for draft in folder.glob("job-*"):
        shutil.rmtree(draft, ignore_errors=True)
