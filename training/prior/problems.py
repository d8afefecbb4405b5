"""The solver's normal equations for a simulated burst of one small grey scene, in units of the stated noise."""

from dataclasses import dataclass
from functools import cache

import numba
import numpy as np
import torch
from scipy import fft, ndimage

from fastsr.optim.priors.filter_bank import conditions

Batch = dict[str, torch.Tensor]


@dataclass(frozen=True)
class Regime:
    """Lengths are in low-res pixels, levels in 0..255."""

    scale: float
    frames: int
    optics: float
    noise: float
    tripod: bool = False
    shake: float = 0.0  # length of a straight smear
    gaps: str = "none"
    jitter: float = 0.0  # error of the motion
    told_blur: float = 1.0  # what the solver is told, over the truth
    told_noise: float = 1.0

    @classmethod
    def random(cls, rng: np.random.Generator) -> "Regime":
        scale = float(rng.choice([1, 1.5, 2, 2.5, 3, 4, 6, 8], p=[0.05, 0.04, 0.33, 0.04, 0.25, 0.23, 0.04, 0.02]))
        frames = rng.lognormal(2.7, 0.8) if rng.random() < 0.88 else float(rng.integers(1, 5))
        return cls(
            scale,
            frames=int(np.clip(frames, max(1, scale**2 / 16), min(60, 15 * scale**2))),
            optics=max(np.clip(rng.normal(0.32, 0.11), 0.08, 0.6), 0.35 / scale),
            noise=np.clip(rng.lognormal(1.1, 0.85), 0.3, 30) if rng.random() < 0.93 else 0.1 * 600 ** rng.random(),
            tripod=rng.random() < 0.08,
            shake=rng.uniform(0, 4) * (rng.random() < 0.1),
            gaps=str(rng.choice(["none", "occlusion", "holes", "border"], p=[0.7, 0.1, 0.1, 0.1])),
            jitter=rng.uniform(0, 0.015),
            told_blur=rng.lognormal(0, 0.025),
            told_noise=rng.lognormal(0, 0.15),
        )

    @property
    def sigma(self) -> float:
        """Of optics and pixel area together, in high-res pixels."""
        return float(np.sqrt((self.optics * self.scale) ** 2 + (self.scale**2 - 1) / 12))


def problem(scene: np.ndarray, regime: Regime, rng: np.random.Generator) -> dict[str, np.ndarray]:
    side, scale, unit = len(scene), regime.scale, regime.noise * regime.told_noise
    truth = ((scene - scene.mean()) / unit).astype(np.float32)
    positions = _positions(side, regime, rng)
    usable = _usable(positions, side, regime.gaps, rng)
    actual = positions + rng.normal(0, regime.jitter * scale, (regime.frames, 1, 2))
    blurred = _blur(side, regime.sigma, scale, regime.shake) @ truth @ _blur(side, regime.sigma, scale, 0)
    noise = rng.standard_normal(usable.sum()) / regime.told_noise
    stencil, sums, counts = _fold(blurred, positions[usable], actual[usable], noise)

    sigma = regime.sigma * regime.told_blur
    down, across = _blur(side, sigma, scale, regime.shake), _blur(side, sigma, scale, 0)
    rhs, coverage = down @ sums @ across, np.maximum(down @ counts @ across, 0)
    density, blur = coverage[2:-2, 2:-2].mean(), np.hypot(sigma, regime.shake * scale / 24**0.5)
    # Some starts are sharper than the solver's own, so that the first round does not depend on it.
    spread = scale * rng.uniform(0.3, 0.5)
    own = (rhs, coverage) if rng.random() < 0.8 else ndimage.gaussian_filter([sums, counts], (0, spread, spread))
    wide = ndimage.gaussian_filter([sums, counts], (0, 2 * scale + 2, 2 * scale + 2))
    lacking = np.maximum(0.05 * density - own[1], 0)
    return {
        "truth": truth,
        "stencil": stencil,
        "down": down,
        "across": across,
        "rhs": rhs,
        "coverage": coverage,
        "start": (own[0] + lacking * wide[0] / (wide[1] + 1e-9)) / (own[1] + lacking),
        "conditions": conditions(density, blur, scale),
        "density": np.full((1, 1), density),
        "unit": np.array(unit),
    }


