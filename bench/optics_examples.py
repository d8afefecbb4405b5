"""Random bursts as the survey sees them, each with what a wrong blur would cost: the data of `bench.fit_optics`."""

from pathlib import Path
from unittest import mock

import numpy as np
from PIL import Image
from scipy import fft, ndimage

from bench import scenes
from fastsr.estimate import survey
from fastsr.estimate.optics import measure
from fastsr.estimate.optics.camera import PIXEL_VARIANCE, camera_psf, camera_taps, estimate_psf, with_levels
from fastsr.estimate.optics.evidence import gather_evidence
from fastsr.io import open_frames
from fastsr.model.imaging import ImagingModel
from fastsr.scene.request import Request
from fastsr.srgb import to_linear, to_srgb

LOG_WIDTHS = np.linspace(np.log(0.25), np.log(1.8), 40)  # of the whole blur, in low-res pixels
_BANDS = 24
_MODEL_ERROR = 2 / 255  # what a real solve gets wrong even with the right blur


def training_scenes(root, rng):
    """Photographs at several sizes, and drawn scenes. None of them is a scene of the quality benchmark."""
    pool = [scenes.canvas(draw(seed)) for draw in (scenes.text, scenes.stars, scenes.leaves) for seed in range(1, 15)]
    for name in Path(__file__).with_name("optics_photos.txt").read_text().split():
        photo = Image.open(root / name).convert("L")
        side = min(photo.size)
        pool += [np.asarray(photo)] * (2 if side < 900 else 0)
        for _ in range(4 if side < 900 else 6):
            shrink = side / rng.uniform(290, np.clip(side / 1.2, 291, 900))
            resampling = rng.choice([Image.LANCZOS, Image.LANCZOS, Image.BICUBIC, Image.BOX])
            pool.append(np.asarray(photo.resize([round(length / shrink) for length in photo.size], resampling)))
    return pool


