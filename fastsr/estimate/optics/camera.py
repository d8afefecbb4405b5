"""The camera's blur: its model, and what the frames tell of it."""

import numpy as np

from fastsr.estimate.optics.evidence import Evidence, gather_evidence
from fastsr.estimate.optics.regression import load_weights, regress

PIXEL_VARIANCE = 1 / 12  # of the blur by a sensor pixel's area
LEVEL_FEATURES = 2
_TYPICAL_OPTICS = 0.3
_FOUND, _UNDONE = (0, 0.65, 1.5), (0, 0.65, 1.1)  # undoing all of a wide blur rings, even when its width is right
_SURE = 0.75  # log odds, beyond those that the fit already asks of a yes
_SEEN, _WIDEST = (32**2, 56**2), (_TYPICAL_OPTICS, 1.1)  # a view of so few pixels cannot vouch for a wider blur


def camera_psf(optics: float, scale: tuple[float, float]) -> np.ndarray:
    """Gaussian optics (sigma in low-res pixels) times the pixel's area, on the high-res grid, with sum 1."""
    return np.outer(*(camera_taps(optics**2, ratio) for ratio in scale)).astype(np.float32)


def camera_taps(variance: float, scale: float) -> np.ndarray:
    """The camera's blur along one axis. At an even scale their number is even, which keeps the pixel's area exact."""
    variance *= scale**2
    if variance < 1 / 3:  # too narrow for samples of a Gaussian to have its variance
        lens = np.array([variance / 2, 1 - variance, variance / 2])
    else:
        reach = int(4 * variance**0.5 + 0.5)
        lens = np.exp(-0.5 * np.arange(-reach, reach + 1) ** 2 / variance)
    taps = np.convolve(lens, _area_taps(scale))
    return taps / taps.sum()


def _area_taps(scale: float) -> np.ndarray:
    """The result's own pixels have an area too, so only the rest of the sensor's is blur: a box, at whole scales."""
    length, frequency = int(scale + 0.25) + 4, (np.arange(64) + 0.5) / 128
    waves = np.cos(2 * np.pi * np.outer(np.arange(length) - (length - 1) / 2, frequency))
    taps = waves @ (np.sinc(scale * frequency) / np.sinc(frequency))
    taps[[0, -1]] /= 2  # the tails alternate, so this stands in for the rest of them
    return np.trim_zeros((taps / taps.max()).round(3))


def estimate_psf(fused: list[np.ndarray], scale: tuple[float, float], noise: float, density: float) -> np.ndarray:
    """The camera's whole blur, from windows of the scene that are fused but not yet deblurred.

    `noise` is the sigma of one low-res sample, and `density` is the number of samples per high-res pixel.
    """
    seen = sum(window.size for window in fused) / np.prod(scale)
    widest = float(np.interp(seen, _SEEN, _WIDEST))
    return camera_psf(min(estimate_optics(gather_evidence(fused, scale, noise, density)), widest), scale)


def estimate_optics(evidence: Evidence | None) -> float:
    """The sigma that loses the fewest decibels on average.

    No picture tells its own softness from the camera's, so the answer leans toward a typical camera, and to the
    narrow side: too wide a blur rings.
    """
    if evidence is None:
        return _TYPICAL_OPTICS
    log_width = regress(load_weights("optics"), evidence.edges, evidence.overall).answer
    return float(np.interp(np.sqrt(max(np.exp(2 * log_width) - PIXEL_VARIANCE, 0)), _FOUND, _UNDONE))


def blurred_in_linear_light(fused: list[np.ndarray], scale: tuple[float, float], noise: float, density: float) -> bool:
    """Whether the blur came before an sRGB curve. `fused` and `noise` are stored values, with black 0 and white 1.

    The curve steepens the dark foot of an edge, the more so the higher its contrast. Faint, soft or noisy edges
    cannot show that, and a wrong yes costs more than a wrong no, so doubt means no.
    """
    evidence = gather_evidence(fused, scale, noise, density)
    if evidence is None:
        return False
    return bool(regress(load_weights("transfer"), with_levels(evidence), evidence.overall).answer > _SURE)


def with_levels(evidence: Evidence, zero: float = 0, unit: float = 1) -> np.ndarray:
    """The edges, with their brightness and their contrast relative to it. `zero + unit * value` runs from 0 to 1."""
    brightness = np.maximum(zero + unit * evidence.levels, 0) + 0.055
    return np.column_stack([evidence.edges, 4 * unit * evidence.contrasts / brightness, np.log(brightness)])
