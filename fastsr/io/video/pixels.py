"""Decoded frames as upright, full-range arrays; a field at a time if they are interlaced."""

from collections.abc import Iterator
from fractions import Fraction
from pathlib import Path
from typing import Any

import av
import numpy as np
from av.video.reformatter import VideoReformatter

from fastsr.io.colour import from_codes, from_levels
from fastsr.io.depth import to_depth
from fastsr.io.metadata import Metadata, pixel_aspect
from fastsr.io.pixels import Frame, grey_if_colourless, masked
from fastsr.io.video import colour
from fastsr.io.video.decoding import Decoded, decode

_BOTTOM_FIELD_FIRST = (3, 5)  # of FFmpeg's field orders
_WIDE_GAMUTS = (9, 11, 12)  # BT.2020 and P3


def read(path: Path, span: slice, alone: bool) -> Iterator[Frame]:
    reformatter, matrix, meta = VideoReformatter(), None, None
    for decoded in decode(path, span):
        # Only once: PyAV ties a frame whose side data was read into a cycle, which keeps its pixels in memory.
        matrix = matrix or display_matrix(decoded.frame)
        meta = meta or _metadata(path, decoded, matrix)
        pixels = _pixels(decoded, reformatter)
        if not decoded.is_interlaced:
            yield Frame(_upright(pixels, matrix), meta, str(decoded.number))
            continue
        is_odd = (np.arange(len(pixels)) % 2 == 1)[:, None, None]
        fields = [("top", is_odd), ("bottom", ~is_odd)]
        for name, other_rows in fields[:: -1 if _is_bottom_field_first(decoded) else 1]:
            yield Frame(_upright(masked(pixels, other_rows), matrix), meta, f"{decoded.number}, {name} field")


def _metadata(path: Path, decoded: Decoded, matrix: tuple[int, int, int, int]) -> Metadata:
    """What a still made from the video has to state. Ordinary video is shown as sRGB is, and needs no colour tag."""
    primaries, transfer = decoded.frame.color_primaries, decoded.frame.color_trc
    if transfer in colour.HDR_TRANSFERS:  # only key frames state the levels
        tags = from_codes(primaries, transfer) + from_levels(*colour.LightLevels.of(next(decode(path, slice(1))).frame))
    else:
        tags = from_codes(primaries, colour.UNSPECIFIED) if primaries in _WIDE_GAMUTS else ()
    width, height = Fraction(decoded.stream.sample_aspect_ratio or 1).as_integer_ratio()
    is_turned = abs(matrix[1]) > abs(matrix[0])
    return Metadata(colour=tags, aspect=pixel_aspect(height, width) if is_turned else pixel_aspect(width, height))


def _is_bottom_field_first(decoded: Decoded) -> bool:
    """The frame knows best: DV states it nowhere else, and it may change within a stream. Only a filter can ask."""
    frame = decoded.frame
    if not frame.interlaced_frame:
        return decoded.stream.codec_context.field_order in _BOTTOM_FIELD_FIRST
    graph = av.filter.Graph()
    graph.threads = 1
    source = graph.add_buffer(width=frame.width, height=frame.height, format=frame.format, time_base=Fraction(1))
    graph.link_nodes(source, graph.add("select", "eq(interlace_type,BOTTOMFIRST)"), graph.add("buffersink")).configure()
    graph.push(frame)
    try:
        graph.pull()
    except BlockingIOError:
        return False
    return True


def _pixels(decoded: Decoded, reformatter: VideoReformatter) -> np.ndarray:
    frame = decoded.frame
    is_deep = colour.depth(frame) > 8
    if len(frame.format.components) == 1 and not frame.format.has_palette:
        layout = "gray16le" if is_deep else "gray"
    else:
        layout = "rgb48le" if is_deep else "rgb24"
    if colour.is_yuv(frame):
        frame.colorspace = colour.stated_matrix(frame) or colour.usual_matrix(frame.width, frame.height)
    converted = reformatter.reformat(frame, format=layout, interpolation=colour.EXACT, dst_color_range="JPEG")
    pixels = grey_if_colourless(np.atleast_3d(converted.to_ndarray()))
    if layout == "rgb48le" and not frame.format.is_rgb:
        pixels = to_depth(pixels, pixels.dtype, 0, colour.deep_white(colour.depth(frame), frame.color_range))
    return pixels


def display_matrix(frame: Any) -> tuple[int, int, int, int]:
    """(a, b, c, d): a player shows the pixel at (x, y) at (a x + c y, b x + d y)."""
    data = frame.side_data.get("DISPLAYMATRIX")
    a, b, _, c, d = np.frombuffer(bytes(data), np.int32)[:5].tolist() if data else (1, 0, 0, 0, 1)
    return a, b, c, d


def _upright(pixels: np.ndarray, matrix: tuple[int, int, int, int]) -> np.ndarray:
    a, b, c, d = matrix
    if abs(b) > abs(a):
        pixels, a, d = pixels.swapaxes(0, 1), c, b
    return pixels[:: -1 if d < 0 else 1, :: -1 if a < 0 else 1]
