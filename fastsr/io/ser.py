"""SER, the uncompressed video of planetary cameras: a short header, then the frames."""

import struct
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from fastsr import limits
from fastsr.io.metadata import Metadata
from fastsr.io.pixels import Frame, Mapped, plane, pointwise

_HEADER = struct.Struct("<14s7i136x")
_MOSAICS = {8: "RGGB", 9: "GRBG", 10: "GBRG", 11: "BGGR"}
_RGB, _BGR = 100, 101


def read(path: Path, span: slice, alone: bool) -> Iterator[Frame]:
    with path.open("rb") as file:
        _, _, colour, _, width, height, bits, count = _HEADER.unpack(file.read(_HEADER.size))
    if not 1 <= bits <= 16 or count < 0:
        raise ValueError("its header is not that of a SER file")
    limits.check_frame_size(path, height, width)
    shape = (count, height, width, 3 if colour in (_RGB, _BGR) else 1)
    stack = Mapped(path, _HEADER.size, shape, np.dtype("u1" if bits <= 8 else "<u2"))
    if bits > 8 and count and _is_byte_swapped(stack[count // 2]):
        stack = Mapped(path, _HEADER.size, shape, np.dtype(">u2"))
    meta = Metadata(cfa=_MOSAICS.get(colour))
    for k in range(count)[span]:
        pixels = plane(stack, "NYXC", k)
        yield Frame(pointwise(pixels, lambda block: block[..., ::-1]) if colour == _BGR else pixels, meta, str(k))


def _is_byte_swapped(frame: np.ndarray) -> bool:
    """Capture programs disagree on what the byte order flag means. The right order is the one that is less noisy."""

    def roughness(values: np.ndarray) -> float:
        return float(np.abs(np.diff(values.astype(np.float32), axis=1)).sum())

    # With 8 bits of data in 16, either order gives the same picture, and the usual one stands.
    return bool(roughness(frame.byteswap()) < roughness(frame) and (frame & 0xFF).any())
