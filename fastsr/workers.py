"""Where the tiles are solved: in this thread, in a thread each, or on a Dask cluster."""

from collections.abc import Generator, Iterable
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from itertools import islice
from typing import Any

from fastsr.errors import InputError
from fastsr.findings import Findings
from fastsr.io import Sink
from fastsr.job import Job
from fastsr.tiling import Tile
from fastsr_kernels.jit import owns_the_cores, thread_count

_TILES_PER_THREAD = 4  # with fewer, cores would idle at the end, so the kernels share each tile instead


def check_client(client: Any) -> None:
    if client is not None and not all(hasattr(client, name) for name in ("submit", "nthreads")):
        raise InputError(f"client: got a {type(client).__name__}; give a distributed.Client")


def solve_tiles(job: Job, tiles: list[Tile], sink: Sink, client: Any) -> Generator[Findings, None, None]:
    """Fill the sink, yielding as each tile is finished. Closing the iterator stops the work."""
    if client is not None:
        from fastsr.cluster import solve_on

        return solve_on(client, job, tiles, sink)
    if owns_the_cores() and len(tiles) >= _TILES_PER_THREAD * thread_count():
        return _in_threads(job, tiles, sink)
    return (job.run(tile, sink)[0] for tile in tiles)


def _in_threads(job: Job, tiles: Iterable[Tile], sink: Sink) -> Generator[Findings, None, None]:
    waiting, running = iter(tiles), set[Future]()
    pool = ThreadPoolExecutor(thread_count(), "fastsr")
    try:
        while True:
            running |= {pool.submit(job.run, tile, sink) for tile in islice(waiting, 2 * thread_count() - len(running))}
            if not running:
                return
            finished, running = wait(running, return_when=FIRST_COMPLETED)
            yield from (future.result()[0] for future in finished)
    finally:
        pool.shutdown(cancel_futures=True)
