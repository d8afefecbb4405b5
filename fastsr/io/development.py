"""From a camera's linear values to a finished picture."""

from dataclasses import dataclass, replace
from functools import reduce

import numpy as np

from fastsr.model.srgb import to_srgb

DEVELOPED_WHITE = 65535

_KEY = 0.45  # the brightness around which a well exposed picture's light lies
_MOST_GAIN = 16
_KNEE = 0.6  # above it, a brightened picture's highlights are compressed
_BLOWN = 0.95


@dataclass(frozen=True)
class Development:
    black: float
    white: float
    balance: tuple[float, ...]
    to_srgb: tuple[tuple[float, ...], ...]
    gain: float = 1.0

    def __call__(self, image: np.ndarray) -> np.ndarray:
        """(..., C) camera values as sRGB, from 0 to `DEVELOPED_WHITE`."""
        return to_srgb(_brightened(self._light(image).clip(0, 1), self.gain)) * DEVELOPED_WHITE

    def exposed_for(self, sample: np.ndarray) -> "Development":
        """With the gain that (..., C) pixels of a picture call for, since cameras record RAW dark to spare highlights.

        Each pixel counts by its light, so that the Moon is exposed for rather than the sky. Blown ones do not count.
        """
        brightness = _brightest_channel(self._light(sample))
        brightness = brightness[brightness < _BLOWN]
        key = np.sum(brightness**2) / max(brightness.sum(), 1e-9)
        return replace(self, gain=float(np.clip(_KEY / (key or _KEY), 1, _MOST_GAIN)))

    def _light(self, image: np.ndarray) -> np.ndarray:
        linear = (np.asarray(image, np.float32) - self.black) / (self.white - self.black)
        if linear.shape[-1] != len(self.balance):
            return linear
        # Clipping after the balance keeps blown highlights white rather than pink.
        return np.minimum(linear * np.array(self.balance, np.float32), 1) @ np.array(self.to_srgb, np.float32).T


def _brightened(light: np.ndarray, gain: float) -> np.ndarray:
    """Times `gain` up to the knee, then on a shoulder that ends at white. Hues are kept, and nothing is clipped."""
    gained = gain * np.maximum(_brightest_channel(light), 1e-9)
    excess = np.maximum(gained - _KNEE, 0)
    bend = 1 / (1 - _KNEE) - 1 / (gain - _KNEE)
    return light * (gain * (gained - excess + excess / (1 + bend * excess)) / gained)[..., None]


def _brightest_channel(light: np.ndarray) -> np.ndarray:
    return reduce(np.maximum, np.moveaxis(light, -1, 0))  # many times quicker than `max` along so short an axis
