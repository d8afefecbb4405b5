"""What a fused picture shows of the camera behind it: its strongest edges, and how its spectrum falls."""

from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy import ndarray
from scipy import fft

from fastsr.model.convolution import gaussian_taps, smooth
from fastsr.model.filters import resample
from fastsr.model.geometry import NO_FLOW, Shape, zooming
from fastsr.model.sampler import Sampler
from fastsr.model.srgb import to_linear

# Lengths are in low-res pixels, so that the edges is alike at every scale.
EDGES, _CELL, _RIM = 96, 4, 2  # how many, the square that gives at most one, and the border that gives none
_CALM = 0.6  # the smoothing under which they are found
_PROMINENCE = 1.3  # of the steepest over the mean slope, under which the picture is a mere ramp
PATCH = (5, 16)  # points along an edge and across it
_CLOSE, _WIDE = (1.0, 0.5), (2.0, 1.4)  # their spacing in its two patches
_RINGS = np.geomspace(0.07, 0.9, 14)  # outer radii, in cycles per pixel


class Features(NamedTuple):
    """What a regression is shown. A direction is the cosine and sine of twice its angle."""

    edges: ndarray  # a row for each edge
    directions: ndarray  # of the edges
    overall: ndarray
    anisotropy: ndarray  # directions of the whole picture, each as long as it is pronounced


@dataclass(frozen=True)
class Edges:
    windows: ndarray  # (count, H, W): fused, but not deblurred
    calm: ndarray  # the same, smoothed
    scale: tuple[float, float]
    frames: ndarray  # (count, edges, 2, 3): each edge's tangent, uphill normal and position, as columns
    grain: float  # the noise that fusing leaves
    conditions: ndarray

    def of_blur(self) -> Features:
        """They do not depend on the picture's units or offset."""
        close, _, contrasts = self._standardised(self._patches(self.windows, _CLOSE))
        wide, _, spreads = self._standardised(self._patches(self.calm, _WIDE))
        edges = self._with_strengths(contrasts, close, wide, np.log(spreads / contrasts))
        down, across = self.frames[..., 1].reshape(-1, 2).T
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
        samplers = [Sampler(each, NO_FLOW, PATCH, pictures.shape[1:], -0.5) for each in maps]
        patches = [sampler.sample(picture[None]) for sampler, picture in zip(samplers, pictures, strict=True)]
        return np.reshape(patches, (-1, PATCH[0] * PATCH[1]))

    def _standardised(self, patches: ndarray, least: float | None = None) -> tuple[ndarray, ndarray, ndarray]:
        levels = patches.mean(1, keepdims=True)
        patches = patches - levels
        contrasts = np.sqrt(np.vecdot(patches, patches)[:, None] / patches.shape[1] + (least or self.grain) ** 2)
        return patches / contrasts, levels, contrasts

    def _with_strengths(self, contrasts: ndarray, *columns: ndarray) -> ndarray:
        strengths = np.log(contrasts / [self.grain, contrasts.mean()])
        return np.hstack([*columns, strengths, self.conditions[None].repeat(len(contrasts), 0)], dtype=np.float32)

    def _spectrum(self) -> tuple[ndarray, ndarray]:
        """Each ring's log power, and which way it leans."""
        rows, cols = (2 * int(length / ratio) for length, ratio in zip(self.windows.shape[1:], self.scale, strict=True))
        pictures = resample(self.windows[None], zooming(self.scale[0] / 2, self.scale[1] / 2), (rows, cols))[0]
        taper, rings, harmonics = _rings((rows, cols))
        waves = fft.rfft2((pictures - pictures.mean((1, 2), keepdims=True)) * taper)
        power = (waves.real**2 + waves.imag**2).mean(0).ravel() / self.grain**2 + 0.01
        total, *anisotropy = (np.bincount(rings, power * each, len(_RINGS) + 1)[:-1] + 1e-9 for each in harmonics)
        return np.log(total).astype(np.float32), np.transpose(anisotropy / total).astype(np.float32)


