"""What the stored values mean. The engine works in scene values, whose contrast is about 1."""

from dataclasses import dataclass, field
from typing import NamedTuple, Self

import numpy as np
from numpy import ndarray

from fastsr.model.geometry import Indices

NO_DEFECTS = np.empty((0, 2), int)


@dataclass(frozen=True)
class Sensor:
    """It stores the signal s as `zero + unit * s`, and clips at the signals `black` and `white`."""

    zero: float = 0.0
    unit: float = 1.0
    black: float = -np.inf
    white: float = np.inf
    extremes: tuple[float, float] = (0.0, 1.0)  # the least and greatest signals in the frames
    defects: ndarray = field(default_factory=lambda: NO_DEFECTS)  # (D, 2) hot and dead pixels, by row


@dataclass(frozen=True)
class Photometry:
    """The scene value x gives frame k the signal `gains[k] * x + offsets[k]`."""

    gains: ndarray
    offsets: ndarray
    precisions: ndarray  # under 1 for a frame that is noisier than its exposure explains
    skies: ndarray | None = None  # (C, N): what each frame's background adds to x, channel by channel

    @classmethod
    def equal(cls, count: int) -> Self:
        return cls(np.ones(count), np.zeros(count), np.ones(count))

    def __getitem__(self, frames: Indices) -> "Photometry":
        skies = None if self.skies is None else self.skies[:, frames]
        return Photometry(self.gains[frames], self.offsets[frames], self.precisions[frames], skies)

    @property
    def weights(self) -> ndarray:
        """Each frame's precision over the reference's: bringing up a darker frame brings up its noise."""
        return np.minimum(self.gains**2, 1) * self.precisions

    def scene_values(self, signal: float) -> ndarray:
        """What gives each frame this signal."""
        return (signal - self.offsets) / self.gains


class Transfer(NamedTuple):
    """The blur came before an sRGB curve, whose values from 0 to 1 are `zero + unit * x` for the scene value x."""

    zero: float
    unit: float


@dataclass(frozen=True)
class Colour:
    """The planes in which channels are solved apart: luma first, then chroma by falling strength."""

    basis: ndarray  # orthonormal, from channels to planes
    energies: ndarray  # each plane's mean squared slope

    @classmethod
    def plain(cls, channels: int) -> Self:
        return cls(np.eye(channels), np.ones(channels))
