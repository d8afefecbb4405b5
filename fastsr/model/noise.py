"""How far a sample may lie from its prediction."""

from dataclasses import dataclass

import numpy as np
from numpy import ndarray


@dataclass(frozen=True)
class Noise:
    """A sample of weight 1 has the variance `sigma² * max(1 + shot * (luma - level), dim / 2) + (jitter * slope)²`.

    The first term is the sensor's. The second is all that errs in proportion to the picture's slope, as a misplaced
    sample does: motion, demosaicking, sharpening and compression. All is in scene values and low-res pixels.
    """

    sigma: float
    shot: float = 0.0
    level: float = 0.0  # the usual luma
    dim: float = 1.0  # the variance of the quieter parts, over sigma²
    jitter: float = 0.0
    lighting: float = 0.0  # the rms of smooth changes in brightness from frame to frame, beyond each one's exposure
    outliers: float = 0.0  # the share of the samples that disagree with the reference

    @property
    def sensor_terms(self) -> tuple[float, float, float]:
        """(a, b, c), where the sensor's variance is `max(a + b * luma, c)`."""
        variance = self.sigma**2
        return variance * (1 - self.shot * self.level), variance * self.shot, variance * self.dim / 2

    def sensor_variance(self, luma: ndarray) -> ndarray:
        dark, shot, least = map(np.float32, self.sensor_terms)
        return np.maximum(dark + shot * luma, least)

    def total(self, energy: float) -> float:
        """The rms error in a picture whose mean squared slope along each axis is `energy`."""
        return (self.sigma**2 + 2 * self.jitter**2 * energy) ** 0.5
