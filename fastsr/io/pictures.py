"""Everyday picture formats through Pillow, with imagecodecs where Pillow would drop bits."""

import io
import struct
import threading
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from fastsr import limits
from fastsr.io import exif
from fastsr.io.metadata import Metadata
from fastsr.io.pixels import Frame, alpha_to_mask, grey_if_colourless, upright

INCH = 25_400  # micrometres

_DECODERS = ("JPEG", "PNG", "GIF", "BMP", "TIFF", "JPEG2000", "WEBP")
_PNG_DEPTH_AT, _PNG_HEADER_END = 24, 33
_JPEG_SEGMENT = 65533  # bytes, at most
_JPEG: dict[str, Any] = {"quality": 95, "subsampling": 0}
_WEBP: dict[str, Any] = {"lossless": True, "exact": True, "method": 1, "quality": 25}  # quality means effort here
_size_guard = threading.Lock()


def read(path: Path, span: slice, alone: bool) -> Iterator[Frame]:
    with path.open("rb") as file, _open(file) as image:
        limits.check_decodable(path, image.height, image.width, 4)
        # A JPEG's further pictures are previews and gain maps.
        count = 1 if image.format == "MPO" else getattr(image, "n_frames", 1)
        if count > 1 and image.format == "PNG" and _png_depth(path) == 16:
            from fastsr.io import video

            yield from video.read(path, span, alone)
            return
        poster = int(bool(image.info.get("default_image")))  # an animated PNG's stand-in for old viewers
        for k in range(poster, count)[span]:
            image.seek(k)
            pixels = _decode(image, path)
            tags = exif.of_picture(image)
            meta = _metadata(image, tags)
            yield Frame(upright(pixels, tags.get(exif.Tag.Orientation, 1)), meta, str(k) if count > 1 else "")


def _open(file: Any) -> Image.Image:
    """Open under our size limits rather than Pillow's, which refuses a 200 MP photograph."""
    with _size_guard:
        pillows_limit, Image.MAX_IMAGE_PIXELS = Image.MAX_IMAGE_PIXELS, None
        try:
            return Image.open(file, formats=_DECODERS)
        except Image.UnidentifiedImageError:
            raise ValueError("its content is not a known kind of picture") from None
        finally:
            Image.MAX_IMAGE_PIXELS = pillows_limit


def _decode(image: Image.Image, path: Path) -> np.ndarray:
    if image.format == "JPEG2000" or (image.format == "PNG" and _png_depth(path) == 16):
        import imagecodecs

        decode: Any = imagecodecs.png_decode if image.format == "PNG" else imagecodecs.jpeg2k_decode
        pixels = np.atleast_3d(decode(path.read_bytes()))
        return alpha_to_mask(pixels) if pixels.shape[2] in (2, 4) else pixels
    lacks_grey = image.mode in ("P", "PA") or image.format in ("GIF", "WEBP")
    has_alpha = image.has_transparency_data
    if image.mode == "CMYK" and image.info.get("icc_profile"):
        image = _to_srgb(image)
    if not image.mode.startswith("I;16"):
        mode = ("L" if image.mode in ("1", "L", "LA") else "RGB") + "A" * has_alpha
        image = image if image.mode == mode else image.convert(mode)
    pixels = np.atleast_3d(np.asarray(image))
    pixels = alpha_to_mask(pixels) if image.mode.endswith("A") else pixels
    return grey_if_colourless(pixels) if lacks_grey else pixels


def _png_depth(path: Path) -> int:
    with path.open("rb") as file:
        return file.read(_PNG_HEADER_END)[_PNG_DEPTH_AT]


def _to_srgb(image: Image.Image) -> Image.Image:
    from PIL import ImageCms

    profile = ImageCms.ImageCmsProfile(io.BytesIO(image.info["icc_profile"]))
    return ImageCms.profileToProfile(image, profile, ImageCms.createProfile("sRGB"), outputMode="RGB") or image


def _metadata(image: Image.Image, tags: Image.Exif) -> Metadata:
    x, y = (float(value) for value in image.info.get("dpi", (0, 0)))
    if tags.get(exif.Tag.Orientation, 1) in (5, 6, 7, 8):
        x, y = y, x
    return Metadata(
        icc=image.info.get("icc_profile") if image.mode not in ("CMYK", "LAB") else None,
        exif=exif.portable(tags, exif.Tag.ImageDescription),
        pixel_size=(INCH / y, INCH / x) if x > 1 and y > 1 else None,
    )


def write(path: Path, image: np.ndarray, meta: Metadata) -> None:
    image = image[..., 0] if image.shape[2:] == (1,) else image
    if path.suffix.lower() in (".png", ".apng"):
        _write_png(path, image, meta)
        return
    options: dict[str, Any] = {"icc_profile": meta.icc, "exif": meta.exif, "dpi": meta.pixels_per(INCH)}
    if options["dpi"] and max(options["dpi"]) >= 2**16:
        del options["dpi"]
    if len(meta.exif or b"") > _JPEG_SEGMENT and path.suffix.lower() != ".webp":
        del options["exif"]
    options = {name: value for name, value in options.items() if value}
    Image.fromarray(image).save(path, **options, **(_WEBP if path.suffix.lower() == ".webp" else _JPEG))


def _write_png(path: Path, image: np.ndarray, meta: Metadata) -> None:
    """Pillow cannot write 16-bit colour and imagecodecs writes no metadata, so the chunks are added here."""
    import imagecodecs

    chunks = []
    if meta.icc:
        chunks.append(b"iCCPICC profile\0\0" + zlib.compress(meta.icc))
    if meta.exif:
        chunks.append(b"eXIf" + meta.exif.removeprefix(b"Exif\0\0"))
    if (per_metre := meta.pixels_per(1e6)) and max(per_metre) < 2**31:
        chunks.append(b"pHYs" + struct.pack(">IIB", *map(round, per_metre), 1))
    # Photographs have no repeats worth searching for, so this is as small as the default and many times quicker.
    quick: dict[str, Any] = {
        "level": 1,
        "filter": imagecodecs.PNG.FILTER.PAETH,
        "strategy": imagecodecs.PNG.STRATEGY.RLE,
    }
    encoded = memoryview(imagecodecs.png_encode(np.ascontiguousarray(image), **quick))
    with path.open("wb") as file:
        file.write(encoded[:_PNG_HEADER_END])
        for chunk in chunks:
            file.write(struct.pack(">I", len(chunk) - 4) + chunk + struct.pack(">I", zlib.crc32(chunk)))
        file.write(encoded[_PNG_HEADER_END:])
