"""Random bursts as the survey sees them, for `bench.fit_optics`: python -m bench.optics_examples ROOT FOLDER

The photographs listed in optics_photos.txt are in Debian 12's opencv-doc, mate-backgrounds, plasma-workspace-wallpapers
and lomiri-wallpapers-16.04 packages. ROOT is / where these are installed, or the folder they were unpacked into.
"""

import argparse
import pickle
from pathlib import Path
from unittest import mock

import numpy as np
from PIL import Image
from scipy import fft, ndimage

from bench import scenes
from bench.optics_cameras import finished, log_uniform, random_finish, random_lens, recorded
from fastsr.estimate import survey
from fastsr.estimate.optics.blur import stored_range
from fastsr.imaging import ImagingModel
from fastsr.io import open_frames
from fastsr.model.srgb import to_linear, to_srgb
from fastsr.scene.request import Request

_PER_FILE, _RINGS, _SECTORS = 1000, 24, 4


def training_scenes(root, rng):
    """Lists of 8-bit pictures: a photograph at several sizes, or drawn scenes. None is in the quality benchmark."""
    drawn = [
        [scenes.canvas(draw(seed)) for seed in range(1, 25)] for draw in (scenes.stars, scenes.text, scenes.leaves)
    ]
    drawn.append([_relief(rng) for _ in range(40)])
    names = Path(__file__).with_name("optics_photos.txt").read_text().split()
    return [*drawn, *drawn[1:], *drawn, *(_sizes(Image.open(root / name).convert("RGB"), rng) for name in names)]


