"""Varied scenes, and the simulated bursts that quality is measured on.

`bursts("shift-x2")` gives a case's bursts; `SCENES["text"]()` gives a scene, as 8-bit grey or RGB.
"""

import hashlib
import inspect
import io
import tempfile
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFont
from scipy import ndimage, signal

from fastsr.simulation import Simulation, simulate

SIDE, MARGIN = 240, 24
CANVAS = SIDE + 2 * MARGIN
CACHE = Path(tempfile.gettempdir()) / "fastsr-bursts"


def photograph(name, shrink=1.0):
    """One of the pictures that scikit-image installs. Shrinking makes it sharper per pixel."""
    from skimage import data

    picture = Image.open(Path(data.__file__).with_name(name))
    return np.asarray(picture.resize([round(side / shrink) for side in picture.size], Image.LANCZOS))


def text(seed=0):
    rng = np.random.default_rng(seed)
    page = Image.new("L", (3 * CANVAS, 3 * CANVAS), 225)
    top = 0
    while top < page.height:
        height = int(rng.integers(27, 75))
        line = "".join(rng.choice(list("etaoinshrdlucmfwgpbvkETAONRS0123456789       "), 80))
        ImageDraw.Draw(page).text((0, top), line, int(rng.integers(15, 90)), ImageFont.load_default(height))
        top += height + 6
    return np.asarray(page.reduce(3))


def stars(seed=0):
    rng = np.random.default_rng(seed)
    sky = np.zeros((3 * CANVAS, 3 * CANVAS))
    sky[tuple(rng.integers(0, len(sky), (2, 400)))] = np.minimum(6 * (1 + rng.pareto(0.9, 400)), 235)
    sky = ndimage.gaussian_filter(sky, 2.1)[1::3, 1::3] * 2 * np.pi * 2.1**2
    return np.clip(np.rint(sky + 14), 0, 255).astype(np.uint8)


def leaves(seed=0):
    """Dead leaves: overlapping discs of all sizes, whose statistics are those of a sharp photograph."""
    rng = np.random.default_rng(seed)
    ground = Image.new("RGB", (3 * CANVAS, 3 * CANVAS), "grey")
    for radius in np.minimum(7 / np.sqrt(rng.uniform(size=5000)), 150):
        colour = np.clip(rng.uniform(25, 230) + rng.normal(0, 14, 3), 0, 255).astype(int)
        ImageDraw.Draw(ground).circle(tuple(rng.uniform(0, ground.width, 2)), radius, tuple(colour))
    return np.asarray(ground.reduce(3))


SCENES = {
    "camera": partial(photograph, "camera.png"),
    "cat": partial(photograph, "chelsea.png"),
    "coffee": partial(photograph, "coffee.png"),
    "motorcycle": partial(photograph, "motorcycle_left.png"),
    "rocket": partial(photograph, "rocket.jpg"),
    "coins": partial(photograph, "coins.png"),
    "brick": partial(photograph, "brick.png"),
    "grass": partial(photograph, "grass.png"),
    "gravel": partial(photograph, "gravel.png"),
    "page": partial(photograph, "page.png"),
    "galaxies": partial(photograph, "hubble_deep_field.jpg"),
    "tissue": partial(photograph, "ihc.png"),
    "cell": partial(photograph, "cell.png"),
    "retina": partial(photograph, "retina.jpg", 2),
    "moon": partial(photograph, "moon.png"),
    "small-camera": partial(photograph, "camera.png", 1.75),
    "small-coffee": partial(photograph, "coffee.png", 1.4),
    "small-motorcycle": partial(photograph, "motorcycle_right.png", 1.7),
    "text": text,
    "stars": stars,
    "leaves": leaves,
}


_ROWS, _COLS = np.mgrid[-14:15, -14:15]
_RADII = np.hypot(_ROWS, _COLS)
FLAWS = {  # blurs on top of the camera's, in output pixels
    "seeing": (1 + (_RADII / 3.5) ** 2) ** -2.5,  # Moffat's profile
    "defocus": np.clip(4.5 - _RADII, 0, 1),
    "haze": 0.65 * (_RADII == 0) + 0.35 * np.exp(-_RADII / 1.8) / np.exp(-_RADII / 1.8).sum(),
    "sharpened": 2.0 * (_RADII == 0) - np.exp(-(_RADII**2) / 8) / (8 * np.pi),
    "analogue": np.exp(-(_COLS**2) / 6.0) * (_ROWS == 0),
    "astigmatic": np.exp(-((_ROWS + _COLS) ** 2) / 14 - (_ROWS - _COLS) ** 2),
    "drift": 1.0 * (_ROWS == _COLS) * (abs(_ROWS) <= 2),
}


