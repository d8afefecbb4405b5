"""A DNG's lens shading, which LibRaw leaves undone: the GainMap and FixVignetteRadial opcodes."""

import struct
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import tifffile

_OPCODE_LISTS = {51009: False, 51022: True}  # by tag: whether it is meant for the demosaicked picture
_VIGNETTE, _GAIN_MAP = 3, 9
_MAP_HEADER = struct.Struct(">10I4dI")


def correct(path: Path, raw: Any) -> None:
    """Multiply the light in a `rawpy.RawPy` by the file's gains, and clip it at white as DNG says."""
    opcodes = list(_opcodes(path))
    if not opcodes:
        return
    values = np.atleast_3d(raw.raw_image_visible)
    is_flat = values.shape[2] == 1
    colours = raw.raw_colors_visible[..., None] if is_flat else np.broadcast_to(np.arange(4), values.shape)
    black = np.array(raw.black_level_per_channel, np.float32)[colours]
    light = values - black
    for code, body, is_demosaicked in opcodes:
        if code == _VIGNETTE:
            light *= _radial_gain(body, *values.shape[:2])[..., None]
        else:
            # The second green counts as green.
            planes = np.where(colours == 3, 1, colours) if is_demosaicked or not is_flat else np.zeros_like(colours)
            _apply_gain_map(body, light, planes)
    values[:] = np.rint(light + black).clip(0, raw.white_level)


def _opcodes(path: Path) -> Iterator[tuple[int, bytes, bool]]:
    with tifffile.TiffFile(path) as tiff:
        first = tiff.pages.first
        main = [page.aspage() for page in (first, *(first.pages or ())) if not page.aspage().is_reduced]
        lists = [(main[0].tags.valueof(tag), is_demosaicked) for tag, is_demosaicked in _OPCODE_LISTS.items() if main]
    for data, is_demosaicked in lists:
        at = 4
        for _ in range(int.from_bytes(data[:4]) if data else 0):
            code, _, _, size = struct.unpack_from(">4I", data, at)
            at += 16 + size
            if code in (_VIGNETTE, _GAIN_MAP):
                yield code, data[at - size : at], is_demosaicked


def _radial_gain(body: bytes, height: int, width: int) -> np.ndarray:
    *terms, x, y = struct.unpack(">7d", body)
    rows, cols = np.arange(height, dtype=np.float32) - y * (height - 1), np.arange(width) - x * (width - 1)
    squared = rows[:, None] ** 2 + cols.astype(np.float32) ** 2
    return np.polyval(np.array([*terms[::-1], 1], np.float32), squared / squared.max())


def _apply_gain_map(body: bytes, light: np.ndarray, planes: np.ndarray) -> None:
    top, left, bottom, right, first, count, down, across, *grid, depth = _MAP_HEADER.unpack_from(body)
    points, spacing, origin = grid[:2], grid[2:4], grid[4:]
    gains = np.frombuffer(body, ">f4", offset=_MAP_HEADER.size).reshape(*points, depth).astype(np.float32)
    area = slice(top, bottom, down), slice(left, right, across)

    def bilinear(axis: int) -> np.ndarray:
        """(pixels, points) weights along one axis."""
        size, knots = light.shape[axis], np.arange(points[axis])
        position = ((np.arange(size)[area[axis]] + 0.5) / size - origin[axis]) / (spacing[axis] or 1)
        return np.maximum(1 - np.abs(position.clip(0, knots[-1])[:, None] - knots), 0).astype(np.float32)

    for plane in range(min(count, 4)):
        gain = bilinear(0) @ gains[..., min(plane, depth - 1)] @ bilinear(1).T
        light[area] *= np.where(planes[area] == first + plane, gain[..., None], 1)
