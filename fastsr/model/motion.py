"""How the frames moved, over the whole view."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy import ndarray

from fastsr.model.filters import resample
from fastsr.model.geometry import NO_FLOW, Grid, Indices, Shape, Warp, project, shifting

_FLOW_REACH = 16  # pixels; what flows in from further is seldom matched well enough to be worth reading


@dataclass(frozen=True)
class Flow:
    """Dense displacements in frame pixels, held on a grid over the frames that may be coarser than they are."""

    values: ndarray  # (N, 2, rows, cols)
    grid: Grid
    weights: ndarray | None = None  # (N,): how much each frame counts, for the strain that it shows

    def __getitem__(self, frames: Indices) -> "Flow":
        return Flow(self.values[frames], self.grid, None if self.weights is None else self.weights[frames])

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
        if starts.min() >= 0 and (starts + shape <= self.grid.shape).all():
            pairs = zip(self.values, starts.tolist(), strict=True)
            return np.array([flow[:, i : i + shape[0], j : j + shape[1]] for flow, (i, j) in pairs])
        rows, cols = (np.clip(starts[:, [a]] + np.arange(shape[a]), 0, self.grid.shape[a] - 1) for a in (0, 1))
        return np.array([flow.take(r, 1).take(c, 2) for flow, r, c in zip(self.values, rows, cols, strict=True)])


@dataclass(frozen=True)
class Motion:
    """Pixel p of frame k shows the point `maps[k] @ (p + flow_k(p))` of the reference view."""

    model: str  # "translation", "affine", "homography" or "flow"; "given" if the caller knew it; "auto" until chosen
    maps: ndarray  # (N, 3, 3)
    flow: Flow | None = None

    @classmethod
    def given(cls, warp: Warp) -> "Motion":
        flow = Flow(warp.flow, Grid((0, 0), (1, 1), warp.flow.shape[2:])) if warp.flow.size else None
        return cls("given", warp.maps, flow)

    def __getitem__(self, frames: Indices) -> "Motion":
        return Motion(self.model, self.maps[frames], self.flow and self.flow[frames])

    @property
    def estimates_flow(self) -> bool:
        return self.model == "flow" and self.flow is not None

    def windows(self, grid: Grid, frame_shape: Shape) -> tuple[ndarray, Shape]:
        """Corners and size of the frames' windows that hold `grid`. Even corners keep a mosaic's pattern."""
        corners = project(self._inverses, grid.corners)
        low, high = corners.min(1), corners.max(1)
        if self.flow:
            low, high = self.flow.sources(low, high, np.inf if self.model == "given" else _FLOW_REACH)
        low, high = np.minimum(np.maximum((np.floor(low - 1), np.ceil(high + 1)), 0), frame_shape).astype(int)
        low &= ~1
        spare = [
            max(whole - max(size, 2), 0) & ~1
            for whole, size in zip(frame_shape, (high - low).max(0).tolist(), strict=True)
        ]
        return np.minimum(low, spare), (frame_shape[0] - spare[0], frame_shape[1] - spare[1])

    @cached_property
    def _inverses(self) -> ndarray:
        return np.linalg.inv(self.maps)

    def warp(self, origins: ndarray, shape: Shape) -> Warp:
        """From the pixels of those windows."""
        return Warp(self.maps @ shifting(origins), self.flow.window(origins, shape) if self.flow else NO_FLOW)
