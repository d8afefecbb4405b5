"""Scenes to fit on, in 0..255: photographs, shapes, print, rough ground, stars and some without a sharp edge."""

from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFont
from scipy import fft, ndimage

SIDE = 256
FINE = 4  # synthetic scenes are drawn this much larger, then reduced
_FILTERS = Image.Resampling.LANCZOS, Image.Resampling.BICUBIC, Image.Resampling.BOX


def photograph(path: Path, reduction: float = 1) -> np.ndarray:
    image = Image.open(path).convert("RGB").convert("F")
    return np.array(image.resize([round(side / reduction) for side in image.size], Image.Resampling.LANCZOS))


def dead_leaves(rng: np.random.Generator) -> np.ndarray:
    """Discs, boxes and lines of every size, laid over one another."""
    image = Image.new("L", (SIDE * FINE, SIDE * FINE), "grey")
    draw = ImageDraw.Draw(image)
    contrast = rng.uniform(30, 120)
    for radius in np.minimum(3 * FINE / np.sqrt(rng.random(2500)), 60 * FINE):
        centre = rng.uniform(0, SIDE * FINE, 2)
        colour = int(128 + contrast * rng.uniform(-1, 1))
        reach = radius * rng.uniform(0.3, 1, 2)
        match rng.integers(4):
            case 0:
                draw.ellipse([*(centre - reach), *(centre + reach)], colour)
            case 1:
                draw.rectangle([*(centre - reach), *(centre + reach)], colour)
            case 2:
                draw.regular_polygon((*centre, radius), 4, rng.uniform(0, 90), colour)
            case _:
                draw.line([*centre, *(centre + 4 * radius * rng.normal(size=2))], colour, int(rng.integers(2, 12)))
    return _reduced(image, rng)


def text(rng: np.random.Generator) -> np.ndarray:
    """Lines of random letters, nearly level."""
    image = Image.new("L", (SIDE * FINE, SIDE * FINE), int(rng.integers(170, 240)))
    draw, top = ImageDraw.Draw(image), 0
    while top < SIDE * FINE:
        size = int(rng.integers(9, 28)) * FINE
        letters = "".join(rng.choice(list("abcdefghiklmnoprstuvwyAEHKRS02478   "), 70))
        draw.text((0, top), letters, int(rng.integers(10, 90)), ImageFont.load_default(size))
        top += size + FINE
    return _reduced(image.rotate(rng.normal(0, 4), Image.Resampling.BICUBIC, fillcolor="grey"), rng)


def stars(rng: np.random.Generator) -> np.ndarray:
    """Point sources on a faint nebula; the brightest go far beyond 255."""
    count = int(rng.integers(100, 600))
    sky = np.zeros((SIDE * FINE, SIDE * FINE), np.float32)
    sky[*rng.integers(0, SIDE * FINE, (2, count))] = FINE**2 * np.minimum(60 / rng.random(count) ** 1.3, 1e5)
    sky = ndimage.gaussian_filter(sky, FINE * rng.uniform(0.6, 1.5))[::FINE, ::FINE]
    nebula = ndimage.gaussian_filter(rng.normal(size=sky.shape), rng.uniform(3, 12))
    return 30 + sky + nebula / nebula.std() * rng.uniform(0, 8)


def relief(rng: np.random.Generator) -> np.ndarray:
    """Rough ground in slanting light: all texture, and few clean edges."""
    frequency = np.hypot(*np.indices((SIDE + 1, SIDE)) + 1.0)
    heights = fft.idctn(rng.standard_normal(frequency.shape) / frequency ** rng.uniform(1.7, 2.3))
    slopes = np.diff(np.abs(np.sin(heights / heights.std() * rng.uniform(0.5, 3))), axis=0)
    return 255 / (1 + np.exp(slopes / slopes.std() * rng.uniform(0.4, 1.5) + rng.uniform(-0.5, 1)))


def clouds(rng: np.random.Generator) -> np.ndarray:
    """A random texture without any edge, whose spectrum may pass for that of a blurred scene."""
    field = _random_field(rng.uniform(0.5, 1.8), rng.uniform(0.2, 1.8), rng)
    return rng.uniform(90, 160) + rng.uniform(10, 45) * (field + rng.uniform(0, 0.2) * field**2)


def lattice(rng: np.random.Generator) -> np.ndarray:
    """Tiles, fences and cloth: a few frequencies, with gaps between them."""
    turn = np.exp(1j * rng.uniform(0, np.pi) * (rng.random() < 0.6))
    places = np.add.outer(1j * np.arange(2 * SIDE), np.arange(2 * SIDE)) * turn / 2
    rows, cols = places.imag / rng.uniform(7, 40), places.real / rng.uniform(7, 40)
    lines = np.minimum(rows % 1, (cols + rng.choice([0, 0.5]) * np.floor(rows)) % 1) < rng.uniform(0.08, 0.4)
    lines = ndimage.gaussian_filter(np.float32(lines), rng.uniform(0.6, 1.6))[::2, ::2]
    return (
        128
        + rng.choice([-1, 1]) * rng.uniform(50, 150) * (lines - 0.5)
        + rng.uniform(2, 15) * _random_field(1.2, 0.5, rng)
    )


