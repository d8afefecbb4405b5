"""Shift and add: the `fuse` method, and the bilinear start of the Lorentzian ones."""

from dataclasses import dataclass, replace

import numpy as np
from numpy import ndarray

from fastsr.model.geometry import Grid
from fastsr.model.operator import Operator, margin_for
from fastsr.scene.burst import Burst
from fastsr.scene.scene import Scene
from fastsr.solve.data_term import DataTerm
from fastsr.solve.methods.parameters import Parameters, internal, one_of, positive
from fastsr.solve.problem import Problem, Solution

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

    drop: float | None = positive(most=2)
    match_exposure: bool = one_of(False, True)

    def prepared(self, scene: Scene) -> tuple["Fuse", Scene]:
        if not self.match_exposure:
            ones = np.ones(len(scene.used))
            scene = replace(scene, exposure=replace(scene.exposure, gains=ones, offsets=0 * ones, trust=ones))
        return self._filled(drop=2 if scene.request.cfa else 1), scene

    def solve(self, problem: Problem) -> Solution:
        sides = internal(self.drop, problem.scene) * np.array(problem.grid.scale)
        lines = [np.convolve(np.clip((side + 1) / 2 - _distances(side), 0, 1), _SPLINE) for side in sides]
        return Solution(_shifted_and_added(problem.burst, problem.grid, lines), problem.burst.valid, problem)


def bilinear(burst: Burst, grid: Grid) -> ndarray:
    """The reference frame, interpolated onto `grid`."""
    pitches = np.array(grid.scale) * (2 if burst.mosaic else 1)
    lines = [np.maximum(pitch - _distances(pitch), 0) for pitch in pitches]
    return _shifted_and_added(burst.only([burst.reference]), grid, lines)


def _distances(pitch: float) -> ndarray:
    """From the middle of a cell that is `pitch` pixels wide, to the pixels in it and half as far again."""
    length = round(pitch) + 2 * int(np.ceil(pitch / 2))
    return np.abs(np.arange(length) - (length - 1) / 2)


def _shifted_and_added(burst: Burst, grid: Grid, lines: list[ndarray]) -> ndarray:
    psfs = [np.outer(*(line / line.sum() for line in lines))] * len(burst.valid)
    margin = 2 * margin_for(psfs)
    operator = Operator(burst.motion, burst.frame_shape, grid.padded(margin), psfs)
    return np.ascontiguousarray(DataTerm(operator, burst, burst.valid).average()[:, margin:-margin, margin:-margin])
