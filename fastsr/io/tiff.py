"""TIFF pixels through tifffile: stacks, ImageJ and OME files, tiles and BigTIFF."""

import logging
import math
from collections.abc import Iterator
from dataclasses import replace
from itertools import product
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import numpy as np
import tifffile
from tifffile import COMPRESSION, EXTRASAMPLE, FILETYPE, PHOTOMETRIC

from fastsr import limits
from fastsr.errors import InputError
from fastsr.io import tiff_tags
from fastsr.io.alpha import join_alpha, opacity_of, split_alpha, with_mask
from fastsr.io.formats import reading
from fastsr.io.metadata import OPAQUE, Metadata, Opacity
from fastsr.io.pixels import ALL, Frame, Lazy, Mapped, Pixels, masked, plane, pointwise, upright

TILE = 256

_NOT_FRAMES = FILETYPE.REDUCEDIMAGE | FILETYPE.MASK
_ALPHAS = (EXTRASAMPLE.ASSOCALPHA, EXTRASAMPLE.UNASSALPHA)
_CLASSIC_BYTES = 2**32 - 2**25  # of pixels, past which a file must be BigTIFF

# Without a handler, Python prints tifffile's remarks on a damaged file ahead of our one line.
logging.getLogger("tifffile").addHandler(logging.NullHandler())


def read(path: Path, span: slice, alone: bool) -> Iterator[Frame]:
    with _open(path) as tiff:
        _check_complete(tiff)
        if _needs_colour_conversion(tiff):
            from fastsr.io import pictures

            yield from pictures.read(path, span, alone)
            return
        meta = tiff_tags.read(tiff, path)
        main = [series for series in tiff.series if not series.keyframe.subfiletype & _NOT_FRAMES] or tiff.series
        masks = [series for series in tiff.series if series.keyframe.subfiletype & _NOT_FRAMES == FILETYPE.MASK]
        stacks = [(series, _axes(path, series, alone and len(main) == 1)) for series in main]
        places = [(series, axes, k) for series, axes in stacks for k in range(_count(series, axes))]
        if len(places) > len(main) > 1 and main[0].kind == "ome":
            raise InputError(f"{path}: it holds {len(main)} stacks, such as stage positions; save just one of them")
        mask_pages = [page for series in masks for page in series]
        for number in range(len(places))[span]:
            series, axes, k = places[number]
            frame = Frame(_stored(path, series, axes, k), meta, str(number) if len(places) > 1 else "")
            valid = _page(path, mask_pages[number]) if len(mask_pages) == len(places) else None
            yield _interpret(frame, series.keyframe, valid)


def _open(path: Path) -> tifffile.TiffFile:
    """This file alone: one of a dataset would bring all its siblings along, so their images are struck out."""
    alone: dict[str, Any] = {"is_mmstack": False, "is_ndtiff": False}
    tiff = tifffile.TiffFile(path, **alone)
    if "FileName=" not in (description := tiff.ome_metadata or ""):
        return tiff
    tiff.close()
    ome = ElementTree.fromstring(description)
    for image in ome.findall("{*}Image"):
        files = image.iterfind(".//{*}UUID")
        if any(file.text != ome.get("UUID") and file.get("FileName") != path.name for file in files):
            ome.remove(image)
    return tifffile.TiffFile(path, omexml=ElementTree.tostring(ome, "unicode", short_empty_elements=False), **alone)


def _check_complete(tiff: tifffile.TiffFile) -> None:
    """tifffile only logs a chain of pages that breaks off, and ends it at the zeros of an unfinished copy."""
    is_blank = not tiff.pages or not tiff.pages.get(len(tiff.pages) - 1).aspage().tags
    tiff.filehandle.seek(tiff.pages.next_page_offset or 0)
    if is_blank or tiff.filehandle.read(tiff.tiff.offsetsize) != bytes(tiff.tiff.offsetsize):
        raise EOFError("it ends before its last page")


