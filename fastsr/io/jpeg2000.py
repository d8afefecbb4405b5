"""JPEG 2000 through imagecodecs, which keeps every bit and band."""

import io
import struct
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import imagecodecs
import numpy as np

from fastsr import limits
from fastsr.io import boxes
from fastsr.io.alpha import split_alpha
from fastsr.io.metadata import Metadata
from fastsr.io.pixels import Frame

_START, _END = b"\xff\x4f\xff\x51", b"\xff\xd9"  # of the codestream
_SIZE = struct.Struct(">4x4I16xH")
_GEOTIFF = b"uuid" + bytes.fromhex("b14bf8bd083d4b43a5ae8cd7d5a6ce03")
_OPACITY, _PREMULTIPLIED = 1, 2


def read(path: Path, span: slice, alone: bool) -> Iterator[Frame]:
    data = path.read_bytes()
    start, end = data.find(_START), data.rfind(_END)
    if not 0 <= start < end:
        raise EOFError("it holds no whole picture")
    right, bottom, left, top, bands = _SIZE.unpack_from(data, start + len(_START))
    limits.check_decodable(path, bottom - top, right - left, 4 * bands)
    header = data[:start] + data[end + len(_END) :]
    frame = Frame(np.atleast_3d(imagecodecs.jpeg2k_decode(data, planar=False)), _metadata(header))
    # Only the channel definitions tell alpha from a band such as near infrared.
    for band, kind, _ in struct.iter_unpack(">3H", boxes.find(header, b"cdef")[2:]):
        if kind in (_OPACITY, _PREMULTIPLIED):
            frame = split_alpha(frame, band, kind == _PREMULTIPLIED)
            break
    yield from [frame][span]


def _metadata(header: bytes) -> Metadata:
    meta = Metadata(icc=boxes.find(header, b"colr\x02")[2:] or None)
    if placement := boxes.find(header, _GEOTIFF):
        import tifffile

        from fastsr.io import tiff_tags

        with tifffile.TiffFile(io.BytesIO(placement)) as tiff:
            meta = replace(meta, geotiff=tiff_tags.geotiff(tiff.pages.first.tags))
    if resolution := boxes.find(header, b"resc") or boxes.find(header, b"resd"):
        rows, per_y, cols, per_x, power_y, power_x = struct.unpack(">4H2b", resolution)  # in a metre
        meta = replace(meta, pixel_size=(per_y / rows * 10.0 ** (6 - power_y), per_x / cols * 10.0 ** (6 - power_x)))
    return meta
