"""What a fused picture shows of the camera behind it: its strongest edges, and how its spectrum falls."""

import math
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy import ndarray
from scipy import fft

from fastsr.estimate.quantiles import quantile
from fastsr.model.convolution import gaussian_taps, smooth
from fastsr.model.filters import resample
from fastsr.model.geometry import NO_FLOW, Shape, zooming
from fastsr.model.sampler import Sampler
from fastsr.model.srgb import to_linear

# Lengths are in low-res pixels, so that edges look alike at every scale.
EDGES, _CELL, _RIM = 96, 4, 2  # how many, the square that gives at most one, and the border that gives none
SMALLEST = 24  # side of a window that can tell a soft lens from a soft scene at all
_CALM = 0.6  # the smoothing under which they are found
_PROMINENCE = 1.3  # of the steepest over the mean slope, under which the picture is a mere ramp
PATCH = (5, 16)  # points along an edge and across it
_CLOSE, _WIDE = (1.0, 0.5), (2.0, 1.4)  # their spacing in its two patches
_RINGS = np.geomspace(0.07, 0.9, 14)  # outer radii, in cycles per pixel
# Logs, but for the last three.
CONDITIONS = "zoom", "count", "small", "area", "misfit", "weight", "jitter", "ground", "sparsity", "rest", "flow", "cfa"


class Fusion(NamedTuple):
    """Windows of one size, de-aliased but not deblurred, and how they were made."""

    windows: list[ndarray]
    scale: tuple[float, float]
    density: float  # samples per high-res pixel
    noise: float  # the sigma of one sample, by the median residual
    misfit: float  # the rms residual, which is greater if the frames disagree at edges
    weight: float  # of the regularisation
    coherence: float  # of the frames' sub-pixel phases: 1 if they all sample the same places
    has_flow: bool  # estimated flow follows the aliasing, and so sharpens edges
    jitter: float = 0  # the error model's: the mark of a camera that finishes its pictures
    is_mosaic: bool = False


class Features(NamedTuple):
    """What a network is shown. A direction is the cosine and sine of twice its angle."""

    edges: ndarray  # a row for each edge
    directions: ndarray  # of the edges
    overall: ndarray
    anisotropy: ndarray  # directions of the whole picture, each as long as it is pronounced


@dataclass(frozen=True)
class Edges:
    windows: ndarray  # (count, H, W): fused, but not deblurred
    calm: ndarray  # the same, smoothed
    scale: tuple[float, float]
    owners: ndarray  # each edge's window, in rising order
    frames: ndarray  # (edges, 2, 3): each edge's tangent, uphill normal and position, as columns
    grain: float  # the noise that fusing leaves
    conditions: ndarray
    run: float  # the pixels that the steepest slope would take to span the whole range

    def condition(self, name: str) -> float:
        return math.exp(self.conditions[CONDITIONS.index(name)])

    def of_blur(self) -> Features:
        """They do not depend on the picture's units or offset."""
        close, _, contrasts = self._standardised(self._patches(self.windows, _CLOSE))
        wide, _, spreads = self._standardised(self._patches(self.calm, _WIDE))
        edges = self._with_strengths(contrasts, close, wide, np.log(spreads / contrasts))
        down, across = self.frames[..., 1].T
        directions = np.column_stack([across**2 - down**2, 2 * across * down])
        powers, anisotropy = self._spectrum()
        return Features(edges, directions, np.append(np.diff(powers, prepend=0), self.conditions), anisotropy)

    def of_curve(self, zero: float, unit: float) -> Features:
        """How each edge would differ in linear light, if `zero + unit * value` were sRGB from 0 to 1."""
        patches = self._patches(self.windows, _CLOSE)
        close, levels, contrasts = self._standardised(patches)
        light, _, _ = self._standardised(to_linear(zero + unit * patches), 1e-6)
        bend = light * (patches.std(1, keepdims=True) / contrasts) - close
        brightness = np.maximum(zero + unit * levels, 0) + 0.055
        edges = self._with_strengths(contrasts, close, bend, 4 * unit * contrasts / brightness, np.log(brightness))
        none = np.empty((0, 2), np.float32)
        return Features(edges, none, self.conditions, none)

    def _patches(self, pictures: ndarray, spacing: tuple[float, float]) -> ndarray:
        """Flattened, and turned so that each one brightens rightward."""
        placing = np.diag([*spacing, 1])
        placing[:2, 2] = (1 - np.array(PATCH)) / 2 * spacing
        maps = zooming(*self.scale)[:, :2] @ self.frames @ placing
        maps[..., 2] += zooming(*self.scale)[:, 2]
        patches = [
            Sampler(maps[self.owners == n], NO_FLOW, PATCH, pictures.shape[1:], -0.5).sample(pictures[n, None])[0]
            for n in np.unique(self.owners)
        ]
        return np.concatenate(patches).reshape(len(maps), -1)

    def _standardised(self, patches: ndarray, least: float | None = None) -> tuple[ndarray, ndarray, ndarray]:
        levels = patches.mean(1, keepdims=True)
        patches = patches - levels
        contrasts = np.sqrt(np.vecdot(patches, patches)[:, None] / patches.shape[1] + (least or self.grain) ** 2)
        return patches / contrasts, levels, contrasts

    def _with_strengths(self, contrasts: ndarray, *columns: ndarray) -> ndarray:
        strengths = np.log(contrasts / [self.grain, contrasts.mean()])
        return np.hstack([*columns, strengths, self.conditions[None].repeat(len(contrasts), 0)], dtype=np.float32)

    def _spectrum(self) -> tuple[ndarray, ndarray]:
        """Each ring's log power, and its anisotropy."""
        frequency, power = periodograms(self.windows, self.scale)
        rings, harmonics = _rings(frequency.shape)
        power = power.ravel() / self.grain**2 + 0.01
        total, *anisotropy = (np.bincount(rings, power * each, len(_RINGS) + 1)[:-1] + 1e-9 for each in harmonics)
        return np.log(total).astype(np.float32), np.transpose(anisotropy / total).astype(np.float32)


