"""How far a sample may lie from its prediction."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Noise:
    """A sample of weight 1 has the variance `sigma² + (jitter * slope)²`, in scene values.

    The first term is the sensor's. The second is all that errs in proportion to the picture's slope, as a misplaced
    sample does: motion, demosaicking, sharpening and compression.
    """

    sigma: float
    jitter: float = 0.0  # in low-res pixels
