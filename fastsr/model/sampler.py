"""S: reading a grid at the position of every low-res pixel."""

from functools import cached_property

import numpy as np
from numpy import ndarray

from fastsr.model.arrays import aligned
from fastsr_kernels import sampling, scatter
from fastsr_kernels.jit import sharers
from fastsr_kernels.stencil import OFFSETS

NO_WEIGHTS = np.empty((0, 0, 0), np.float32)
_BAND = 64  # rows, at most, whose cells should stay in cache


class Sampler:
    """Samples through a quadratic B-spline at `maps @ (pixel + flow)`. The kernels say what `border` means."""

    def __init__(
        self, maps: ndarray, flow: ndarray, frame_shape: tuple[int, int], grid_shape: tuple[int, int], border: float
    ) -> None:
        self.maps, self.flow, self.border = np.ascontiguousarray(maps, np.float32), flow, float(border)
        self.frame_shape, self.grid_shape = frame_shape, grid_shape

    def sample(self, images: ndarray) -> ndarray:
        """(C, H, W) to (C, N, h, w)."""
        out = np.empty((len(images), len(self.maps), *self.frame_shape), np.float32)
        sampling.sample(images, self.maps, self.flow, self.border, out)
        return out

    def adjoint(self, values: ndarray, weights: ndarray = NO_WEIGHTS) -> ndarray:
        """S' W values: (C, N, h, w) to (C, H, W)."""
        out = aligned((len(values), *self.grid_shape))
        for c in range(0, len(values), scatter.PLANES):
            self._scatter(values[c : c + scatter.PLANES], weights, out[c : c + scatter.PLANES], NO_WEIGHTS)
        return out

    def normal_equations(self, values: ndarray, weights: ndarray) -> tuple[ndarray, ndarray]:
        """S' W S as a (13, H, W) stencil, which costs the same to apply for any number of frames; and S' W values."""
        stencil, first = aligned((len(OFFSETS), *self.grid_shape)), aligned((1, *self.grid_shape))
        self._scatter(values[:1], weights, first, stencil)
        return stencil, np.concatenate([first, self.adjoint(values[1:], weights)]) if len(values) > 1 else first

    def _scatter(self, values: ndarray, weights: ndarray, out: ndarray, stencil: ndarray) -> None:
        scatter.scatter(values, weights, self.maps, self.flow, self.border, *self._bands, out, stencil)

    @cached_property
    def _bands(self) -> tuple[int, ndarray, ndarray]:
        height, threads = self.grid_shape[0], sharers()
        band = -(-height // (threads * -(-height // (_BAND * threads))))
        starts, visits = scatter.plan_bands(self.maps, self.flow, self.border, *self.frame_shape, height, band)
        return band, starts, visits
