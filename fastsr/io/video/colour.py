"""What a video's values mean."""

import struct
from typing import Any, NamedTuple

from av.video.reformatter import ColorRange, Interpolation

# The default conversion repeats chroma samples and rounds coarsely.
EXACT = Interpolation.BICUBIC | Interpolation.ACCURATE_RND | Interpolation.FULL_CHR_H_INT | Interpolation.FULL_CHR_H_INP

# Code points of ITU-T H.273.
RGB, BT709, UNSPECIFIED, _RESERVED, BT601 = 0, 1, 2, 3, 6
HDR_TRANSFERS = (16, 18)  # PQ and HLG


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
