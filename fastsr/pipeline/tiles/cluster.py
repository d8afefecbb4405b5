"""Tiles on a Dask cluster. Each worker reads its own windows, and writes its own chunks if the sink is shared."""

import io
import warnings
from collections.abc import Generator, Iterable
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import Any

import cloudpickle
import numpy as np
from distributed import as_completed
from numpy import ndarray

from fastsr.errors import InputError
from fastsr.io import Sink
from fastsr.io.pixels import Mapped
from fastsr.io.stamps import is_local_store
from fastsr.pipeline.tiles.diagnostics import Diagnostics
from fastsr.pipeline.tiles.job import Job
from fastsr.pipeline.tiles.tiling import Tile

_AHEAD = 4  # tiles in flight for each of the cluster's threads, which bounds what waits to be collected


def solve_on(client: Any, job: Job, tiles: Iterable[Tile], sink: Sink) -> Generator[Diagnostics, None, None]:
    with warnings.catch_warnings():
        # Dask advises scattering, but only a task's result is made again when the workers that held it are lost.
        warnings.filterwarnings("ignore", "Sending large graph")
        parcel = client.submit(_Parcel, _packed((job, sink if sink.shared else None)), pure=False)
    waiting, running, finishing = iter(tiles), set[Any](), as_completed(loop=client.loop)

    def top_up() -> None:
        threads = max(sum(client.nthreads().values()), 1)
        for tile in islice(waiting, max(_AHEAD * threads - len(running), 0)):
            running.add(future := client.submit(_solve_tile, parcel, tile, pure=False))
            finishing.add(future)

    try:
        top_up()
        for future in finishing:
            diagnostics, pixels = future.result()
            running.remove(future)
            top_up()
            if pixels is not None:
                sink.write(diagnostics.tile.top, diagnostics.tile.left, pixels)
            yield diagnostics
    finally:
        client.cancel([parcel, *running])


class _Parcel:
    """Travels between workers as bytes, which Dask does not look into, and is opened once on each."""

    def __init__(self, packed: bytes) -> None:
        self._packed = packed

    @cached_property
    def contents(self) -> tuple[Job, Sink | None]:
        return cloudpickle.loads(self._packed)

    def __reduce__(self) -> tuple[Any, ...]:
        return _Parcel, (self._packed,)


def _solve_tile(parcel: _Parcel, tile: Tile) -> tuple[Diagnostics, ndarray | None]:
    job, sink = parcel.contents
    return job.run(tile, sink)


def _packed(value: object) -> bytes:
    file = io.BytesIO()
    _Packer(file).dump(value)
    return file.getvalue()


class _Packer(cloudpickle.Pickler):
    """Sends an array that lies in a file as its place there, by a path that holds in any working folder."""

    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, np.memmap) and value.filename and value.mode != "c":
            return Mapped, tuple(vars(Mapped.of(value)).values())
        if is_local_store(value):
            return _open_store, (type(value), value.root.absolute(), value.read_only)
        return super().reducer_override(value)


def _open_store(kind: type, root: Path, read_only: bool) -> Any:
    """Zarr takes a missing folder for an array of zeros."""
    if not root.is_dir():
        raise InputError(f"{root}: a worker cannot find it; keep it in place, where every worker can see it")
    return kind(root, read_only=read_only)
