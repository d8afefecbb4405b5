"""Coordinates: (row, col), in low-res pixels of the reference view unless a grid says otherwise."""

import math
from dataclasses import dataclass, field
from functools import cached_property
from typing import Self

import numpy as np
from numpy import ndarray

from fastsr_kernels.simd import LINE

Shape = tuple[int, int]
Indices = ndarray | list[int] | slice  # of frames
IDENTITY = np.eye(3)
NO_FLOW = np.empty((0, 2, 0, 0), np.float32)


def shifting(shifts: ndarray) -> ndarray:
    """(..., 2) shifts as (..., 3, 3) matrices."""
    matrices = np.empty((*shifts.shape[:-1], 3, 3))
    matrices[:] = IDENTITY
    matrices[..., :2, 2] = shifts
    return matrices


def zooming(rows: float, cols: float) -> ndarray:
    """Maps positions in an image to those in the same image resized by these factors."""
    return np.array([[rows, 0, (rows - 1) / 2], [0, cols, (cols - 1) / 2], [0, 0, 1]])


def project(matrices: ndarray, points: ndarray) -> ndarray:
    """(..., 3, 3) matrices applied to (..., P, 2) points."""
    moved = points @ matrices[..., :2].swapaxes(-1, -2) + matrices[..., None, :, 2]
    return moved[..., :2] / moved[..., 2:]


def pixel_positions(shape: Shape) -> ndarray:
    """(h * w, 2)."""
    return np.indices(shape, float).reshape(2, -1).T


@dataclass(frozen=True)
class Grid:
    """A lattice over the reference view: `scale` cells per low-res pixel, its corner at that of pixel `origin`."""

    origin: tuple[float, float]
    scale: tuple[float, float]
    shape: Shape

    @classmethod
    def over(cls, region: tuple[int, int, int, int], scale: tuple[float, float]) -> Self:
        """The output's grid for a (top, left, height, width) region: a whole number of cells spans it exactly."""
        top, left, height, width = region
        rows, cols = round(scale[0] * height), round(scale[1] * width)
        return cls((top, left), (rows / height, cols / width), (rows, cols))

    @property
    def zoom(self) -> float:
        """The scale as one number: the geometric mean over both axes."""
        return math.sqrt(math.prod(self.scale))

    @cached_property
    def matrix(self) -> ndarray:
        """From the reference view to this grid's indices."""
        (top, left), (rows, cols) = self.origin, self.scale
        return np.array([[rows, 0, (rows - 1) / 2 - rows * top], [0, cols, (cols - 1) / 2 - cols * left], [0, 0, 1]])

    @cached_property
    def corners(self) -> ndarray:
        """(4, 2), in the reference view."""
        top, left = self.origin[0] - 0.5, self.origin[1] - 0.5
        bottom, right = top + self.shape[0] / self.scale[0], left + self.shape[1] / self.scale[1]
        return np.array([[top, left], [top, right], [bottom, left], [bottom, right]])

    def window(self, top: int, left: int, height: int, width: int) -> "Grid":
        """Part of the same lattice, which may reach beyond this grid."""
        origin = (self.origin[0] + top / self.scale[0], self.origin[1] + left / self.scale[1])
        return Grid(origin, self.scale, (height, width))

    def padded(self, margin: int) -> "Grid":
        return self.window(-margin, -margin, self.shape[0] + 2 * margin, self.shape[1] + 2 * margin)

    def in_whole_vectors(self) -> "Grid":
        """Widened on the right to what the kernels step through anyway."""
        return self.window(0, 0, self.shape[0], -(-self.shape[1] // LINE) * LINE)


@dataclass(frozen=True)
class Warp:
    """Pixel p of window k shows the point `maps[k] @ (p + flow[k, :, p])` of the reference view."""

    maps: ndarray  # (N, 3, 3)
    flow: ndarray = field(default_factory=lambda: NO_FLOW)  # (N, 2, h, w), float32, or empty

    def __getitem__(self, frames: Indices) -> "Warp":
        return Warp(self.maps[frames], self.flow[frames] if self.flow.size else NO_FLOW)

    def displacements(self, shape: Shape) -> ndarray:
        """The public dense form, (N, h, w, 2)."""
        pixels = pixel_positions(shape)
        moved = pixels + self.flow.reshape(len(self.maps), 2, -1).swapaxes(1, 2) if self.flow.size else pixels
        return (project(self.maps, moved) - pixels).reshape(-1, *shape, 2).astype(np.float32)
