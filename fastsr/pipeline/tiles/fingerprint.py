"""A digest of all that decides a job's pixels, so that it resumes only from tiles of its own."""

import hashlib
from collections.abc import Iterator
from dataclasses import fields, is_dataclass, replace
from typing import Any

import numpy as np

from fastsr.pipeline.tiles.job import Job
from fastsr.pipeline.tiles.tiling import halo_for
from fastsr.threads import mapped

_STRIP = 1 << 22  # pixels read at once


def fingerprint(job: Job) -> str:
    from importlib.metadata import version

    # Known motion is in the scene's own maps and flow; the frames and the mask are read below, in strips.
    scene = replace(job.scene, request=replace(job.scene.request, frames=None, mask=None, motion=""))  # type: ignore[arg-type]
    return _digest([version("fastsr"), scene, job.method, job.metadata, _frame_digests(job)])


def _digest(value: Any) -> str:
    digest = hashlib.sha256()
    for chunk in _bytes_of(value):
        digest.update(chunk)
    return digest.hexdigest()


def _frame_digests(job: Job) -> list[str]:
    """Of the pixels in view."""
    scene, request = job.scene, job.scene.request
    origins, (height, width) = scene.windows(request.grid.padded(scene.blur.margin + halo_for(scene) + 2))
    step = max(_STRIP // width, 1)

    def strips(n: int) -> Iterator[np.ndarray]:
        k, (top, left) = int(scene.used[n]), origins[n].tolist()
        for row in range(top, top + height, step):
            window = slice(row, min(row + step, top + height)), slice(left, left + width)
            block = request.frames.read(k, *window)
            yield from (np.ma.getdata(block), np.asarray(np.ma.getmask(block)))
            if request.mask is not None:
                yield request.mask_of(k, *window)

    return list(mapped(lambda n: _digest(strips(n)), range(len(origins)), threaded=True))


def _bytes_of(value: Any) -> Iterator[Any]:
    if isinstance(value, np.ndarray):
        yield f"{value.shape}{value.dtype}".encode()
        yield np.ascontiguousarray(value).data
    elif is_dataclass(value):
        yield from _bytes_of([type(value).__name__, *(getattr(value, field.name) for field in fields(value))])
    elif isinstance(value, list | tuple | Iterator):
        for item in value:
            yield from _bytes_of(item)
        yield b";"
    else:
        yield f"{value!r},".encode()
