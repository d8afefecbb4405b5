"""A = S B for a whole burst: the one operator behind every method."""

from collections.abc import Callable, Iterator, Sequence
from copy import copy
from dataclasses import dataclass, replace

import numpy as np
from numpy import ndarray

from fastsr.limits import MAX_CHANNELS
from fastsr.model.arrays import aligned
from fastsr.model.blur import Blur
from fastsr.model.convolution import Convolution, convolution_by, covariance
from fastsr.model.geometry import Grid, Shape, Warp, project, shifting
from fastsr.model.sampler import NO_WEIGHTS, Sampler
from fastsr.model.shake import ShakenSampler, blend_of
from fastsr_kernels.jit import sharers
from fastsr_kernels.stencil import apply_stencil

_NEARLY = 0.08  # of a PSF's mass: no more than the frames of one group may differ by
_STENCIL_FROM = 3  # frames; fewer are quicker to sample and scatter than to pass through a stencil


@dataclass(frozen=True)
class Group:
    """Frames that share one blur, or that share the camera's and each add their shake."""

    frames: ndarray | slice
    convolution: Convolution
    sampler: Sampler | ShakenSampler

    def own(self, values: ndarray, weights: ndarray) -> tuple[ndarray, ndarray]:
        return np.ascontiguousarray(values[:, self.frames]), weights[self.frames] if weights.size else weights

    def adjoint(self, values: ndarray, weights: ndarray) -> ndarray:
        return self.convolution.apply(self.sampler.adjoint(values, weights), transposed=True)


class Operator:
    """From (C, H, W) images on `grid` to (C, N, h, w) frames.

    Samples whose footprint leaves the grid count as zero, or with `clamp` read the nearest edge.
    """

    def __init__(self, warp: Warp, frame_shape: Shape, grid: Grid, blur: Blur, clamp: bool = False) -> None:
        self.grid, self.frame_shape, self.count, self.blur = grid, frame_shape, len(warp.maps), blur
        self.groups = []
        for members, psf in _share_blurs(warp, frame_shape, grid, blur.dense):
            convolution = convolution_by(psf)
            border = (convolution.radius + 0.5) * (-1 if clamp else 1)
            steady, shaken = [k for k in members if not blur.shaken[k]], [k for k in members if blur.shaken[k]]
            for alike in filter(None, (steady, shaken)):
                frames = slice(None) if len(alike) == self.count else np.array(alike)
                moved = warp[frames]
                layout = (
                    shifting(convolution.shift) @ grid.matrix @ moved.maps,
                    moved.flow,
                    frame_shape,
                    grid.shape,
                    border,
                )
                sampler = (
                    Sampler(*layout)
                    if alike is steady
                    else ShakenSampler(*layout, blur.paths[alike], blend_of(blur.regions, grid))
                )
                self.groups.append(Group(frames, convolution, sampler))

    def through(self, flow: ndarray) -> "Operator":
        """With the same maps and blurs, to frames of the shape of another `flow`. No frame may be shaken."""
        other = copy(self)
        other.frame_shape, other.groups = (flow.shape[2], flow.shape[3]), []
        for group in self.groups:
            own = group.sampler
            assert isinstance(own, Sampler)
            sampler = Sampler(own.maps, flow[group.frames], other.frame_shape, self.grid.shape, own.border)
            other.groups.append(replace(group, sampler=sampler))
        return other

    def without_sharpening(self) -> "Operator":
        """Itself, or a copy whose PSFs lack their dark halos."""
        if not any(group.convolution.core for group in self.groups):
            return self
        other = copy(self)
        other.groups = [replace(each, convolution=each.convolution.core or each.convolution) for each in self.groups]
        return other

    def templates(self, images: ndarray) -> Iterator[tuple[ndarray | slice, ndarray, Sampler]]:
        """Sets of frames, each with the images as those frames blur them and the sampler that reads them."""
        for group in self.groups:
            blurred = group.convolution.apply(images)
            if isinstance(group.sampler, Sampler):
                yield group.frames, blurred, group.sampler
            else:
                for k, own in zip(np.arange(self.count)[group.frames], group.sampler.apart(blurred), strict=True):
                    yield slice(k, k + 1), *own

    def forward(self, images: ndarray) -> ndarray:
        if len(self.groups) == 1:
            return self.groups[0].sampler.sample(self.groups[0].convolution.apply(images))
        out = np.empty((len(images), self.count, *self.frame_shape), np.float32)
        for group in self.groups:
            out[:, group.frames] = group.sampler.sample(group.convolution.apply(images))
        return out

    def adjoint(self, values: ndarray, weights: ndarray = NO_WEIGHTS) -> ndarray:
        """A' W values."""
        return _summed(lambda group: group.adjoint(*group.own(values, weights)), self.groups)

    def normal_equations(self, values: ndarray, weights: ndarray) -> tuple[Callable[[ndarray], ndarray], ndarray]:
        """A' W A, as a function of images, and A' W values. One pass over the samples gives both."""
        normals, sides = zip(*(_normal_equations(group, values, weights) for group in self.groups), strict=True)
        return lambda images: _summed(lambda normal: normal(images), normals), _summed(lambda side: side, sides)


