"""The frames, each warped to the reference's view."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
from numpy import ndarray
from scipy.ndimage import map_coordinates

from fastsr import limits
from fastsr.model.geometry import Grid, Warp, pixel_positions, project
from fastsr.pipeline.tiles.diagnostics import Diagnostics, with_refined_motion
from fastsr.pipeline.tiles.job import Job
from fastsr.scene.single import alone, picture

_INVERSION_STEPS = 4


def aligned_frames(job: Job, diagnostics: Sequence[Diagnostics]) -> Iterator[ndarray]:
    """(h, w, C) floats over the region, by cubic splines; NaN where a frame has no valid pixel."""
    request = job.scene.request
    view = Grid.over(request.region, (1, 1))
    limits.check_memory(
        view.shape[0] * view.shape[1] * (100 + 24 * request.channels), "a frame", "pick a region with roi"
    )
    read = view.padded(4)
    origins, shape = job.scene.windows(read)
    seen = (*origins.min(0).tolist(), *(np.ptp(origins, axis=0) + shape).tolist())
    scene = with_refined_motion(job.scene, diagnostics, seen)
    for n in range(len(scene.used)):
        one = replace(alone(scene, n), motion=scene.motion[[n]], photometry=scene.photometry[[n]])
        burst = one.read(read)
        places = _sources(burst.warp, pixel_positions(view.shape) + view.origin).reshape(2, *view.shape)
        planes = np.array([map_coordinates(plane, places, mode="nearest") for plane in picture(burst)])
        pixels = job.metadata.finish(one.to_input_units(planes))
        pixels[map_coordinates(burst.weights[0], places, order=0, mode="grid-constant") == 0] = np.nan
        yield pixels


def _sources(warp: Warp, points: ndarray) -> ndarray:
    """(2, P): the places p in one frame with maps @ (p + flow(p)) = points, by fixed-point iteration."""
    places = targets = project(np.linalg.inv(warp.maps[0]), points).T
    for _ in range(_INVERSION_STEPS if warp.flow.size else 0):
        places = targets - [map_coordinates(flow, places, order=1, mode="nearest") for flow in warp.flow[0]]
    return places