def example(scene, rng):
    """What the regressions are shown of one random burst, and the right answers. None if it shows nothing."""
    scene = np.rot90(scene, rng.integers(4))
    scale = rng.choice([1, 1.5, 2, 3, 4, 6, 8], p=[0.05, 0.05, 0.38, 0.27, 0.2, 0.03, 0.02])
    size = int(min(rng.uniform(40, 170), min(400, *scene.shape) / scale)) // 2 * 2
    truth = _view(scene, round(size * scale), rng)
    count = 1 if rng.random() < 0.04 else int(_log_uniform(rng, 3, 60) if rng.random() < 0.5 else rng.uniform(8, 32))
    moves, in_linear_light = rng.random() < 0.93, rng.random() < 0.3
    psf = _random_psf(scale, rng)
    motion = np.tile(np.eye(3), (count, 1, 1))
    motion[:, :2] += moves * rng.uniform(-1, 1, (count, 2, 3)) * [*[rng.choice([0, 0.015])] * 2, 2]
    motion[count // 2] = np.eye(3)
    model = ImagingModel((size, size), scale=scale, motion=motion, psf=psf)
    clean = 255 * (to_srgb(model.forward(to_linear(truth))) if in_linear_light else model.forward(truth))
    frames = _recorded(clean, rng)

    with mock.patch.object(measure, "estimate_psf", wraps=estimate_psf) as spy:
        exposure = survey.survey(Request.checked(open_frames(frames), scale)).exposure
    evidence = gather_evidence(*spy.call_args.args)
    if evidence is None:
        return None
    variance = np.mean(np.square(frames - clean)) / 255**2 * scale**2 / count
    return {
        "edges": with_levels(evidence, exposure.zero / 255, exposure.unit / 255),
        "overall": evidence.overall,
        "losses": _losses(truth, psf, scale, variance, count if moves else 1),
        "in_linear_light": in_linear_light,
    }


def _log_uniform(rng, low, high):
    return np.exp(rng.uniform(np.log(low), np.log(high)))


def _view(scene, side, rng):
    """A detailed crop, from 0 to 1. Some are softened or sharpened, since photographs vary in both."""
    corners = rng.integers(np.array(scene.shape) - side + 1, size=(3, 2))
    crops = [scene[top : top + side, left : left + side] / np.float32(255) for top, left in corners]
    view = max(crops, key=lambda crop: np.abs(np.diff(crop)).mean())
    finish = rng.random()
    if finish < 0.12:
        view = to_srgb(ndimage.gaussian_filter(to_linear(view), _log_uniform(rng, 0.4, 2.5)))
    elif finish < 0.45:
        view = np.clip(view + rng.uniform(0, 0.7) * (view - ndimage.gaussian_filter(view, rng.uniform(0.6, 1.2))), 0, 1)
    if rng.random() < 0.25:
        contrast = rng.uniform(0.25, 1)
        view = contrast * view + rng.uniform(0, 1 - contrast)
    return view


def _random_psf(scale, rng):
    """Mostly Gaussian optics near a typical camera's; some are astigmatic, hazy or sharpened in the camera."""
    typical, any_lens, soft = 0.31 * rng.lognormal(0, 0.22), rng.uniform(0, 0.7), rng.uniform(0.7, 1.5)
    optics = rng.choice([typical, any_lens, soft], p=[0.55, 0.38, 0.07] if scale > 1 else [0.2, 0.4, 0.4])
    psf, flaw = camera_psf(optics, (scale, scale)), rng.random()
    if flaw < 0.05:
        psf = np.outer(psf.sum(1), camera_psf(optics * rng.uniform(0.6, 1.5), (scale, scale)).sum(0))
    elif flaw < 0.15:
        share = rng.uniform(-0.6, 0.35)
        psf = np.pad(psf, int(3 * scale))
        psf = (1 - share) * psf + share * ndimage.gaussian_filter(psf, rng.uniform(0.6, 1.1) * scale, mode="constant")
    return psf


def _recorded(clean, rng):
    noise = _log_uniform(rng, 0.5, 22) if rng.random() < 0.6 else rng.uniform(1, 5)
    spread = noise * (np.sqrt(np.maximum(clean, 0) / 100 + 0.05) if rng.random() < 0.15 else 1)
    frames = np.clip(np.rint(clean + spread * rng.standard_normal(clean.shape, np.float32)), 0, 255).astype(np.uint8)
    if rng.random() < 0.17:
        quality = int(rng.uniform(55, 96))
        frames = np.array([scenes.compress(frame, quality) for frame in frames])
    return frames


def _losses(truth, psf, scale, variance, views):
    """The decibels that a Wiener filter would give away by assuming each of `LOG_WIDTHS`."""
    band = len(truth) // _BANDS
    power = np.square(fft.dctn(truth - truth.mean(), norm="ortho"))[: band * _BANDS, : band * _BANDS]
    power = power.reshape(_BANDS, band, _BANDS, band).mean((1, 3))
    frequency = (np.arange(_BANDS) + 0.5) * band / len(truth) / 2

    def waves(length):
        return np.cos(2 * np.pi * np.outer(frequency, np.arange(length) - (length - 1) / 2))

    actual = waves(psf.shape[0]) @ psf @ waves(psf.shape[1]).T
    unresolved = (np.add.outer(frequency**2, frequency**2) * scale**2 * 4 / views) ** 4
    variance = 0.6 * variance * (1 + unresolved)  # an edge-aware prior acts like less noise
    candidates = [camera_taps(width**2 - PIXEL_VARIANCE, scale) for width in np.exp(LOG_WIDTHS)]
    lines = np.array([waves(len(taps)) @ taps for taps in candidates])
    assumed = lines[:, :, None] * lines[:, None]
    gain = assumed * power / (assumed**2 * power + variance)
    error = ((1 - gain * actual) ** 2 * power + gain**2 * variance).mean((1, 2)) + _MODEL_ERROR**2
    return 10 * np.log10(error / error.min())
