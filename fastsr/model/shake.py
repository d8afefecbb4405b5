"""K: a frame's own shake, applied after the camera's blur that all frames share."""

from collections.abc import Iterator

import numpy as np
from numpy import ndarray

from fastsr.model.geometry import Grid, Shape
from fastsr.model.sampler import NO_WEIGHTS, Sampler
from fastsr_kernels import shaken
from fastsr_kernels.jit import sharers

_PARTS = 8  # sums that threads keep apart: a fixed number, so that results do not depend on the threads
_FADE = 0.3  # of a region's side: the width over which it gives way to the next

Blend = tuple[ndarray, ndarray]  # (M, H) and (M, W): region m's weights on a grid are their outer product


class ShakenSampler:
    """A `Sampler` that first convolves the grid with each frame's odd-sized kernels, at a cost per tap in use.

    `kernels` is (N, M, k, k), for the M regions of `blend`; without that, (N, k, k). Each frame's border is `border`
    widened by the reach of its kernels.
    """

    def __init__(
        self,
        maps: ndarray,
        flow: ndarray,
        frame_shape: Shape,
        grid_shape: Shape,
        border: float,
        kernels: ndarray,
        blend: Blend | None = None,
    ) -> None:
        self.maps, self.flow = np.ascontiguousarray(maps, np.float32), flow
        self.frame_shape, self.grid_shape = frame_shape, grid_shape
        down, across = blend or (np.ones((1, size), np.float32) for size in grid_shape)
        seen = np.flatnonzero(down.any(1) & across.any(1))
        kernels = kernels.reshape(len(maps), len(down), *kernels.shape[-2:])[:, seen]
        frames, regions, *places = np.nonzero(kernels)
        offsets, reaches = kernels.shape[-1] // 2 - np.array(places), np.zeros(len(maps))
        np.maximum.at(reaches, frames, np.abs(offsets).max(0))
        self.borders = border + np.copysign(reaches, border)
        starts = np.searchsorted(frames * len(seen) + regions, np.arange(len(maps) * len(seen) + 1))
        boxes = np.array(
            [[*_extent(rows), *_extent(cols)] for rows, cols in zip(down[seen], across[seen], strict=True)]
        )
        taps = kernels[kernels != 0].astype(np.float32)
        self._paths = taps, offsets[0] * grid_shape[1] + offsets[1], starts, down[seen], across[seen], boxes
        self._pad = int(np.abs(self._paths[1]).max()) + shaken.SPAN

    def sample(self, images: ndarray) -> ndarray:
        """(C, H, W) to (C, N, h, w)."""
        out = np.empty((len(images), len(self.maps), *self.frame_shape), np.float32)
        shaken.sample(self._flat(images), self._pad, self._paths, self.maps, self.flow, self.borders, sharers(), out)
        return out

    def adjoint(self, values: ndarray, weights: ndarray = NO_WEIGHTS) -> ndarray:
        """K' S' W values: (C, N, h, w) to (C, H, W)."""
        return self.adjoint_in_parts(values, weights, min(_PARTS, -(-len(self.maps) // 4))).sum(0)

    def adjoint_in_parts(self, values: ndarray, weights: ndarray, parts: int) -> ndarray:
        """To (parts, C, H, W), with frame k in part `k % parts`."""
        out = np.zeros((parts, len(values), *self.grid_shape), np.float32)
        shaken.adjoint(values, weights, self._pad, self._paths, self.maps, self.flow, self.borders, out)
        return out

    def apart(self, images: ndarray) -> Iterator[tuple[ndarray, Sampler]]:
        """For each frame, the images as it smears them and the plain sampler that reads those."""
        flat = self._flat(images)
        for k in range(len(self.maps)):
            smeared, own = np.empty_like(images), slice(k, k + 1)
            shaken.convolve(flat, self._pad, self._paths, k, smeared)
            flow = self.flow[own] if self.flow.size else self.flow
            yield smeared, Sampler(self.maps[own], flow, self.frame_shape, self.grid_shape, self.borders[k])

    def _flat(self, images: ndarray) -> ndarray:
        flat = np.zeros((len(images), images[0].size + 2 * self._pad), np.float32)
        flat[:, self._pad : -self._pad] = images.reshape(len(images), -1)
        return flat


def _extent(weights: ndarray) -> tuple[int, int]:
    used = np.flatnonzero(weights)
    return used[0], used[-1] + 1


def blend_of(regions: Grid, grid: Grid) -> Blend:
    """The weights on `grid` of the cells of `regions`, row by row. They sum to 1, and the outer cells have no end."""
    to_regions, lines = regions.matrix @ np.linalg.inv(grid.matrix), []
    for axis, count in enumerate(regions.shape):
        places = np.clip(to_regions[axis, axis] * np.arange(grid.shape[axis]) + to_regions[axis, 2], 0, count - 1)
        lines.append(np.clip(0.5 + (0.5 - np.abs(places - np.arange(count)[:, None])) / _FADE, 0, 1).astype(np.float32))
    return lines[0].repeat(regions.shape[1], 0), np.tile(lines[1], (regions.shape[0], 1))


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
    return int(np.abs(np.argwhere(kernels.reshape(-1, *kernels.shape[-2:]).any(0)) - kernels.shape[-1] // 2).max())


def convolved(first: ndarray, second: ndarray) -> ndarray:
    """The full convolution of two 2-D kernels."""
    shape = (first.shape[0] + second.shape[0] - 1, first.shape[1] + second.shape[1] - 1)
    return np.fft.irfft2(np.fft.rfft2(first, shape) * np.fft.rfft2(second, shape), shape)
