"""How each frame is blurred, on the output's grid."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

import numpy as np
from numpy import ndarray
from scipy import fft

from fastsr.model.convolution import convolution_by, smooth
from fastsr.model.geometry import Grid, Indices, Shape
from fastsr.model.shake import blend_of, convolved, deltas, reach, resized

_EVERYWHERE = Grid((0, 0), (1, 1), (1, 1))


@dataclass(frozen=True)
class Blur:
    """Frame k is convolved with `psfs[k]`, and then with its shake: in region m, `paths[k, m]` blurred by `basis`."""

    psfs: tuple[ndarray, ...]  # frames that share one hold the same array, and share its cost
    paths: ndarray  # (N, M, k, k), with few taps in use; deltas for a steady frame
    basis: ndarray = field(default_factory=lambda: np.ones(1))  # the shape of one tap, along each axis
    regions: Grid = _EVERYWHERE  # with M cells

    @classmethod
    def steady(cls, psfs: Sequence[ndarray]) -> Self:
        return cls(tuple(psfs), deltas(len(psfs), 0)[:, None])

    def __getitem__(self, frames: Indices) -> "Blur":
        psfs = tuple(self.psfs[k] for k in np.arange(len(self.psfs))[frames])
        return replace(self, psfs=psfs, paths=self.paths[frames])

    def over(self, grid: Grid) -> "Blur":
        """With one path for each frame: its mean over `grid`."""
        if not self.is_regional:
            return self
        return Blur(self.psfs, np.einsum("m,nmij->nij", self._shares(grid), self.paths)[:, None], self.basis)

    @cached_property
    def shaken(self) -> ndarray:
        """(N,) booleans."""
        middle = self.paths.shape[-1] // 2
        return (self.paths[..., middle, middle] != self.paths.sum((2, 3))).any(1)

    @cached_property
    def varies(self) -> bool:
        """From frame to frame."""
        return bool(self.shaken.any()) or any(psf is not self.psfs[0] for psf in self.psfs)

    @property
    def is_regional(self) -> bool:
        return self.paths.shape[1] > 1

    @cached_property
    def dense(self) -> list[ndarray]:
        """Each frame's blur without its path. The basis joins the PSF, which keeps the path sparse."""
        basis, shaken = np.outer(self.basis, self.basis), np.flatnonzero(self.shaken)
        widened = {key: convolved(psf, basis) for key, psf in {id(self.psfs[k]): self.psfs[k] for k in shaken}.items()}
        return [widened[id(psf)] if moved else psf for psf, moved in zip(self.psfs, self.shaken, strict=True)]

    @cached_property
    def whole(self) -> list[ndarray]:
        """Each frame's blur as one kernel, with its mean path."""
        return [
            convolved(psf, resized(path, reach(path))) if moved else psf
            for psf, path, moved in zip(self.dense, self.paths.mean(1), self.shaken, strict=True)
        ]

    @property
    def kernels(self) -> ndarray:
        """(N, k, k): each frame's shake, as a mean over the regions."""
        if not self.shaken.any():
            return deltas(len(self.psfs), 0)
        paths = resized(self.paths.mean(1), reach(self.paths) + len(self.basis) // 2)
        return np.where(self.shaken[:, None, None], smooth(paths, self.basis), paths)

    @cached_property
    def margin(self) -> int:
        """How far a grid must reach beyond a view for all of the view's samples to count."""
        dense = {id(psf): psf for psf in self.dense}.values()
        return max(convolution_by(psf).radius for psf in dense) + reach(self.paths) + 2

    @cached_property
    def width(self) -> float:
        """The sigma of the Gaussian which passes as much power. A halo hardly changes it."""
        kernels = self.whole if self.varies else self.psfs[:1]
        return float((4 * np.pi * np.mean([np.vdot(each, each) for each in kernels])) ** -0.5)

    def power(self, grid: Grid, weights: ndarray) -> tuple[ndarray, Shape]:
        """The half spectrum of the blurs' squared response, a mean over `grid` and the frames; and its period."""
        period = fft.next_fast_len(grid.shape[0], real=True), fft.next_fast_len(grid.shape[1], real=True)
        power = np.tensordot(np.outer(weights / (weights.sum() + 1e-20), self._shares(grid)), self._powers, 2)
        side, taps = len(power), np.zeros(period, np.float32)
        lags = np.arange(side) - side // 2
        np.add.at(taps, (lags[:, None] % period[0], lags % period[1]), fft.fftshift(fft.irfft2(power, (side, side))))
        return np.abs(fft.rfft2(taps)), period

    @cached_property
    def _powers(self) -> ndarray:
        """(N, M, side, side // 2 + 1), at a period that holds each autocorrelation."""
        paths = resized(self.paths, reach(self.paths))
        shape = (fft.next_fast_len(2 * (paths.shape[2] + max(max(psf.shape) for psf in self.dense)), real=True),) * 2
        spectra = {id(psf): psf for psf in self.dense}
        spectra = {key: fft.rfft2(psf.astype(np.float32), shape) for key, psf in spectra.items()}
        dense = np.array([spectra[id(psf)] for psf in self.dense])
        return np.abs(dense[:, None] * fft.rfft2(paths.astype(np.float32), shape)) ** 2

    def _shares(self, grid: Grid) -> ndarray:
        down, across = blend_of(self.regions, grid)
        return down.mean(1) * across.mean(1)
