"""What a method is given for one tile."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import ClassVar, Protocol

import numpy as np
from numpy import ndarray

from fastsr.estimate.motion.flow import estimate_local_flow, refine_flow
from fastsr.model.burst import Burst
from fastsr.model.geometry import Grid
from fastsr.model.operator import Operator
from fastsr.optim.data_term import DataTerm
from fastsr.optim.reconstruct import Reconstruction
from fastsr.scene.scene import Scene


@dataclass(frozen=True)
class Problem:
    scene: Scene
    grid: Grid  # of the unknown, which reaches beyond the pixels wanted
    burst: Burst
    assembled: DataTerm | None = None  # of other frames with the same warp and weights, which are then final

    @classmethod
    def prepare(cls, scene: Scene, grid: Grid, assembled: DataTerm | None = None) -> "Problem":
        """Read the frames, and bring any estimated flow to their full resolution."""
        burst = estimate_local_flow(scene, scene.read(grid))
        return cls(
            scene, grid, burst, assembled if assembled and np.array_equal(assembled.weights, burst.weights) else None
        )

    @cached_property
    def operator(self) -> Operator:
        if self.assembled:
            return self.assembled.operator
        return Operator(self.burst.warp, self.burst.frame_shape, self.grid, self.scene.blur)

    def data_term(self, weights: ndarray | None = None) -> DataTerm:
        if self.assembled and weights is None:
            return self.assembled.with_burst(self.burst)
        return DataTerm(self.operator, self.burst, self.burst.weights if weights is None else weights)

    def refine_flow(self, image: ndarray) -> "Problem":
        """Against the estimate so far, if the motion is a flow that was estimated."""
        if not self.scene.motion.estimates_flow:
            return self
        warp = refine_flow(self.burst.luma, self.operator, self.burst.luma_of(image), self.scene.noise.sigma)
        return replace(self, burst=replace(self.burst, warp=warp))


class Method(Protocol):
    deblurs: ClassVar[bool]  # if not, shake and the transfer curve are left unestimated

    def prepare(self, scene: Scene) -> tuple["Method", Scene]:
        """Settle what all the tiles must share: called once, after estimation."""

    def solve(self, problem: Problem) -> Reconstruction: ...