def cells(rng: np.random.Generator) -> np.ndarray:
    """Round, grainy things whose outlines are soft, as under a microscope."""
    blobs = np.tanh(rng.uniform(1, 4) * (_random_field(0, rng.uniform(2.5, 8), rng) - rng.uniform(0, 1.3))) + 1
    return rng.uniform(10, 70) + rng.uniform(30, 75) * blobs * (1 + rng.uniform(0, 0.2) * _random_field(1, 0.8, rng))


def planets(rng: np.random.Generator) -> np.ndarray:
    """Banded discs on black, which darken toward the limb."""
    rows, cols = np.indices((2 * SIDE, 2 * SIDE), np.float32) / 2
    period, radius = rng.uniform(90, 140), rng.uniform(14, 42)
    cosines = np.sqrt((1 - ((rows % period - period / 2) ** 2 + (cols % period - period / 2) ** 2) / radius**2).clip(0))
    discs = ndimage.gaussian_filter(cosines ** rng.uniform(0.2, 1), 0.7)[::2, ::2]
    marks = _random_field(1, 0.4, rng) + ndimage.gaussian_filter1d(rng.normal(0, 4, SIDE), rng.uniform(1, 3))[:, None]
    return rng.uniform(0, 8) + rng.uniform(70, 190) * discs * (1 + rng.uniform(0.01, 0.08) * marks)


def points(rng: np.random.Generator) -> np.ndarray:
    """Stars that are all but points, so that their width is the camera's."""
    count = int(np.exp(rng.uniform(3.5, 6.5)))
    sky = np.zeros((2 * SIDE, 2 * SIDE), np.float32)
    sky[*rng.integers(0, 2 * SIDE, (2, count))] = np.minimum(rng.uniform(50, 1500) / rng.random(count) ** 1.2, 2e5)
    return rng.uniform(5, 35) + ndimage.gaussian_filter(sky, rng.uniform(0.9, 2))[::2, ::2]


def optics_scenes(paths: list[Path], rng: np.random.Generator) -> list[np.ndarray]:
    """(H, W, C) pictures: the photographs at several sizes, and half as many drawn scenes."""
    scenes = []
    for path in paths:
        image = Image.open(path).convert("RGB")
        for side in np.geomspace(1.1 * SIDE, max(min(image.size), 1.1 * SIDE), 7):
            size = [round(length * side / min(image.size)) for length in image.size]
            scenes.append(np.asarray(image.resize(size, _FILTERS[rng.integers(len(_FILTERS))])))
    kinds = [dead_leaves, text, clouds, points, dead_leaves, relief, clouds, lattice, text, stars, cells, planets]
    drawn = [kinds[n % len(kinds)](rng) for n in range(len(scenes) * 5 // 9)]
    return scenes + [each.astype(np.float32).clip(0)[..., None] for each in drawn]


def prior_scenes(paths: list[Path], rng: np.random.Generator) -> list[np.ndarray]:
    """Grey pictures: the photographs at several sizes, crisper and softer copies of them, and drawn scenes."""
    photographs = [photograph(path, reduction) for path in paths for reduction in (1, 1.4, 2)]
    crisp = [2 * scene - ndimage.gaussian_filter(scene, 0.55) for scene in photographs[1::3]]
    crisp += [scene[::2, ::2] for scene in photographs[::3]]
    soft = [ndimage.gaussian_filter(scene, rng.uniform(0.8, 2.5)) for scene in photographs[2::9]]
    drawn = [draw(rng) for draw in np.resize([dead_leaves, text, stars], len(paths))]
    return photographs + crisp + soft + drawn


def _random_field(slope: float, sigma: float, rng: np.random.Generator) -> np.ndarray:
    """Of variance 1. Its amplitudes fall as a power of the frequency, and as under a Gaussian blur."""
    frequency = np.hypot(*np.indices((SIDE, SIDE)) + 4.0) / (2 * SIDE)
    field = fft.idctn(
        rng.standard_normal(frequency.shape) / frequency**slope / np.exp(2 * (np.pi * sigma * frequency) ** 2)
    )
    return (field - field.mean()) / field.std()


def _reduced(image: Image.Image, rng: np.random.Generator) -> np.ndarray:
    return ndimage.gaussian_filter(np.asarray(image, np.float32), FINE * rng.uniform(0.25, 0.6))[::FINE, ::FINE]
