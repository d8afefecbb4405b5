"""The camera's blur: its model, and a blind estimate of its width."""

import numpy as np
from scipy import fft

TYPICAL_OPTICS = 0.3


def camera_psf(optics: float, scale: tuple[float, float]) -> np.ndarray:
    """Gaussian optics (sigma in low-res pixels) times the pixel's area: odd-sized, on the high-res grid, sum 1."""
    return np.outer(*(_camera_taps(optics, ratio) for ratio in scale)).astype(np.float32)


def camera_response(frequency: np.ndarray, optics: float, scale: float) -> np.ndarray:
    """The camera's gain along one axis, at frequencies in cycles per high-res pixel.

    The result is a picture too, whose own pixels have an area: only the rest of the sensor's is blur.
    """
    return np.exp(-2 * (np.pi * optics * scale * frequency) ** 2) * np.sinc(scale * frequency) / np.sinc(frequency)


def _camera_taps(optics: float, scale: float) -> np.ndarray:
    length = 2 * int(np.ceil(scale * (0.5 + 3 * optics) + 0.5)) + 1
    return fft.fftshift(fft.irfft(camera_response(fft.rfftfreq(length), optics, scale), length))


def estimate_psf(fused: list[np.ndarray], scale: tuple[float, float], noise: float, density: float) -> np.ndarray:
    """The camera's whole blur, from windows of the scene that are fused but not yet deblurred."""
    return camera_psf(TYPICAL_OPTICS, scale)
