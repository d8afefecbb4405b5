"""Where each burst of a batch is written."""

import glob
import re
from collections.abc import Sequence
from pathlib import Path

from fastsr.errors import InputError
from fastsr.io.commit import as_path, writing
from fastsr.io.listing import input_format, list_files
from fastsr.io.output import output_format

_SUFFIXES = {"fits": "fits", "pictures": "png", "heif": "png", "video": "png"}  # by the module that reads the input


def prepare_folder(inputs: Sequence[str], output: str, suffix: str | None) -> None:
    """Refuse what would spoil the whole batch, and make the folder."""
    folder, named = as_path(output), dict[str, str]()
    if suffix:
        output_format(folder / f"*.{suffix.lstrip('.')}", (1, 1))
    for source in inputs:
        if Path(source).resolve() == folder.resolve():
            raise InputError(f"{source}: it is both an input and the output folder; write to another folder")
        if (name := _name(source).casefold()) in named:
            raise InputError(f"{source}: its output would take the name of {named[name]}'s; rename one, or run twice")
        named[name] = source
    if folder.is_file():
        raise InputError(f"{folder}: it is a file; name a folder for the images")
    with writing(folder):
        folder.mkdir(parents=True, exist_ok=True)


def output_for(source: str, folder: str, suffix: str | None) -> str:
    """Without a suffix, in a format that holds what the input does."""
    kind = input_format(list_files(source)[0])
    suffix = suffix.lstrip(".") if suffix else _SUFFIXES.get(kind.module if kind else "", "tif")
    return str(as_path(folder) / f"{_name(source)}.{suffix}")


def _name(source: str) -> str:
    """A folder's name, a file's without its suffix, or what a glob has besides its wildcards."""
    path = Path(source).absolute()
    if path.is_dir() and not input_format(path):
        return path.resolve().name
    stem = re.sub(r"(?i)(\.ome|\.fits?)?\.\w+$", "", path.name)
    if glob.has_magic(stem) and not path.exists():
        return re.sub(r"\[.*?\]|[*?]", "", stem).strip("-_. ") or path.parent.name
    return stem