def batch(problems: list[dict[str, np.ndarray]]) -> Batch:
    return {name: torch.from_numpy(np.array([each[name] for each in problems], np.float32)) for name in problems[0]}


def squared_error(problems: Batch, images: torch.Tensor, border: int) -> torch.Tensor:
    """Per problem, in grey levels. What no frame saw counts for little."""
    seen = torch.where(problems["coverage"] > 0.02 * problems["density"], 1, 0.02)
    errors = seen * (images - problems["truth"]).square()
    return errors[:, border:-border, border:-border].mean((1, 2)) * problems["unit"] ** 2


def _positions(side: int, regime: Regime, rng: np.random.Generator) -> np.ndarray:
    """(frames, samples, 2), in high-res pixels."""
    count, scale = int(side / regime.scale) + 3, regime.scale
    grid = (np.mgrid[:count, :count].reshape(2, -1).T - 0.5) * scale - 0.5
    moves = (np.arange(regime.frames) > 0)[:, None, None] * (not regime.tripod)
    rolls = rng.normal(0, 0.02, moves.shape) * (rng.random() < 0.5)
    shifts = rng.uniform(-0.5, 0.5, (regime.frames, 1, 2)) * scale
    return grid + moves * (shifts + rolls * (grid[:, ::-1] - side / 2) * (1, -1))


def _usable(positions: np.ndarray, side: int, gaps: str, rng: np.random.Generator) -> np.ndarray:
    frames = len(positions)
    usable = (positions.min(-1) > 0.5) & (positions.max(-1) < side - 1.5)
    if gaps == "border":
        return usable & (positions[..., 0] > rng.uniform(5, 12, (frames, 1)))
    if gaps != "none":
        centres = rng.uniform(0, side, (frames if gaps == "holes" else 1, 1, 2))
        clear = np.square(positions - centres).sum(-1) > (side * rng.uniform(0.1, 0.5)) ** 2
        clear[0] |= gaps == "occlusion"
        usable &= clear
    return usable


def _blur(side: int, sigma: float, scale: float, shake: float) -> np.ndarray:
    """The symmetric matrix that, followed by spline sampling, blurs one axis by optics, pixel area and shake."""
    f = np.arange(side) / (2 * side)
    optics = np.exp(-2 * (np.pi * f) ** 2 * max(sigma**2 - (scale**2 - 1) / 12, 0))
    response = optics * np.sinc(f * scale) * np.sinc(f * scale * shake) / np.sinc(f) ** 4
    return (_cosines(side).T * response @ _cosines(side)).astype(np.float32)


@cache
def _cosines(side: int) -> np.ndarray:
    return fft.dct(np.eye(side), norm="ortho", axis=0)


@numba.njit(fastmath=True)
def _spline(row: float, col: float) -> tuple[float, ...]:
    """The nine quadratic B-spline weights of a point so far from their centre."""
    a, b, c = 0.5 * (0.5 - row) ** 2, 0.75 - row * row, 0.5 * (0.5 + row) ** 2
    u, v, w = 0.5 * (0.5 - col) ** 2, 0.75 - col * col, 0.5 * (0.5 + col) ** 2
    return a * u, a * v, a * w, b * u, b * v, b * w, c * u, c * v, c * w


@numba.njit(fastmath=True)
def _fold(image: np.ndarray, believed: np.ndarray, actual: np.ndarray, noise: np.ndarray) -> tuple[np.ndarray, ...]:
    """Sample `image` at the `actual` places; return S'S, S'y and S'1 for the `believed` ones."""
    stencil = np.zeros((13, *image.shape), np.float32)
    sums, counts = np.zeros_like(image), np.zeros_like(image)
    for k in range(len(noise)):
        i, j = round(believed[k, 0]), round(believed[k, 1])
        value, taps = noise[k], _spline(actual[k, 0] - i, actual[k, 1] - j)
        for a in range(9):
            value += taps[a] * image[i - 1 + a // 3, j - 1 + a % 3]
        taps = _spline(believed[k, 0] - i, believed[k, 1] - j)
        for a in range(9):
            row, col = i - 1 + a // 3, j - 1 + a % 3
            sums[row, col] += taps[a] * value
            counts[row, col] += taps[a]
            for b in range(a, 9):
                stencil[5 * (b // 3 - a // 3) + b % 3 - a % 3, row, col] += taps[a] * taps[b]
    return stencil, sums, counts