def find_edges(fused: list[ndarray], scale: tuple[float, float], noise: float, density: float) -> Edges | None:
    """From windows of one size, or None where they are too small or too flat to tell anything.

    `noise` is the sigma of one low-res sample, and `density` is the number of samples per high-res pixel.
    """
    windows = np.array(fused, np.float32)
    if not fused or min(np.divide(fused[0].shape, scale)) < 2 * (_RIM + _CELL + 1):
        return None
    low, high = float(windows.min()), float(windows.max())
    if not 0 < high - low < np.inf:
        return None
    ratio, samples = (scale[0] * scale[1]) ** 0.5, density * scale[0] * scale[1]  # per low-res pixel
    grain = max(noise / samples**0.5, 3e-4 * (high - low))  # no real burst is cleaner than this
    calm = _smoothed(windows, gaussian_taps(_CALM * ratio))
    conditions = np.log([ratio, min(max(samples, 1), 64), windows.size / ratio**2 / 64**2], dtype=np.float32)
    frames = _strongest_edges(calm, scale)
    return None if frames is None else Edges(windows, calm, scale, frames, grain, conditions)


def _smoothed(windows: ndarray, taps: ndarray) -> ndarray:
    down, across = (np.convolve(np.ones(length, np.float32), taps, "same") for length in windows.shape[1:])
    return smooth(windows, taps) / np.outer(np.float32(down), np.float32(across))


def _strongest_edges(calm: ndarray, scale: tuple[float, float]) -> ndarray | None:
    """The steepest point of each window's steepest cells, or None if no slope stands out."""
    rows, cols = (int(length / ratio) - 2 * _RIM - 2 for length, ratio in zip(calm.shape[1:], scale, strict=True))
    rows, cols, count = rows // _CELL, cols // _CELL, len(calm)
    shape = rows * _CELL + 2 * _RIM + 2, cols * _CELL + 2 * _RIM + 2
    pictures = Sampler(zooming(*scale)[None], NO_FLOW, shape, calm.shape[1:], -0.5).sample(calm)[:, 0]
    down, across = pictures[:, 2:, 1:-1] - pictures[:, :-2, 1:-1], pictures[:, 1:-1, 2:] - pictures[:, 1:-1, :-2]
    slopes = np.sqrt(down * down + across * across)
    if slopes.max() < _PROMINENCE * slopes.mean():
        return None

    cells = slopes[:, _RIM:-_RIM, _RIM:-_RIM].reshape(count, rows, _CELL, cols, _CELL).swapaxes(2, 3)
    cells, window = cells.reshape(count, rows * cols, -1), np.arange(count)[:, None]
    peaks = cells.argmax(2)
    ranked = np.argsort(-cells[window, np.arange(rows * cols), peaks])
    best = ranked[:, np.arange(EDGES // count) % (rows * cols)]
    i, j = _RIM + _CELL * np.array(np.divmod(best, cols)) + np.divmod(peaks[window, best], _CELL)

    angle = np.arctan2(down[window, i, j], across[window, i, j])
    sine, cosine = np.sin(angle), np.cos(angle)
    di = (abs(sine) > abs(cosine)).astype(int)
    before, at, after = (slopes[window, i + step * di, j + step * (1 - di)] for step in (-1, 0, 1))
    crest = ((after - before) / np.maximum(4 * at - 2 * (before + after), 1e-30)).clip(-1, 1)  # of a parabola
    frames = [[cosine, sine, i + 1 + di * crest], [-sine, cosine, j + 1 + (1 - di) * crest]]
    return np.transpose(frames, (2, 3, 0, 1))


@lru_cache(4)
def _rings(shape: Shape) -> tuple[ndarray, ndarray, ndarray]:
    """A taper, each frequency's ring, and weights that give a ring's mean and its direction."""
    taper = np.outer(np.hanning(shape[0]), np.hanning(shape[1]))
    waves = 2 * (fft.rfftfreq(shape[1]) + 1j * fft.fftfreq(shape[0])[:, None])
    rings = np.searchsorted(_RINGS, abs(waves)).ravel()
    twice = np.where(waves.real > 0, 1.0, 0.5).ravel()  # the other half of the plane mirrors all but this column
    weights = twice / np.bincount(rings, twice)[rings]
    turns = np.exp(2j * np.angle(waves)).ravel()
    return (taper / np.linalg.norm(taper) / 2).astype(np.float32), rings, weights * [abs(turns), turns.real, turns.imag]
