"""Zarr arrays on disk, and OME-Zarr images."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import zarr

from fastsr.errors import InputError
from fastsr.io.axes import named_axes
from fastsr.io.formats import reading
from fastsr.io.metadata import Metadata
from fastsr.io.npy import array_frames
from fastsr.io.pixels import Frame, plane

_MICROMETRES = {
    "angstrom": 1e-4,
    "nanometer": 1e-3,
    "micrometer": 1,
    "millimeter": 1e3,
    "centimeter": 1e4,
    "meter": 1e6,
}


def read(path: Path, span: slice, alone: bool) -> Iterator[Frame]:
    node: Any = zarr.open(path, mode="r")
    if isinstance(node, zarr.Group):
        array, names, meta = _ome_image(path, node)
    else:
        names = getattr(node.metadata, "dimension_names", None) or node.attrs.get("_ARRAY_DIMENSIONS", ())
        array, meta = node, Metadata()
    if (axes := named_axes(path, array.shape, names)) is None:
        return array_frames(path, array, span, alone)
    count = array.shape[axes.index("N")] if "N" in axes else 1
    return (Frame(plane(array, axes, k), meta, str(k) if count > 1 else "") for k in range(count)[span])


def _ome_image(path: Path, group: Any) -> tuple[Any, list[str], Metadata]:
    """The finest level, its axes' names and its pixel size. bioformats2raw keeps a lone image in the group "0"."""
    attributes = group.attrs.get("ome", group.attrs)
    if "bioformats2raw.layout" in attributes and "0" in group and "1" not in group:
        return _ome_image(path, group["0"])
    if "multiscales" not in attributes:
        raise InputError(f"{path}: this group is not one OME-Zarr image; name one array or image inside it")
    image = attributes["multiscales"][0]
    finest = image["datasets"][0]
    axes: list[Any] = [{"name": axis} if isinstance(axis, str) else axis for axis in image.get("axes", "tczyx")]
    sizes = [_MICROMETRES.get(axis.get("unit"), 0) for axis in axes[-2:]]
    steps = [step for each in (finest, image) for step in each.get("coordinateTransformations", ()) if "scale" in step]
    for step in steps:
        sizes = [size * factor for size, factor in zip(sizes, step["scale"][-2:], strict=True)]
    names = [axis["type"] if axis.get("type") in ("time", "channel") else axis["name"] for axis in axes]
    meta = Metadata(pixel_size=(sizes[0], sizes[1]) if steps and min(sizes) > 0 else None, tiff_flavour="ome")
    return group[finest["path"]], names, meta


def open_array(path: Path, mode: Any = "r") -> Any:
    with reading(path):
        return zarr.open_array(path, mode=mode)


def create(path: Path, shape: tuple[int, ...], dtype: Any, chunk: tuple[int, int]) -> None:
    zarr.create_array(path, shape=shape, dtype=dtype, chunks=(*chunk, *shape[2:]))
