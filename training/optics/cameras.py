"""Random lenses and pixels. A blur is its response at frequencies in cycles per low-res pixel."""

from collections.abc import Callable

import numpy as np
from numpy import ndarray
from numpy.random import Generator
from scipy import special

Response = Callable[[ndarray, ndarray], ndarray]  # of the frequencies down and across


def log_uniform(rng: Generator, low: float, high: float) -> float:
    return float(np.exp(rng.uniform(np.log(low), np.log(high))))


def gaussian(sigma: float, frequency: ndarray) -> ndarray:
    return np.exp(-2 * (np.pi * sigma * frequency) ** 2)


def random_width(rng: Generator, wide: float) -> float:
    """A lens's sigma, which is `wide` by that chance. Most others are near a typical camera's."""
    widths = 0.31 * rng.lognormal(0, 0.2), rng.uniform(0, 0.7), log_uniform(rng, 0.6, 2.8)
    return float(rng.choice(widths, p=[0.55 * (1 - wide), 0.45 * (1 - wide), wide]))


def random_lens(sigma: float, rng: Generator) -> Response:
    """Most are round and Gaussian. Wide blurs have other causes, and so other shapes."""
    share, spread, power = rng.uniform(0.15, 0.6), rng.uniform(2, 5), rng.uniform(1.2, 5 / 3)
    profiles = [
        lambda f: gaussian(sigma, f),
        lambda f: (1 - share) * gaussian(0.8 * sigma, f) + share * gaussian(spread * max(0.8 * sigma, 0.38), f),  # haze
        lambda f: np.exp(-((2**0.5 * np.pi * sigma * f) ** power)),  # seeing
        lambda f: _disc(1.7 * sigma * f) * gaussian(0.5 * sigma, f),  # defocus
        lambda f: _aperture(2.3 * sigma * f),  # diffraction
    ]
    profile = profiles[
        rng.choice(5, p=[0.8, 0.12, 0.03, 0.02, 0.03] if sigma < 0.6 else [0.45, 0.17, 0.22, 0.08, 0.08])
    ]
    flaw, angle = rng.random(), rng.uniform(0, np.pi) if rng.random() < 0.55 else rng.integers(2) * np.pi / 2
    stretch = log_uniform(rng, 1.2, 3.2) if flaw < 0.15 else 1
    drift = log_uniform(rng, 1, 5) * max(sigma / 0.7, 1) if flaw > 0.93 else 0
    sine, cosine = float(np.sin(angle)), float(np.cos(angle))

    def response(down: ndarray, across: ndarray) -> ndarray:
        along, athwart = down * sine + across * cosine, down * cosine - across * sine
        shrink = stretch ** (-0.5 if sigma > 0.6 else -0.1)
        gains = profile(shrink * np.sqrt((stretch * along) ** 2 + athwart**2))
        return gains * np.sinc(drift * along) if drift else gains

    return response


def random_pixel(scale: float, is_finished: bool, rng: Generator) -> Response:
    """A sensor's square pixel, or a filter that shrank the frames; less the area of the truth's own pixels."""
    profiles = [
        lambda f: np.sinc(f) / np.sinc(f / scale),
        lambda f: gaussian(((1 - scale**-2) / 12) ** 0.5, f),
        lambda f: (1 + (f / 0.55) ** 6) ** -(1 - scale**-2),  # much like a cubic or Lanczos filter
    ]
    profile = profiles[rng.choice(3, p=[0.65, 0.1, 0.25] if is_finished else [0.82, 0.15, 0.03])]
    return lambda down, across: profile(down) * profile(across)


def _disc(frequency: ndarray) -> ndarray:
    phase = 2 * np.pi * frequency + 1e-6
    return 2 * special.j1(phase) / phase


def _aperture(frequency: ndarray) -> ndarray:
    angle = np.arccos(np.minimum(frequency, 1))
    return (2 * angle - np.sin(2 * angle)) / np.pi