def _needs_colour_conversion(tiff: tifffile.TiffFile) -> bool:
    page = tiff.pages.first
    if page.photometric == PHOTOMETRIC.PALETTE:
        return not tiff.is_imagej  # ImageJ's palette only tints the measured values
    if page.photometric == PHOTOMETRIC.YCBCR:
        return page.compression != COMPRESSION.JPEG and page.is_subsampled
    return page.photometric in (PHOTOMETRIC.SEPARATED, PHOTOMETRIC.CIELAB) or page.bitspersample == 1


def _axes(path: Path, series: Any, alone: bool) -> str:
    """The series' axes, with N for the one that counts frames."""
    axes: str = series.axes
    counting = [axis for axis, size in zip(axes, series.shape, strict=True) if axis not in "YXCS" and size > 1]
    if len(counting) > 1:
        raise InputError(f"{path}: axes {axes} of {series.shape} hold more than one stack; save just one of them")
    if not counting and alone and not _is_composite(series.parent.imagej_metadata or {}):
        axes = axes.replace("C", "N")  # writers label a plain stack's pages as channels by default
    return axes


def _is_composite(imagej: dict[str, Any]) -> bool:
    """tifffile, which signs as ImageJ 1.11a, calls any plain stack a composite, but gives it no colours or ranges."""
    is_meant = imagej.get("ImageJ") != "1.11a" or "LUTs" in imagej or "Ranges" in imagej
    return imagej.get("mode") == "composite" and is_meant


def _count(series: Any, axes: str) -> int:
    return math.prod(size for axis, size in zip(axes, series.shape, strict=True) if axis not in "YXCS")


def _stored(path: Path, series: Any, axes: str, k: int) -> Pixels:
    """Frame k of a series, as stored."""
    first = series.keyframe
    limits.check_frame_size(path, first.imagelength, first.imagewidth, first.samplesperpixel)
    squeezed = [(axis, size) for axis, size in zip(axes, series.shape, strict=True) if size > 1 or axis in "YX"]
    axes, shape = "".join(axis for axis, _ in squeezed), tuple(size for _, size in squeezed)
    if series.dataoffset is not None:
        return plane(
            Mapped(path, series.dataoffset, shape, series.dtype.newbyteorder(series.parent.byteorder)), axes, k
        )
    outer = axes[: len(axes) - len(first.axes)]
    numbers = np.arange(len(series)).reshape(shape[: len(outer)])[tuple(ALL if axis in "CS" else k for axis in outer)]
    channels = [_page(path, series[int(number)]) for number in np.ravel(numbers)]
    if len(channels) == 1:
        return channels[0]
    if isinstance(channels[0], np.ndarray):
        return np.dstack(channels)
    size = (*channels[0].shape[:2], sum(channel.shape[2] for channel in channels))
    return Lazy(size, series.dtype, lambda rows, cols: np.dstack([channel[rows, cols] for channel in channels]))


def _page(path: Path, page: Any) -> Pixels:
    """Tiles and plain strips are read when needed; compressed strips span the width, so they are decoded once."""
    layout = page.keyframe
    offsets, counts = page.dataoffsets, page.databytecounts
    if max(map(sum, zip(offsets, counts, strict=True))) > path.stat().st_size:
        raise EOFError("it is shorter than its header says")
    if layout.is_final and page.is_contiguous:
        dtype = layout.dtype.newbyteorder(page.parent.byteorder)
        return plane(Mapped(path, offsets[0], layout.shape, dtype), layout.axes)
    planes, _, height, width, samples = layout.shaped
    step = (layout.tilelength, layout.tilewidth) if layout.is_tiled else (layout.rowsperstrip, width)
    down, across = math.ceil(height / step[0]), math.ceil(width / step[1])
    decode, tables, dtype = layout.decode, page.jpegtables, layout.dtype
    is_lerc = layout.compression == COMPRESSION.LERC

    def window(rows: slice, cols: slice) -> np.ndarray:
        block = np.full((rows.stop - rows.start, cols.stop - cols.start, planes, samples), layout.nodata, dtype)
        with reading(path), path.open("rb") as file:
            for band, (i, j, in_block, in_tile) in product(range(planes), _overlaps(rows, cols, step)):
                index = (band * down + i) * across + j
                if counts[index]:
                    file.seek(offsets[index])
                    data = file.read(counts[index])
                    tile = _lerc(data, samples) if is_lerc else decode(data, index, jpegtables=tables)[0][0]
                    block[*in_block, band] = tile[in_tile]
        return block.reshape(*block.shape[:2], planes * samples)

    pixels = Lazy((height, width, planes * samples), dtype, window)
    if layout.is_tiled or layout.compression == COMPRESSION.NONE:
        return pixels
    limits.check_decodable(path, height, width, planes * samples * dtype.itemsize)
    return pixels[ALL, ALL]


