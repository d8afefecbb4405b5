"""Decoded frames as upright, full-range arrays; a field at a time if they are interlaced."""

from collections.abc import Iterator
from dataclasses import replace
from fractions import Fraction
from pathlib import Path
from typing import Any

import av
import av.filter
import numpy as np
from av.video.frame import PictureType
from av.video.reformatter import VideoReformatter

from fastsr.io.alpha import split_alpha
from fastsr.io.depth import to_depth
from fastsr.io.metadata import Metadata
from fastsr.io.pixels import Frame, grey_if_colourless, masked
from fastsr.io.video import colour
from fastsr.io.video.decoding import Decoded, decode

_BOTTOM_FIELD_FIRST = (3, 5)  # of FFmpeg's field orders
_PICTURE_TYPES: dict[int, str] = {kind: kind.name for kind in PictureType if kind}
_LAYOUTS = {1: ("gray", "gray16le"), 3: ("rgb24", "rgb48le"), 4: ("rgba", "rgba64le")}


def read(path: Path, span: slice, alone: bool) -> Iterator[Frame]:
    reformatter, matrix = VideoReformatter(), None
    for decoded in decode(path, span):
        if matrix is None:  # only once: PyAV ties a frame whose side data was read into a cycle, which holds memory
            matrix, aspect = _display_matrix(decoded.frame), pixel_aspect(decoded)
            tags = colour.tags(decoded.frame, light_levels(path, decoded.frame))
            meta = Metadata(colour=tags, aspect=float(aspect) if aspect and aspect != 1 else None)
        pixels = _upright(_pixels(decoded, reformatter), matrix)
        own = replace(meta, time=float(decoded.time), picture_type=_PICTURE_TYPES.get(decoded.frame.pict_type, ""))
        frame = Frame(pixels, own, str(decoded.number))
        frame = split_alpha(frame) if pixels.shape[2] == 4 else frame
        pixels = grey_if_colourless(frame.pixels[:, :])
        if not decoded.is_interlaced:
            yield frame._replace(pixels=pixels)
            continue
        is_odd = _upright((np.arange(decoded.frame.height) % 2 == 1)[:, None, None], matrix)
        fields = [("top", is_odd), ("bottom", ~is_odd)]
        for name, other_rows in fields[:: -1 if _is_bottom_field_first(decoded) else 1]:
            yield Frame(masked(pixels, other_rows), frame.meta, f"{decoded.number}, {name} field")


def light_levels(path: Path, frame: Any) -> colour.LightLevels:
    """Those of the clip's opening, since only key frames state them."""
    is_hdr = frame.color_trc in colour.HDR_TRANSFERS
    return colour.LightLevels.of(next(decode(path, slice(1))).frame if is_hdr else frame)


def pixel_aspect(decoded: Decoded) -> Fraction | None:
    """Of the upright picture."""
    a, b, _, _ = _display_matrix(decoded.frame)
    aspect = decoded.stream.sample_aspect_ratio
    return Fraction(aspect) ** (-1 if abs(b) > abs(a) else 1) if aspect else None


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
    """Grey, RGB or RGBA."""
    frame = decoded.frame
    channels = 4 if colour.has_alpha(frame) else len(frame.format.components)
    layout = _LAYOUTS[channels][colour.depth(frame) > 8]
    if colour.is_yuv(frame):
        frame.colorspace = colour.stated_matrix(frame) or colour.usual_matrix(frame.width, frame.height)
    converted = reformatter.reformat(frame, format=layout, interpolation=colour.EXACT, dst_color_range="JPEG")
    pixels = np.atleast_3d(converted.to_ndarray())
    if pixels.dtype == np.uint16 and colour.is_yuv(frame):
        pixels = to_depth(pixels, pixels.dtype, 0, colour.deep_white(colour.depth(frame), frame.color_range))
    # Screen recorders pad their pixels to 32 bits with zeros, and AVI cannot say that those are no alpha.
    is_padded = channels == 4 and decoded.stream.container.format.name == "avi" and not pixels[..., 3].any()
    return pixels[..., :3] if is_padded and pixels.any() else pixels


def _display_matrix(frame: Any) -> tuple[int, int, int, int]:
    """(a, b, c, d): a player shows the pixel at (x, y) at (a x + c y, b x + d y)."""
    data = frame.side_data.get("DISPLAYMATRIX")
    a, b, _, c, d = np.frombuffer(bytes(data), np.int32)[:5].tolist() if data else (1, 0, 0, 0, 1)
    return a, b, c, d


def _upright(pixels: np.ndarray, matrix: tuple[int, int, int, int]) -> np.ndarray:
    a, b, c, d = matrix
    if abs(b) > abs(a):
        pixels, a, d = pixels.swapaxes(0, 1), c, b
    return pixels[:: -1 if d < 0 else 1, :: -1 if a < 0 else 1]
