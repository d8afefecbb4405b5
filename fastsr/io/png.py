"""PNG's chunks. Pillow neither checks those of the pixels nor writes 16-bit colour, and imagecodecs has no metadata."""

import struct
import zlib
from pathlib import Path
from typing import Any

import numpy as np

from fastsr.io.metadata import Metadata

_SIGNATURE_END, _HEADER_END = 8, 33


def chunks(data: bytes) -> dict[bytes, memoryview]:
    """The first of each name. Every chunk must be whole, since zeros in place of pixels can decode."""
    found: dict[bytes, memoryview] = {}
    view, at = memoryview(data), _SIGNATURE_END
    while b"IEND" not in found:
        end = at + 8 + int.from_bytes(view[at : at + 4])
        name, is_cut = bytes(view[at + 4 : at + 8]), end + 4 > len(data)
        is_optional = name[:1].islower() and name != b"fdAT"
        if is_cut or not (is_optional or zlib.crc32(view[at + 4 : end]) == int.from_bytes(view[end : end + 4])):
            raise EOFError("it is damaged or cut short")
        found.setdefault(name, view[at + 8 : end])
        at = end + 4
    return found


def write(path: Path, image: np.ndarray, meta: Metadata) -> None:
    import imagecodecs

    added = [name + content for name, content in meta.colour if not (meta.icc and name == b"sRGB")]
    if meta.icc:
        added.append(b"iCCPICC profile\0\0" + zlib.compress(meta.icc))
    if meta.exif:
        added.append(b"eXIf" + meta.exif.removeprefix(b"Exif\0\0"))
    if (per_metre := meta.pixels_per(1e6)) and min(per_metre) >= 100 and max(per_metre) < 2**31:
        added.append(b"pHYs" + struct.pack(">IIB", *map(round, per_metre), 1))
    elif ratio := meta.aspect_ratio():
        added.append(b"pHYs" + struct.pack(">IIB", *ratio, 0))
    # Photographs have no repeats worth searching for, so this is as small as the default and many times quicker.
    quick: dict[str, Any] = {
        "level": 1,
        "filter": imagecodecs.PNG.FILTER.PAETH,
        "strategy": imagecodecs.PNG.STRATEGY.RLE,
    }
    encoded = memoryview(imagecodecs.png_encode(np.ascontiguousarray(image), **quick))
    with path.open("wb") as file:
        file.write(encoded[:_HEADER_END])
        for chunk in added:
            file.write(struct.pack(">I", len(chunk) - 4) + chunk + struct.pack(">I", zlib.crc32(chunk)))
        file.write(encoded[_HEADER_END:])
