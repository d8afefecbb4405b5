"""What is known about the whole scene. Every tile is cut from it and solved with it, so that tiles agree."""

from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
from numpy import ndarray

from fastsr.estimate.motion.flow import detailed
from fastsr.estimate.noise import ShotNoise
from fastsr.model.filters import resample
from fastsr.model.geometry import NO_FLOW, Grid, Motion, Shape, project, shifting
from fastsr.scene.burst import Burst, Mosaic, mixed, mosaic_sites
from fastsr.scene.reader import Exposure, read_planes
from fastsr.scene.request import Request

_FLOW_REACH = 16  # pixels; what flows in from further is seldom matched well enough to be worth reading


@dataclass(frozen=True)
class Flow:
    """Dense displacements in frame pixels, held on a grid over the frames that may be coarser than they are."""

    values: ndarray  # (N, 2, rows, cols)
    grid: Grid

    def sources(self, low: ndarray, high: ndarray, reach: float) -> tuple[ndarray, ndarray]:
        """Boxes, by their (N, 2) corners, widened by up to `reach` to hold the pixels that flow into them."""
        last = np.array(self.grid.shape) - 1
        starts, stops = (np.clip(project(self.grid.matrix, ends), 0, last).astype(int) for ends in (low - 8, high + 8))
        near = [flow[:, a : c + 1, b : d + 1] for flow, (a, b), (c, d) in zip(self.values, starts, stops, strict=True)]
        most, least = np.array([(flow.max((1, 2)), flow.min((1, 2))) for flow in near]).swapaxes(0, 1)
        return low - most.clip(0, reach), high - least.clip(-reach, 0)

    def window(self, origins: ndarray, shape: Shape) -> ndarray:
        if self.grid.scale != (1, 1):
            return resample(self.values, self.grid.matrix @ shifting(origins), shape)
        starts = origins - np.array(self.grid.origin, int)
        rows, cols = (np.clip(starts[:, [a]] + np.arange(shape[a]), 0, self.grid.shape[a] - 1) for a in (0, 1))
        return np.array([flow.take(r, 1).take(c, 2) for flow, r, c in zip(self.values, rows, cols, strict=True)])


@dataclass(frozen=True)
class Scene:
    """Per-frame fields follow `used`. Levels are scene values (see `Exposure`), whose contrast is about 1."""

    request: Request
    used: ndarray  # indices of the frames that take part
    reference: int  # a position in `used`
    dropped: dict[int, str]
    exposure: Exposure
    model: str  # of the motion; "given" if the caller knew it
    maps: ndarray
    basis: ndarray  # orthonormal, from channels to planes; the first plane is luma
    flow: Flow | None = None
    energies: ndarray = field(default_factory=lambda: np.ones(1))  # each plane's mean squared slope
    noise: float = 0.0  # of one sample of weight 1
    srgb: tuple[float, float] | None = None  # if blurred in linear light: the zero and unit that give values of 0..1
    caution: float = 1.0  # multiplies the default prior, where the frames' errors are not independent
    edge_error: float = 0.0  # the variance of what the model gets wrong, over the squared slope
    shot: ShotNoise | None = None
    limits: tuple[float, float] = (-np.inf, np.inf)  # of a plausible value in any channel
    sky: float | None = None  # if the scene is lights on a dark ground: that ground's usual level
    peak: float = 1.0  # the greatest value in the frames
    psf: ndarray = field(default_factory=lambda: np.ones((1, 1)))  # the camera's
    psfs: list[ndarray] = field(default_factory=list)  # each frame's whole blur; one array where frames share it
    kernels: ndarray | None = None  # each frame's shake, if any was found
    samples: tuple[Grid, ...] = ()  # the windows of the view on which things are measured

    @cached_property
    def density(self) -> float:
        """Samples per output pixel and channel."""
        rows, cols = self.request.grid.scale
        return float(self.exposure.trust.sum() / (rows * cols) / (3 if self.request.cfa else 1))

    @cached_property
    def blur(self) -> float:
        """In output pixels, the sigma of the Gaussian which passes as much power. A halo hardly changes it."""
        power = np.vdot(self.psf, self.psf)
        if any(psf is not self.psf for psf in self.psfs):
            power = np.average([np.vdot(psf, psf) for psf in self.psfs], weights=self.exposure.trust)
        return float((4 * np.pi * power) ** -0.5)

    def only(self, frames: list[int]) -> "Scene":
        """With some of the frames used, by position. The reference is the first of them."""
        flow = self.flow and Flow(self.flow.values[frames], self.flow.grid)
        psfs, kernels = (
            [self.psfs[n] for n in frames if self.psfs],
            None if self.kernels is None else self.kernels[frames],
        )
        return replace(
            self,
            used=self.used[frames],
            reference=0,
            exposure=self.exposure[frames],
            maps=self.maps[frames],
            flow=flow,
            psfs=psfs,
            kernels=kernels,
        )

    def cut(self, grid: Grid) -> Burst:
        """Read what each frame shows of `grid`."""
        origins, shape = self.windows(grid)
        planes, valid = read_planes(self.request, self.used, origins, shape, self.exposure)
        motion = Motion(self.maps @ shifting(origins), self.flow.window(origins, shape) if self.flow else NO_FLOW)
        mosaic = None
        if self.request.cfa:
            mosaic = Mosaic(mosaic_sites(self.request.cfa, shape), self.basis.T)
        elif len(planes) > 1:
            planes = mixed(self.basis, planes)
        burst = Burst(planes, valid, origins, motion, self.reference, mosaic)
        if self.flow and self.flow.grid.scale != (1, 1) and len(self.used) > 1:
            return detailed(burst, 1 / self.flow.grid.scale[0], self.noise)
        return burst

    def to_input_units(self, image: ndarray) -> ndarray:
        """(C, H, W) planes to (H, W, C) channels."""
        channels = mixed(self.basis.T, np.ascontiguousarray(image)) if len(image) > 1 else image.copy()
        exact = np.result_type(self.request.frames.dtype, np.float32).type
        values = channels.astype(exact, copy=False)
        if np.isfinite(self.limits).any():
            values.clip(*self.limits, out=values)
        values *= exact(self.exposure.unit)
        values += exact(self.exposure.zero)
        return np.moveaxis(values, 0, -1)

    def windows(self, grid: Grid) -> tuple[ndarray, Shape]:
        """Windows of one size that hold the grid. They start on even pixels, which keeps a mosaic's pattern."""
        frame = np.array(self.request.frames.shape[1:3])
        corners = project(np.linalg.inv(self.maps), grid.corners)
        low, high = corners.min(1), corners.max(1)
        if self.flow:
            low, high = self.flow.sources(low, high, np.inf if self.model == "given" else _FLOW_REACH)
        low, high = np.array([np.floor(low - 1), np.ceil(high + 1)]).clip(0, frame).astype(int)
        low -= low % 2
        size = np.minimum(np.maximum((high - low).max(0), 2), frame)
        size += (frame - size) % 2
        return np.minimum(low, frame - size), (int(size[0]), int(size[1]))
