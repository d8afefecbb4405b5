"""Stating an AVI's pixel aspect, which PyAV 18 cannot."""

import struct
from fractions import Fraction
from pathlib import Path

_HEADER_LIST, _FIRST_STREAM_LIST = 12, 88  # where the format puts them


def describe(path: Path, width: int, height: int, pixel_aspect: Fraction, rate: Fraction) -> None:
    """Add OpenDML's video properties to the first stream, out of the padding that follows the header."""
    shape = pixel_aspect * width / height
    shape = shape.limit_denominator(min(0xFFFF, int(0xFFFF / shape)))
    frame = struct.pack(
        "<5I2H3I", 0, 0, round(rate), width, height, shape.denominator, shape.numerator, width, height, 1
    )
    field = struct.pack("<8I", height, width, height, width, 0, 0, 0, 0)
    chunk = b"vprp" + struct.pack("<I", len(frame + field)) + frame + field
    with path.open("r+b") as file:
        head = bytearray(file.read(_HEADER_LIST))
        while not (start := file.read(8)).startswith(b"JUNK"):
            head += start + file.read(int.from_bytes(start[4:], "little"))
        for at in (_HEADER_LIST, _FIRST_STREAM_LIST):
            (size,) = struct.unpack_from("<I", head, at + 4)
            struct.pack_into("<I", head, at + 4, size + len(chunk))
        end = _FIRST_STREAM_LIST + 8 + size
        padding = b"JUNK" + struct.pack("<I", int.from_bytes(start[4:], "little") - len(chunk))
        file.seek(0)
        file.write(head[:end] + chunk + head[end:] + padding)
