"""An image as an output: its refusals before the work starts, and writing it whole."""

import math
import os
import shutil
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from fastsr.errors import InputError
from fastsr.io.commit import PathLike, as_path, check_target, replacing, writing
from fastsr.io.depth import WIDENING, display_range, to_depth, widened
from fastsr.io.formats import FORMATS, NUMPY, TIFF, ZARR, Format, format_of
from fastsr.io.frames import Frames
from fastsr.io.metadata import Metadata

WIDENED = f"the 8-bit values are multiplied by {WIDENING} to fill 16 bits; .npy, or float32 in a .tif, keeps them"


def check_output(
    path: PathLike, shape: tuple[int, ...], dtype: Any, *, inputs: Iterable[PathLike] = (), overwrite: bool = False
) -> str | None:
    """Refuse an output that cannot or must not be written. Returns a note if its format is too shallow for the data."""
    path, dtype = as_path(path), np.dtype(dtype)
    kind = output_format(path, shape)
    kind.load(path)
    check_target(path, inputs, overwrite, is_folder=kind is ZARR)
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


def is_widened(path: PathLike, frames: Frames, dtype: np.dtype) -> bool:
    """Whether 16 bits are asked of 8-bit frames in a picture file, where their own units would look black.

    A TIFF of measurements keeps its units.
    """
    kind, meta = format_of(as_path(path)), frames.meta
    is_measured = meta.geotiff or meta.gdal or meta.fits or meta.tiff_flavour or meta.nodata is not None
    is_picture = not is_measured if kind is TIFF else kind and kind.dtypes
    return bool(is_picture and (frames.dtype, dtype) == (np.uint8, np.uint16) and not meta.development)


def save_image(
    path: PathLike, image: Any, meta: Metadata | None = None, overwrite: bool = True, widen: bool = False
) -> None:
    """Write an (h, w) or (h, w, C) image in the format that the suffix names, scaled if that is too shallow for it."""
    path, image, meta = as_path(path), np.asarray(image), meta or Metadata()
    kind = output_format(path, image.shape)
    if widen:
        image, meta = widened(image), replace(meta, levels=(0, 255 * WIDENING))
    if kind is ZARR:
        from fastsr.io.sinks import open_sink

        with open_sink(path, image.shape, image.dtype, (1024, 1024), meta, os.urandom(16).hex(), overwrite) as sink:
            sink.write(0, 0, image)
        return
    image = image.astype(image.dtype.newbyteorder("="), copy=False)
    if kind.dtypes and image.dtype.name not in kind.dtypes:
        image = to_depth(image, np.dtype(kind.dtypes[-1]), *display_range(image, meta.levels))
    writer = kind.load(path)
    with replacing(path, overwrite) as draft, writing(path):
        writer.write(draft, image, fitting(meta, image.shape))


def fitting(meta: Metadata, shape: tuple[int, ...]) -> Metadata:
    """Drop a colour profile that is for another number of channels."""
    space = b"GRAY" if math.prod(shape[2:]) == 1 else b"RGB "
    return meta if not meta.icc or meta.icc[16:20] == space else replace(meta, icc=None)
