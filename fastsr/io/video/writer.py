"""Encoding frames, with the timing, colour tags and other tracks of their source."""

from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import av
import numpy as np
from av.video.reformatter import ColorRange, VideoReformatter

from fastsr.errors import InputError
from fastsr.io.alpha import join_alpha
from fastsr.io.depth import to_depth
from fastsr.io.formats import one_line
from fastsr.io.frames import with_channels
from fastsr.io.metadata import OPAQUE, Opacity
from fastsr.io.video import avi, colour, matroska
from fastsr.io.video.encoders import AV1, FFV1, H264, HEVC, Encoder, choose
from fastsr.io.video.footage import Footage
from fastsr.io.video.tracks import Tracks


@contextmanager
def refusing(path: Path) -> Iterator[None]:
    try:
        yield
    except av.FFmpegError as error:
        raise InputError(f"{path}: cannot be written ({one_line(error)}); try another place, or .avi") from error


def write(
    path: Path,
    pictures: Iterable[tuple[np.ndarray, Opacity | None]],
    shape: tuple[int, ...],
    levels: tuple[float, float],
    footage: Footage,
    encoders: list[Encoder],
    crf: int | None,
) -> tuple[int, list[str]]:
    """`levels` are the frames' black and white. Returns the bits that were kept, and names all else that was not."""
    suffix, (height, width) = path.suffix.lower(), shape[:2]
    encoder, depth = choose(encoders, footage.depth, footage.may_be_transparent, any(footage.light), min(height, width))
    has_alpha, is_matroska = footage.may_be_transparent and encoder.has_alpha, suffix in (".mkv", ".webm")
    # A checksum would not survive `describe`.
    options = {"write_crc32": "0"} if is_matroska else {}
    with ExitStack() as stack:
        output = stack.enter_context(av.open(f"file:{path}", "w", container_options=options))
        stream: Any = output.add_stream(encoder.library, footage.rate, encoder.settings(crf, footage.light))
        context = stream.codec_context
        context.width, context.height = width, height
        context.pix_fmt = encoder.pixel_format(depth, height % 2 == width % 2 == 0, has_alpha)
        context.time_base = stream.time_base = tick = 1 / footage.rate if suffix == ".avi" else footage.tick
        _tag(context, footage)
        if is_matroska:
            stream.metadata["title"] = matroska.ROOM
        elif encoder is HEVC:
            context.codec_tag = "hvc1"  # Apple's players take no other
        tracks = footage.source and Tracks(output, suffix, *footage.source, footage.times[0], footage.times[-1], stack)
        origin = tracks.origin if tracks else footage.times[0]
        reformatter, pts = VideoReformatter(), -1
        durations: dict[int, int] = {}

        def encode(frame: Any) -> None:
            for packet in stream.encode(frame):
                if frame is None and k < 2:  # x265 leaves it unset in so short a clip
                    packet.dts = packet.pts
                packet.duration = durations.pop(packet.pts, 1)  # or the last frame would not be shown
                output.mux(packet)

        for k, (pixels, opacity) in enumerate(pictures):
            frame = _convert(pixels, opacity, levels, context, reformatter)
            start, end = (round((footage.time(n) - origin) / tick) for n in (k, k + 1))
            pts = max(pts + 1, start)
            frame.pts, frame.time_base, durations[pts] = pts, tick, max(1, end - pts)
            encode(frame)
            if tracks:
                tracks.copy_until(footage.time(k + 1))
        encode(None)
        if tracks:
            tracks.copy_until(float("inf"))
    if is_matroska:
        matroska.describe(path, width, height, footage.pixel_aspect, footage.light)
    elif suffix == ".avi" and footage.pixel_aspect:
        avi.describe(path, width, height, footage.pixel_aspect, footage.rate)
    is_tagged = {footage.color_primaries, footage.color_trc} - {colour.UNSPECIFIED, colour.BT709}
    lost = {
        "transparency": footage.may_be_transparent and not has_alpha,
        "colour tags": is_tagged and suffix == ".avi" and encoder is FFV1,
        "HDR levels": any(footage.light) and not is_matroska and encoder not in (H264, HEVC, AV1),
    }
    return depth, [*filter(lost.get, lost), *footage.extras, *(tracks.left_out(path) if tracks else ())]


def _tag(context: Any, footage: Footage) -> None:
    """The matrix and range are always stated. A free choice is the one that a player which ignores tags assumes."""
    if context.format.is_rgb:
        context.colorspace, context.color_range = colour.RGB, ColorRange.JPEG
    else:
        context.colorspace = footage.matrix or colour.usual_matrix(context.width, context.height)
        context.color_range = footage.color_range
    context.color_primaries, context.color_trc = footage.color_primaries, footage.color_trc
    if footage.pixel_aspect:
        context.sample_aspect_ratio = footage.pixel_aspect


def _convert(
    pixels: np.ndarray,
    opacity: Opacity | None,
    levels: tuple[float, float],
    context: Any,
    reformatter: VideoReformatter,
) -> Any:
    (black, white), depth = levels, colour.depth(context)
    pixels, dtype = with_channels(np.atleast_3d(np.asarray(pixels)), 3), np.dtype(np.uint16 if depth > 8 else np.uint8)
    if depth > 8 and not context.format.is_rgb:
        white = black + (white - black) * 65535 / colour.deep_white(depth, context.color_range)
    pixels = to_depth(pixels, dtype, black, white)
    if opacity and colour.has_alpha(context):
        pixels = join_alpha(pixels, opacity.values)
    elif opacity:  # over black, as players show it
        pixels = np.rint(pixels * (opacity.values / np.float32(OPAQUE))).astype(dtype)
    layout = {3: "rgb24", 4: "rgba", 6: "rgb48le", 8: "rgba64le"}[pixels.shape[2] * dtype.itemsize]
    frame = av.VideoFrame.from_ndarray(np.ascontiguousarray(pixels), layout)
    frame.colorspace, frame.color_range = context.colorspace, context.color_range  # the converted frame inherits these
    frame.color_primaries, frame.color_trc = context.color_primaries, context.color_trc
    return reformatter.reformat(frame, format=context.pix_fmt, interpolation=colour.EXACT)
