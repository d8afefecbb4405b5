"""A clip as a folder of numbered pictures."""

import os
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

import numpy as np

from fastsr.errors import InputError
from fastsr.io.commit import PathLike, as_path, check_target, replacing, writing
from fastsr.io.metadata import Metadata
from fastsr.io.output import check_output, save_image

_FORMATS = ("png", "tif", "jpg", "webp")


def names_a_folder(path: PathLike) -> bool:
    return os.fspath(path).endswith(("/", os.sep)) or not as_path(path).suffix


def check_folder(path: Path, inputs: Iterable[PathLike], overwrite: bool, codec: str | None, crf: int | None) -> None:
    if codec not in (None, *_FORMATS):
        raise InputError(f"codec: a folder does not take {codec!r}; use one of {', '.join(_FORMATS)}")
    if crf is not None:
        raise InputError("crf: pictures have a fixed quality; leave it out, or write a video file")
    if path.resolve() == Path.cwd() or path.resolve().is_mount():
        raise InputError(f"{path}: the folder is put in place whole, which this one cannot be; name one inside it")
    check_target(path, {as_path(name).parent for name in inputs}, overwrite, is_folder=True)


def write_folder(
    path: Path,
    pictures: Iterable[tuple[np.ndarray, Metadata]],
    levels: tuple[float, float] | None,
    codec: str | None,
    overwrite: bool,
) -> str | None:
    """`levels` are the frames' black and white. Returns a note if the format is too shallow for them."""
    note = None
    with replacing(path, overwrite) as draft:
        with writing(path):
            draft.mkdir()
        for k, (pixels, meta) in enumerate(pictures):
            suits_png = pixels.dtype in (np.uint8, np.uint16) and pixels.shape[2:] in ((), (1,), (3,))
            name = draft / f"{k:06}.{codec or ('png' if suits_png else 'tif')}"
            note = check_output(name, pixels.shape, pixels.dtype)
            save_image(name, pixels, replace(meta, levels=levels))
    return note