@dataclass(frozen=True)
class Case:
    """Scenes, and how they are shot. Levels run from 0 to 255."""

    scenes: str
    scale: float = 2
    frames: int = 16
    noise: float = 2.0
    camera: dict = field(default_factory=dict)  # keywords of `simulate`
    flaw: str = ""  # one of `FLAWS`
    colour: bool = False
    shot_noise: float = 0.0  # variance per level of light
    jpeg: int = 0  # quality
    holes: float = 0.0  # share of NaN pixels
    mover: float = 0.0  # low-res pixels that an object travels per frame
    intruders: bool = False  # one black frame and one of another scene
    told: bool = False  # the solver is given the motion


CASES = {
    "told-x2": Case("camera motorcycle cat", told=True),
    "shift-x2": Case("camera motorcycle cat text", camera={"optics": 0.35}),
    "affine-x3": Case("coffee small-camera brick", 3, 20, camera={"optics": 0.25, "roll": 3, "zoom": 0.02}),
    "perspective-x4": Case("motorcycle coins leaves", 4, 30, camera={"roll": 1, "tilt": 1}),
    "fraction-x1.5": Case("camera coffee page", 1.5, 8, camera={"optics": 0.4}),
    "deblur-x1": Case("camera motorcycle text", 1, 6, 4, {"optics": 0.8}),
    "far-x2": Case("motorcycle coffee gravel", camera={"shift": 11, "roll": 7}),
    "single-x2": Case("camera coffee text", frames=1),
    "few-x2": Case("small-motorcycle cat coins", frames=4),
    "many-x3": Case("camera small-coffee text", 3, 60, 1),
    "tripod-x2": Case("camera coffee leaves", noise=5, camera={"shift": 0}),
    "noisy-x2": Case("camera motorcycle cat", frames=20, noise=16, camera={"roll": 1}),
    "shot-noise-x2": Case("camera coffee galaxies", noise=1, shot_noise=0.6),
    "crisp-x2": Case("small-camera motorcycle cat text", camera={"optics": 0.12}),
    "soft-x3": Case("camera motorcycle coffee text", 3, 24, camera={"optics": 0.6}),
    "seeing-x2": Case("camera motorcycle coffee gravel", flaw="seeing"),
    "defocus-x2": Case("camera motorcycle coffee text", flaw="defocus"),
    "haze-x2": Case("camera motorcycle coffee text", flaw="haze"),
    "sharpened-x2": Case("camera motorcycle coffee text", camera={"optics": 0.45}, flaw="sharpened"),
    "analogue-x2": Case("camera motorcycle coffee text", flaw="analogue"),
    "astigmatic-x2": Case("camera motorcycle coffee stars", flaw="astigmatic"),
    "drift-x2": Case("camera motorcycle coffee stars", flaw="drift"),
    "stars-x3": Case("stars galaxies", 3, 20, camera={"optics": 0.5}),
    "microscopy-x2": Case("tissue cell retina moon", noise=3),
    "colour-x3": Case("coffee motorcycle leaves", 3, camera={"roll": 1}, colour=True),
    "jpeg-x2": Case("coffee motorcycle cat", camera={"roll": 1}, colour=True, jpeg=80),
    "gamma-x2": Case("camera motorcycle text leaves", camera={"srgb": True}),
    "gamma-x3": Case("coffee coins rocket cat", 3, 20, camera={"srgb": True, "optics": 0.45}),
    "bayer-x2": Case("coffee motorcycle cat", frames=20, camera={"roll": 1, "cfa": "RGGB"}, colour=True),
    "flicker-x2": Case("camera coffee coins", camera={"flicker": 0.3}),
    "holes-x3": Case("camera motorcycle grass", 3, 20, holes=0.2),
    "intruders-x2": Case("coffee small-camera page", intruders=True),
    "mover-x3": Case("camera motorcycle coffee", 3, 19, mover=2),
    "turbulence-x2": Case("camera motorcycle text", frames=20, camera={"turbulence": 0.5}),
    "shaky-x3": Case("camera motorcycle coffee", 3, 25, camera={"roll": 1, "shake": 6, "shaken": 0.75}),
    "all-shaky-x2": Case("camera motorcycle text", frames=19, camera={"roll": 1, "shake": 6}),
}


