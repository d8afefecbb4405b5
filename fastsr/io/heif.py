"""HEIC through pillow-heif, which turns the picture upright itself."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pillow_heif

from fastsr import limits
from fastsr.io import exif
from fastsr.io.metadata import Metadata
from fastsr.io.pixels import Frame, alpha_to_mask


def read(path: Path, span: slice, alone: bool) -> Iterator[Frame]:
    picture = pillow_heif.open_heif(path, convert_hdr_to_8bit=False)
    limits.check_decodable(path, picture.size[1], picture.size[0], 8)
    pixels = np.atleast_3d(np.array(picture))
    meta = Metadata(icc=picture.info.get("icc_profile"), exif=exif.portable(exif.parse(picture.info.get("exif"))))
    yield from [Frame(alpha_to_mask(pixels) if picture.has_alpha else pixels, meta)][span]
