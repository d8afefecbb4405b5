"""Weighted stacks at several resolutions."""

from dataclasses import dataclass

from numpy import ndarray

from fastsr.model.filters import BELL, TENT, averaged
from fastsr.model.geometry import Indices, Shape, zooming


@dataclass(frozen=True)
class Level:
    """The luma of every frame, or of a window of each, at some resolution."""

    values: ndarray  # (N, h, w)
    weights: ndarray
    to_frame: ndarray  # (N, 3, 3)

    @property
    def shape(self) -> Shape:
        return self.values.shape[1], self.values.shape[2]

    @property
    def pixel(self) -> float:
        """In frame pixels."""
        return float(self.to_frame[0, 0, 0])

    def __getitem__(self, frames: Indices) -> "Level":
        return Level(self.values[frames], self.weights[frames], self.to_frame[frames])

    def smoothed(self, taps: ndarray = TENT) -> "Level":
        return Level(*averaged(self.values, self.weights, taps), self.to_frame)

    def halved(self) -> "Level":
        return Level(*averaged(self.values, self.weights, BELL, 2), self.to_frame @ zooming(2, 2))

    def pyramid(self, smallest: int) -> list["Level"]:
        """This level and its halvings, finest first, down to a shorter side of at least `smallest`."""
        return [self, *self.halved().pyramid(smallest)] if min(self.shape) >= 2 * smallest else [self]