def _summed(compute: Callable[..., ndarray], items: Sequence[object]) -> ndarray:
    total = compute(items[0])
    for item in items[1:]:
        total += compute(item)
    return total


def _normal_equations(group: Group, values: ndarray, weights: ndarray) -> tuple[Callable[[ndarray], ndarray], ndarray]:
    convolution, sampler, (values, weights) = group.convolution, group.sampler, group.own(values, weights)
    if isinstance(sampler, ShakenSampler) or len(weights) < _STENCIL_FROM:
        side = group.adjoint(values, weights)
        return lambda images: group.adjoint(sampler.sample(convolution.apply(images)), weights), side
    (stencil, side), ones = sampler.normal_equations(values, weights), np.ones(MAX_CHANNELS, np.float32)

    def apply(images: ndarray) -> ndarray:
        blurred, applied = convolution.apply(images), aligned(images.shape)
        apply_stencil(stencil, ones, blurred, False, sharers(), applied)
        return convolution.apply(applied, transposed=True, out=blurred)

    return apply, convolution.apply(side, transposed=True)


def _share_blurs(
    warp: Warp, frame_shape: Shape, grid: Grid, psfs: Sequence[ndarray]
) -> list[tuple[list[int], ndarray]]:
    """Group the frames by their blur as the grid sees it: a frame that is far rolled or zoomed turns its PSF too."""
    steps = np.array([[0, 0], [1, 0], [0, 1]])
    moved = project(warp.maps, np.array(frame_shape) / 2 + steps) * grid.scale
    turns = np.swapaxes(moved[:, 1:] - moved[:, :1], 1, 2) / grid.scale
    groups, left = [], np.ones(len(psfs), bool)
    while left.any():
        first = int(left.argmax())
        psf = psfs[first]
        same = left & [other is psf for other in psfs]
        alike = same & _blur_alike(psf, turns, np.eye(2))
        if not alike.any():
            alike = same & _blur_alike(psf, turns, turns[first])
            alike[first], psf = True, _turned(psf, turns[first])
        groups.append((np.flatnonzero(alike).tolist(), psf))
        left &= ~alike
    return groups


def _blur_alike(psf: ndarray, turns: ndarray, turn: ndarray) -> ndarray:
    spread = covariance(np.abs(psf))  # a sharpening kernel has no positive variance of its own
    change = turns @ spread @ np.swapaxes(turns, 1, 2) - turn @ spread @ turn.T
    lopsided = np.abs(psf - psf[::-1, ::-1]).sum()
    same_moments = np.abs(change).max((1, 2)) <= 0.08 * np.trace(turn @ spread @ turn.T) + 0.02
    return same_moments & (lopsided * np.abs(turns - turn).max((1, 2)) < 0.025)


def _turned(psf: ndarray, turn: ndarray) -> ndarray:
    from scipy.ndimage import affine_transform

    middle, inverse = (np.array(psf.shape) - 1) / 2, np.linalg.pinv(turn)
    radii = np.minimum(np.ceil(np.abs(turn) @ middle), 4 * middle.max() + 1).astype(int)
    turned = affine_transform(psf, inverse, middle - inverse @ radii, tuple(2 * radii + 1), mode="grid-constant")
    if not turned.sum() > 0:
        return psf
    turned /= turned.sum()
    separable = np.outer(turned.sum(1), turned.sum(0))  # is several times quicker to apply
    return psf.sum() * (separable if np.abs(separable - turned).sum() < _NEARLY else turned)