def find_edges(fusion: Fusion) -> Edges | None:
    """None where the windows are too small or too flat to tell anything."""
    windows, scale = np.array(fusion.windows, np.float32), fusion.scale
    if min(np.divide(windows.shape[1:], scale)) < SMALLEST:
        return None
    low, high = float(windows.min()), float(windows.max())
    if not 0 < high - low < np.inf:
        return None
    ratio, samples = (scale[0] * scale[1]) ** 0.5, fusion.density * scale[0] * scale[1]  # per low-res pixel
    noise = max(fusion.noise, 1e-3 * (high - low))  # no real burst is cleaner than this
    # Each stops where training did.
    area, misfit = min(windows.size / ratio**2 / 64**2, 4), min(max(fusion.misfit / noise, 1), 6)
    ratios = ratio, min(max(samples, 1), 40), min(area, 1), area, misfit
    calm = _smoothed(windows, gaussian_taps(_CALM * ratio))
    gradients = _gradients(calm, scale)
    slopes = np.sqrt(np.square(gradients).sum(0))
    if slopes.max() <= _PROMINENCE * (usual := slopes.mean()):
        return None
    ground = (quantile(windows[:, ::4, ::4]) - low) / (high - low)  # near 0 for lights on a dark sky
    sparsity = np.square(slopes / usual).mean()  # 4 / pi for a random texture, and more where there are edges
    logs = np.log([*ratios, fusion.weight, min(fusion.jitter, 0.3) + 0.02, ground + 0.02, min(sparsity, 20)])
    conditions = np.array([*logs, fusion.coherence, fusion.has_flow, fusion.is_mosaic], np.float32)
    grain, run = noise / samples**0.5, 2 * (high - low) / float(slopes.max())
    return Edges(windows, calm, scale, *_strongest_edges(gradients, slopes), grain, conditions, run)


def _smoothed(windows: ndarray, taps: ndarray) -> ndarray:
    down, across = (np.convolve(np.ones(length, np.float32), taps, "same") for length in windows.shape[1:])
    return smooth(windows, taps) / np.outer(np.float32(down), np.float32(across))


