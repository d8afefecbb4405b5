"""The two things that PyAV cannot do with MKV and WebM files: report damage, and state how to show the picture."""

import io
import math
import struct
from collections.abc import Iterator
from fractions import Fraction
from pathlib import Path
from typing import BinaryIO

from fastsr.io.video.colour import LightLevels

# Element IDs, from RFC 9559.
_SEGMENT, _CLUSTER, _TRACKS, _TRACK_ENTRY = 0x18538067, 0x1F43B675, 0x1654AE6B, 0xAE
_VOID, _NAME, _VIDEO, _COLOUR = 0xEC, 0x536E, 0xE0, 0x55B0
_DISPLAY_WIDTH, _DISPLAY_HEIGHT, _DISPLAY_UNIT = 0x54B0, 0x54BA, 0x54B2
_MAX_CLL, _MASTERING, _RED_X = 0x55BC, 0x55D0, 0x55D1
_ASPECT_RATIO = 3  # a display unit

# As the video track's title, this keeps room in the header for `describe`.
ROOM = " " * 1024


def element_ends(path: Path) -> Iterator[int]:
    """Where each block, and each other element, ends. Raises at the damage that FFmpeg would skip in silence."""
    size = end = path.stat().st_size
    with path.open("rb") as file:
        while file.tell() < end:
            kind, length = _header(file)
            if kind == _SEGMENT and length is not None:
                end = file.tell() + length
            if kind not in (_SEGMENT, _CLUSTER):
                if length is None or file.seek(length, io.SEEK_CUR) > size:
                    raise EOFError("it is cut short or damaged")
                yield file.tell()


def describe(path: Path, width: int, height: int, pixel_aspect: Fraction | None, light: LightLevels) -> None:
    """Add the display's shape and the HDR levels to the first track, in place of its title."""
    with path.open("r+b") as file:
        while (header := _header(file))[0] != _TRACK_ENTRY:
            if header[0] not in (_SEGMENT, _TRACKS):
                file.read(header[1])
        start, old = file.tell(), file.read(header[1])
        track = _parsed(old)
        video = _parsed(track[_VIDEO])
        if pixel_aspect:
            shape = pixel_aspect * width / height
            times = math.ceil(height / shape.denominator)  # some players take the ratio for a size
            video[_DISPLAY_WIDTH], video[_DISPLAY_HEIGHT] = (_uint(n * times) for n in shape.as_integer_ratio())
            video[_DISPLAY_UNIT] = _uint(_ASPECT_RATIO)
        colour = {kind: _uint(nits) for kind, nits in enumerate(light.content, _MAX_CLL)}
        if light.mastering:
            values = enumerate(light.mastering, _RED_X)
            colour[_MASTERING] = _packed({kind: struct.pack(">d", value) for kind, value in values})
        video[_COLOUR] = video.get(_COLOUR, b"") + _packed(colour)
        del track[_NAME]
        track |= {_VIDEO: _packed(video), _VOID: b""}
        track[_VOID] = bytes(len(old) - len(_packed(track)))
        file.seek(start)
        file.write(_packed(track))


def _header(file: BinaryIO) -> tuple[int, int | None]:
    """An element's ID and length. A live recording leaves some lengths unknown."""
    kind, length = _variable_integer(file), _variable_integer(file)
    marker = 1 << length.bit_length() - 1
    return kind, None if length == 2 * marker - 1 else length - marker


def _variable_integer(file: BinaryIO) -> int:
    """Its leading zero bits count the bytes that follow."""
    first = int.from_bytes(file.read(1))
    if not first:
        raise EOFError("it is cut short or damaged")
    return int.from_bytes(bytes([first]) + file.read(8 - first.bit_length()))


def _parsed(data: bytes) -> dict[int, bytes]:
    file, elements = io.BytesIO(data), {}
    while file.tell() < len(data):
        kind, length = _header(file)
        elements[kind] = file.read(length)
    return elements


def _packed(elements: dict[int, bytes]) -> bytes:
    return b"".join(_uint(kind) + _uint(1 << 28 | len(data)) + data for kind, data in elements.items())


def _uint(value: int) -> bytes:
    return value.to_bytes(max(1, math.ceil(value.bit_length() / 8)))
