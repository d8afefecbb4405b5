"""Whether the frames can support the scale asked for, and which scale they can."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy import ndarray
from scipy.special import j0

from fastsr.bounds import cramer_rao_bound
from fastsr.limits import MAX_SCALE
from fastsr.model.geometry import project
from fastsr.scene.scene import Scene

Cause = Literal["motion", "frames", "optics", "change", "processing"]

_SCALES = np.arange(1, MAX_SCALE + 0.1, 0.5)
_THIN, _AMPLE = 0.45, 0.55  # coverage; as many random samples as output pixels give 0.63
_USEFUL, _EMPTY = 4, 7  # output pixels per period of the finest detail
_PROBES = 4  # along each side of the region
_PHASES = 32  # along each side of a low-res pixel
_FREQUENCIES = np.linspace(0, 1, 101)[1:]  # cycles per low-res pixel, up to where a pixel's area first blinds it
_SOFT: dict[Cause, str] = {
    "optics": "the optics are too soft for the noise",
    "processing": "the frames disagree at their edges, as after compression or under changing seeing",
}


@dataclass(frozen=True)
class Advice:
    """Past `scale`, the added pixels come from the prior rather than from the frames."""

    cause: Cause
    scale: float
    message: str

    def __str__(self) -> str:
        return self.message


def advise(scene: Scene, agreeing: float) -> Advice | None:
    """None if the frames support the scale. At a usual place, so many frames are `agreeing` with the reference."""
    asked, phases = scene.request.grid.scale, sample_phases(scene)
    nearest = phases[np.argsort(np.abs(np.arange(len(phases)) - scene.reference))[: max(round(agreeing), 1)]]
    limits = []
    if coverage(phases, asked) < _THIN:
        limits.append(_sampling_limit(phases, asked))
    elif coverage(nearest, asked) < _THIN:
        reason = f"the scene changes: at a usual place, only {len(nearest)} of the frames agree with the reference"
        limits.append(_advice("change", _supported(nearest), reason))
    for cause, finest in finest_details(scene).items():
        if max(asked) > _EMPTY * finest:
            why = "they are oversampled" if cause == "optics" and scene.is_oversampled else _SOFT[cause]
            reason = f"{why}: no detail finer than {0.5 / finest:.1f} frame pixels is left"
            limits.append(_advice(cause, max(round(2 * _USEFUL * finest) / 2, 1), reason))
    tightest = min(limits, key=lambda limit: limit.scale, default=None)
    return tightest if tightest and tightest.scale < max(asked) else None


def sample_phases(scene: Scene) -> ndarray:
    """Where each frame's samples fall within the reference's pixels: (N, places, 2), from -0.5 to 0.5."""
    top, left, height, width = scene.request.region
    shares = (np.indices((_PROBES, _PROBES)).reshape(2, -1).T + 0.5) / _PROBES
    places = np.floor(shares * (height, width)) + np.array([top, left])
    pixels = np.rint(project(np.linalg.inv(scene.motion.maps), places))
    if scene.motion.flow:
        cells = np.rint(project(scene.motion.flow.grid.matrix, pixels)).astype(int)
        rows, cols = np.moveaxis(cells.clip(0, np.subtract(scene.motion.flow.grid.shape, 1)), -1, 0)
        pixels = pixels + scene.motion.flow.values[np.arange(len(pixels))[:, None], :, rows, cols]
    return (project(scene.motion.maps, pixels) + 0.5) % 1 - 0.5


def coverage(phases: ndarray, scale: tuple[float, float]) -> float:
    """The share of the view that lies within half an output pixel of a sample, along both axes."""
    distances = np.abs((phases[..., None] - (np.arange(_PHASES) + 0.5) / _PHASES + 0.5) % 1 - 0.5)
    near = (distances <= 0.5 / np.array(scale)[:, None]).astype(np.float32)
    return float(np.mean(near[:, :, 0].transpose(1, 2, 0) @ near[:, :, 1].transpose(1, 0, 2) > 0))


def finest_details(scene: Scene) -> dict[Cause, float]:
    """The highest frequency, in cycles per low-res pixel, that stands above the noise, and above the jitter.

    By Cramer and Rao, the variance at frequency f is at least `noise^2 / sum(gain(f)^2)`.
    The scene's power is taken to fall as `1 / f^2`, from the level that gives the frames their measured slopes.
    Jitter is in proportion to the slope and does not average away, so it wins once `gain(f) < jitter * 2 pi f`.
    """
    distinct = {id(psf): psf for psf in scene.blur.whole}
    by_blur = {key: _power_gains(psf, scene.request.grid.scale) for key, psf in distinct.items()}
    gains = np.array([by_blur[id(psf)] for psf in scene.blur.whole])
    slopes = max(scene.colour.energies[0] - 2 * scene.noise.sigma**2, 0.1 * scene.colour.energies[0])
    seen = np.mean(gains[scene.reference] * (1 - j0(2 * np.pi * _FREQUENCIES)) * 4 * np.pi / _FREQUENCIES)
    power = slopes / seen / _FREQUENCIES**2
    stacked = np.sqrt(scene.photometry.weights @ gains)
    above: dict[Cause, ndarray] = {
        "optics": power > cramer_rao_bound(_FREQUENCIES, stacked, noise=scene.noise.sigma / np.sqrt(2)),
        "processing": gains.max(0) > (2 * np.pi * scene.noise.jitter * _FREQUENCIES) ** 2,
    }
    return {
        cause: float(_FREQUENCIES[max(np.logical_and.accumulate(each).sum() - 1, 0)]) for cause, each in above.items()
    }


def _power_gains(psf: ndarray, scale: tuple[float, float]) -> ndarray:
    """The squared gain of the blur at each frequency, along the sharper axis."""
    gains = []
    for axis, ratio in enumerate(scale):
        line = psf.sum(1 - axis)
        waves = np.exp(2j * np.pi * np.outer(_FREQUENCIES / ratio, np.arange(len(line))))
        gains.append(np.abs(waves @ line * np.sinc(_FREQUENCIES / ratio)) ** 2)
    return np.max(gains, 0)


def _sampling_limit(phases: ndarray, asked: tuple[float, float]) -> Advice:
    count, supported = len(phases), _supported(phases)
    if 1 - (1 - 1 / np.prod(asked)) ** count >= _AMPLE or (count > 2 and supported**2 < count / 3):
        return _advice("motion", supported, "there is too little sub-pixel motion: the frames sample the same points")
    reason = f"there are too few frames: {count} used, and this scale takes about {np.prod(asked):.0f}"
    return _advice("frames", supported, reason)


def _supported(phases: ndarray) -> float:
    return max(scale for scale in _SCALES.tolist() if coverage(phases, (scale, scale)) >= _AMPLE)


def _advice(cause: Cause, scale: float, reason: str) -> Advice:
    return Advice(cause, scale, f"the frames support x{scale:g}; {reason}")
