"""Refusals before the work starts, and writing that never leaves half a file."""

import math
import os
import shutil
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from fastsr.errors import InputError
from fastsr.io.depth import display_range, to_depth
from fastsr.io.formats import FORMATS, NUMPY, TIFF, ZARR, Format, format_of, one_line
from fastsr.io.metadata import Metadata

PathLike = str | os.PathLike[str]

# Files that mark a zarr folder as ours, and so as safe to resume or replace.
ZARR_FINGERPRINT = "fastsr/fingerprint"
ZARR_FINISHED = "fastsr/finished"


def check_output(
    path: PathLike, shape: tuple[int, ...], dtype: Any, *, inputs: Iterable[PathLike] = (), overwrite: bool = False
) -> str | None:
    """Refuse an output that cannot or must not be written. Returns a note if its format is too shallow for the data."""
    path, dtype = as_path(path), np.dtype(dtype)
    kind = output_format(path, shape)
    kind.load(path)
    check_target(path, inputs, overwrite, is_zarr=kind is ZARR)
    needed, free = math.prod(shape) * dtype.itemsize, shutil.disk_usage(path.parent).free
    if kind in (NUMPY, TIFF) and needed > free:
        raise InputError(
            f"{path}: needs {needed / 2**30:,.1f} GiB of disk and {free / 2**30:,.1f} GiB is free; "
            "write it elsewhere, or pick a region with roi"
        )
    if kind.dtypes and dtype.name not in kind.dtypes:
        bits = np.dtype(kind.dtypes[-1]).itemsize * 8
        return f"{kind.name} holds {bits}-bit integers, so the {dtype.name} values are scaled to fit; .tif keeps them"
    return None


def as_path(path: PathLike) -> Path:
    return Path(os.path.expanduser(path))  # noqa: PTH111


def output_format(path: Path, shape: tuple[int, ...]) -> Format:
    kind = format_of(path)
    if kind is None or kind.dtypes == ():
        known = " ".join(entry.suffixes.split()[0] for entry in FORMATS if entry.dtypes != ())
        raise InputError(f"{path}: cannot write an image as '{path.suffix}'; use one of {known}")
    channels = math.prod(shape[2:])
    if kind.channels and channels not in kind.channels:
        raise InputError(f"{path}: {kind.name} cannot hold {channels} channels; use .tif or .npy")
    if max(shape[:2]) > kind.max_side:
        raise InputError(f"{path}: {kind.name} holds at most {kind.max_side:,} pixels a side; use .tif, or roi")
    return kind


def check_target(path: Path, inputs: Iterable[PathLike], overwrite: bool, is_zarr: bool = False) -> None:
    with writing(path):
        if path.exists():
            if any(Path(source).exists() and path.samefile(source) for source in inputs):
                raise InputError(f"{path}: the output would overwrite an input; choose another name")
            is_our_zarr = is_zarr and (path / ZARR_FINGERPRINT).exists()
            if not is_our_zarr and (is_zarr or not path.is_file()):
                raise InputError(f"{path}: something that fastsr will not replace is in the way; choose another name")
            if not overwrite and not (is_our_zarr and not (path / ZARR_FINISHED).exists()):
                raise InputError(f"{path}: it already exists; choose another name, or pass --overwrite")
            if not os.access(path, os.W_OK):
                raise InputError(f"{path}: it is write-protected; choose another name")
        if not path.parent.is_dir():
            raise InputError(f"{path}: the folder {path.parent} does not exist; create it first")
        tempfile.TemporaryFile(dir=path.parent).close()


@contextmanager
def writing(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(f"{path}: cannot be written ({one_line(error)}); choose another place") from error


@contextmanager
def replacing(path: PathLike) -> Iterator[Path]:
    """Yield a path of the same name in a hidden folder beside `path`, and move it there if all goes well."""
    path = as_path(path)
    target = path.resolve()
    with writing(path):
        folder = tempfile.TemporaryDirectory(prefix=".fastsr-", dir=target.parent)
    with folder:
        draft = Path(folder.name, path.name)
        yield draft
        with writing(path):
            if target.is_file():
                shutil.copymode(target, draft)
            draft.replace(target)


def save_image(path: PathLike, image: Any, meta: Metadata | None = None) -> None:
    """Write an (h, w) or (h, w, C) image in the format that the suffix names, scaled if that is too shallow for it."""
    path, image, meta = as_path(path), np.asarray(image), meta or Metadata()
    kind = output_format(path, image.shape)
    if kind is ZARR:
        from fastsr.io.sinks import open_sink

        with open_sink(path, image.shape, image.dtype, (1024, 1024), meta, os.urandom(16).hex()) as sink:
            sink.write(0, 0, image)
        return
    image = image.astype(image.dtype.newbyteorder("="), copy=False)
    if kind.dtypes and image.dtype.name not in kind.dtypes:
        image = to_depth(image, np.dtype(kind.dtypes[-1]), *display_range(image, meta.levels))
    writer = kind.load(path)
    with replacing(path) as draft, writing(path):
        writer.write(draft, image, fitting(meta, image.shape))


def fitting(meta: Metadata, shape: tuple[int, ...]) -> Metadata:
    """Drop a colour profile that is for another number of channels."""
    space = b"GRAY" if math.prod(shape[2:]) == 1 else b"RGB "
    return meta if not meta.icc or meta.icc[16:20] == space else replace(meta, icc=None)
