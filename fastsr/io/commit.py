"""How every output reaches its path: it is drafted beside it, and renamed once it is whole."""

import os
import re
import secrets
import shutil
import signal
import tempfile
import threading
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from fastsr.errors import InputError
from fastsr.io.formats import one_line

PathLike = str | os.PathLike[str]

# Files that mark a zarr folder as ours, and so as safe to replace, and as whole.
ZARR_FINGERPRINT = "fastsr/fingerprint"
ZARR_FINISHED = "fastsr/finished"

_NUMBERED = re.compile(r"\d{6,}\.(png|tif|jpg|webp)")
_TERMINATING = [number for number in signal.Signals if number.name in ("SIGHUP", "SIGTERM")]


def as_path(path: PathLike) -> Path:
    return Path(os.path.expanduser(path))  # noqa: PTH111


@contextmanager
def writing(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(f"{path}: cannot be written ({one_line(error)}); choose another place") from error


def check_target(path: Path, inputs: Iterable[PathLike], overwrite: bool, is_folder: bool = False) -> None:
    """Refuse a path that cannot or must not be written."""
    with writing(path):
        if path.exists() and any(Path(source).exists() and path.samefile(source) for source in inputs):
            raise InputError(f"{path}: the output would overwrite an input; choose another name")
        _check_replaceable(path, overwrite, is_folder)
        if not path.parent.is_dir():
            raise InputError(f"{path}: the folder {path.parent} does not exist; create it first")
        tempfile.TemporaryFile(dir=path.parent).close()


def _check_replaceable(path: Path, overwrite: bool, is_folder: bool) -> None:
    try:
        path.stat()  # unlike `exists`, it raises on a name that is too long
    except (FileNotFoundError, NotADirectoryError):
        return
    if not is_folder:
        is_ours, is_whole = path.is_file(), True
    elif path.name.lower().endswith(".zarr"):
        is_ours, is_whole = (path / ZARR_FINGERPRINT).is_file(), (path / ZARR_FINISHED).exists()
    else:  # of numbered pictures
        is_ours = path.is_dir() and all(_NUMBERED.fullmatch(file.name) and file.is_file() for file in path.iterdir())
        is_whole = is_ours and any(path.iterdir())
    if not is_ours:
        raise InputError(f"{path}: something that fastsr will not replace is in the way; choose another name")
    if not overwrite and is_whole:
        raise InputError(f"{path}: it already exists; choose another name, or pass --overwrite")
    if not os.access(path, os.W_OK):
        raise InputError(f"{path}: it is write-protected; choose another name")


@contextmanager
def replacing(path: PathLike, overwrite: bool = True) -> Iterator[Path]:
    """Yield a draft of the same name in a hidden folder beside `path`, and commit it if all goes well."""
    path = as_path(path).absolute()
    folder = path.resolve().with_name(f".fastsr-{secrets.token_hex(6)}")
    with _removed_afterwards(folder):
        with writing(path):
            folder.mkdir()
        yield folder / path.name
        commit(folder / path.name, path, overwrite)


def commit(draft: Path, path: Path, overwrite: bool) -> None:
    """Move a finished file or folder to `path`, where something else may have appeared since the work began."""
    with writing(path), ExitStack() as undo:
        target = path.resolve()
        _check_replaceable(path, overwrite, is_folder=draft.is_dir())
        if draft.is_file():
            _check_room(draft)
        if target.exists():
            shutil.copymode(target, draft)
        if target.is_dir():  # no rename replaces a full folder, so it steps aside, and back if the draft does not come
            old = draft.with_name(f"{draft.name}.old")
            undo.callback(lambda: target.exists() or old.rename(target))
            target.rename(old)
        elif draft.is_file() and not overwrite:
            target.touch(exist_ok=False)  # of two jobs that finish together, only one can claim the name
            undo.callback(target.unlink)
        draft.replace(target)
        undo.pop_all()


def _check_room(draft: Path) -> None:
    """Pillow and NumPy's `tofile` say nothing if the disk fills up under their last write. One more byte then fails."""
    with draft.open("ab", buffering=0) as file:
        size = file.tell()
        file.write(b"\0")
        file.truncate(size)


@contextmanager
def _removed_afterwards(folder: Path) -> Iterator[None]:
    """Also before a signal ends the process, which would skip every `finally`. A program's own handlers stay."""
    owner = os.getpid()

    def remove() -> None:
        if os.getpid() == owner:  # a forked child inherits the handler
            shutil.rmtree(folder, ignore_errors=True)

    def terminate(number: int, _: Any) -> None:
        remove()
        signal.signal(number, signal.SIG_DFL)
        signal.raise_signal(number)

    with ExitStack() as stack:
        for number in _TERMINATING:
            if threading.current_thread() is threading.main_thread() and signal.getsignal(number) is signal.SIG_DFL:
                stack.callback(signal.signal, number, signal.signal(number, terminate))
        stack.callback(remove)
        yield
