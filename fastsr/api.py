"""What users call."""

from typing import Any

import numpy as np

from fastsr.estimate.survey import survey
from fastsr.io import open_frames
from fastsr.request import Request
from fastsr.result import Result
from fastsr.solve.methods import method_for
from fastsr.tiling import solve_tile, tiles


def super_resolve(frames: Any, scale: Any = 2, *, method: Any = "auto", dtype: Any = None, **keywords: Any) -> Result:
    """Merge many low-res frames of one scene into one sharper, larger image."""
    solver, request = method_for(method), Request.checked(open_frames(frames), scale, **keywords)
    scene = survey(request)
    image = np.empty((*request.grid.shape, request.channels), dtype or request.frames.dtype)
    for tile in tiles(scene):
        block, solution = solve_tile(scene, solver, tile)
        if image.dtype.kind in "ui":
            block = np.rint(block).clip(np.iinfo(image.dtype).min, np.iinfo(image.dtype).max)
        image[tile.top : tile.top + tile.height, tile.left : tile.left + tile.width] = block
    return Result(image if request.frames.has_channel_axis or request.cfa else image[..., 0], scene, solution)
