"""A before-and-after comparison that needs no input.

The sample is part of NASA's portrait of Eileen Collins, which is in the public domain.
"""

import time
from importlib.resources import files
from typing import NamedTuple

import numpy as np
from numpy import ndarray
from PIL import Image, ImageDraw, ImageFont

from fastsr.api import super_resolve
from fastsr.simulation import simulate

SCALE, FRAMES = 3, 20
_MARGIN = 12
_PANEL, _GAP, _CAPTION = 432, 6, 36  # each output pixel is shown as 2 x 2
PICTURE_SHAPE = (_CAPTION + _PANEL, 3 * _PANEL + 2 * _GAP, 3)


class Comparison(NamedTuple):
    picture: ndarray
    bicubic_psnr: float
    fastsr_psnr: float
    seconds: float


def sample() -> ndarray:
    """240 x 240, 8-bit RGB."""
    with (files("fastsr") / "samples" / "astronaut.png").open("rb") as file:
        return np.array(Image.open(file))


def compare() -> Comparison:
    """Shoot the sample with a shaky, noisy, coarse camera, and recover it from the frames alone."""
    burst = simulate(sample(), SCALE, FRAMES, roll=1, noise=2, margin=_MARGIN)
    super_resolve(burst.frames, SCALE)  # loads or compiles the kernels, which the time leaves out
    started = time.perf_counter()
    ours = super_resolve(burst.frames, SCALE).image
    seconds = time.perf_counter() - started

    frame = burst.frames[burst.reference]
    bicubic = np.asarray(Image.fromarray(frame).resize(ours.shape[1::-1], Image.Resampling.BICUBIC))
    before, after = _psnr(bicubic, burst.truth), _psnr(ours, burst.truth)
    panels = {
        f"One of {FRAMES} frames": frame,
        f"Bicubic x{SCALE}: {before:.1f} dB": bicubic,
        f"fastsr x{SCALE}: {after:.1f} dB": ours,
    }
    return Comparison(_side_by_side(panels), before, after, seconds)


def _psnr(image: ndarray, truth: ndarray) -> float:
    return float(10 * np.log10(255**2 / np.mean((image.astype(float) - truth) ** 2)))


def _side_by_side(panels: dict[str, ndarray]) -> ndarray:
    sheet = Image.new("RGB", PICTURE_SHAPE[1::-1], "white")
    pen, font = ImageDraw.Draw(sheet), ImageFont.load_default(20)
    for n, (label, pixels) in enumerate(panels.items()):
        left = n * (_PANEL + _GAP)
        sheet.paste(Image.fromarray(pixels).resize((_PANEL, _PANEL), Image.Resampling.NEAREST), (left, _CAPTION))
        pen.text((left + _PANEL / 2, _CAPTION / 2), label, "black", font, anchor="mm")
    return np.asarray(sheet)
