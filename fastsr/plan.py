"""Many bursts from one calibrated camera: what does not depend on their pixels is done once."""

from collections.abc import Iterable
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy import ndarray

from fastsr import limits
from fastsr.errors import InputError
from fastsr.io import Source, open_frames
from fastsr.methods.problem import Problem
from fastsr.methods.registry import method_for
from fastsr.model.arrays import reuse_freed_memory
from fastsr.optim.data_term import DataTerm
from fastsr.pipeline.many import each_burst
from fastsr.pipeline.stated import stated_scene, with_frames
from fastsr.pipeline.tiles.canvas import output_dtype, output_shape
from fastsr.pipeline.tiles.job import Job
from fastsr.pipeline.tiles.tiling import Tile, Tiling
from fastsr.pipeline.tiles.workers import map_tiles
from fastsr.scene import checks
from fastsr.scene.request import Request

_BYTES = 80  # for each output pixel: the normal stencil and the coverage, with the tiles' halos


class Plan:
    """The operator A and the normal matrix A' W A of a camera whose motion, blur and noise are known.

    The frames are taken at their word: of one exposure, with no shake, outlier or flaw. A plan may be called from
    several threads at once. The keywords are those of `super_resolve`, but `transfer` is "linear" or "srgb".

    Args:
        frame_shape: (h, w) for frames with any channels, or (h, w, C).
    """

    def __init__(
        self,
        frame_shape: tuple[int, ...],
        scale: float | tuple[float, float] = 2,
        *,
        motion: Any,
        psf: Any,
        noise: float,
        method: Any = "auto",
        reference: int | None = None,
        levels: tuple[float, float] | None = None,
        transfer: str = "linear",
        strength: float = 1,
        mask: Any = None,
        cfa: str | None = None,
        roi: tuple[int, int, int, int] | None = None,
        dtype: Any = None,
    ) -> None:
        self.frame_shape = checks.frame_shape(frame_shape)
        height, width, channels = (*self.frame_shape, 1)[:3]
        self.count = len(checks.motion_array(checks.without_unknown_frames(motion)[0], None, (height, width)))
        self._method, self._dtype = method_for(method), dtype
        request = Request.checked(
            open_frames(np.broadcast_to(np.float32(0), (self.count, height, width, channels)), channel_axis=-1),
            scale,
            reference=reference,
            motion=motion,
            psf=checks.numbers("psf", psf, "the camera's blur, since a plan estimates nothing"),
            noise=checks.amount("noise", noise),
            levels=levels,
            strength=strength,
            mask=mask,
            cfa=cfa,
            roi=roi,
            transfer=checks.choice("transfer", transfer, ("linear", "srgb")),
        )
        size = _BYTES * np.prod(request.grid.shape, dtype=float) * (3 if cfa else 1)
        limits.check_memory(size + 16.0 * self.count * np.prod(request.region[2:]), "the plan", "use super_resolve")
        self._scene, self._tiling = stated_scene(request), Tiling(request)

    @cached_property
    def _assembled(self) -> dict[Tile, DataTerm]:
        scene = self._scene
        return {tile: Problem.prepare(scene, tile.solved_grid(scene)).data_term() for tile in self._tiling.tiles(scene)}

    def __getstate__(self) -> dict[str, Any]:
        """Another process assembles its own."""
        return {name: value for name, value in vars(self).items() if name != "_assembled"}

    def __call__(self, frames: Source) -> ndarray:
        """The image of one burst."""
        reuse_freed_memory()
        frames, request = open_frames(frames), self._scene.request
        request = replace(request, frames=frames, levels=request.levels or frames.meta.levels)
        if frames.meta.cfa and not request.cfa:
            raise InputError(f"frames: they are mosaics; make the plan with cfa={frames.meta.cfa!r}")
        expected = (self.count, *self.frame_shape)
        if frames.shape[: len(expected)] != expected or (request.cfa and frames.shape[3] > 1):
            found = frames.shape[: 3 + frames.has_channel_axis]
            raise InputError(f"frames: got shape {found}, but this plan takes {expected}")
        method, scene = self._method.prepare(with_frames(self._scene, request))
        job = Job(scene, method, output_dtype(request, self._dtype))
        assembled = self._assembled if scene.blur is self._scene.blur else {}  # EM may fit kernels of its own
        image = np.empty((*request.grid.shape, request.channels), job.dtype)

        def fill(tile: Tile) -> None:
            image[tile.slices()] = job.pixels(tile.cropped(job.solve(tile, assembled.get(tile)).image))

        list(map_tiles(fill, self._tiling.tiles(scene), request))
        return image.reshape(output_shape(request))

    def map(self, bursts: Iterable[Source]) -> ndarray:
        """The images of many bursts as one stack, with a burst to a core."""
        images = list(each_burst(self, bursts))
        return np.stack(images) if images else np.empty((0, *self._scene.request.grid.shape, *self.frame_shape[2:]))
