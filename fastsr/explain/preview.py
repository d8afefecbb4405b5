"""A small before-and-after view of a result, and how sharp each frame is there."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy import ndarray

from fastsr.model.convolution import smooth
from fastsr.model.filters import TENT
from fastsr.model.geometry import Grid
from fastsr.pipeline.tiles.job import Job
from fastsr.scene.single import alone, picture

_SIDE = 1024  # output pixels, at most


@dataclass(frozen=True)
class Preview:
    """The whole view, or the middle of a large one. Both pictures are (rows, cols, C), in the output's units."""

    region: tuple[int, int, int, int]  # (top, left, height, width) in the reference frame
    window: tuple[int, int, int, int]  # the same in the image
    before: ndarray  # the reference frame
    after: ndarray
    sharpness: ndarray  # (N,): each frame's rms slope over the reference's; NaN if it was dropped

    @classmethod
    def of(cls, job: Job, image: Any) -> "Preview":
        request = job.scene.request
        corner, size, scale = np.array(request.region[:2]), np.array(request.region[2:]), np.array(request.grid.scale)
        kept = np.minimum(size, _SIDE // scale).astype(int)
        skipped = (size - kept) // 2
        (top, left), (bottom, right) = np.rint(np.array([skipped, skipped + kept]) * scale).astype(int).tolist()
        region = (*(corner + skipped).tolist(), *kept.tolist())
        window = top, left, bottom - top, right - left
        return cls(
            region,
            window,
            _reference_pixels(job, *region),
            np.atleast_3d(np.array(image[top:bottom, left:right])),
            _sharpness(job, *window),
        )


def _reference_pixels(job: Job, top: int, left: int, height: int, width: int) -> ndarray:
    job = replace(job, scene=alone(job.scene, job.scene.reference))
    burst = job.scene.read(Grid((top, left), (1, 1), (height, width)))
    row, col = (top, left) - burst.origins[0]
    return job.pixels(picture(burst)[:, row : row + height, col : col + width])


def _sharpness(job: Job, top: int, left: int, height: int, width: int) -> ndarray:
    scene = job.scene
    window, slopes = scene.request.grid.window(top, left, height, width), []
    for n in range(len(scene.used)):
        burst = scene.only([n]).read(window)
        # Smoothing keeps noise, and a mosaic's pattern, from passing for detail.
        luma, known = smooth(burst.planes[0], TENT)[0], smooth((burst.weights > 0).astype(np.float32), TENT)[0] > 0.99
        down, across = (luma[1:] - luma[:-1])[known[1:] & known[:-1]], np.diff(luma)[known[:, 1:] & known[:, :-1]]
        slopes.append(np.sqrt((np.sum(down**2) + np.sum(across**2)) / (down.size + across.size + 1)) + 1e-9)
    sharpness = np.full(len(scene.request.frames), np.nan)
    sharpness[scene.used] = np.array(slopes) / slopes[scene.reference]
    return sharpness
