"""The part of every frame that shows one grid, in scene values and ready to solve."""

from dataclasses import dataclass, replace
from functools import reduce
from typing import Self

import numpy as np
from numpy import ndarray

from fastsr.model.geometry import Shape, Warp
from fastsr_kernels import pixels

_FEW_CHANNELS = 8  # up to which the kernel beats BLAS


@dataclass(frozen=True)
class Censored:
    """The samples that are not exact in every channel. Both arrays of booleans are (C, M)."""

    samples: ndarray  # (M,) flat indices into (N, h, w)
    may_be_higher: ndarray  # clipped or missing
    may_be_lower: ndarray  # missing

    @classmethod
    def of(cls, planes: ndarray, ceilings: ndarray, weights: ndarray) -> Self:
        """Of (C, N, h, w) values that are NaN where missing, and clipped from their frame's ceiling up."""
        exact = (planes < ceilings[:, None, None]).reshape(len(planes), -1)
        samples = np.flatnonzero(~reduce(np.logical_and, exact))
        samples = samples[weights.take(samples) > 0]
        return cls(samples, ~exact.take(samples, 1), np.isnan(planes.reshape(exact.shape).take(samples, 1)))


@dataclass(frozen=True)
class Burst:
    planes: ndarray  # (C, N, h, w) float32: luma, then chroma; or one plane of mosaics
    weights: ndarray  # (N, h, w) float32: precision relative to the scene's noise; 0 where invalid
    origins: ndarray  # (N, 2): each window's corner in its frame
    warp: Warp  # from the windows' pixels
    reference: int
    basis: ndarray  # orthonormal, from the camera's channels to the image's planes
    mosaic: ndarray | None = None  # (3, h, w) of 0 and 1: where a Bayer sensor records each channel
    censored: Censored | None = None

    @property
    def frame_shape(self) -> Shape:
        return self.weights.shape[1], self.weights.shape[2]

    @property
    def luma(self) -> "Burst":
        """One plane to measure things on. Of mosaics, that is their green sites."""
        weights = self.weights if self.mosaic is None else self.weights * self.mosaic[1]
        censored = self.censored if len(self.planes) == 1 else None
        return Burst(self.planes[:1], weights, self.origins, self.warp, self.reference, np.eye(1), None, censored)

    def luma_of(self, image: ndarray) -> ndarray:
        """The (1, H, W) plane of `image` that `luma` shows."""
        return image[:1] if self.mosaic is None else mixed(self.basis.T[1:2], image)

    def in_basis(self, basis: ndarray) -> "Burst":
        planes = mixed(basis @ self.basis.T, self.planes) if len(self.planes) > 1 else self.planes
        return replace(self, planes=planes, basis=basis)

    def only(self, frames: list[int]) -> "Burst":
        """Some of the frames, with their values taken as exact. The reference is the first of them."""
        planes, weights = np.ascontiguousarray(self.planes[:, frames]), self.weights[frames]
        return Burst(planes, weights, self.origins[frames], self.warp[frames], 0, self.basis, self.mosaic)

    def as_recorded(self, channels: ndarray) -> ndarray:
        """What the sensor keeps of (C, N, h, w) full-colour frames."""
        return channels if self.mosaic is None else np.einsum("cnhw,chw->nhw", channels, self.mosaic)[None]

    def imputed(self, predicted: ndarray) -> "Burst":
        """With each censored value at the nearest to its prediction that it may be, so that a bound pulls one way."""
        if self.censored is None:
            return self
        basis = np.float32(self.basis if self.mosaic is None else np.eye(1))
        planes, samples = self.planes.copy(), self.censored.samples
        flat = planes.reshape(len(planes), -1)
        values = flat.take(samples, 1)
        gaps = basis.T @ np.nan_to_num(predicted.reshape(flat.shape).take(samples, 1) - values)
        gaps *= self.censored.may_be_lower | (self.censored.may_be_higher & (gaps > 0))
        flat[:, samples] = values + basis @ gaps
        return replace(self, planes=planes)


def mosaic_sites(pattern: str, shape: Shape) -> ndarray:
    cell = np.array(list(pattern)).reshape(2, 2) == np.array(list("RGB"))[:, None, None]
    return np.tile(cell.astype(np.float32), (-(-shape[0] // 2), -(-shape[1] // 2)))[:, : shape[0], : shape[1]]


def mixed(matrix: ndarray, planes: ndarray) -> ndarray:
    """`matrix` applied along the first axis."""
    if len(planes) > _FEW_CHANNELS:
        return np.tensordot(matrix.astype(np.float32), planes, 1)
    out = np.empty((len(matrix), *planes.shape[1:]), np.float32)
    lines = (-1, planes.shape[-1])
    pixels.mix(
        np.array(matrix, np.float32, order="C"), planes.reshape(len(planes), *lines), out.reshape(len(out), *lines)
    )
    return out
