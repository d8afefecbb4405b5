"""Everyday picture formats through Pillow, with imagecodecs where Pillow would drop bits."""

import importlib
import io
import math
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from fastsr import limits
from fastsr.io import boxes, colour, exif, jpeg, png
from fastsr.io.alpha import join_alpha, opacity_of, split_alpha
from fastsr.io.depth import to_depth
from fastsr.io.formats import check_tail, format_in, format_of
from fastsr.io.metadata import INCH, OPAQUE, Metadata, Opacity, pixel_aspect, pixel_size
from fastsr.io.pixels import Frame, grey_if_colourless, upright

_PLUGINS = {"JPEG": "Jpeg", "PNG": "Png", "GIF": "Gif", "TIFF": "Tiff", "WebP": "WebP", "AVIF": "Avif"}
_GIF_ASPECT_AT, _GIF_CLEAR = 12, 255
_JPEG_SEGMENT = 65533  # bytes, at most
_JPEG: dict[str, Any] = {"quality": 95, "subsampling": 0}
_WEBP: dict[str, Any] = {"lossless": True, "exact": True, "method": 1, "quality": 25}  # quality means effort here
_JFIF = b"JFIF\0\1\1"  # its unit comes next


def read(path: Path, span: slice, alone: bool) -> Iterator[Frame]:
    data, large = jpeg.split_large(path, path.read_bytes())
    with _open(data) as image:
        limits.check_decodable(path, image.height, image.width, 4)
        _check_complete(image, data)
        stated, bits = _header(image, data)
        count = getattr(image, "n_frames", 1)
        if count > 1 and image.format == "PNG" and bits > 8:
            from fastsr.io import video

            for frame in video.read(path, span, alone):
                yield frame._replace(meta=replace(stated, opacity=frame.meta.opacity))
            return
        poster = int(bool(image.info.get("default_image")))  # an animated PNG's stand-in for old viewers
        for k in range(poster, count)[span]:
            image.seek(k)
            if large is None:
                pixels, has_alpha = _decode(image) if bits <= 8 else _decode_deep(image, data, k, bits)
            else:
                pixels, has_alpha = large, False
            tags = exif.of_picture(image)
            pixels = upright(pixels, tags.get(exif.Tag.Orientation, 1))
            frame = Frame(pixels, _metadata(image, tags, stated), str(k) if count > 1 else "")
            frame = split_alpha(frame) if has_alpha else frame
            lacks_grey = image.mode in ("P", "PA") or image.format in ("GIF", "WEBP", "AVIF")
            yield frame._replace(pixels=grey_if_colourless(frame.pixels[:, :])) if lacks_grey else frame


def _open(data: bytes) -> Any:
    """By the format's own class. `Image.open` refuses a 200 MP photograph, and takes a JPEG's previews for frames."""
    kind = format_in(data)
    if kind is None or kind.name not in _PLUGINS:
        raise ValueError("its content is not a known kind of picture")
    name = _PLUGINS[kind.name]
    return getattr(importlib.import_module(f"PIL.{name}ImagePlugin"), f"{name}ImageFile")(io.BytesIO(data))


def _check_complete(image: Any, data: bytes) -> None:
    """Pillow decodes the zeros of an unfinished copy as pixels, and ends a GIF wherever the file does."""
    if image.format == "AVIF" or (image.format == "WEBP" and b"VP8L" not in data):
        check_tail(data, image.width * image.height)
    if image.format == "JPEG":
        is_cut = data.endswith(bytes(16)) and data.find(b"\xff\xd9", image.fp.tell()) < 0
    else:
        is_cut = image.format == "GIF" and not data.rstrip(b"\0\r\n ").endswith(b";")
    if is_cut:
        raise EOFError("it is damaged or cut short")


def _header(image: Image.Image, data: bytes) -> tuple[Metadata, int]:
    """What Pillow does not report, and the bits in a sample."""
    if image.format == "PNG":
        chunks = png.chunks(data)
        tags = tuple((name, bytes(chunks[name])) for name in colour.CHUNKS if name in chunks)
        return Metadata(colour=tags), chunks[b"IHDR"][8]
    if image.format == "AVIF":
        header = data.partition(b"mdat")[0]
        codes = b"" if image.info.get("icc_profile") else boxes.find(header, b"colrnclx")
        tags = (colour.from_codes(codes[1], codes[3]) if codes else ()) + boxes.hdr_levels(header)
        flags = int.from_bytes(boxes.find(header, b"av1C")[2:3])
        return Metadata(colour=tags, aspect=boxes.aspect(header)), 12 if flags & 32 else 10 if flags & 64 else 8
    if image.format == "GIF" and data[_GIF_ASPECT_AT]:
        return Metadata(aspect=pixel_aspect(data[_GIF_ASPECT_AT] + 15, 64)), 8
    return Metadata(), 8