def _gradients(calm: ndarray, scale: tuple[float, float]) -> ndarray:
    """Down and across, at the low-res pixels of whole cells and their rim."""
    rows, cols = (int(length / ratio) - 2 * _RIM - 2 for length, ratio in zip(calm.shape[1:], scale, strict=True))
    shape = rows // _CELL * _CELL + 2 * _RIM + 2, cols // _CELL * _CELL + 2 * _RIM + 2
    pictures = Sampler(zooming(*scale)[None], NO_FLOW, shape, calm.shape[1:], -0.5).sample(calm)[:, 0]
    return np.array([pictures[:, 2:, 1:-1] - pictures[:, :-2, 1:-1], pictures[:, 1:-1, 2:] - pictures[:, 1:-1, :-2]])


def _strongest_edges(gradients: ndarray, slopes: ndarray) -> tuple[ndarray, ndarray]:
    """The steepest points of the steepest cells in any window."""
    count, rows, cols = len(slopes), *((length - 2 * _RIM) // _CELL for length in slopes.shape[1:])
    cells = slopes[:, _RIM:-_RIM, _RIM:-_RIM].reshape(count, rows, _CELL, cols, _CELL).swapaxes(2, 3)
    cells = cells.reshape(-1, _CELL**2)
    peaks = cells.argmax(1)
    best = np.sort(np.resize(np.argsort(-cells[np.arange(len(cells)), peaks]), EDGES))
    window, *cell = np.unravel_index(best, (count, rows, cols))
    i, j = _RIM + _CELL * np.array(cell) + np.divmod(peaks[best], _CELL)

    angle = np.arctan2(*gradients[:, window, i, j])
    sine, cosine = np.sin(angle), np.cos(angle)
    di = (abs(sine) > abs(cosine)).astype(int)
    before, at, after = (slopes[window, i + step * di, j + step * (1 - di)] for step in (-1, 0, 1))
    crest = ((after - before) / np.maximum(4 * at - 2 * (before + after), 1e-30)).clip(-1, 1)  # of a parabola
    frames = [[cosine, sine, i + 1 + di * crest], [-sine, cosine, j + 1 + (1 - di) * crest]]
    return window, np.transpose(frames, (2, 0, 1))


def periodograms(windows: ndarray, scale: tuple[float, float], side: int | None = None) -> tuple[ndarray, ndarray]:
    """Frequencies up to 1 as across + 1j * down, and the mean power of (..., count, H, W) windows at them.

    With a `side`, larger windows are cut into tiles of that size that overlap by half or more (Welch's method).
    """
    shape = [int(length / ratio) for length, ratio in zip(windows.shape[-2:], scale, strict=True)]
    rows, cols = (2 * min(length, side or length) for length in shape)
    pictures = resample(
        windows.reshape(1, -1, *windows.shape[-2:]), zooming(scale[0] / 2, scale[1] / 2), (2 * shape[0], 2 * shape[1])
    ).reshape(*windows.shape[:-2], 2 * shape[0], -1)
    tops, lefts = (
        np.linspace(0, whole - part, 1 + math.ceil(2 * (whole - part) / part), dtype=int)
        for whole, part in zip(pictures.shape[-2:], (rows, cols), strict=True)
    )
    tiles = np.concatenate([pictures[..., i : i + rows, j : j + cols] for i in tops for j in lefts], -3)
    taper = np.outer(np.float32(np.hanning(rows)), np.float32(np.hanning(cols)))
    waves = fft.rfft2((tiles - tiles.mean((-2, -1), keepdims=True)) * (taper / np.linalg.norm(taper) / 2))
    return _frequencies(waves.shape[-2:]), (waves.real**2 + waves.imag**2).mean(-3)


def _frequencies(shape: Shape) -> ndarray:
    return np.linspace(0, 1, shape[1]) + 2j * fft.fftfreq(shape[0])[:, None]


@lru_cache(4)
def _rings(shape: Shape) -> tuple[ndarray, ndarray]:
    """Each frequency's ring, and weights that give a ring's mean and its direction."""
    waves = _frequencies(shape)
    rings = np.searchsorted(_RINGS, abs(waves)).ravel()
    twice = np.where(waves.real > 0, 1.0, 0.5).ravel()  # the other half of the plane mirrors all but this column
    weights = twice / np.bincount(rings, twice)[rings]
    turns = np.exp(2j * np.angle(waves)).ravel()
    return rings, weights * [abs(turns), turns.real, turns.imag]
