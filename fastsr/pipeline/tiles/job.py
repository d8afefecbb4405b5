"""The work on one tile, from the frames to finished pixels. Every executor runs this."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy import ndarray

from fastsr.io import Metadata, Sink
from fastsr.io.depth import cast
from fastsr.methods.problem import Method, Problem
from fastsr.model.arrays import reuse_freed_memory
from fastsr.model.filters import dilated
from fastsr.model.sampler import Sampler
from fastsr.optim.data_term import DataTerm
from fastsr.optim.reconstruct import Reconstruction
from fastsr.pipeline.tiles.diagnostics import Diagnostics, weight_step
from fastsr.pipeline.tiles.opacity import merged_opacity
from fastsr.pipeline.tiles.tiling import Tile
from fastsr.scene.scene import Scene


@dataclass(frozen=True)
class Job:
    scene: Scene
    method: Method
    dtype: np.dtype

    @cached_property
    def metadata(self) -> Metadata:
        """Of the output."""
        scene, request = self.scene, self.scene.request
        order = np.roll(np.arange(len(scene.used)), -scene.reference)
        used, maps = scene.used[order].tolist(), request.grid.matrix @ scene.motion.maps[order]
        own = request.frames.metadata(used[0]).rescaled(request.grid.scale, request.region[:2])
        opacity = merged_opacity(request.frames, used, maps, request.grid.shape)
        return replace(own, opacity=opacity, nodata=_held(own.nodata, self.dtype))

    def __getstate__(self) -> dict[str, Any]:
        """Without the opacity, which is as large as the output and which only its writer needs."""
        state: dict[str, Any] = vars(self)
        return state | {"metadata": replace(self.metadata, opacity=None)} if "metadata" in state else state

    def solve(self, tile: Tile, assembled: DataTerm | None = None) -> Reconstruction:
        grid = tile.solved_grid(self.scene)
        solution = self.method.solve(Problem.prepare(self.scene, grid, assembled))
        return replace(solution, image=self.scene.realigned(solution.image, grid))

    def pixels(self, planes: ndarray) -> ndarray:
        """(C, H, W) planes as the (H, W, C) values that the output holds."""
        values = self.scene.to_input_units(planes)
        return cast(self.metadata.finish(values), self.dtype)

    def run(
        self, tile: Tile, sink: Sink | None, solution: Reconstruction | None = None
    ) -> tuple[Diagnostics, ndarray | None]:
        """Solve a tile, unless that is done. Its pixels go into `sink`, or back to the caller if there is none."""
        reuse_freed_memory()  # in a cluster's worker
        solution = solution or self.solve(tile)
        diagnostics = Diagnostics.of(tile, solution, weight_step(self.scene))
        pixels = self.pixels(tile.cropped(solution.image))
        if self.metadata.nodata is not None:
            _mark(pixels, np.moveaxis(tile.cropped(_unseen(solution.data)), 0, 2), self.metadata.nodata)
        if sink is None:
            return diagnostics, pixels
        sink.write(tile.top, tile.left, pixels, diagnostics.to_bytes() if sink.resumes else b"")
        return diagnostics, None


def _unseen(data: DataTerm) -> ndarray:
    """(1 or C, H, W): the pixels with no valid sample within half a low-res pixel or so."""
    burst, grid = data.burst, data.operator.grid
    valid = burst.weights[None]
    if burst.censored and burst.censored.may_be_lower.any():
        valid = valid.repeat(len(burst.planes), 0)
        valid.reshape(len(valid), -1)[:, burst.censored.samples] *= ~burst.censored.may_be_lower
    sampler = Sampler(grid.matrix @ burst.warp.maps, burst.warp.flow, burst.frame_shape, grid.shape, 0.5)
    return dilated(sampler.adjoint(valid), math.ceil(max(grid.scale) / 2) - 1) <= 0


def _held(nodata: float | None, dtype: np.dtype) -> float | None:
    """The nearest no-data value that the output's type can hold."""
    if nodata is None or (dtype.kind == "f" and not math.isfinite(nodata)):
        return nodata
    return float(cast(np.full((1, 1, 1), -math.inf if math.isnan(nodata) else nodata), dtype)[0, 0, 0])


def _mark(pixels: ndarray, unseen: ndarray, nodata: float) -> None:
    """Give the no-data value to what is unseen, in one channel or in all, and to nothing else."""
    marker = cast(np.full((1, 1, 1), nodata), pixels.dtype)[0, 0, 0]
    if pixels.dtype.kind != "f":
        pixels[pixels == marker] = marker - 1 if marker > 0 else marker + 1
    np.copyto(pixels, marker, where=unseen)