def _decode(image: Image.Image) -> tuple[np.ndarray, bool]:
    """The pixels, and whether their last channel is alpha."""
    has_alpha = image.has_transparency_data
    if image.mode == "CMYK" and image.info.get("icc_profile"):
        image = _to_srgb(image)
    mode = ("L" if image.mode in ("1", "L", "LA") else "RGB") + "A" * has_alpha
    return np.atleast_3d(np.asarray(image if image.mode == mode else image.convert(mode))), has_alpha


def _decode_deep(image: Image.Image, data: bytes, k: int, bits: int) -> tuple[np.ndarray, bool]:
    import imagecodecs

    stored = imagecodecs.png_decode(data) if image.format == "PNG" else imagecodecs.avif_decode(data, index=k)
    pixels = to_depth(np.atleast_3d(stored), np.dtype(np.uint16), 0, 2**bits - 1)
    return pixels, pixels.shape[2] in (2, 4)


def _to_srgb(image: Image.Image) -> Image.Image:
    from PIL import ImageCms

    profile = ImageCms.ImageCmsProfile(io.BytesIO(image.info["icc_profile"]))
    return ImageCms.profileToProfile(image, profile, ImageCms.createProfile("sRGB"), outputMode="RGB") or image


def _metadata(image: Image.Image, tags: Image.Exif, stated: Metadata) -> Metadata:
    info, turn = image.info, -1 if tags.get(exif.Tag.Orientation, 1) in (5, 6, 7, 8) else 1
    # Without a unit, these are a pixel's width and height to FFmpeg, which writes and reads nearly all such files.
    ratio = info.get("aspect") or (info["jfif_density"] if info.get("jfif_unit") == 0 else (1, 1))
    aspect = pixel_aspect(*ratio[::turn])
    # Pillow makes up 72 dpi for a JPEG with EXIF, which would hide the aspect.
    resolution = None if aspect else info.get("dpi")
    icc = info.get("icc_profile") if image.mode not in ("CMYK", "LAB") else None
    return replace(
        stated,
        icc=icc or (exif.implied_profile(tags) if not stated.colour else None),
        exif=exif.portable(tags, exif.Tag.ImageDescription),
        pixel_size=pixel_size(resolution and resolution[::turn], INCH),
        aspect=aspect or stated.aspect,
        orientation=tags.get(exif.Tag.Orientation, 1),
    )


def write(path: Path, image: np.ndarray, meta: Metadata) -> None:
    kind, channels = format_of(path), math.prod(image.shape[2:])
    image = image[..., 0] if image.shape[2:] == (1,) else image
    opacity = opacity_of(image.shape, meta) if channels < 4 else None
    name = kind and kind.name
    if name == "GIF":
        path.write_bytes(_gif(image, opacity, meta))
    elif name == "JPEG":
        path.write_bytes(_jpeg(image, meta.profile(channels), meta))
    else:
        image = join_alpha(image, opacity.values[:, :]) if opacity else image
        if name == "PNG":
            png.write(path, image, meta)
        else:
            # A WebP is always colour, and so must its profile be.
            icc = meta.profile(3)
            path.write_bytes(_encoded(Image.fromarray(image), "WEBP", icc_profile=icc, exif=meta.exif, **_WEBP))


def _encoded(picture: Image.Image, name: str, **options: Any) -> bytes:
    """In memory, since Pillow does not notice when a full disk takes only part of what it writes."""
    buffer = io.BytesIO()
    picture.save(buffer, name, **{key: value for key, value in options.items() if value is not None})
    return buffer.getvalue()


def _jpeg(image: np.ndarray, icc: bytes | None, meta: Metadata) -> bytes:
    dpi = meta.pixels_per(INCH)
    dpi = dpi if dpi and min(dpi) >= 1 and max(dpi) < 2**16 else None
    ratio = None if dpi else meta.aspect_ratio()
    tags = meta.exif if len(meta.exif or b"") <= _JPEG_SEGMENT else None
    data = _encoded(Image.fromarray(image), "JPEG", icc_profile=icc, exif=tags, dpi=dpi or ratio, **_JPEG)
    return data.replace(_JFIF + b"\1", _JFIF + b"\0", 1) if ratio else data  # Pillow knows only inches


def _gif(image: np.ndarray, opacity: Opacity | None, meta: Metadata) -> bytes:
    picture = Image.fromarray(image)
    if opacity or picture.mode == "RGB":  # Pillow's default palette, an octree, is coarse
        picture = picture.convert("RGB").quantize(_GIF_CLEAR, Image.Quantize.MEDIANCUT)
    if opacity:
        picture.putpalette(bytes(picture.getpalette() or ()).ljust(768, b"\0"))
        picture.paste(_GIF_CLEAR, mask=Image.fromarray(opacity.values[:, :][..., 0] <= OPAQUE // 2))
    data = bytearray(_encoded(picture, "GIF", transparency=_GIF_CLEAR if opacity else None))
    if (ratio := meta.aspect_ratio()) and 0 < (code := round(64 * ratio[0] / ratio[1]) - 15) < 256:
        data[:6], data[_GIF_ASPECT_AT] = b"GIF89a", code
    return bytes(data)
