"""From folders, globs and names to the files that hold frames."""

import glob
import os
import re
from collections.abc import Iterable, Sequence
from pathlib import Path

from fastsr.errors import InputError
from fastsr.io.formats import FORMATS, VIDEO, ZARR, Format, format_of


def list_files(source: str | os.PathLike[str]) -> list[Path]:
    """The file that `source` names, or those in the folder or glob, in natural order and without strays."""
    text = os.fspath(source)
    if re.match(r"\w\w+://", text):
        raise InputError(f"{text}: only local files are read; download it first")
    path = Path(os.path.expanduser(text))  # noqa: PTH111 (Path.expanduser raises on a name such as ~scan.png)
    try:
        if path.is_file() or (path.is_dir() and input_format(path) is ZARR):
            return [path]
        if path.is_dir() and text:
            found = _frames_among(path.iterdir())
        elif glob.has_magic(text):
            found = _frames_among(map(Path, glob.glob(str(path), recursive=True)))  # noqa: PTH207
        else:
            raise InputError(f"{text or repr(text)}: no such file or folder; check the path")
    except OSError as error:
        raise InputError(f"{text}: cannot be read ({error.strerror}); check the path and its permissions") from error
    if not found:
        raise InputError(f"{text}: no image or video files there; name the folder that holds the frames")
    return found


def from_shell(names: Sequence[str]) -> Sequence[str | Path]:
    """A command's input arguments. Those that a shell made from a glob get a glob's natural order, without strays."""
    shell_orders = (sorted(names), sorted(names, key=lambda name: re.sub(r"[\W_]", "", name).casefold()))
    paths = [Path(name) for name in names]
    if (
        len(names) > 1
        and list(names) in shell_orders
        and len(set(names)) == len(names)
        and all(map(Path.exists, paths))
        and not _names_a_folder(paths)
    ):
        return _frames_among(paths) or names
    return names


def _names_a_folder(paths: list[Path]) -> bool:
    """Whether a folder among these was typed, rather than swept up by a `*` among the frames beside it."""
    if not any(path.is_dir() and is_stray(path) for path in paths):
        return False
    return set(paths) != set(paths[0].parent.glob("[!.]*")) or len(_frames_among(paths)) < 2


def input_format(path: Path) -> Format | None:
    if path.is_dir():
        return ZARR if any((path / name).exists() for name in ("zarr.json", ".zarray", ".zgroup")) else None
    return format_of(path)


def is_stray(path: Path) -> bool:
    """Whether this is something that lies among frames without being one: a hidden file, a sidecar, a subfolder."""
    return path.name.startswith(".") or input_format(path) is None


def _frames_among(paths: Iterable[Path]) -> list[Path]:
    ranks = {path: FORMATS.index(input_format(path)) for path in paths if not is_stray(path)}
    best = {path.with_suffix(""): path for path in sorted(ranks, key=ranks.__getitem__, reverse=True)}
    stills = [path for path in best.values() if FORMATS[ranks[path]] is not VIDEO]
    return sorted(stills or best.values(), key=_natural_order)


def _natural_order(path: Path) -> tuple[list[int | str], Path]:
    pieces = re.split(r"(\d+)", str(path).casefold())
    return [int(piece) if index % 2 else piece for index, piece in enumerate(pieces)], path
