"""Shift and add: the `fuse` method, and the bilinear start of the Lorentzian ones."""

from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np
from numpy import ndarray

from fastsr.methods.parameters import Parameters, internal, one_of, positive
from fastsr.methods.problem import Problem
from fastsr.model.blur import Blur
from fastsr.model.burst import Burst
from fastsr.model.geometry import Grid
from fastsr.model.operator import Operator
from fastsr.model.photometry import Photometry
from fastsr.optim.data_term import DataTerm
from fastsr.optim.reconstruct import Reconstruction
from fastsr.scene.scene import Scene

_SPLINE = np.array([1, 6, 1]) / 8  # the operator divides this out, and so is left with no negative tap


@dataclass(frozen=True, kw_only=True)
class Fuse(Parameters):
    """Each output pixel is the weighted mean of the samples that drop on it: linear, with no prior and no deblurring.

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
        return self._filled(drop=2 if scene.request.cfa else 1), scene

    def solve(self, problem: Problem) -> Reconstruction:
        sides = internal(self.drop, problem.scene) * np.array(problem.grid.scale)
        lines = [np.convolve(np.clip((side + 1) / 2 - _distances(side), 0, 1), _SPLINE) for side in sides]
        return Reconstruction(_shifted_and_added(problem.burst, problem.grid, lines), problem.data_term())


def bilinear(burst: Burst, grid: Grid) -> ndarray:
    """The reference frame, interpolated onto `grid`."""
    pitches = np.array(grid.scale) * (2 if burst.mosaic is not None else 1)
    lines = [np.maximum(pitch - _distances(pitch), 0) for pitch in pitches]
    return _shifted_and_added(burst.only([burst.reference]), grid, lines)


def _distances(pitch: float) -> ndarray:
    """From the middle of a cell that is `pitch` pixels wide, to the pixels in it and half as far again."""
    length = round(pitch) + 2 * int(np.ceil(pitch / 2))
    return np.abs(np.arange(length) - (length - 1) / 2)


def _shifted_and_added(burst: Burst, grid: Grid, lines: list[ndarray]) -> ndarray:
    blur = Blur.steady([np.outer(*(line / line.sum() for line in lines))] * len(burst.weights))
    margin = 2 * blur.margin
    operator = Operator(burst.warp, burst.frame_shape, grid.padded(margin), blur)
    return np.ascontiguousarray(DataTerm(operator, burst, burst.weights).average()[:, margin:-margin, margin:-margin])
