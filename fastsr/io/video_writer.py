"""Writing video through PyAV, with the timing, depth, colour tags and sound of its source."""

from collections.abc import Generator, Iterator
from contextlib import ExitStack, closing, contextmanager
from fractions import Fraction
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

import av
import numpy as np
from av.video.reformatter import ColorRange, VideoReformatter

from fastsr.errors import InputError
from fastsr.io import video
from fastsr.io.depth import to_depth
from fastsr.io.formats import one_line
from fastsr.io.frames import with_channels
from fastsr.io.sound import Sound


class Encoder(NamedTuple):
    codec: str
    options: dict[str, str]
    depths: tuple[int, ...]


# Not x265 for deep video: it corrupts memory on narrow frames.
_H264 = Encoder("libx264", {"crf": "14", "preset": "fast"}, (8, 10))
_VP9 = Encoder("libvpx-vp9", {"crf": "18", "b": "0", "cpu-used": "4", "row-mt": "1"}, (8,))
_FFV1 = Encoder("ffv1", {}, (8, 10, 12, 16))
ENCODERS = {
    **dict.fromkeys((".mp4", ".m4v", ".mov"), (_H264,)),
    ".mkv": (_H264, _FFV1),
    ".webm": (_VP9,),
    ".avi": (_FFV1,),
}

DEFAULT_RATE = Fraction(25)
_RGB_MATRIX, _BT709, _UNSPECIFIED = 0, 1, 2


class Look(NamedTuple):
    """What the output takes over from the source's pictures."""

    depth: int
    colorspace: int = _BT709
    color_range: int = ColorRange.MPEG
    color_primaries: int = _UNSPECIFIED
    color_trc: int = _UNSPECIFIED
    rate: Fraction = DEFAULT_RATE
    tick: Fraction = 1 / DEFAULT_RATE
    pixel_aspect: Fraction | None = None


@contextmanager
def refusing(path: Path) -> Iterator[None]:
    try:
        yield
    except av.FFmpegError as error:
        raise InputError(f"{path}: cannot be written ({one_line(error)}); try another place, or .avi") from error


def write(
    path: Path,
    first: np.ndarray,
    rest: Iterator[np.ndarray],
    source: Path | None,
    span: slice,
    levels: tuple[float, float] | None,
) -> str | None:
    """`levels` are the frames' black and white, or None for the source's. Returns a note if depth was lost."""
    height, width = first.shape[:2]
    look = _look(source, span) if source else Look(8 if first.dtype == np.uint8 else 10)
    levels = levels or (0, 255 if look.depth <= 8 else 65535)
    with ExitStack() as stack:
        output = stack.enter_context(av.open(f"file:{path}", "w"))
        stream = _add_video(output, path.suffix.lower(), look, height, width)
        times = stack.enter_context(closing(_times(source, span, look)))
        start, _ = opening = next(times)
        sound = Sound(
            output, path.suffix.lower(), stack.enter_context(video.open_local(source)) if source else None, span, start
        )
        tick, reformatter = stream.codec_context.time_base, VideoReformatter()
        durations: dict[int, int] = {}
        pts = -1

        def encode(frame: Any) -> None:
            for packet in stream.encode(frame):
                packet.duration = durations.pop(packet.pts, 1)  # or the last frame would not be shown
                output.mux(packet)

        for pixels, (time, duration) in zip(chain([first], rest), chain([opening], times), strict=False):
            if pixels.shape != first.shape:
                raise InputError(f"{path.name}: frames of {first.shape} and {pixels.shape}; give frames of one size")
            frame = _convert(pixels, levels, stream, reformatter)
            pts = max(pts + 1, round((time - sound.origin) / tick))
            frame.pts, frame.time_base, durations[pts] = pts, tick, max(1, round(duration / tick))
            encode(frame)
            sound.copy_until(time + duration)
        encode(None)
        sound.finish()
        depth = video.depth(stream.codec_context)
    if depth < (look.depth if source else first.dtype.itemsize * 8):
        return f"the video holds {depth}-bit integers, so the {first.dtype.name} values are scaled to fit"
    return None


def _look(source: Path, span: slice) -> Look:
    with closing(video.decode(source, span)) as decoded:
        _, frame, stream = next(decoded)
        a, b, _, _ = video.display_matrix(frame)
        aspect = stream.sample_aspect_ratio
        is_yuv = frame.format.name.startswith(("yuv", "nv", "uyv", "yuy")) and frame.colorspace != _RGB_MATRIX
        return Look(
            video.depth(frame),
            frame.colorspace if is_yuv else _BT709,
            frame.color_range if is_yuv else ColorRange.MPEG,
            frame.color_primaries,
            frame.color_trc,
            Fraction(stream.guessed_rate or DEFAULT_RATE) * (1 + frame.interlaced_frame),
            stream.time_base / (1 + frame.interlaced_frame),
            1 / aspect if aspect and abs(b) > abs(a) else aspect,
        )


def _times(source: Path | None, span: slice, look: Look) -> Generator[tuple[Fraction, Fraction], None, None]:
    """When each frame or field is shown and for how long, in seconds; past the source's end, at its rate."""
    time = Fraction(0)
    for _, frame, stream in video.decode(source, span) if source else ():
        fields = 1 + frame.interlaced_frame
        stamp = frame.best_effort_timestamp
        time = time if stamp is None else stamp * stream.time_base
        duration = (frame.duration or 0) * stream.time_base / fields or 1 / look.rate
        for _ in range(fields):
            yield time, duration
            time += duration
    while True:
        yield time, 1 / look.rate
        time += 1 / look.rate


def _add_video(output: Any, suffix: str, look: Look, height: int, width: int) -> Any:
    choices = [(encoder, depth) for encoder in ENCODERS[suffix] for depth in encoder.depths]
    encoder, depth = next((choice for choice in choices if choice[1] >= look.depth), choices[-1])
    stream = output.add_stream(encoder.codec, look.rate, encoder.options, width=width, height=height)
    # Subsampled chroma needs even sizes.
    chroma = "444" if height % 2 or width % 2 or encoder is _FFV1 else "420"
    context = stream.codec_context
    context.pix_fmt = f"yuv{chroma}p" + (f"{depth}le" if depth > 8 else "")
    context.time_base = stream.time_base = 1 / look.rate if suffix == ".avi" else look.tick
    for tag in ("colorspace", "color_range", "color_primaries", "color_trc"):
        setattr(context, tag, getattr(look, tag))
    if look.pixel_aspect:
        context.sample_aspect_ratio = look.pixel_aspect
    return stream


def _convert(pixels: np.ndarray, levels: tuple[float, float], stream: Any, reformatter: VideoReformatter) -> Any:
    context, (black, white) = stream.codec_context, levels
    pixels = with_channels(np.atleast_3d(np.asarray(pixels)), 3)
    if video.depth(context) > 8:
        stretch = 65535 / video.deep_white(video.depth(context), context.color_range)
        pixels, layout = to_depth(pixels, np.dtype(np.uint16), black, black + (white - black) * stretch), "rgb48le"
    else:
        pixels, layout = to_depth(pixels, np.dtype(np.uint8), black, white), "rgb24"
    frame = av.VideoFrame.from_ndarray(np.ascontiguousarray(pixels), layout)
    frame.colorspace, frame.color_range = context.colorspace, context.color_range  # the converted frame inherits these
    return reformatter.reformat(frame, format=context.pix_fmt, interpolation=video.EXACT)
