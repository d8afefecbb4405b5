"""What the header boxes of HEIF, AVIF and JPEG 2000 say, where their decoders do not report it."""

import struct

from fastsr.io.colour import ColourTags
from fastsr.io.metadata import pixel_aspect


def find(header: bytes, name: bytes) -> bytes:
    """The content of the first box that starts with `name`, which may run on into that content. Empty if none does."""
    at = header.find(name, 4)
    while at >= 0 and at - 4 + (size := int.from_bytes(header[at - 4 : at])) > len(header):  # text, not a box
        at = header.find(name, at + 1)
    return header[at + len(name) : at - 4 + size] if at >= 0 else b""


def hdr_levels(header: bytes) -> ColourTags:
    """The content's light levels and the mastering display, in PNG's units and order."""
    tags = []
    if len(display := find(header, b"mdcv")) == 24:
        tags.append((b"mDCV", display[8:12] + display[:8] + display[12:]))  # from green, blue, red
    if len(levels := find(header, b"clli")) == 4:
        tags.append((b"cLLI", struct.pack(">2I", *(10_000 * nits for nits in struct.unpack(">2H", levels)))))
    return tuple(tags)


def aspect(header: bytes) -> float | None:
    """Once the picture is upright."""
    spacing = find(header, b"pasp")
    x, y = int.from_bytes(spacing[:4]), int.from_bytes(spacing[4:])
    return pixel_aspect(y, x) if int.from_bytes(find(header, b"irot")) % 2 else pixel_aspect(x, y)
