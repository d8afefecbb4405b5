"""The work on one tile, from the frames to finished pixels. Every executor runs this."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy import ndarray

from fastsr.io import Metadata, Sink
from fastsr.io.depth import cast
from fastsr.model.filters import dilated
from fastsr.model.sampler import Sampler
from fastsr.scene.scene import Scene
from fastsr.solve.problem import Method, Problem, Solution
from fastsr.tiles.findings import Findings, weight_step
from fastsr.tiles.tiling import Tile


@dataclass(frozen=True)
class Job:
    scene: Scene
    method: Method
    dtype: np.dtype

    @cached_property
    def metadata(self) -> Metadata:
        """Of the output."""
        request = self.scene.request
        own = request.frames.metadata(int(self.scene.used[self.scene.reference]))
        return own.rescaled(request.grid.scale, request.region[:2])

    def solve(self, tile: Tile) -> Solution:
        return self.method.solve(Problem.cut(self.scene, tile.solved_grid(self.scene)))

    def pixels(self, planes: ndarray) -> ndarray:
        """(C, H, W) planes as the (H, W, C) values that the output holds."""
        values = self.scene.to_input_units(planes)
        return cast(self.metadata.finish(values), self.dtype)

    def run(self, tile: Tile, sink: Sink | None) -> tuple[Findings, ndarray | None]:
        """Solve a tile. Its pixels go into `sink`, or back to the caller if there is none."""
        solution = self.solve(tile)
        findings = Findings.of(tile, solution, weight_step(self.scene))
        pixels = self.pixels(tile.cropped(solution.image))
        if self.metadata.nodata is not None:
            _mark(pixels, tile.cropped(_unseen(solution.problem))[0], self.metadata.nodata)
        if sink is None:
            return findings, pixels
        sink.write(tile.top, tile.left, pixels, findings.to_bytes() if sink.resumes else b"")
        return findings, None


def _unseen(problem: Problem) -> ndarray:
    """(1, H, W): the pixels with no valid sample within half a low-res pixel or so."""
    burst, grid = problem.burst, problem.grid
    sampler = Sampler(grid.matrix @ burst.motion.maps, burst.motion.flow, burst.frame_shape, grid.shape, 0.5)
    return dilated(sampler.spread(burst.valid[None]), math.ceil(max(grid.scale) / 2) - 1) <= 0


def _mark(pixels: ndarray, unseen: ndarray, nodata: float) -> None:
    """Give the file's no-data value to the unseen pixels, and to no others."""
    marker = cast(np.full((1, 1, 1), nodata), pixels.dtype)[0, 0, 0]
    if pixels.dtype.kind != "f":
        pixels[pixels == marker] = marker - 1 if marker > 0 else marker + 1
    pixels[unseen] = marker
