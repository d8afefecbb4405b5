"""Random bursts of a scene, with all that is true of them."""

from dataclasses import dataclass

import numpy as np
from numpy import ndarray
from numpy.random import Generator
from scipy import fft

from fastsr.imaging import ImagingModel
from fastsr.model.srgb import to_linear, to_srgb
from training.optics import finishing
from training.optics.cameras import Response, log_uniform, random_lens, random_pixel, random_width
from training.optics.finishing import blurred, luma
from training.scenes import SIDE


@dataclass(frozen=True)
class Burst:
    """Pictures are (C, N, h, w), from 0 to 1."""

    frames: ndarray
    options: dict  # of `super_resolve`
    truth: ndarray  # luma
    width: float  # the lens's sigma
    softness: float  # that the scene was given, as a sigma in its own pixels
    response: Response  # of lens and pixel
    in_linear_light: bool
    is_finished: bool
    clean: ndarray  # the frames without noise or finishing
    noisy: ndarray  # and with noise alone
    has_flow: bool  # which the motion in the options leaves out
    model: ImagingModel  # the motion and the sampling
    views: float  # how many of the frames sample the scene at places of their own


def random_burst(scene: ndarray, rng: Generator) -> Burst:
    """Of an (H, W, C) scene from 0 to 255, by a camera that finishes its pictures, a RAW one, or a plain sensor."""
    is_sky = np.median(scene[::16, ::16]) < 40 and scene.shape[2] == 1  # hardly ever finished, or stored as sRGB
    kind = rng.choice(["finished", "raw", "plain"], p=[0.05, 0.02, 0.93] if is_sky else [0.25, 0.03, 0.72])
    is_finished = kind == "finished"
    scale = float(rng.choice([1, 1.5, 2, 3, 4, 6, 8], p=[0.1, 0.04, 0.42, 0.23, 0.18, 0.02, 0.01]))
    wanted = float(rng.choice([rng.uniform(24, 56), rng.uniform(56, 80), rng.uniform(80, 128)], p=[0.13, 0.72, 0.15]))
    size = int(min(wanted * (1.3 if scale == 1 else 1), 96 if is_finished else 128, SIDE / scale)) // 8 * 8
    count = 1 if rng.random() < 0.03 else int(log_uniform(rng, 2, 36) if rng.random() < 0.6 else rng.uniform(7, 18))
    count = min(count, 14) if is_finished else count
    truth = _view(scene, round(size * scale), kind != "plain" or rng.random() < 0.04, is_sky, rng)
    truth, softness = _softened(truth, scale, scene.shape[2] > 1, rng)

    width = random_width(rng, 0.06 if is_finished else 0.55 if is_sky or scale == 1 else 0.13)
    lens, pixel = random_lens(width, rng), random_pixel(scale, is_finished, rng)
    in_linear_light = rng.random() < {"finished": 0.95, "raw": 0, "plain": 0.1 if is_sky else 0.42}[str(kind)]
    curve = finishing.random_curve(rng) if is_finished else to_srgb
    truth, curve = (to_linear(truth), curve) if in_linear_light else (truth, np.asarray)

    def response(down: ndarray, across: ndarray) -> ndarray:
        return lens(down, across) * pixel(down, across)

    motion, told, views = _random_motion(count, size, is_finished, rng)
    has_flow = motion.ndim > 3
    model = ImagingModel((size, size), scale=scale, motion=motion, psf=0)
    light = np.array([model.forward(plane) for plane in _filtered(truth, response, scale)])
    clean, white = curve(light), rng.standard_normal(light.shape, np.float32)
    noise = (log_uniform(rng, 0.4, 20) if rng.random() < 0.55 else rng.uniform(1, 4)) / 255
    if is_finished:
        recorded = light + log_uniform(rng, 0.002, 0.028) * np.sqrt(light.clip(0) + 0.02) * white
        noisy = curve(recorded)
        frames = curve(finishing.demosaicked(recorded, rng)) if rng.random() < 0.88 else noisy
    else:
        frames = noisy = clean + noise * white * (np.sqrt(2.5 * clean.clip(0) + 0.05) if rng.random() < 0.15 else 1)
    options = {"scale": scale, "motion": told, "reference": count // 2}
    if kind == "raw":
        frames, options = (frames * finishing.mosaic_sites(frames.shape)).sum(0)[None], options | {"cfa": "RGGB"}
    else:
        frames = _processed(frames, is_finished, rng)
        frames = luma(frames)[None] if is_finished and rng.random() < 0.3 else frames
    camera = width, softness, response, in_linear_light, is_finished
    return Burst(frames, options, luma(curve(truth)).clip(0, 1), *camera, clean, noisy, has_flow, model, views)


def _processed(frames: ndarray, is_finished: bool, rng: Generator) -> ndarray:
    if rng.random() < (0.7 if is_finished else 0.02):
        frames = finishing.denoised(frames, rng)
    if rng.random() < (0.9 if is_finished else 0.09):
        frames = finishing.sharpened(frames, rng)
    codec = rng.choice(3, p=[0.2, 0.45, 0.35] if is_finished else [0.82, 0.1, 0.08])
    return (finishing.as_jpeg, finishing.as_video)[codec - 1](frames, rng) if codec else frames


def _view(scene: ndarray, side: int, in_colour: bool, is_sky: bool, rng: Generator) -> ndarray:
    """A detailed (C, side, side) crop. Photographs vary in tone, so that is altered."""
    scene = np.rot90(scene, int(rng.integers(4)))[:: rng.choice([-1, 1])]
    corners = rng.integers(np.array(scene.shape[:2]) - side + 1, size=(4, 2))
    crops = [scene[top : top + side, left : left + side] for top, left in corners]
    crop = max(crops, key=lambda crop: (abs(np.diff(np.float32(crop[::12, :, 0]))) ** 1.5).mean())
    view = np.moveaxis(crop, 2, 0).astype(np.float32, order="C") / 255
    if not in_colour:
        view = np.tensordot(np.float32(rng.dirichlet([1, 2, 0.7][: len(view)])), view, 1)[None]
    elif len(view) == 1:
        view = view ** np.float32(rng.lognormal(0, 0.25, (3, 1, 1)))
    if not is_sky:
        view = (1 - view if rng.random() < 0.1 else view).clip(0, 1) ** rng.lognormal(-0.1, 0.25)
    if rng.random() < 0.15:
        contrast = rng.uniform(0.25, 1)
        view = contrast * view + rng.uniform(0, 0.6) * (1 - contrast)
    return view


def _softened(view: ndarray, scale: float, is_photograph: bool, rng: Generator) -> tuple[ndarray, float]:
    """With a softness of its own, which is to stay. Shrunk photographs are crisper than a camera leaves them."""
    sigmas = 0, rng.uniform(0.35, 0.65), log_uniform(rng, 0.5, 0.5 + scale / 2)
    if not (sigma := float(rng.choice(sigmas, p=[0.3, 0.58, 0.12] if is_photograph else [0.92, 0, 0.08]))):
        return view, 0
    view = np.sqrt(blurred(view**2, sigma).clip(0)) if rng.random() < 0.5 else blurred(view, sigma)
    if is_photograph and rng.random() < 0.4:  # and its camera's sharpening
        view = (view + rng.uniform(0, 1) * (view - blurred(view, rng.uniform(0.6, 1.3)))).clip(0, 1)
    return view, sigma


def _filtered(planes: ndarray, response: Response, scale: float) -> ndarray:
    side, pad = planes.shape[1], round(4 * scale)
    whole = fft.next_fast_len(side + 2 * pad, real=True)
    padded = np.pad(planes, [(0, 0), *[(pad, whole - side - pad)] * 2], mode="symmetric")
    down, across = (np.asarray(scale * each(whole), np.float32) for each in (fft.fftfreq, fft.rfftfreq))
    gains = response(down[:, None], across)
    return fft.irfft2(fft.rfft2(padded) * np.float32(gains), (whole, whole))[:, pad : pad + side, pad : pad + side]


def _random_motion(count: int, size: int, is_finished: bool, rng: Generator) -> tuple[ndarray, ndarray, float]:
    """The motion, what the estimation is told of it, and how many views it gives. Telling it is quicker."""
    times, moves = np.arange(count) - count // 2, rng.random() > (0.18 if is_finished else 0.07)
    steps = rng.uniform(-1, 1, (count, 2, 3)) * [*[rng.choice([0, 0.015])] * 2, 2]
    if rng.random() < 0.3:  # a pan
        steps = 0.1 * steps.cumsum(0) + np.multiply.outer(times, rng.normal(0, 0.3, (2, 1)) * [0, 0, 1])
    steps = moves * (steps - steps[count // 2])
    has_flow = count > 2 and rng.random() < (0.4 if is_finished else 0.22)
    steps[..., :2] *= not has_flow
    maps = np.eye(3) + np.pad(steps, [(0, 0), (0, 1), (0, 0)])
    told = maps.copy()  # with errors like those of the first registration
    told[times != 0, :2, 2] += rng.normal(0, log_uniform(rng, 0.002, 0.04), (count - 1, 2))
    if not has_flow:
        return maps, told, count if moves else 1

    # Ripples that come and go or that grow, and a part of the view that moves on its own.
    waves = np.cos(np.outer(np.arange(6), np.arange(size)) * np.pi / max(size, 80))
    ripples = rng.normal(0, log_uniform(rng, 0.01, 0.35), (count, 2, 6, 6))
    ripples = np.multiply.outer(times / 3, ripples[0]) if rng.random() < 0.5 else ripples
    ripples[count // 2] = 0
    part = waves.T @ rng.normal(size=(6, 6)) @ waves > rng.uniform(1, 8)
    travel = np.multiply.outer(times, rng.normal(0, 0.6, (2, 1, 1))) * part
    flow = np.moveaxis(waves.T @ ripples @ waves / 2 + steps[:, :, 2:, None] + travel, 1, -1)
    return flow, told, 1 + moves * count / 3
