"""A = S B for a whole burst: the one operator behind every method."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from numpy import ndarray

from fastsr.model.blur import Blur, covariance
from fastsr.model.geometry import Grid, Motion, Shape, project, shifting
from fastsr.model.sampler import NO_WEIGHTS, Sampler
from fastsr.model.shake import Shake, factors
from fastsr_kernels.stencil import apply_stencil

Linear = Callable[[ndarray], ndarray]

_FOLDS_FROM = 3  # frames; fewer are quicker to sample and spread than to pass through a stencil


@dataclass(frozen=True)
class Group:
    """Frames that share one blur. Groups that differ only in their shake hold the same `blur`."""

    frames: ndarray | slice
    blur: Blur
    shake: Shake | None
    sampler: Sampler

    def shaken(self, images: ndarray, transposed: bool = False) -> ndarray:
        return self.shake.apply(images, transposed) if self.shake else images


class Operator:
    """From (C, H, W) images on `grid` to (C, N, h, w) frames.

    `psfs` holds each frame's whole blur; frames that hold the same array share its cost, and those from
    `shaken_psfs` share the camera's part. Samples whose footprint leaves the grid count as zero, or with
    `clamp` read the nearest edge.
    """

    def __init__(
        self, motion: Motion, frame_shape: Shape, grid: Grid, psfs: Sequence[ndarray], clamp: bool = False
    ) -> None:
        self.grid, self.frame_shape, self.count = grid, frame_shape, len(motion.maps)
        cameras, shakes = zip(*map(factors, psfs), strict=True)
        self._groups: dict[Blur, list[Group]] = {}
        for members, psf in _share_blurs(motion, frame_shape, grid, cameras):
            blur = Blur(psf)
            self._groups[blur] = []
            for shake in dict.fromkeys(shakes[k] for k in members):
                alike = [k for k in members if shakes[k] is shake]
                frames = slice(None) if len(alike) == self.count else np.array(alike)
                moved = motion[frames]
                maps = shifting(blur.shift) @ grid.matrix @ moved.maps
                border = (blur.radius + (shake.radius if shake else 0) + 0.5) * (-1 if clamp else 1)
                sampler = Sampler(maps, moved.flow, frame_shape, grid.shape, border)
                self._groups[blur].append(Group(frames, blur, shake, sampler))
        self.groups = [group for groups in self._groups.values() for group in groups]

    def forward(self, images: ndarray) -> ndarray:
        if len(self.groups) == 1:
            group = self.groups[0]
            return group.sampler.sample(group.shaken(group.blur.apply(images)))
        out = np.empty((len(images), self.count, *self.frame_shape), np.float32)
        for blur, groups in self._groups.items():
            blurred = blur.apply(images)
            for group in groups:
                out[:, group.frames] = group.sampler.sample(group.shaken(blurred))
        return out

    def adjoint(self, values: ndarray, weights: ndarray = NO_WEIGHTS) -> ndarray:
        """A' W values."""

        def part(group: Group) -> ndarray:
            own_weights = weights[group.frames] if weights.size else weights
            spread = group.sampler.spread(np.ascontiguousarray(values[:, group.frames]), own_weights)
            return group.shaken(spread, transposed=True)

        return _summed(blur.apply(_summed(map(part, groups)), transposed=True) for blur, groups in self._groups.items())

    def normal(self, weights: ndarray) -> Linear:
        """A' W A, as a function of images."""
        parts = {
            blur: [_normal(group, weights[group.frames]) for group in groups] for blur, groups in self._groups.items()
        }

        def through(blur: Blur, images: ndarray) -> ndarray:
            blurred = blur.apply(images)
            return blur.apply(_summed(part(blurred) for part in parts[blur]), transposed=True)

        return lambda images: _summed(through(blur, images) for blur in parts)


def margin_for(psfs: Sequence[ndarray]) -> int:
    """How far a grid must reach beyond a view for all of the view's samples to count."""
    cameras, shakes = zip(*map(factors, psfs), strict=True)
    widest = max(Blur(psf).radius for psf in {id(psf): psf for psf in cameras}.values())
    return widest + max(shake.radius if shake else 0 for shake in shakes) + 2


def _summed(parts: Iterator[ndarray]) -> ndarray:
    total = next(parts)
    for part in parts:
        total += part
    return total


def _normal(group: Group, weights: ndarray) -> Linear:
    """K' S' W S K, on images that already have the camera's blur."""
    sampler = group.sampler
    stencil = sampler.fold(weights) if len(weights) >= _FOLDS_FROM else None

    def apply(blurred: ndarray) -> ndarray:
        shaken = group.shaken(blurred)
        if stencil is None:
            out = sampler.spread(sampler.sample(shaken), weights)
        else:
            out = np.empty_like(shaken)
            apply_stencil(stencil, np.ones(len(shaken), np.float32), shaken, False, out)
        return group.shaken(out, transposed=True)

    return apply


def _share_blurs(
    motion: Motion, frame_shape: Shape, grid: Grid, psfs: Sequence[ndarray]
) -> list[tuple[list[int], ndarray]]:
    """Group the frames by their blur as the grid sees it: a frame that is far rolled or zoomed turns its PSF too."""
    steps = np.array([[0, 0], [1, 0], [0, 1]])
    moved = project(motion.maps, np.array(frame_shape) / 2 + steps) * grid.scale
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
    spread = covariance(psf)
    change = turns @ spread @ np.swapaxes(turns, 1, 2) - turn @ spread @ turn.T
    lopsided = np.abs(psf - psf[::-1, ::-1]).sum()
    same_moments = np.abs(change).max((1, 2)) <= 0.08 * np.trace(turn @ spread @ turn.T) + 0.02
    return same_moments & (lopsided * np.abs(turns - turn).max((1, 2)) < 0.1)


def _turned(psf: ndarray, turn: ndarray) -> ndarray:
    from scipy.ndimage import affine_transform

    middle, inverse = (np.array(psf.shape) - 1) / 2, np.linalg.pinv(turn)
    radii = np.minimum(np.ceil(np.abs(turn) @ middle), 4 * middle.max() + 1).astype(int)
    turned = affine_transform(psf, inverse, middle - inverse @ radii, tuple(2 * radii + 1), mode="grid-constant")
    return turned * (psf.sum() / turned.sum()) if turned.sum() > 0 else psf
