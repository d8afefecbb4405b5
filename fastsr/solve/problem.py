"""What a method is given for one tile, and what it gives back."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Protocol

from numpy import ndarray

from fastsr.estimate.motion.flow import refined_against
from fastsr.model.geometry import Grid, Motion
from fastsr.model.operator import Operator
from fastsr.scene.burst import Burst
from fastsr.scene.scene import Scene


@dataclass(frozen=True)
class Problem:
    scene: Scene
    grid: Grid  # of the unknown, which reaches beyond the pixels wanted
    burst: Burst
    psfs: list[ndarray]

    @classmethod
    def cut(cls, scene: Scene, grid: Grid) -> "Problem":
        return cls(scene, grid, scene.cut(grid), scene.psfs)

    @cached_property
    def operator(self) -> Operator:
        return Operator(self.burst.motion, self.burst.frame_shape, self.grid, self.psfs)

    def moved(self, motion: Motion) -> "Problem":
        return replace(self, burst=replace(self.burst, motion=motion))

    def with_flow_refined(self, image: ndarray) -> "Problem":
        """Against the estimate so far, if the motion is a flow that was estimated."""
        if self.scene.model != "flow":
            return self
        return self.moved(refined_against(self.burst.luma, self.operator, self.burst.luma_of(image), self.scene.noise))


@dataclass(frozen=True)
class Solution:
    image: ndarray  # (C, H, W) planes on the problem's grid
    weights: ndarray  # (N, h, w): the burst's `valid` times each sample's posterior
    problem: Problem  # with the motion and blurs as the method left them
    changes: tuple[float, ...] = ()  # rms change of the image in each round, in noise levels


class Method(Protocol):
    def prepared(self, scene: Scene) -> tuple["Method", Scene]:
        """Settle what all the tiles must share: called once, after the survey."""

    def solve(self, problem: Problem) -> Solution: ...
