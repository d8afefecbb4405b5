"""Small bursts, and a score, for the tests of the public calls."""

from functools import cache

import numpy as np
from PIL import Image, ImageDraw

import fastsr


@cache
def photograph():
    """Overlapping discs of all sizes, 512 x 512 RGB, whose statistics are those of a sharp photograph."""
    rng, ground = np.random.default_rng(0), Image.new("RGB", (1536, 1536), "grey")
    for radius in np.minimum(14 / np.sqrt(rng.uniform(size=5000)), 100):
        colour = (rng.uniform(40, 210) + rng.uniform(-20, 20, 3)).astype(int)
        ImageDraw.Draw(ground).circle(tuple(rng.uniform(0, ground.width, 2)), radius, tuple(colour))
    return np.asarray(ground.reduce(3))


@cache
def burst(scale=2, count=8, side=128, colour=False, **camera):
    """Read-only, since tests share it."""
    picture = photograph()[20 : 20 + side + 16, 150 : 150 + side + 16]
    camera = {"noise": 2} | camera
    simulation = fastsr.simulate(picture if colour else picture[..., 1], scale, count, margin=8, **camera)
    simulation.frames.flags.writeable = False
    return simulation


def psnr(image, truth):
    return 10 * np.log10(255**2 / (np.mean((np.asarray(image, float) - truth) ** 2) + 1e-12))
