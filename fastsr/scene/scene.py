"""The frames with all that is estimated about them. Every tile is solved with the same, so that tiles agree."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy import ndarray

from fastsr.model.blur import Blur
from fastsr.model.burst import Burst, mixed, mosaic_sites
from fastsr.model.geometry import Grid, Shape
from fastsr.model.motion import Motion
from fastsr.model.noise import Noise
from fastsr.model.photometry import Colour, Photometry, Sensor, Transfer
from fastsr.scene.reader import read_planes
from fastsr.scene.realignment import shifted
from fastsr.scene.request import Request

_FEW_OUTLIERS = 0.015  # a share of the samples
_OVERSAMPLED = 2.2  # sigma of a blur, in low-res pixels


@dataclass(frozen=True)
class Selection:
    used: ndarray  # indices of the frames that take part
    reference: int  # a position in `used`
    dropped: dict[int, str]  # the other frames, each with the reason
    windows: tuple[Grid, ...] = ()  # of the view, on which things are measured
    has_features: bool = True  # false if there is nothing to register on


@dataclass(frozen=True)
class Scene:
    """Per-frame values follow `used`."""

    request: Request
    selection: Selection
    sensor: Sensor
    colour: Colour
    motion: Motion
    photometry: Photometry
    noise: Noise
    blur: Blur
    transfer: Transfer | None = None

    @property
    def used(self) -> ndarray:
        return self.selection.used

    @property
    def reference(self) -> int:
        return self.selection.reference

    @property
    def psf(self) -> ndarray:
        """The camera's blur."""
        return self.blur.psfs[self.reference]

    @property
    def is_oversampled(self) -> bool:
        return not self.blur.varies and self.blur.width > _OVERSAMPLED * self.request.grid.zoom

    @cached_property
    def density(self) -> float:
        """Samples per output pixel and channel."""
        return float(self.photometry.weights.sum() / self.request.grid.zoom**2 / (3 if self.request.cfa else 1))

    @cached_property
    def frame_weights(self) -> ndarray:
        """(N,): the flow's. They are evened out if there are no outliers, since a codec then made the flow."""
        if not self.motion.flow or (weights := self.motion.flow.weights) is None:
            return np.ones(len(self.used), np.float32)
        return weights + (weights.mean() - weights) * np.exp(-self.noise.outliers / _FEW_OUTLIERS, dtype=np.float32)

    @property
    def limits(self) -> tuple[float, float]:
        """Of a scene value in any channel. Darker frames give back the highlights that the reference clipped."""
        ceilings = self.photometry.scene_values(self.sensor.white)
        return self.sensor.black, float(ceilings.max())

    def only(self, frames: list[int]) -> "Scene":
        """With some of the frames used, by position. The reference is the first of them."""
        selection = replace(self.selection, used=self.used[frames], reference=0)
        motion, photometry, blur = self.motion[frames], self.photometry[frames], self.blur[frames]
        return replace(self, selection=selection, motion=motion, photometry=photometry, blur=blur)

    def windows(self, grid: Grid) -> tuple[ndarray, Shape]:
        return self.motion.windows(grid, self.request.frames.shape[1:3])

    def read(self, grid: Grid) -> Burst:
        """What each frame shows of `grid`."""
        origins, shape = self.windows(grid)
        planes, weights, censored = read_planes(
            self.request, self.used, origins, shape, self.sensor, self.photometry, self._offsets[0]
        )
        sites = mosaic_sites(self.request.cfa, shape) if self.request.cfa else None
        if (skies := self.photometry.skies) is not None:
            planes -= skies[..., None, None] if sites is None else np.tensordot(skies.T, sites, 1)
        warp = self.motion.warp(origins, shape)
        burst = Burst(planes, weights, origins, warp, self.reference, np.eye(self.request.channels), sites, censored)
        return burst.in_basis(self.colour.basis)

    @property
    def _offsets(self) -> tuple[ndarray, ndarray]:
        """The channels', as the part that is taken out of the frames and the part that is left for the image.

        Interpolating frames would scramble the aliasing that a merge undoes, so they only move by whole pixels.
        """
        if (offsets := self.request.flaws.channel_offsets) is None:
            offsets = np.zeros((self.request.frames.shape[3], 2))
        whole = np.rint(offsets) if len(self.used) > 1 else offsets
        return whole, offsets - whole

    def realigned(self, image: ndarray, grid: Grid) -> ndarray:
        """Solved (C, H, W) planes, without what is left of the channels' offsets."""
        if not (left := self._offsets[1]).any():
            return image
        channels = mixed(self.colour.basis.T, image)
        moved = np.array([shifted(*each) for each in zip(channels, left * grid.scale, strict=True)])
        return mixed(self.colour.basis, np.where(np.isnan(moved), channels, moved))

    def to_input_units(self, image: ndarray, clip: bool = True) -> ndarray:
        """(C, H, W) planes to (H, W, C) channels."""
        channels = mixed(self.colour.basis.T, np.ascontiguousarray(image)) if len(image) > 1 else image.copy()
        exact = np.result_type(self.request.frames.dtype, np.float32).type
        values = channels.astype(exact, copy=False)
        if clip and np.isfinite(self.limits).any():
            values.clip(*self.limits, out=values)
        values *= exact(self.sensor.unit)
        values += exact(self.sensor.zero)
        return np.moveaxis(values, 0, -1)
