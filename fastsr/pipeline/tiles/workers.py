"""Where the tiles are solved: in this thread, in a thread each, or on a Dask cluster."""

import math
from collections.abc import Callable, Generator
from contextlib import AbstractContextManager, nullcontext
from typing import Any, TypeVar

import numpy as np

from fastsr.errors import InputError
from fastsr.io import Sink
from fastsr.methods.problem import Method
from fastsr.model.arrays import reuse_freed_memory
from fastsr.optim.reconstruct import Reconstruction
from fastsr.pipeline.estimation import estimate_scene
from fastsr.pipeline.tiles.diagnostics import Diagnostics
from fastsr.pipeline.tiles.job import Job
from fastsr.pipeline.tiles.tiling import Tile, Tiling
from fastsr.scene.request import Request
from fastsr.threads import mapped
from fastsr_kernels.jit import owns_the_cores, serially, thread_count

T = TypeVar("T")

_SMALL = 180**2  # output values, under which waking other threads costs as much as they save
_UNSHARED = 0.2  # of a tile's time, when the kernels share it among threads


def check_client(client: Any) -> None:
    if client is not None and not all(hasattr(client, name) for name in ("submit", "nthreads")):
        raise InputError(f"client: got a {type(client).__name__}; give a distributed.Client")


def kernels_for(request: Request) -> AbstractContextManager:
    """The build of the kernels that its tiles will use. Estimation uses it too, so that only one is compiled."""
    reuse_freed_memory()
    return serially() if _is_small(request) or _has_a_thread_each(len(Tiling(request))) else nullcontext()


def prepared_job(request: Request, method: Method, dtype: np.dtype) -> Job:
    with kernels_for(request):
        method, scene = method.prepare(estimate_scene(request, method.deblurs))
    return Job(scene, method, dtype)


def solve_tiles(
    job: Job, tiles: list[Tile], sink: Sink, client: Any, solution: Reconstruction | None = None
) -> Generator[Diagnostics, None, None]:
    """Fill the sink, yielding as each tile is finished. Closing the iterator stops the work.

    A job of one tile may come with its `solution`.
    """
    if client is not None and solution is None:
        from fastsr.pipeline.tiles.cluster import solve_on

        return solve_on(client, job, tiles, sink)

    return map_tiles(lambda tile: job.run(tile, sink, solution)[0], tiles, job.scene.request)


def map_tiles(work: Callable[[Tile], T], tiles: list[Tile], request: Request) -> Generator[T, None, None]:
    """The results of `work`, in the tiles' order, on this machine's cores."""

    def alone(tile: Tile) -> T:
        with serially():
            return work(tile)

    return mapped(alone if _is_small(request) else work, tiles, threaded=_has_a_thread_each(len(tiles)))


def _is_small(request: Request) -> bool:
    return math.prod(request.grid.shape) * request.channels < _SMALL


def _has_a_thread_each(tile_count: int) -> bool:
    """Whether that is quicker than sharing each tile in turn, though some threads idle through the last turn."""
    count = thread_count()
    return owns_the_cores() and math.ceil(tile_count / count) < tile_count * (_UNSHARED + (1 - _UNSHARED) / count)
