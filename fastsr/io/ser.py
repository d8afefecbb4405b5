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
_GREY, _RGB, _BGR = 0, 100, 101


def read(path: Path, span: slice, alone: bool) -> Iterator[Frame]:
    with path.open("rb") as file:
        _, _, colour, _, width, height, bits, count = _HEADER.unpack(file.read(_HEADER.size))
    if not 1 <= bits <= 16 or count < 0:
        raise ValueError("its header is not that of a SER file")
    if colour not in (_GREY, _RGB, _BGR, *_MOSAICS):
        raise ValueError(f"its colour code, {colour}, is not that of grey, RGB or a Bayer mosaic")
    limits.check_frame_size(path, height, width)
    shape = (count, height, width, 3 if colour in (_RGB, _BGR) else 1)
    stack = Mapped(path, _HEADER.size, shape, np.dtype("u1" if bits <= 8 else "<u2"))
    if bits > 8 and count and _is_byte_swapped(stack[:: max(count // 3, 1)]):
        stack = Mapped(path, _HEADER.size, shape, np.dtype(">u2"))
    if (picked := range(count)[span]) and _is_unfinished(stack, picked[-1]):
        raise EOFError("it ends in zeros, as an unfinished copy does")
    meta = Metadata(cfa=_MOSAICS.get(colour))
    for k in picked:
        pixels = plane(stack, "NYXC", k)
        yield Frame(pointwise(pixels, lambda block: block[..., ::-1]) if colour == _BGR else pixels, meta, str(k))


def _is_unfinished(stack: Mapped, last: int) -> bool:
    """Whether the bottom row, which is lit in the first frame, is exactly zero in frame `last` and at the end."""
    return bool(np.mean(stack[0, -1] != 0) > 0.5 and not stack[[last, -1], -1].any())


def _is_byte_swapped(frames: np.ndarray) -> bool:
    """Capture programs disagree on what the byte order flag means. The right order is the one that is less noisy."""

    def roughness(values: np.ndarray) -> float:
        # Two pixels apart, which in a mosaic is the same colour.
        return float(np.abs(np.subtract(values[:, :, 2:], values[:, :, :-2], dtype=np.float32)).sum())

    # With 8 bits of data in 16, either order gives the same picture, and the usual one stands.
    return bool(roughness(frames.byteswap()) < roughness(frames) and (frames & 0xFF).any())
