"""Scenes and measures that the tests share."""

from importlib.resources import files

import numpy as np
from PIL import Image
from scipy import ndimage, special


def photograph(side=128, colour=False):
    """Floats from 0 to 255."""
    picture = Image.open(files("fastsr") / "samples" / "astronaut.png").convert("RGB" if colour else "L")
    return np.asarray(picture.resize((side, side), Image.LANCZOS), float)


def texture(shape, seed=0, grain=1.5):
    """Smooth noise from 30 to 220, with detail everywhere."""
    rng = np.random.default_rng(seed)
    field = sum(size * ndimage.gaussian_filter(rng.normal(size=shape), size * grain) for size in (1, 3, 9))
    return 30 + 190 * (field - field.min()) / np.ptp(field)


def points(shape, places, fluxes, shifts, sigma):
    """Frames of Gaussian points, each pixel the exact integral over its area. `shifts` are fastsr's."""
    centres = np.asarray(places, float) - np.asarray(shifts, float)[:, None]
    down, across = (
        np.diff(special.ndtr((np.arange(size + 1) - 0.5 - centres[..., axis, None]) / sigma))
        for axis, size in enumerate(shape)
    )
    return np.einsum("p,kpi,kpj->kij", np.broadcast_to(fluxes, len(places)), down, across)


def random_shifts(count, reach=2.0, seed=0):
    """With the middle frame at rest."""
    shifts = np.random.default_rng(seed).uniform(-reach, reach, (count, 2))
    shifts[count // 2] = 0
    return shifts


def bicubic(frame, shape):
    planes = np.moveaxis(np.atleast_3d(frame), 2, 0).astype(np.float32)
    enlarged = [Image.fromarray(np.ascontiguousarray(plane)).resize(shape[1::-1], Image.BICUBIC) for plane in planes]
    return np.dstack(enlarged).reshape(shape)


def psnr(image, truth):
    return 10 * np.log10(255**2 / np.mean((np.asarray(image, float) - truth) ** 2 + 1e-20))


def gain(image, burst, where=np.s_[:]):
    """In dB over the reference frame enlarged."""
    enlarged = bicubic(burst.frames[burst.reference], burst.truth.shape)
    return psnr(np.asarray(image)[where], burst.truth[where]) - psnr(enlarged[where], burst.truth[where])


def noisy(frames, sigma, seed=0):
    return frames + np.random.default_rng(seed).normal(0, sigma, frames.shape)
