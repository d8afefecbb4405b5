"""HEIC through pillow-heif, which turns the picture upright itself."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pillow_heif

from fastsr import limits
from fastsr.io import boxes, colour, exif
from fastsr.io.alpha import split_alpha
from fastsr.io.formats import check_tail
from fastsr.io.metadata import Metadata
from fastsr.io.pixels import Frame


def read(path: Path, span: slice, alone: bool) -> Iterator[Frame]:
    data = path.read_bytes()
    picture = pillow_heif.open_heif(data, convert_hdr_to_8bit=False)
    limits.check_decodable(path, picture.size[1], picture.size[0], 8)
    check_tail(data, picture.size[0] * picture.size[1])
    header = data.partition(b"mdat")[0]
    codes = picture.info.get("nclx_profile")
    tags = colour.from_codes(codes["color_primaries"], codes["transfer_characteristics"]) if codes else ()
    shot = exif.parse(picture.info.get("exif"))
    meta = Metadata(
        orientation=shot.get(exif.Tag.Orientation, 1),
        icc=picture.info.get("icc_profile"),
        colour=tags + boxes.hdr_levels(header),
        exif=exif.portable(shot),
        aspect=boxes.aspect(header),
    )
    frame = Frame(np.atleast_3d(np.array(picture)), meta)
    yield from [split_alpha(frame, -1, picture.premultiplied_alpha) if picture.has_alpha else frame][span]
