"""PGM and PPM, with their values as stored. Pillow and FFmpeg both stretch those to fill the type."""

import re
from collections.abc import Iterator
from itertools import count
from pathlib import Path

import numpy as np

from fastsr import limits
from fastsr.io.metadata import Metadata
from fastsr.io.pixels import Frame, Mapped, Pixels, plane

_NUMBER = rb"(?:\s|#[^\n\r]*+)++(\d+)"
_HEADER = re.compile(rb"\s*P([2356])" + 3 * _NUMBER + rb"\s")
_LONGEST_HEADER = 1 << 16


def read(path: Path, span: slice, alone: bool) -> Iterator[Frame]:
    with path.open("rb") as file:
        is_bitmap = file.read(2) in (b"P1", b"P4")
    if is_bitmap:
        from fastsr.io import plain

        yield from plain.read(path, span, alone)
        return
    frames = list(_frames(path))
    yield from frames[span] if frames[1:] else [frames[0]._replace(label="")][span]


def _frames(path: Path) -> Iterator[Frame]:
    """A binary file may hold several pictures, one after another."""
    with path.open("rb") as file:
        for k in count():
            start, text = file.tell(), file.read(_LONGEST_HEADER)
            if k and not text.strip():
                return
            if not (header := _HEADER.match(text)) or not 0 < int(header[4]) < 2**16:
                raise ValueError(f"picture {k} has no PGM or PPM header")
            kind, width, height, white = map(int, header.groups())
            limits.check_frame_size(path, height, width)
            shape, dtype = (height, width, 3 if kind in (3, 6) else 1), np.dtype("u1" if white < 256 else ">u2")
            start = file.seek(start + header.end())
            if kind in (2, 3):
                pixels: Pixels = np.array(re.sub(rb"#.*", b"", file.read()).split()).astype(dtype).reshape(shape)
            else:
                pixels = plane(Mapped(path, start, shape, dtype), "YXC")
                file.seek(start + height * width * shape[2] * dtype.itemsize)
            yield Frame(pixels, Metadata(levels=None if white in (255, 65535) else (0, white)), str(k))
