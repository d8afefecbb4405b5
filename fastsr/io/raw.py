"""Camera RAW through rawpy: the linear mosaic, upright, and what it takes to develop it."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import rawpy

from fastsr import limits
from fastsr.io import exif, shading
from fastsr.io.development import Development
from fastsr.io.metadata import BAYER_PATTERNS, Metadata
from fastsr.io.pixels import Frame, upright

_EXIF_ORIENTATION = (1, 2, 4, 3, 5, 8, 6, 7)  # of each of LibRaw's flip codes
_SAMPLED_SIDE = 600
_SRGB_TO_XYZ = np.array([[0.4124, 0.3576, 0.1805], [0.2126, 0.7152, 0.0722], [0.0193, 0.1192, 0.9505]])


def read(path: Path, span: slice, alone: bool) -> Iterator[Frame]:
    with path.open("rb") as file, rawpy.RawPy() as raw:
        raw.open_buffer(file)
        limits.check_decodable(path, raw.sizes.raw_height, raw.sizes.raw_width, 8)
        if path.suffix.lower() == ".dng":
            shading.correct(path, raw)
        balance, to_srgb = _balance(raw), _to_srgb(raw)
        aspect = raw.sizes.pixel_aspect ** (-1 if raw.sizes.flip & 4 else 1)
        orientation = _EXIF_ORIENTATION[raw.sizes.flip]
        pixels, cfa, black, white = _mosaic(raw, orientation) or _demosaicked(raw)
    development = Development(black, white, balance, to_srgb).exposed_for(_some_colours(pixels, cfa))
    meta = Metadata(
        levels=(black, white), cfa=cfa, exif=exif.of_tiff(path)[0], development=development, orientation=orientation
    )
    if cfa and aspect != 1:  # LibRaw stretches what it demosaicks
        meta = replace(meta, aspect=aspect)
    yield from [Frame(pixels, meta)][span]


def _mosaic(raw: Any, orientation: int) -> tuple[np.ndarray, str | None, int, int] | None:
    """A Bayer sensor's values, pattern and levels."""
    if raw.raw_type != rawpy.RawType.Flat or raw.raw_pattern is None or raw.raw_pattern.shape != (2, 2):
        return None
    sites = upright(raw.raw_colors_visible, orientation)[:2, :2]
    cfa = "".join(chr(raw.color_desc[site]) for site in sites.flat)
    if cfa not in BAYER_PATTERNS:
        return None
    mosaic = upright(raw.raw_image_visible, orientation).copy()
    blacks = np.array(raw.black_level_per_channel)[sites]
    for (row, col), excess in np.ndenumerate(blacks - blacks.min()):
        values = mosaic[row::2, col::2]
        values -= np.minimum(values, int(excess))
    white = min(raw.white_level, *filter(None, raw.camera_white_level_per_channel or ()), 65535)
    return mosaic[..., None], cfa, int(blacks.min()), int(white - np.ptp(blacks))


def _demosaicked(raw: Any) -> tuple[np.ndarray, None, int, int]:
    """Linear camera values from any other sensor: X-Trans, monochrome, or a linear DNG."""
    pixels = raw.postprocess(
        output_color=rawpy.ColorSpace.raw,
        output_bps=16,
        gamma=(1, 1),
        user_wb=[1, 1, 1, 1],
        no_auto_bright=True,
        adjust_maximum_thr=0,
    )
    return np.atleast_3d(pixels)[..., :3], None, 0, 65535


def _some_colours(pixels: np.ndarray, cfa: str | None) -> np.ndarray:
    """A coarse picture in the camera's colours."""
    step = 2 * (max(pixels.shape) // _SAMPLED_SIDE + 1)
    if cfa is None:
        return pixels[::step, ::step]
    sites = [divmod(cfa.index(colour), 2) for colour in "RGB"]
    return np.dstack(
        [pixels[row:, col:][: pixels.shape[0] - 1 : step, : pixels.shape[1] - 1 : step] for row, col in sites]
    )


def _balance(raw: Any) -> tuple[float, ...]:
    stated = (np.array(gains[:3]) for gains in (raw.camera_whitebalance, raw.daylight_whitebalance))
    gains = next((gains for gains in stated if gains.min() > 0), np.ones(3))
    return tuple((gains / gains.min()).tolist())


def _to_srgb(raw: Any) -> tuple[tuple[float, ...], ...]:
    """From LibRaw's table for the camera, or else from the file's own matrix."""
    from_srgb = raw.rgb_xyz_matrix[:3] @ _SRGB_TO_XYZ
    if from_srgb.any():
        matrix = np.linalg.pinv(from_srgb / from_srgb.sum(axis=1, keepdims=True))
    else:
        matrix = raw.color_matrix[:, :3] if raw.color_matrix.any() else np.eye(3)
    return tuple(map(tuple, matrix.tolist()))
