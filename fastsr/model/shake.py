"""K: a frame's own shake, applied after the camera's blur that all frames share."""

from collections.abc import Iterator, Sequence

import numpy as np
from numpy import ndarray

from fastsr.model.geometry import Shape
from fastsr.model.sampler import NO_WEIGHTS, Sampler
from fastsr_kernels import blur, shaken

_PARTS = 8  # sums that threads keep apart: a fixed number, so that results do not depend on the threads


class ShakenSampler:
    """A `Sampler` that first convolves the grid with each frame's odd-sized kernel, at a cost per tap in use.

    Each frame's border is `border` widened by the reach of its kernel.
    """

    def __init__(
        self,
        maps: ndarray,
        flow: ndarray,
        frame_shape: Shape,
        grid_shape: Shape,
        border: float,
        kernels: Sequence[ndarray] | ndarray,
    ) -> None:
        self.maps, self.flow = np.ascontiguousarray(maps, np.float32), flow
        self.frame_shape, self.grid_shape = frame_shape, grid_shape
        self._offsets = [np.array(kernel.shape) // 2 - np.argwhere(kernel) for kernel in kernels]
        self._taps = [kernel[kernel != 0].astype(np.float32) for kernel in kernels]
        self.borders = border + np.copysign([np.abs(each).max() for each in self._offsets], border)
        starts = np.cumsum([0, *map(len, self._taps)])
        self._paths = np.concatenate(self._taps), np.concatenate(self._offsets) @ (grid_shape[1], 1), starts

    def sample(self, images: ndarray) -> ndarray:
        """(C, H, W) to (C, N, h, w)."""
        out = np.empty((len(images), len(self.maps), *self.frame_shape), np.float32)
        shaken.sample(images, self._paths, self.maps, self.flow, self.borders, out)
        return out

    def adjoint(self, values: ndarray, weights: ndarray = NO_WEIGHTS) -> ndarray:
        """K' S' W values: (C, N, h, w) to (C, H, W)."""
        return self.adjoint_in_parts(values, weights, min(_PARTS, -(-len(self.maps) // 4))).sum(0)

    def adjoint_in_parts(self, values: ndarray, weights: ndarray, parts: int) -> ndarray:
        """To (parts, C, H, W), with frame k in part `k % parts`."""
        out = np.zeros((parts, len(values), *self.grid_shape), np.float32)
        shaken.adjoint(values, weights, self._paths, self.maps, self.flow, self.borders, out)
        return out

    def apart(self, images: ndarray) -> Iterator[tuple[ndarray, Sampler]]:
        """For each frame, the images as it smears them and the plain sampler that reads those."""
        for k, (taps, offsets) in enumerate(zip(self._taps, self._offsets, strict=True)):
            smeared, own = np.empty_like(images), slice(k, k + 1)
            blur.sparse(images, taps, np.ascontiguousarray(offsets), smeared)
            flow = self.flow[own] if self.flow.size else self.flow
            yield smeared, Sampler(self.maps[own], flow, self.frame_shape, self.grid_shape, self.borders[k])


def deltas(count: int, radius: int) -> ndarray:
    """The (N, k, k) kernels of frames that do not shake."""
    kernels = np.zeros((count, 2 * radius + 1, 2 * radius + 1), np.float32)
    kernels[:, radius, radius] = 1
    return kernels


def resized(kernels: ndarray, radius: int) -> ndarray:
    """(..., k, k) kernels padded or cropped about their middle."""
    extra = radius - kernels.shape[-1] // 2
    if extra < 0:
        return kernels[..., -extra:extra, -extra:extra].copy()
    return np.pad(kernels, [(0, 0)] * (kernels.ndim - 2) + [(extra, extra)] * 2)


def reach(kernels: ndarray) -> int:
    """The least radius that holds every tap of (..., k, k) kernels."""
    return int(np.abs(np.argwhere(kernels)[:, -2:] - kernels.shape[-1] // 2).max())


def convolved(first: ndarray, second: ndarray) -> ndarray:
    """The full convolution of two 2-D kernels."""
    shape = (first.shape[0] + second.shape[0] - 1, first.shape[1] + second.shape[1] - 1)
    return np.fft.irfft2(np.fft.rfft2(first, shape) * np.fft.rfft2(second, shape), shape)
