"""The work on one tile, from the frames to finished pixels. Every executor runs this."""

import math
import os
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy import ndarray

from fastsr.errors import InputError
from fastsr.io import Metadata, Sink
from fastsr.model.filters import dilated
from fastsr.model.sampler import Sampler
from fastsr.scene.request import Request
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


def cast(values: ndarray, dtype: np.dtype) -> ndarray:
    """(H, W, C) floats, which are overwritten, as the nearest values of `dtype`."""
    if dtype.kind != "f":
        bounds, exact = np.iinfo(dtype), values.dtype.type
        high = exact(bounds.max)
        np.rint(values, out=values)
        values.clip(exact(bounds.min), high if int(high) == bounds.max else np.nextafter(high, exact(0)), out=values)
    elif dtype.itemsize < values.itemsize:
        values.clip(np.finfo(dtype).min, np.finfo(dtype).max, out=values)
    pixels = np.empty(values.shape, dtype)
    for channel in range(values.shape[2]):  # several times quicker than interleaving in one call
        pixels[..., channel] = values[..., channel]
    return pixels


def output_dtype(request: Request, wanted: Any, out: Any = None) -> np.dtype:
    """The one asked for, else that of an array of floats given as `out`, else the input's."""
    own = request.frames.dtype
    if wanted is None:
        held = None if isinstance(out, str | os.PathLike) else getattr(out, "dtype", None)
        return held if held in (np.float32, np.float64) else own
    try:
        dtype = np.dtype(wanted).newbyteorder("=")
    except (TypeError, ValueError):
        dtype = np.dtype(object)
    if dtype.kind not in "uif" or dtype.itemsize > 8:
        raise InputError(f"dtype: {wanted!r} is not a type of pixel; give one such as 'float32' or 'uint16'")
    if dtype.kind != "f" and own.kind != "f" and dtype.itemsize < own.itemsize:
        raise InputError(f"dtype: {dtype} would clip the frames' {own} values; give {own} or float32")
    return dtype
