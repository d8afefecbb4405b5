"""The blur of a camera's optics in a few numbers, and the kinds of blur that the network chooses from."""

import math
from typing import Any, NamedTuple

TYPICAL_OPTICS = 0.3  # sigma
KINDS = ("round", "shaped", "slanting")
OUTPUTS = 5 * len(KINDS)  # each kind's score, and then four numbers for each
_PIXEL_VARIANCE = 1 / 12  # of the blur by a sensor pixel's area
_WIDEST_HALO = 3.5  # sigma


class Lens(NamedTuple):
    """A Gaussian core and a wider halo. In low-res pixels: floats, or tensors while the network is fitted."""

    down: Any  # the core's variance
    across: Any
    slant: Any = 0  # its covariance
    halo: Any = 0  # on each axis, the share of the light that spreads further; below zero if the camera sharpens
    spread: Any = 0  # the variance that this share gains

    def enlarged(self, factor: int) -> "Lens":
        """For pixels so many times smaller. Without a slant, which would make so wide a kernel very slow."""
        return Lens(self.down * factor**2, self.across * factor**2, 0, self.halo, self.spread * factor**2)


def lens_of_kind(kind: int, outputs: Any, direction: Any) -> Lens:
    """Whatever the network predicts, this is a possible lens."""
    size, haze, reach, stretch = (outputs[..., len(KINDS) + 4 * kind + n] for n in range(4))
    core = math.e ** (2 * _within(size, 2) - 1.8)
    if KINDS[kind] == "round":
        return Lens(core, core)
    gain = 1.3 + _within(stretch, 1)  # the direction alone is a cautious guess
    wider, slant = (_within(gain * direction[..., axis], 3) for axis in (0, 1))
    slant = slant * (KINDS[kind] == "slanting")
    whole = core + _PIXEL_VARIANCE
    middle = whole * (1 + wider**2 + slant**2) ** 0.5 - _PIXEL_VARIANCE
    down, across = (middle - whole * wider).clip(0), (middle + whole * wider).clip(0)
    if KINDS[kind] == "slanting":  # already slow to apply, and a halo would make it far slower
        return Lens(down, across, whole * slant)
    spread = 1 / (math.e ** -(1.5 + _within(reach, 2)) / whole + _WIDEST_HALO**-2)
    return Lens(down, across, 0, 1 - math.e ** -_within(haze, 1.5), spread)


def _within(value: Any, limit: float) -> Any:
    return value / (1 + (value / limit) ** 2) ** 0.5