def _sizes(photo, rng):
    photo = photo.reduce(max(min(photo.size) // 1100, 1))
    side = min(photo.size)
    sizes = [np.asarray(photo.convert("L"))] * (2 if side < 900 else 0)
    for _ in range(10 - len(sizes)):
        grey = np.asarray(photo) @ np.float32(rng.dirichlet([1, 2, 0.7]) / 255)
        shrink = side / rng.uniform(290, np.clip(side / 1.2, 291, 900))
        size = [round(length / shrink) for length in photo.size]
        resampling = rng.choice([Image.LANCZOS, Image.LANCZOS, Image.BICUBIC, Image.BOX])
        before, after = (to_linear, to_srgb) if rng.random() < 0.3 else (np.asarray, np.asarray)
        small = after(np.asarray(Image.fromarray(before(grey)).resize(size, resampling)))
        sizes.append(np.uint8(np.clip(255 * small + 0.5, 0, 255)))
    return sizes


def _relief(rng):
    """Rough ground in slanting light: all texture, and few clean edges."""
    ground = np.asarray(Image.fromarray(scenes.leaves(rng.integers(1000, 2000))).convert("L").resize((400, 400)))
    frequency = np.hypot(*np.indices(ground.shape) + 1.0)
    heights = fft.idctn(rng.standard_normal(ground.shape) / frequency ** rng.uniform(1.7, 2.3))
    ridges = np.abs(np.sin(heights / heights.std() * rng.uniform(0.5, 3))) * rng.uniform(0, 60)
    slopes = np.diff(ndimage.gaussian_filter(ground * rng.random(), rng.uniform(1, 3)) + ridges, axis=0)
    return np.uint8(255 / (1 + np.exp(slopes / slopes.std() * rng.uniform(0.4, 1.5) + rng.uniform(-0.5, 1))))


def random_burst(pictures, rng):
    """Frames and all that is true of them."""
    scene = np.rot90(pictures[rng.integers(len(pictures))], rng.integers(4))[:: rng.choice([-1, 1])]
    scale = rng.choice([1, 1.5, 2, 3, 4, 6, 8], p=[0.09, 0.05, 0.41, 0.24, 0.17, 0.025, 0.015])
    size = int(min(rng.uniform(36, 144), min(384, *scene.shape) / scale)) // 4 * 4
    is_sky = np.median(scene[::8, ::8]) == scene.min() < 20  # hardly ever stored as sRGB
    truth = _view(scene, round(size * scale), is_sky, rng)
    count = 1 if rng.random() < 0.04 else int(log_uniform(rng, 3, 48) if rng.random() < 0.5 else rng.uniform(8, 24))
    moves, in_linear_light = rng.random() < 0.93, rng.random() < (0.1 if is_sky else 0.5)
    lens, finish = random_lens(rng), random_finish(rng)

    def camera(down, across):
        area = np.sinc(down) / np.sinc(down / scale) * (np.sinc(across) / np.sinc(across / scale))
        return lens(down, across) * area

    stored, light = _blurred(np.array([truth, to_linear(truth)]), camera, scale)
    motion, is_local = _random_motion(count, size, moves, rng)
    clean = ImagingModel((size, size), scale=scale, motion=motion, psf=0).forward(light if in_linear_light else stored)
    clean = 255 * (to_srgb(clean) if in_linear_light else clean)
    frames = recorded(clean, finish, rng)
    variance = np.mean(np.square(frames - finished(clean, finish))) / 255**2 * scale**2 / count
    bands = _bands(truth, to_srgb(light) - stored, scale)
    down, across = bands["down"], bands["across"]
    unresolved = ((down**2 + across**2) * 4 / (count if moves else 1)) ** 4
    bands |= {
        "noise": variance * (1 + unresolved),
        "response": camera(down, across) * (finish(down, across) if finish else 1),
    }
    known = {"scale": scale, "in_linear_light": in_linear_light, "bands": {k: np.float32(v) for k, v in bands.items()}}
    told = motion if rng.random() < 0.5 else "auto"  # which is quicker
    return frames, "flow" if is_local else told, truth, known


def _view(scene, side, is_sky, rng):
    """A detailed crop, from 0 to 1. Photographs vary in tone and in crispness, so some are altered in both."""
    corners = rng.integers(np.array(scene.shape) - side + 1, size=(3, 2))
    crops = [scene[top : top + side, left : left + side] / np.float32(255) for top, left in corners]
    view = max(crops, key=lambda crop: np.abs(np.diff(crop[::4])).mean())
    if not is_sky:
        view = (1 - view if rng.random() < 0.12 else view) ** rng.lognormal(0, 0.25)
    finish = rng.random()
    if finish < 0.1:
        view = to_srgb(ndimage.gaussian_filter(to_linear(view), log_uniform(rng, 0.4, 0.9)))
    elif finish < 0.43:
        view = np.clip(view + rng.uniform(0, 0.7) * (view - ndimage.gaussian_filter(view, rng.uniform(0.6, 1.2))), 0, 1)
    if rng.random() < 0.2:
        contrast = rng.uniform(0.25, 1)
        view = contrast * view + rng.uniform(0, 0.6) * (1 - contrast)
    return np.float32(view)


def _blurred(images, response, scale):
    side, pad = images.shape[1], round(7 * scale)
    whole = fft.next_fast_len(side + 2 * pad, real=True)
    padded = np.pad(images, [(0, 0), *[(pad, whole - side - pad)] * 2], mode="symmetric")
    gains = response(np.float32(scale * fft.fftfreq(whole))[:, None], np.float32(scale * fft.rfftfreq(whole)))
    return fft.irfft2(fft.rfft2(padded) * np.float32(gains), (whole, whole))[:, pad : pad + side, pad : pad + side]


def _random_motion(count, size, moves, rng):
    """Affine maps, or now and then displacements with ripples in them."""
    steps = moves * rng.uniform(-1, 1, (count, 2, 3)) * [*[rng.choice([0, 0.015])] * 2, 2]
    steps[count // 2] = 0
    if count < 3 or rng.random() > 0.08:
        return np.eye(3) + np.pad(steps, [(0, 0), (0, 1), (0, 0)]), False
    ripples = rng.normal(0, log_uniform(rng, 0.03, 0.25), (count, 2, 6, 6))
    ripples[count // 2] = 0
    waves = np.cos(np.outer(np.arange(6), np.arange(size)) * np.pi / max(size, 80))
    return np.moveaxis(waves.T @ ripples @ waves / 2 + steps[:, :, 2:, None], 1, -1), True


def _bands(truth, bend, scale):
    """The power of the truth, and of what linear light adds to its blur, in sectors of rings of frequency."""
    down, across = (np.indices(truth.shape, np.float32).reshape(2, -1) + 1e-3) * np.float32(scale / len(truth) / 2)
    rings = (_RINGS * np.sqrt(np.hypot(down, across) / (0.71 * scale))).astype(int)
    cells = _SECTORS * rings + (np.arctan2(down, across) * (1.999 / np.pi * _SECTORS)).astype(int)
    counts = np.bincount(cells, minlength=_RINGS * _SECTORS)
    powers = np.square(fft.dctn([truth - truth.mean(), bend], axes=(1, 2), norm="ortho")).reshape(2, -1)
    values = {"down": down, "across": across, "power": powers[0], "bend": powers[1]}
    means = {name: np.bincount(cells, each, len(counts)) / np.maximum(counts, 1) for name, each in values.items()}
    means["share"] = counts / counts.sum() / 2
    return {name: np.append(each, -each if name == "down" else each) for name, each in means.items()}


def surveyed(frames, scale, motion="auto"):
    """What the survey hands to the optics. It looks for no shake here, which is slow."""
    with mock.patch.multiple(survey, with_optics=lambda *given: given, unshaken=lambda scene, _, own: (scene, own)):
        scene, pilots, extremes = survey.survey(Request.checked(open_frames(frames), scale, motion=motion))
    fused = [np.float16(pilot.interior) for pilot in pilots]
    return {
        "fused": fused,
        "noise": scene.noise.sigma,
        "density": scene.density,
        "range": stored_range(scene, *extremes),
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("root", type=Path)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--thousands", type=int, default=36, help="of bursts; each takes about 90 MB")
    args = parser.parse_args()
    args.folder.mkdir(parents=True, exist_ok=True)
    pool = training_scenes(args.root, np.random.default_rng(0))
    for part in range(args.thousands):
        rng, examples = np.random.default_rng([1, part]), []
        for source in rng.integers(len(pool), size=_PER_FILE):
            frames, motion, _, known = random_burst(pool[source], rng)
            examples.append(known | surveyed(frames, known["scale"], motion))
        (args.folder / f"{part:03}.pickle").write_bytes(pickle.dumps(examples))


if __name__ == "__main__":
    main()
