"""S: reading a grid at the position of every low-res pixel."""

from functools import cached_property

import numpy as np
from numpy import ndarray

from fastsr.model.arrays import aligned
from fastsr_kernels import sampling, scatter
from fastsr_kernels.jit import sharers
from fastsr_kernels.stencil import OFFSETS

NO_WEIGHTS = np.empty((0, 0, 0), np.float32)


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
        step = scatter.PLANES if len(values) > 2 else 1  # two planes would leave their cells half empty
        for c in range(0, len(values), step):
            self._scatter(values[c : c + step], weights, out[c : c + step])
        return out

    def normal_stencil(self, weights: ndarray) -> ndarray:
        """S' W S as a (13, H, W) stencil, which costs the same to apply for any number of frames."""
        out = aligned((len(OFFSETS), *self.grid_shape))
        self._scatter(weights[None], NO_WEIGHTS, out)
        return out

    def _scatter(self, values: ndarray, weights: ndarray, out: ndarray) -> None:
        scatter.scatter(values, weights, self.maps, self.flow, self.border, *self._bands, out)

    @cached_property
    def _bands(self) -> tuple[int, ndarray, ndarray]:
        height, threads = self.grid_shape[0], sharers()
        band = -(-height // (threads * -(-height // (32 * threads))))
        starts, visits = scatter.plan_bands(self.maps, self.flow, self.border, *self.frame_shape, height, band)
        return band, starts, visits
