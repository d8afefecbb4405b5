"""How each frame is blurred, on the output's grid."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Self

import numpy as np
from numpy import ndarray

from fastsr.model.convolution import convolution_by, smooth
from fastsr.model.geometry import Indices
from fastsr.model.shake import convolved, deltas, reach, resized


@dataclass(frozen=True)
class Blur:
    """Frame k is convolved with `psfs[k]`, and then with its shake: `paths[k]`, drawn with `pen`."""

    psfs: tuple[ndarray, ...]  # frames that share one hold the same array, and share its cost
    paths: ndarray  # (N, k, k), with few taps in use; a delta for a steady frame
    pen: ndarray = field(default_factory=lambda: np.ones(1))  # taps along each axis

    @classmethod
    def steady(cls, psfs: Sequence[ndarray]) -> Self:
        return cls(tuple(psfs), deltas(len(psfs), 0))

    def __getitem__(self, frames: Indices) -> "Blur":
        return Blur(tuple(self.psfs[k] for k in np.arange(len(self.psfs))[frames]), self.paths[frames], self.pen)

    @cached_property
    def shaken(self) -> ndarray:
        """(N,) booleans."""
        return self.paths[:, self.paths.shape[1] // 2, self.paths.shape[2] // 2] != self.paths.sum((1, 2))

    @cached_property
    def varies(self) -> bool:
        """From frame to frame."""
        return bool(self.shaken.any()) or any(psf is not self.psfs[0] for psf in self.psfs)

    @cached_property
    def factors(self) -> list[tuple[ndarray, ndarray | None]]:
        """Each frame's dense kernel and its sparse one, if any. The pen joins the former, to keep the latter sparse."""
        pen, shaken = np.outer(self.pen, self.pen), np.flatnonzero(self.shaken).tolist()
        widened = {key: convolved(psf, pen) for key, psf in {id(self.psfs[k]): self.psfs[k] for k in shaken}.items()}
        paths = {k: resized(self.paths[k], reach(self.paths[k])) for k in shaken}
        return [(widened[id(psf)], paths[k]) if k in paths else (psf, None) for k, psf in enumerate(self.psfs)]

    @cached_property
    def whole(self) -> list[ndarray]:
        """Each frame's blur as one kernel."""
        return [psf if path is None else convolved(psf, path) for psf, path in self.factors]

    @property
    def kernels(self) -> ndarray:
        """(N, k, k): each frame's shake."""
        if not self.shaken.any():
            return deltas(len(self.psfs), 0)
        paths = resized(self.paths, reach(self.paths) + len(self.pen) // 2)
        return np.where(self.shaken[:, None, None], smooth(paths, self.pen), paths)

    @cached_property
    def margin(self) -> int:
        """How far a grid must reach beyond a view for all of the view's samples to count."""
        dense = {id(psf): psf for psf, _ in self.factors}.values()
        return max(convolution_by(psf).radius for psf in dense) + reach(self.paths) + 2

    @cached_property
    def width(self) -> float:
        """The sigma of the Gaussian which passes as much power. A halo hardly changes it."""
        kernels = self.whole if self.varies else self.psfs[:1]
        return float((4 * np.pi * np.mean([np.vdot(each, each) for each in kernels])) ** -0.5)
