"""What a video's values mean."""

import struct
from typing import Any, NamedTuple

from av.video.reformatter import ColorRange, Interpolation

from fastsr.io.colour import ColourTags, from_codes, from_levels

# The default conversion repeats chroma samples and rounds coarsely.
EXACT = Interpolation.BICUBIC | Interpolation.ACCURATE_RND | Interpolation.FULL_CHR_H_INT | Interpolation.FULL_CHR_H_INP

# Code points of ITU-T H.273.
RGB, BT709, UNSPECIFIED, _RESERVED, BT601 = 0, 1, 2, 3, 6
HDR_TRANSFERS = (16, 18)  # PQ and HLG
_WIDE_GAMUTS = (9, 11, 12)  # BT.2020 and P3

_PER_NIT = 10_000
_UNITS = (50_000,) * 8 + (_PER_NIT,) * 2


class LightLevels(NamedTuple):
    """An HDR clip's levels. Either may be empty."""

    mastering: tuple[float, ...] = ()  # the display's red, green, blue and white as x, y; its most and least cd/m²
    content: tuple[int, ...] = ()  # MaxCLL and MaxFALL

    @classmethod
    def of(cls, frame: Any) -> "LightLevels":
        levels = cls()
        if data := frame.side_data.get("MASTERING_DISPLAY_METADATA"):
            *terms, has_primaries, has_luminance = struct.unpack_from("22i", data)
            if has_primaries and has_luminance:
                *points, least, most = (a / b for a, b in zip(terms[::2], terms[1::2], strict=True))
                levels = cls((*points, most, least))
        if data := frame.side_data.get("CONTENT_LIGHT_LEVEL"):
            levels = levels._replace(content=struct.unpack_from("2I", data))
        return levels

    @classmethod
    def of_chunks(cls, chunks: dict[bytes, bytes]) -> "LightLevels":
        """From PNG's form of them, in which `Metadata` holds them."""
        stored = struct.unpack(">8H2I", chunks[b"mDCV"]) if b"mDCV" in chunks else ()
        content = struct.unpack(">2I", chunks[b"cLLI"]) if b"cLLI" in chunks else ()
        mastering = (number / unit for number, unit in zip(stored, _UNITS, strict=False))
        return cls(tuple(mastering), tuple(round(number / _PER_NIT) for number in content))

    def whole_numbers(self) -> tuple[int, ...]:
        """The mastering display in the units of SMPTE ST 2086."""
        return tuple(round(value * unit) for value, unit in zip(self.mastering, _UNITS, strict=False))


def tags(frame: Any, light: LightLevels) -> ColourTags:
    """What a still made from the video has to state. Ordinary video is shown as sRGB is, and needs no tag."""
    if frame.color_trc in HDR_TRANSFERS:
        return from_codes(frame.color_primaries, frame.color_trc) + from_levels(*light)
    return from_codes(frame.color_primaries, UNSPECIFIED) if frame.color_primaries in _WIDE_GAMUTS else ()


def has_alpha(frame: Any) -> bool:
    return bool(frame.format.has_palette or any(component.is_alpha for component in frame.format.components))


def depth(frame: Any) -> int:
    return int(max(component.bits for component in frame.format.components))


def is_yuv(frame: Any) -> bool:
    return len(frame.format.components) > 2 and not frame.format.is_rgb


def stated_matrix(frame: Any) -> int | None:
    return frame.colorspace if is_yuv(frame) and frame.colorspace not in (RGB, UNSPECIFIED, _RESERVED) else None


def usual_matrix(width: int, height: int) -> int:
    """What players assume of video that states none."""
    return BT709 if width >= 1280 or height > 576 else BT601


def deep_white(bits: int, color_range: int) -> int:
    """The 16-bit RGB value that FFmpeg pairs with YUV's white, which falls short of 65535."""
    return 65536 - (1 << (16 - bits)) if color_range == ColorRange.JPEG else 65283
