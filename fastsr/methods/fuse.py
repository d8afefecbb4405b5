"""Shift and add: the `fuse` method, and the bilinear start of the Lorentzian ones."""

from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np
from numpy import ndarray

from fastsr.estimate.photometry.sky import estimate_skies
from fastsr.methods.parameters import Parameters, internal, one_of, positive
from fastsr.methods.problem import Problem
from fastsr.model.blur import Blur
from fastsr.model.burst import Burst
from fastsr.model.geometry import Grid, Warp
from fastsr.model.operator import Operator
from fastsr.model.photometry import Photometry
from fastsr.optim.data_term import DataTerm
from fastsr.optim.reconstruct import Reconstruction
from fastsr.scene.scene import Scene

_SPLINE = np.array([1, 6, 1]) / 8  # the operator divides this out, and so is left with no negative tap


@dataclass(frozen=True, kw_only=True)
class Fuse(Parameters):
    """Each output pixel is the weighted mean of the samples that drop on it: linear, with no prior and no deblurring.

    Frames whose backgrounds differ are first brought to their mean one, or it would show where some of them end.

    Attributes:
        drop: The side of the square that a sample covers, in low-res pixels. The default, 1 or for mosaics 2, tiles
            the plane, which preserves flux exactly. A smaller one is sharper, and needs evenly dithered frames.
        match_exposure: Bring each frame to the reference's exposure, and weigh it by its noise. The result then rests
            on fitted values, and is no longer linear in the frames.
    """

    deblurs: ClassVar = False

    drop: float | None = positive(most=2)
    match_exposure: bool = one_of(False, True)

    def prepare(self, scene: Scene) -> tuple["Fuse", Scene]:
        if not self.match_exposure:
            scene = replace(scene, photometry=Photometry.equal(len(scene.used)))
            scene = replace(scene, photometry=replace(scene.photometry, skies=estimate_skies(scene)))
        return self._filled(drop=2 if scene.request.cfa else 1), scene

    def solve(self, problem: Problem) -> Reconstruction:
        kernel = footprint(internal(self.drop, problem.scene), problem.grid)
        return Reconstruction(_shifted_and_added(problem.burst, problem.grid, kernel), problem.data_term())


def footprint(drop: float, grid: Grid) -> ndarray:
    """How a sample that is `drop` low-res pixels wide is shared among the grid's pixels."""
    sides = drop * np.array(grid.scale)
    return _kernel([np.convolve(np.clip((side + 1) / 2 - _distances(side), 0, 1), _SPLINE) for side in sides])


def added(values: ndarray, warp: Warp, grid: Grid, kernel: ndarray) -> ndarray:
    """(C, N, h, w) samples, each spread by `kernel`, summed on the grid."""
    operator, inside = _spreading(warp, values.shape[2:], grid, kernel)
    return operator.adjoint(values)[inside]


def bilinear(burst: Burst, grid: Grid) -> ndarray:
    """The reference frame, interpolated onto `grid`."""
    pitches = np.array(grid.scale) * (2 if burst.mosaic is not None else 1)
    lines = [np.maximum(pitch - _distances(pitch), 0) for pitch in pitches]
    return _shifted_and_added(burst.only([burst.reference]), grid, _kernel(lines))


def _distances(pitch: float) -> ndarray:
    """From the middle of a cell that is `pitch` pixels wide, to the pixels in it and half as far again."""
    length = round(pitch) + 2 * int(np.ceil(pitch / 2))
    return np.abs(np.arange(length) - (length - 1) / 2)


def _kernel(lines: list[ndarray]) -> ndarray:
    return np.outer(*(line / line.sum() for line in lines))


def _spreading(warp: Warp, shape: tuple[int, ...], grid: Grid, kernel: ndarray) -> tuple[Operator, tuple[slice, ...]]:
    """On a wider grid, so that every sample that reaches this one counts; and the part of it that is this one."""
    blur = Blur.steady([kernel] * len(warp.maps))
    margin = 2 * blur.margin
    return Operator(warp, (shape[0], shape[1]), grid.padded(margin), blur), np.s_[:, margin:-margin, margin:-margin]


def _shifted_and_added(burst: Burst, grid: Grid, kernel: ndarray) -> ndarray:
    operator, inside = _spreading(burst.warp, burst.frame_shape, grid, kernel)
    return np.ascontiguousarray(DataTerm(operator, burst, burst.weights).average()[inside])
