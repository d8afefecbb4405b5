"""Random cameras and scenes, to find where the default does harm: python -m bench.random_bursts COUNT [FIRST_SEED]

Each draw is scored against the bicubic enlargement of its reference, and against the result from half of its frames.
"""

import sys
from dataclasses import dataclass, replace
from functools import cache

import numpy as np
from PIL import Image
from scipy import ndimage

import fastsr
from bench import scenes
from fastsr.demo import sample

SIDE, MARGIN = 144, 18  # in output pixels
BORDER = 6  # that is not scored


@dataclass(frozen=True)
class Draw:
    frames: np.ndarray
    truth: np.ndarray  # from 0 to 255
    scale: float
    recipe: dict


@cache
def pictures():
    """RGB, from 0 to 1."""
    rng = np.random.default_rng(0)
    rows, cols = np.indices((288, 288))
    clouds = sum(size * ndimage.gaussian_filter(rng.normal(size=(288, 288)), size) for size in (0.8, 2, 6, 18))
    made = {
        "photograph": sample(),
        "leaves": scenes.leaves(),
        "text": scenes.text(),
        "stars": scenes.stars(),
        "clouds": 128 + 35 * clouds / clouds.std(),
        "bricks": ndimage.gaussian_filter(
            np.where((rows % 13 < 2) | ((cols + rows // 13 * 14) % 29 < 2), 200, 90) + 12 * clouds / clouds.std(), 0.6
        ),
    }
    return {name: np.atleast_3d(each).clip(0, 255) * np.ones(3) / 255 for name, each in made.items()}


def draw(seed):
    rng = np.random.default_rng(seed)

    def sometimes(chance, low, high):
        return round(rng.uniform(low, high), 3) * (rng.uniform() < chance)

    recipe = {
        "scene": str(rng.choice(list(pictures()))),
        "scale": float(rng.choice([1.5, 2, 2, 2, 3, 3, 4])),
        "frames": int(rng.choice([2, 3, 5, 8, 12, 16])),
        "colour": rng.uniform() < 0.3,
        "optics": sometimes(1, 0.1, 0.6),
        "srgb": rng.uniform() < 0.5,
        "shift": sometimes(0.85, 0.3, 3),
        "roll": sometimes(0.4, 0, 3),
        "zoom": sometimes(0.15, 0, 0.03),
        "turbulence": sometimes(0.15, 0.1, 0.7),
        "shake": sometimes(0.1, 1, 5),
        "flicker": sometimes(0.2, 0, 0.25),
        "mover": sometimes(0.25, 0.2, 4),
        "exposure": 1 + sometimes(0.25, -0.8, 0.8),
        "shadows": sometimes(0.1, 0.02, 0.12),
        "noise": round(np.exp(rng.uniform(np.log(0.5), np.log(15))), 1),
        "shot_noise": sometimes(0.3, 0, 0.5),
        "hot_pixels": sometimes(0.1, 0, 0.003),
        "denoising": sometimes(0.15, 0.3, 0.6),
        "sharpening": sometimes(0.3, 0.2, 1.2),
        "jpeg": int(sometimes(0.3, 55, 98)),
    }
    burst = _shot(recipe, rng, seed)
    frames = np.array([_finished(frame, recipe, np.random.default_rng(seed), rng) for frame in burst.frames])
    frames[burst.reference] = _finished(
        burst.frames[burst.reference], recipe | {"shadows": 0}, np.random.default_rng(seed), rng
    )
    truth = np.clip(255 * recipe["exposure"] * burst.truth, 0, 255)
    return Draw(frames, truth, recipe["scale"], {name: value for name, value in recipe.items() if value})


def _crop(name, colour, rng):
    picture, side = pictures()[name], SIDE + 2 * MARGIN
    top, left = rng.integers(0, np.subtract(picture.shape[:2], side) + 1)
    return np.rot90(picture[top : top + side, left : left + side], rng.integers(4))[..., slice(None) if colour else [1]]


def _shot(recipe, rng, seed):
    """The light on the sensor, with any mover in front of the scene."""
    optics = {"optics": recipe["optics"], "margin": MARGIN, "seed": seed}
    camera = {
        name: recipe[name] for name in ("frames", "srgb", "shift", "roll", "zoom", "turbulence", "shake", "flicker")
    }
    burst = fastsr.simulate(_crop(recipe["scene"], recipe["colour"], rng), recipe["scale"], **camera, **optics)
    if not recipe["mover"]:
        return burst
    places = np.indices((SIDE + 2 * MARGIN,) * 2).T - MARGIN - SIDE * rng.uniform(0.35, 0.65, 2)
    cover = np.clip(rng.uniform(12, 36) - np.hypot(*places.T), 0, 1)[..., None]
    angle = rng.uniform(0, 2 * np.pi)
    travel = np.outer(np.arange(recipe["frames"]) - burst.reference, [np.sin(angle), np.cos(angle)]) * recipe["mover"]
    layers = np.dstack([cover * _crop("leaves", recipe["colour"], rng), 1 - cover])
    front = fastsr.simulate(layers, recipe["scale"], motion=travel, **optics)
    frames = front.frames[..., :-1] + front.frames[..., -1:] * burst.frames
    return replace(burst, frames=frames, truth=front.truth[..., :-1] + front.truth[..., -1:] * burst.truth)


def _finished(light, recipe, sensor, rng):
    """An 8-bit frame. `sensor` draws what is the same in every frame."""
    shadows = ndimage.gaussian_filter(rng.normal(size=light.shape[:2]), 5)[..., None]
    light = 255 * recipe["exposure"] * light * (1 + recipe["shadows"] * shadows / shadows.std())
    frame = rng.normal(light, np.sqrt(recipe["noise"] ** 2 + recipe["shot_noise"] * light.clip(0)))
    frame += 200 * (sensor.uniform(size=frame.shape) < recipe["hot_pixels"])
    frame = ndimage.gaussian_filter(frame.clip(0, 255), recipe["denoising"], axes=(0, 1))
    frame += recipe["sharpening"] * (frame - ndimage.gaussian_filter(frame, sensor.uniform(0.6, 1.5), axes=(0, 1)))
    frame = np.rint(frame.clip(0, 255)).astype(np.uint8)
    return np.atleast_3d(scenes.compress(frame.squeeze(), recipe["jpeg"])) if recipe["jpeg"] else frame


def gains(each):
    """In dB: over bicubic, and over the result from the middle half of the frames."""
    middle, half = len(each.frames) // 2, (len(each.frames) + 1) // 2
    planes = np.moveaxis(each.frames[middle], 2, 0).astype(np.float32)
    bicubic = np.dstack([Image.fromarray(plane).resize((SIDE, SIDE), Image.BICUBIC) for plane in planes])
    whole = fastsr.super_resolve(each.frames, each.scale, reference=middle).image
    fewer = fastsr.super_resolve(each.frames[middle - half // 2 :][:half], each.scale, reference=half // 2).image
    inside = np.s_[BORDER:-BORDER, BORDER:-BORDER]
    ours, *others = (np.mean((image.clip(0, 255) - each.truth)[inside] ** 2) for image in (whole, bicubic, fewer))
    return 10 * np.log10(np.array(others) / ours)


def main(count, first=0):
    seeds = range(first, first + count)
    scores = np.array([gains(draw(seed)) for seed in seeds])
    for name, values in zip(("bicubic", "half the frames"), scores.T, strict=True):
        shares = ", ".join(f"{np.mean(values < -loss):.1%} lose {loss} dB" for loss in (0, 0.3, 1))
        print(f"Over {name}: median {np.median(values):+.2f} dB, mean {values.mean():+.2f}; {shares}")
        for n in values.argsort()[:10]:
            print(f"  seed {seeds[n]}: {values[n]:+.2f}", draw(seeds[n]).recipe)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
