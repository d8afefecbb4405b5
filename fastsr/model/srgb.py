"""The sRGB transfer curve, on values from 0 to 1. Below 0 it is a straight line, so noise around black survives."""

import numpy as np

_TOE, _SLOPE, _OFFSET, _POWER = 0.04045, 12.92, 0.055, 2.4


def to_linear(stored: np.ndarray) -> np.ndarray:
    """The light that sRGB values stand for."""
    curved = _power((np.maximum(stored, _TOE) + _OFFSET) / (1 + _OFFSET), _POWER)
    return np.where(stored > _TOE, curved, stored / _SLOPE)


def to_srgb(light: np.ndarray) -> np.ndarray:
    """The inverse of `to_linear`."""
    curved = (1 + _OFFSET) * _power(np.maximum(light, _TOE / _SLOPE), 1 / _POWER) - _OFFSET
    return np.minimum(curved, light * _SLOPE)  # the line lies above the curve, and `where` is slow


def _power(values: np.ndarray, exponent: float) -> np.ndarray:
    """Of positive values. Without AVX-512, NumPy vectorises these two functions but not its own power."""
    return np.exp(exponent * np.log(values))
