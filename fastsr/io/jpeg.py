"""JPEGs as large as a phone's 200 megapixels, which Pillow takes for decompression bombs."""

import struct
from pathlib import Path

import numpy as np
from PIL import Image

from fastsr import limits

_FRAME_HEADERS = (b"\xff\xc0", b"\xff\xc1", b"\xff\xc2")


def split_large(path: Path, data: bytes) -> tuple[bytes, np.ndarray | None]:
    """What Pillow is to open; and the pixels, if that is only a header that claims one pixel."""
    at = 2
    while data.startswith(b"\xff", at) and not data.startswith(_FRAME_HEADERS, at):
        at += 2 + int.from_bytes(data[at + 2 : at + 4])
    if not data.startswith(b"\xff\xd8") or not data.startswith(_FRAME_HEADERS, at):
        return data, None
    height, width, channels = struct.unpack_from(">HHB", data, at + 5)
    if channels == 4 or height * width <= (Image.MAX_IMAGE_PIXELS or np.inf):
        return data, None
    import imagecodecs

    limits.check_decodable(path, height, width, channels)
    if data.find(b"\xff\xd9", at) < 0:  # libjpeg would fill in grey
        raise EOFError("it is damaged or cut short")
    return data[: at + 5] + b"\0\1\0\1" + data[at + 9 :], np.atleast_3d(imagecodecs.jpeg8_decode(data))