@dataclass(frozen=True)
class Burst(Simulation):
    """`super_resolve(burst.frames, **burst.options)` should give `burst.truth`."""

    scene: str
    options: dict


def bursts(name):
    """A case's bursts, one for each scene. They are kept on disk until the code or the case changes."""
    case = CASES[name]
    recipe = repr(case) + Path(__file__).read_text() + Path(inspect.getfile(simulate)).read_text()
    folder = CACHE / f"{name}-{hashlib.sha256(recipe.encode()).hexdigest()[:12]}"
    folder.mkdir(parents=True, exist_ok=True)
    made = []
    for seed, scene in enumerate(case.scenes.split(), sum(name.encode())):
        path = folder / f"{scene}.npz"
        if not path.exists():
            np.savez(path, **vars(shoot(SCENES[scene](), case, seed)))
        with np.load(path) as stored:
            known = {**stored, "reference": int(stored["reference"])}
        options = {"scale": case.scale, "reference": known["reference"]}
        options |= {"motion": known["motion"]} if case.told else {}
        options |= {"cfa": case.camera["cfa"]} if "cfa" in case.camera else {}
        made.append(Burst(**known, scene=scene, options=options))
    return made


def shoot(scene, case, seed=0):
    """Simulate one burst of an 8-bit picture."""
    rng = np.random.default_rng(seed)
    image = canvas(scene, case.colour)
    clean = simulate(_flawed(image / 255, case), case.scale, case.frames, margin=MARGIN, seed=seed, **case.camera)
    if case.flaw:
        psf = signal.convolve2d(clean.psf, FLAWS[case.flaw] / FLAWS[case.flaw].sum())
        clean = replace(clean, truth=image[MARGIN:-MARGIN, MARGIN:-MARGIN] / 255, psf=psf)
    if case.mover:
        clean = _add_mover(clean, case)
    light = 255 * clean.frames
    if case.intruders:
        light[2], light[-3] = 0, canvas(leaves(seed), case.colour)[: light.shape[1], : light.shape[2]]
    spread = np.sqrt(case.noise**2 + case.shot_noise * np.maximum(light, 0))
    frames = np.clip(np.rint(rng.normal(light, spread)), 0, 255).astype(np.uint8)
    if case.jpeg:
        frames = np.array([compress(frame, case.jpeg) for frame in frames])
    if case.holes:
        clouds = ndimage.gaussian_filter(rng.normal(size=frames.shape), 4, axes=(1, 2))
        frames = np.where(clouds < np.quantile(clouds, case.holes), np.nan, frames).astype(np.float32)
    return replace(clean, frames=frames, truth=255 * clean.truth)


def canvas(image, colour=False):
    """The middle of a scene, mirrored where it is too small."""
    picture = np.asarray(Image.fromarray(image).convert("RGB" if colour else "L"))
    lack = [((max(CANVAS - side, 0) + 1) // 2,) * 2 for side in picture.shape[:2]]
    picture = np.pad(picture, lack + [(0, 0)] * colour, mode="reflect")
    top, left = (np.array(picture.shape[:2]) - CANVAS) // 2
    return picture[top : top + CANVAS, left : left + CANVAS]


def compress(frame, quality):
    file = io.BytesIO()
    Image.fromarray(frame).save(file, "JPEG", quality=quality)
    return np.asarray(Image.open(file))


def _flawed(image, case):
    return ndimage.convolve(image, FLAWS[case.flaw] / FLAWS[case.flaw].sum(), axes=(0, 1)) if case.flaw else image


def _add_mover(clean, case):
    """A gravel ellipse that crosses a grey scene."""
    rows, cols = np.indices((CANVAS, CANVAS)) - CANVAS / 2
    cover = np.clip(24 - np.hypot(rows, 0.75 * cols), 0, 1)
    travel = np.outer(np.arange(case.frames) - clean.reference, [-0.4, 0.9]) * case.mover
    layers = np.dstack([cover * canvas(SCENES["gravel"]()) / 255, 1 - cover])
    front = simulate(layers, case.scale, motion=clean.motion - travel, margin=MARGIN, **case.camera)
    return replace(
        clean,
        frames=front.frames[..., 0] + front.frames[..., 1] * clean.frames,
        truth=front.truth[..., 0] + front.truth[..., 1] * clean.truth,
    )
