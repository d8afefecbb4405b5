"""The part of EXIF that is still true of the output."""

import struct
from contextlib import suppress
from pathlib import Path

from PIL import ExifTags, Image

Tag, IFD = ExifTags.Base, ExifTags.IFD

TEXT_TAGS = (Tag.Make, Tag.Model, Tag.DateTime, Tag.Artist, Tag.Copyright)
_MALFORMED = (SyntaxError, struct.error)
_STALE = (
    Tag.ExifImageWidth,
    Tag.ExifImageHeight,
    Tag.FocalPlaneXResolution,
    Tag.FocalPlaneYResolution,
    Tag.SubjectLocation,
    37396,  # the subject's area, in pixels
    Tag.MakerNote,  # full of offsets into the original file
    IFD.Interop,
)


def portable(exif: Image.Exif, *more: int) -> bytes | None:
    """Who took it, when, where and how, without the orientation, the sizes and the file's own structure."""
    kept = Image.Exif()
    kept.update({tag: exif[tag] for tag in (*TEXT_TAGS, *more) if tag in exif})
    with suppress(Exception):  # cameras write malformed EXIF, which is no reason to refuse the picture
        for directory in (IFD.Exif, IFD.GPSInfo):
            if entries := {tag: value for tag, value in exif.get_ifd(directory).items() if tag not in _STALE}:
                kept[directory] = entries
        return kept.tobytes() if kept else None
    return None


def of_tiff(path: Path) -> bytes | None:
    """The portable EXIF of a file with TIFF's structure, which most camera RAW has."""
    exif = Image.Exif()
    with suppress(Exception), path.open("rb") as file:
        exif.load_from_fp(file)
        return portable(exif)
    return None


def of_picture(image: Image.Image) -> Image.Exif:
    with suppress(*_MALFORMED):
        return image.getexif()
    return Image.Exif()


def parse(data: bytes | None) -> Image.Exif:
    exif = Image.Exif()
    with suppress(*_MALFORMED):
        exif.load(data or b"")
    return exif
