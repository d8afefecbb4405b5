"""Reading video through PyAV."""

from bisect import bisect_left
from collections.abc import Generator, Iterator
from itertools import dropwhile, islice
from pathlib import Path
from typing import Any

import av
import numpy as np
from av.video.reformatter import ColorRange, Interpolation, VideoReformatter

from fastsr import limits
from fastsr.io.depth import to_depth
from fastsr.io.pixels import Frame, grey_if_colourless, masked

# The default conversion repeats chroma samples and rounds coarsely.
EXACT = Interpolation.BICUBIC | Interpolation.ACCURATE_RND | Interpolation.FULL_CHR_H_INT | Interpolation.FULL_CHR_H_INP

_BOTTOM_FIELD_FIRST = (3, 5)  # of FFmpeg's field orders
_MATROSKA_SEGMENT = b"\x18\x53\x80\x67"
_MOST_REORDERED = 64  # packets
# PyAV 19 reads tags that are not UTF-8 this way unasked. Python 3.11 stops at PyAV 18.
_TAGS: dict[str, Any] = {"metadata_errors": "surrogateescape"} if av.__version__.startswith("18.") else {}


def open_local(path: Path) -> Any:
    """Open a video so that nothing in it, such as a playlist entry, can reach the network."""
    container = av.open(f"file:{path}", container_options={"protocol_whitelist": "file"}, **_TAGS)
    if not container.streams.video:
        container.close()
        raise ValueError("it holds no video")
    return container


def read(path: Path, span: slice, alone: bool) -> Iterator[Frame]:
    reformatter = VideoReformatter()
    for number, frame, stream in decode(path, span):
        pixels = _pixels(frame, reformatter)
        if not frame.interlaced_frame:
            yield Frame(_upright(pixels, frame), label=str(number))
            continue
        is_odd = (np.arange(frame.height) % 2 == 1)[:, None, None]
        fields = [("top", is_odd), ("bottom", ~is_odd)]
        for name, other_rows in fields[:: -1 if stream.codec_context.field_order in _BOTTOM_FIELD_FIRST else 1]:
            yield Frame(_upright(masked(pixels, other_rows), frame), label=f"{number}, {name} field")


def count(path: Path, span: slice) -> int:
    fields = sum(1 + frame.interlaced_frame for _, frame, _ in islice(decode(path, slice(1)), 1))
    return fields * len(range(len(_index(path, None)[0]))[span])


def decode(path: Path, span: slice) -> Generator[tuple[int, Any, Any], None, None]:
    """The number, decoded frame and stream of each frame in the span, starting from the nearest key frame."""
    counts_from_end = any(end is not None and end < 0 for end in (span.start, span.stop))
    start, stop, step = span.start or 0, span.stop, span.step or 1
    skipped, number, key_time = 0, 0, None
    if start or counts_from_end:
        times, keys = _index(path, None if counts_from_end else start + _MOST_REORDERED)
        if counts_from_end:
            start, stop, _ = span.indices(len(times))
        for packet, time in keys:
            if 0 < (rank := bisect_left(times, time)) <= start:
                skipped, number, key_time = packet, rank, time
    with open_local(path) as container:
        stream = container.streams.best("video")
        limits.check_decodable(path, stream.height, stream.width, 6)
        frames = _frames(path, islice(_packets(container, stream), skipped, None))
        if key_time is not None:
            frames = dropwhile(lambda frame: frame.pts < key_time, frames)
        numbered = islice(enumerate(frames, number), start - number, stop and max(stop - number, 0), step)
        yield from ((number, frame, stream) for number, frame in numbered)


def _packets(container: Any, stream: Any) -> Iterator[Any]:
    """The stream's packets from its first key frame on, then the empty one that flushes the decoder."""
    return dropwhile(lambda packet: packet.size and not packet.is_keyframe, container.demux(stream))


def _frames(path: Path, packets: Iterator[Any]) -> Iterator[Any]:
    """Decode packets. A recording that was cut short fails only once the cut is reached."""
    is_torn = False
    for packet in packets:
        if not packet.size and (is_torn or _is_short_matroska(path)):
            raise EOFError("it ends before its last frame")
        is_torn = packet.is_corrupt
        yield from packet.decode()


def _is_short_matroska(path: Path) -> bool:
    """FFmpeg takes the end of a truncated MKV or WebM for the end of the clip, so compare with the stated length."""
    with path.open("rb") as file:
        head, found, rest = file.read(128).partition(_MATROSKA_SEGMENT)
    if not found:
        return False
    digits = 9 - rest[0].bit_length()
    unknown = (1 << 7 * digits) - 1  # as in a live recording
    length = int.from_bytes(rest[:digits]) & unknown
    return length != unknown and len(head + found) + digits + length > path.stat().st_size


def _index(path: Path, most: int | None) -> tuple[list[int], list[tuple[int, int]]]:
    """Without decoding: the frames' sorted times, and each key frame's packet number and time."""
    with open_local(path) as container:
        packets = enumerate(_packets(container, container.streams.best("video")))
        shown = ((n, packet.pts, packet.is_keyframe) for n, packet in packets if packet.size and not packet.is_discard)
        found = list(islice(shown, most))
    if any(time is None for _, time, _ in found):
        return [0] * len(found), []  # no times to go by, so decoding starts at the beginning
    times = sorted(time for _, time, _ in found if time >= found[0][1] or not found[0][2])
    return times, [(n, time) for n, time, is_key in found if is_key]


def depth(frame: Any) -> int:
    return int(max(component.bits for component in frame.format.components))


def _pixels(frame: Any, reformatter: VideoReformatter) -> np.ndarray:
    is_deep = depth(frame) > 8
    if len(frame.format.components) == 1 and not frame.format.has_palette:
        layout = "gray16le" if is_deep else "gray"
    else:
        layout = "rgb48le" if is_deep else "rgb24"
    converted = reformatter.reformat(frame, format=layout, interpolation=EXACT, dst_color_range="JPEG")
    pixels = grey_if_colourless(np.atleast_3d(converted.to_ndarray()))
    if layout == "rgb48le" and not frame.format.is_rgb:
        pixels = to_depth(pixels, pixels.dtype, 0, deep_white(depth(frame), frame.color_range))
    return pixels


def deep_white(bits: int, color_range: int) -> int:
    """The 16-bit RGB value that FFmpeg pairs with YUV's white, which falls short of 65535."""
    return 65536 - (1 << (16 - bits)) if color_range == ColorRange.JPEG else 65283


def display_matrix(frame: Any) -> tuple[int, int, int, int]:
    """(a, b, c, d): a player shows the pixel at (x, y) at (a x + c y, b x + d y)."""
    data = frame.side_data.get("DISPLAYMATRIX")
    a, b, _, c, d = np.frombuffer(bytes(data), np.int32)[:5].tolist() if data else (1, 0, 0, 0, 1)
    return a, b, c, d


def _upright(pixels: np.ndarray, frame: Any) -> np.ndarray:
    a, b, c, d = display_matrix(frame)
    if abs(b) > abs(a):
        pixels, a, d = pixels.swapaxes(0, 1), c, b
    return pixels[:: -1 if d < 0 else 1, :: -1 if a < 0 else 1]
