"""The part of EXIF that is still true of the output."""

import struct
from contextlib import suppress
from pathlib import Path
from typing import Any

from PIL import ExifTags, Image
from PIL.TiffImagePlugin import ImageFileDirectory_v2

from fastsr.io import colour

Tag, IFD = ExifTags.Base, ExifTags.IFD

TEXT_TAGS = (Tag.Make, Tag.Model, Tag.DateTime, Tag.Artist, Tag.Copyright)
_BYTE_ORDERS = {b"II": "<", b"MM": ">"}
_BIGTIFF = b"II+"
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
    kept.update(texts(exif, (*TEXT_TAGS, *more)))
    with suppress(Exception):  # cameras write malformed EXIF, which is no reason to refuse the picture
        for directory in (IFD.Exif, IFD.GPSInfo):
            if entries := {tag: value for tag, value in exif.get_ifd(directory).items() if tag not in _STALE}:
                kept[directory] = entries
        return kept.tobytes() if kept else None
    return None


def texts(exif: Image.Exif, tags: tuple[int, ...]) -> dict[int, bytes]:
    """As they were stored. Pillow reads them as Latin-1, and would write a name's accents as question marks."""
    return {tag: exif[tag].encode("latin-1", "replace") for tag in tags if isinstance(exif.get(tag), str)}


def implied_profile(exif: Image.Exif) -> bytes | None:
    """Adobe RGB, which cameras state by DCF's option code R03 in place of a profile."""
    with suppress(Exception):
        shot = exif.get_ifd(IFD.Exif)
        option = exif.get_ifd(IFD.Interop).get(Tag.InteropIndex) if IFD.Interop in shot else None
        if shot.get(Tag.ColorSpace) == 2 or (option == "R03" and shot.get(Tag.ColorSpace) != 1):
            return colour.built_in("adobergb")
    return None


def of_tiff(path: Path) -> tuple[bytes | None, bytes | None]:
    """The portable EXIF of a file with TIFF's structure, which most camera RAW has, and the profile it implies."""
    exif = Image.Exif()
    with suppress(Exception), path.open("rb") as file:
        header = file.read(16)
        header = header if header.startswith(_BIGTIFF) else header[:8]
        exif.endian, exif.bigtiff = _BYTE_ORDERS[header[:2]], len(header) > 8
        exif.load_from_fp(file, *struct.unpack(exif.endian + ("8xQ" if exif.bigtiff else "4xI"), header))
        return portable(exif), implied_profile(exif)
    return None, None


def encoded_directory(directory: int, entries: dict[int, Any], offset: int, byte_order: str, is_big: bool) -> bytes:
    """A directory's entries as they must lie at `offset` in a TIFF file."""
    prefix = b"II" if byte_order == "<" else b"MM"
    header = prefix + struct.pack(byte_order + "H", 42 + is_big) + bytes(12 if is_big else 4)
    encoded = ImageFileDirectory_v2(header, group=directory)
    encoded.update(entries)
    return encoded.tobytes(offset)


def of_picture(image: Image.Image) -> Image.Exif:
    with suppress(*_MALFORMED):
        return image.getexif()
    return Image.Exif()


def parse(data: bytes | None) -> Image.Exif:
    exif = Image.Exif()
    with suppress(*_MALFORMED):
        exif.load(data or b"")
    return exif