def _lerc(data: bytes, samples: int) -> np.ndarray:
    """LERC holds NaN, or alpha, as a mask beside the values, which tifffile drops."""
    import imagecodecs

    values, valid = imagecodecs.lerc_decode(data, masks=True)
    if valid is not None and valid.ndim == 3:  # each band has its own
        values, valid = np.moveaxis(values, 0, 2), np.moveaxis(valid, 0, 2)
    values = np.atleast_3d(values)
    valid = np.ones((*values.shape[:2], 1), bool) if valid is None else np.atleast_3d(valid)
    if values.dtype.kind == "f":
        return np.where(valid, values, np.nan)
    return join_alpha(values, valid * np.uint8(OPAQUE)) if values.shape[2] < samples else values


def _overlaps(rows: slice, cols: slice, step: tuple[int, int]) -> list[tuple[int, int, Any, Any]]:
    """For each tile under a window: its row and column, and their overlap in the window and in the tile."""

    def along(window: slice, size: int) -> Iterator[tuple[int, slice, slice]]:
        for i in range(window.start // size, math.ceil(window.stop / size)):
            start, stop = max(window.start, i * size), min(window.stop, (i + 1) * size)
            yield i, slice(start - window.start, stop - window.start), slice(start - i * size, stop - i * size)

    return [(y[0], x[0], (y[1], x[1]), (y[2], x[2])) for y, x in product(along(rows, step[0]), along(cols, step[1]))]


def _interpret(frame: Frame, page: Any, valid: Pixels | None) -> Frame:
    """From stored samples to upright brightness, with invalid values masked."""
    if (orientation := page.tags.valueof("Orientation", 1)) != 1:
        frame = Frame(
            upright(frame.pixels[ALL, ALL], orientation), replace(frame.meta, orientation=orientation), frame.label
        )
        valid = None if valid is None else upright(valid[ALL, ALL], orientation)
    extras = page.extrasamples
    if alpha := next((kind for kind in extras if kind in _ALPHAS), None):
        frame = split_alpha(frame, extras.index(alpha) - len(extras), alpha == EXTRASAMPLE.ASSOCALPHA)
    if valid is not None:
        frame = with_mask(frame, valid)
    pixels, nodata = frame.pixels, frame.meta.nodata
    if nodata is not None:
        pixels = pointwise(pixels, lambda block: masked(block, _equals(np.asarray(block), nodata)))
    if page.photometric == PHOTOMETRIC.MINISWHITE and pixels.dtype.kind == "u":
        pixels = pointwise(pixels, lambda block: 2**page.bitspersample - 1 - block)
    if page.photometric == PHOTOMETRIC.YCBCR and page.compression != COMPRESSION.JPEG:
        pixels = pointwise(pixels, _from_ycbcr)
    return frame._replace(pixels=pixels)


def _from_ycbcr(block: np.ndarray) -> np.ndarray:
    from PIL import Image

    return np.asarray(Image.frombytes("YCbCr", block.shape[1::-1], block.tobytes()).convert("RGB"))


def _equals(values: np.ndarray, nodata: float) -> np.ndarray:
    return np.isnan(values) if math.isnan(nodata) else values == nodata


def write(path: Path, image: np.ndarray, meta: Metadata) -> None:
    image = image[..., 0] if image.shape[2:] == (1,) else image
    data = join_alpha(image, alpha.values[ALL, ALL]) if (alpha := _alpha(image.shape, meta)) else image
    _create(path, image.shape, image.dtype, meta, data.nbytes > _CLASSIC_BYTES, data=data)


def _alpha(shape: tuple[int, ...], meta: Metadata) -> Opacity | None:
    """What came as an alpha band goes out as one. A mask goes into a page of its own, and adds no channel."""
    opacity = opacity_of(shape, meta)
    return opacity if opacity and opacity.is_band else None


def _create(path: Path, shape: tuple[int, ...], dtype: np.dtype, meta: Metadata, is_big: bool, **page: Any) -> None:
    opacity, has_alpha = opacity_of(shape, meta), _alpha(shape, meta) is not None
    meta = replace(meta, tiff_flavour=tiff_tags.flavour(shape, dtype, meta, has_alpha))
    is_imagej, is_ome = (meta.tiff_flavour == name for name in ("imagej", "ome"))
    stored = (*shape[:2], math.prod(shape[2:]) + 1) if has_alpha else shape
    with tifffile.TiffWriter(path, bigtiff=is_big and not is_imagej, imagej=is_imagej, ome=is_ome) as tiff:
        tiff.write(shape=stored, dtype=dtype, **page, **tiff_tags.options(tiff, shape, meta, has_alpha))
        if opacity and not has_alpha and not meta.tiff_flavour:  # the flavours count every page as a picture
            corners = product(range(0, shape[0], TILE), range(0, shape[1], TILE))
            tiles = (opacity.values[y : y + TILE, x : x + TILE][..., 0] > OPAQUE // 2 for y, x in corners)
            kind: dict[str, Any] = {"subfiletype": FILETYPE.MASK, "photometric": "mask", "metadata": None}
            tiff.write(tiles, shape=shape[:2], dtype=bool, tile=(TILE, TILE), **kind)


class Canvas:
    """A new tiled BigTIFF that is filled a block at a time."""

    def __init__(self, path: Path, shape: tuple[int, ...], dtype: np.dtype, meta: Metadata) -> None:
        shape = shape[:2] if shape[2:] == (1,) else shape
        meta = replace(meta, tiff_flavour=meta.tiff_flavour and "ome")  # ImageJ's own flavour has no tiles
        _create(path, shape, dtype, meta, True, tile=(TILE, TILE))
        with tifffile.TiffFile(path) as tiff:
            self._offsets = np.reshape(tiff.pages.first.dataoffsets, (math.ceil(shape[0] / TILE), -1))
        self._path, self._alpha = path, _alpha(shape, meta)

    def put(self, top: int, left: int, block: np.ndarray) -> None:
        window = slice(top, top + block.shape[0]), slice(left, left + block.shape[1])
        block = join_alpha(block, self._alpha.values[window]) if self._alpha else block
        with self._path.open("r+b") as file:
            for i, j, in_block, (rows, cols) in _overlaps(*window, (TILE, TILE)):
                band = np.empty((rows.stop - rows.start, TILE, *block.shape[2:]), block.dtype)
                start = file.seek(int(self._offsets[i, j]) + rows.start * band.strides[0])
                file.readinto(band.data)
                band[:, cols] = block[in_block]
                file.seek(start)
                file.write(band.data)


def view(path: Path, shape: tuple[int, ...]) -> Lazy:
    with tifffile.TiffFile(path) as tiff:
        pixels = _page(path, tiff.pages.first)
    channels = slice(shape[2]) if len(shape) == 3 else 0
    return Lazy(shape, pixels.dtype, lambda rows, cols: pixels[rows, cols, channels])
