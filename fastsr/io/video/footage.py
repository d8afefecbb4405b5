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
from fastsr.io.video.pixels import display_matrix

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
    extras: tuple[str, ...] = ()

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
    a, b, _, _ = display_matrix(frame)
    aspect = Fraction(stream.sample_aspect_ratio) if stream.sample_aspect_ratio else None
    rate, tick = Fraction(stream.guessed_rate or DEFAULT_RATE), Fraction(stream.time_base)
    # Only key frames state the HDR levels.
    opening = next(decode(path, slice(1))).frame if frame.color_trc in colour.HDR_TRANSFERS else frame
    times = []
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
        LightLevels.of(opening),
        1 / aspect if aspect and abs(b) > abs(a) else aspect,
        tuple(name for kind, name in _EXTRAS.items() if frame.side_data.get(kind)),
    )


def stating(footage: Footage, meta: Metadata) -> Footage:
    """With the pixel aspect and colour codes of the stills that it is made from."""
    primaries, transfer = dict(meta.colour).get(b"cICP", (colour.UNSPECIFIED,) * 2)[:2]
    ratio = meta.aspect_ratio()
    return footage._replace(
        color_primaries=primaries, color_trc=transfer, pixel_aspect=Fraction(*ratio) if ratio else None
    )


def of_pictures(depth: int, times: np.ndarray | None) -> Footage:
    """`times` are an animation's."""
    if times is None:
        return Footage(depth, np.zeros(1))
    return Footage(depth, times, 1 / Fraction(np.diff(times).min()).limit_denominator(1000), Fraction(1, 90_000))
