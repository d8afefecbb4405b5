"""Formats that need no special care, through imageio."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any, BinaryIO

import imageio.v3 as iio
import numpy as np
from imageio.core.request import InitializationError

from fastsr import limits
from fastsr.io.alpha import split_alpha
from fastsr.io.metadata import INCH, Metadata, pixel_size
from fastsr.io.pixels import Frame, grey_if_colourless

_AS_STORED = ("L", "LA", "RGB", "RGBA", "I", "I;16", "F")


def read(path: Path, span: slice, alone: bool) -> Iterator[Frame]:
    with path.open("rb") as stream, _open(stream) as file:
        info = file.metadata(exclude_applied=False)
        limits.check_decodable(path, info["shape"][1], info["shape"][0], 4)
        mode = info["mode"] if info["mode"] in _AS_STORED else "L" if info["mode"] == "1" else "RGBA"
        pixels = np.atleast_3d(file.read(index=0, mode=mode))
    frame = Frame(pixels, Metadata(pixel_size=pixel_size(info.get("dpi"), INCH)))
    frame = split_alpha(frame) if mode.endswith("A") else frame
    yield from [frame._replace(pixels=grey_if_colourless(frame.pixels[:, :])) if info["mode"] == "P" else frame][span]


def _open(stream: BinaryIO) -> Any:
    try:
        # The plugin is named, or imageio would try every other on a damaged file.
        return iio.imopen(stream, "r", plugin="pillow")
    except OSError as error:
        is_unknown = isinstance(error.__cause__, InitializationError)
        raise ValueError("its content is not a known kind of picture" if is_unknown else error.__cause__) from error
