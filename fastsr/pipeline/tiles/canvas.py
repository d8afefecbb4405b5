"""The output of one call: refused at once if it cannot be held, then filled tile by tile."""

import math
import os
from contextlib import closing
from typing import Any

import numpy as np

from fastsr import limits
from fastsr.errors import InputError
from fastsr.io import Source, check_sink, open_sink
from fastsr.io.commit import as_path
from fastsr.io.dtypes import checked_dtype, default_dtype
from fastsr.io.formats import ZARR, format_of
from fastsr.io.output import is_widened
from fastsr.io.sinks import WideningSink
from fastsr.io.stamps import Stamps, files_behind
from fastsr.optim.reconstruct import Reconstruction
from fastsr.pipeline.tiles.diagnostics import Diagnostics
from fastsr.pipeline.tiles.fingerprint import fingerprint
from fastsr.pipeline.tiles.job import Job
from fastsr.pipeline.tiles.progress import Advance
from fastsr.pipeline.tiles.tiling import Tiling
from fastsr.pipeline.tiles.workers import solve_tiles
from fastsr.scene.request import Request


class Canvas:
    def __init__(self, request: Request, dtype: np.dtype, out: Any = None, overwrite: bool = False) -> None:
        self.shape, self._stored, self._out = output_shape(request), dtype, out
        self.path = as_path(out).absolute() if isinstance(out, str | os.PathLike) else None
        self._widens = self.path is not None and is_widened(self.path, request.frames, dtype)
        self.dtype = np.dtype(np.float32) if self._widens else dtype  # of the tiles
        self._tiling, self._overwrite = Tiling(request), overwrite
        inputs = (*request.frames.paths, *files_behind(request.mask))
        self._inputs = Stamps(inputs, deep=True)
        self.tile_count = len(self._tiling)
        if out is None:
            limits.check_memory(math.prod(self.shape) * dtype.itemsize)
        else:
            check_sink(out, self.shape, dtype, inputs=inputs, overwrite=overwrite)

    def fill(
        self, job: Job, client: Any, advance: Advance, solution: Reconstruction | None
    ) -> tuple[Any, list[Diagnostics]]:
        """The image, lazy if it was streamed, and what its tiles found."""
        out = np.empty(self.shape, self.dtype) if self._out is None else self._out
        stamp = fingerprint(job) if self.path and format_of(self.path) is ZARR else ""
        diagnostics, tiles = [], []
        with (
            open_sink(out, self.shape, self._stored, self._tiling.chunk, job.metadata, stamp, self._overwrite) as file,
            self._inputs.unchanged(),
        ):
            sink = WideningSink(file) if self._widens else file
            for tile in self._tiling.tiles(job.scene):
                if sink.has(tile.top, tile.left):
                    diagnostics.append(Diagnostics.from_bytes(tile, sink.note(tile.top, tile.left)))
                    advance()
                else:
                    tiles.append(tile)
            with closing(solve_tiles(job, tiles, sink, client, solution)) as finished:
                for each in finished:
                    diagnostics.append(each)
                    advance()
        return sink.view(), sorted(diagnostics, key=lambda each: (each.tile.top, each.tile.left))


def check_apart(frames: Source, out: Any) -> None:
    """Later tiles would read what earlier ones wrote."""
    given = frames if isinstance(frames, list | tuple) else [frames]
    if isinstance(out, np.ndarray) and any(isinstance(x, np.ndarray) and np.shares_memory(x, out) for x in given):
        raise InputError("out: it shares memory with the frames; pass an array of its own")


def output_shape(request: Request) -> tuple[int, ...]:
    has_channel_axis = request.frames.has_channel_axis or request.cfa
    return (*request.grid.shape, request.channels) if has_channel_axis else request.grid.shape


def output_dtype(request: Request, wanted: Any, out: Any = None) -> np.dtype:
    """The one asked for, else that of an array of floats given as `out`, else the input's if it keeps the light."""
    if wanted is not None:
        return checked_dtype(wanted, request.frames, request.region)
    if out is None or isinstance(out, str | os.PathLike):
        return default_dtype(request.frames, request.region)
    held = getattr(out, "dtype", None)
    return held if held in (np.float32, np.float64) else request.frames.dtype
