"""Pictures as data URLs, and charts as SVG."""

import base64
import io
import zlib
from collections.abc import Sequence

import numpy as np
from numpy import ndarray
from PIL import Image

from fastsr.model.srgb import to_srgb

_BLUE, _RED, _RULE = "#0969da", "#cf222e", "#d0d7de"


def grey_or_rgb(image: ndarray) -> ndarray:
    """What can be shown of an (h, w, C) image."""
    return image[..., :3] if image.shape[2] in (3, 4) else image.mean(2).astype(image.dtype)


def png(pixels: ndarray, size: tuple[int, int] | None = None) -> bytes:
    """8-bit pixels, enlarged to a (rows, cols) size by bicubic interpolation."""
    picture, file = Image.fromarray(pixels), io.BytesIO()
    picture = picture.resize(size[::-1] if size else picture.size, Image.Resampling.BICUBIC)
    picture.save(file, "PNG", compress_type=zlib.Z_RLE)
    return file.getvalue()


def data_url(pixels: ndarray, size: tuple[int, int] | None = None) -> str:
    return f"data:image/png;base64,{base64.b64encode(png(pixels, size)).decode()}"


def kernel_url(kernel: ndarray) -> str:
    """In sRGB, so that faint tails show."""
    return data_url(np.rint(255 * to_srgb((kernel / kernel.max()).clip(0))).astype(np.uint8))


def overlay_url(picture: ndarray, shares: ndarray) -> str:
    """Red over a faded 8-bit picture."""
    grey = np.asarray(Image.fromarray(picture).convert("L").resize(shares.shape[::-1], Image.Resampling.BOX))
    faded, red = 110 + grey[..., None] / 2, shares[..., None]
    return data_url(np.rint(faded + red * (np.array([220, 0, 0]) - faded)).astype(np.uint8))


def sample_pattern(phases: ndarray, reference: int, scale: tuple[float, float]) -> str:
    """(N, 2) places in one low-res pixel, over the output's pixels."""
    rows, cols = (np.arange(1, ratio) * 200 / ratio for ratio in scale)
    rules = "".join([*(f"M0 {y:.1f}h200" for y in rows), *(f"M{x:.1f} 0v200" for x in cols)])
    places = 200 * (phases + 0.5)
    dots = "".join(_dot(x, y, _BLUE) for y, x in places) + _dot(places[reference, 1], places[reference, 0], _RED)
    return _svg("-5 -5 210 210", f'<path d="M0 0h200v200h-200z{rules}" fill="none" stroke="{_RULE}"/>{dots}')


def convergence(changes: Sequence[float]) -> str:
    """On a logarithmic axis."""
    if not changes:
        return _svg("0 0 210 210", '<text x="0" y="14">This method records no rounds.</text>')
    decades = np.log10(np.clip(changes, 1e-6, 1e6))
    low, high = int(np.floor(decades.min())), int(np.floor(decades.max())) + 1
    xs, ys = np.linspace(45, 200, len(changes)), np.interp(decades, (low, high), (190, 8))
    rules = "".join(
        f'<path d="M38 {y:.1f}H208" stroke="{_RULE}"/><text x="34" y="{y + 3:.1f}" text-anchor="end">{10.0**n:g}</text>'
        for n, y in zip(range(low, high + 1), np.linspace(190, 8, high - low + 1), strict=True)
    )
    points = " ".join(f"{x:.1f},{y:.1f}" for x, y in zip(xs, ys, strict=True))
    dots = "".join(_dot(x, y, _BLUE) for x, y in zip(xs, ys, strict=True))
    ends = "".join(f'<text x="{xs[n]:.1f}" y="205" text-anchor="middle">{n + 1}</text>' for n in {0, len(xs) - 1})
    return _svg("0 0 210 210", f'{rules}<polyline points="{points}" fill="none" stroke="{_BLUE}"/>{dots}{ends}')


def _dot(x: float, y: float, colour: str) -> str:
    return f'<circle cx="{x:.1f}" cy="{y:.1f}" r="3" fill="{colour}"/>'


def _svg(box: str, body: str) -> str:
    return f'<svg viewBox="{box}" role="img">{body}</svg>'
