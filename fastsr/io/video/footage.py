"""What an output takes over from the pictures of its source: their timing, and how they are to be shown."""

from fractions import Fraction
from itertools import chain
from pathlib import Path
from typing import NamedTuple

import numpy as np
from av.video.reformatter import ColorRange

from fastsr import limits
from fastsr.io.metadata import Metadata
from fastsr.io.video import colour
from fastsr.io.video.colour import LightLevels
from fastsr.io.video.decoding import DEFAULT_RATE, decode
from fastsr.io.video.pixels import light_levels, pixel_aspect

# What a frame may carry that no output keeps.
_EXTRAS = {
    "A53_CC": "closed captions",
    "DOVI_RPU_BUFFER": "Dolby Vision metadata",
    "DYNAMIC_HDR_PLUS": "HDR10+ metadata",
    "SPHERICAL": "the 360° projection",
    "STEREO3D": "the stereo layout",
}


class Footage(NamedTuple):
    depth: int
    times: np.ndarray  # in seconds: when each frame or field is shown, then when the last one ends
    rate: Fraction = DEFAULT_RATE
    tick: Fraction = 1 / DEFAULT_RATE
    matrix: int | None = None
    color_range: int = ColorRange.MPEG
    color_primaries: int = colour.UNSPECIFIED
    color_trc: int = colour.UNSPECIFIED
    light: LightLevels = LightLevels()
    pixel_aspect: Fraction | None = None
    extras: tuple[str, ...] = ()  # names of what no output keeps
    may_be_transparent: bool = True
    source: tuple[Path, slice] | None = None  # of other tracks

    def scaled(self, rows: float, cols: float) -> "Footage":
        """The picture keeps its shape under an uneven scale."""
        aspect = self.pixel_aspect and (self.pixel_aspect * Fraction(rows / cols)).limit_denominator(10_000)
        return self._replace(pixel_aspect=aspect)

    def time(self, k: int) -> float:
        """When frame k is shown. Past the source's end, frames come at its rate."""
        known = min(k, len(self.times) - 1)
        return float(self.times[known] + (k - known) / self.rate)


def of_video(path: Path, span: slice) -> Footage:
    """Decodes the whole span, so that damage is refused before the work starts."""
    frames = decode(path, span)
    first = next(frames, None)
    limits.check_frame_count(path, int(first is not None))
    assert first is not None
    frame, stream, fields = first.frame, first.stream, 1 + first.is_interlaced
    rate, tick = Fraction(stream.guessed_rate or DEFAULT_RATE), Fraction(stream.time_base)
    aspect, times = pixel_aspect(first), []
    for decoded in chain([first], frames):
        times.append(float(decoded.time))
        if decoded.is_interlaced:
            times.append(float(decoded.time + decoded.duration / 2))
    step = span.step or 1
    return Footage(
        colour.depth(frame),
        np.array([*times, float(decoded.time + step * decoded.duration)]),
        rate * fields / (step if fields == 1 else 1),
        tick / 2,  # for fields
        colour.stated_matrix(frame),
        ColorRange.JPEG if colour.is_yuv(frame) and frame.color_range == ColorRange.JPEG else ColorRange.MPEG,
        frame.color_primaries,
        frame.color_trc,
        light_levels(path, frame),
        aspect,
        tuple(name for kind, name in _EXTRAS.items() if frame.side_data.get(kind)),
        colour.has_alpha(frame),
        (path, span),
    )


def of_pictures(depth: int, times: np.ndarray | None, meta: Metadata) -> Footage:
    """`times` are an animation's."""
    chunks, aspect, profile = dict(meta.colour), meta.aspect_ratio(), meta.profile(3)
    primaries, transfer = chunks.get(b"cICP", (colour.UNSPECIFIED, colour.UNSPECIFIED))[:2]
    is_profiled = profile and b"cICP" not in chunks and b"sRGB" not in profile.replace(b"\0", b"")
    footage = Footage(
        depth,
        np.zeros(1),
        color_primaries=primaries,
        color_trc=transfer,
        light=LightLevels.of_chunks(chunks),
        pixel_aspect=aspect and Fraction(*aspect),
        extras=("the colour profile",) if is_profiled else (),
    )
    if times is None:
        return footage
    rate = 1 / Fraction(np.diff(times).min()).limit_denominator(1000)
    return footage._replace(times=times, rate=rate, tick=Fraction(1, 90_000))
