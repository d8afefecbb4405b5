"""How much data lies behind each output pixel, and how much noise is left in it."""

import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np
from numpy import ndarray

from fastsr import limits
from fastsr.methods.fuse import Fuse, added, footprint
from fastsr.methods.problem import Problem
from fastsr.model.burst import Burst
from fastsr.model.convolution import gaussian_taps, smooth
from fastsr.model.geometry import Grid, Warp
from fastsr.model.noise import Noise
from fastsr.pipeline.tiles.diagnostics import weight_step
from fastsr.pipeline.tiles.job import Job
from fastsr.pipeline.tiles.tiling import Tile
from fastsr.pipeline.tiles.workers import map_tiles

_DRAWS = 12
_PROBE = 0.5  # of the noise: less would be lost in the solver's tolerance, and more would pass for outliers
_POOL = gaussian_taps(1.0)


def coverage(job: Job, inliers: ndarray, window: tuple[int, int, int, int]) -> ndarray:
    """Over a (top, left, height, width) window of the output: the samples' weights, spread as `fuse` spreads them.

    `inliers` are those of every frame given, thinned by `weight_step`.
    """
    scene, step, grid = job.scene, weight_step(job.scene), job.scene.request.grid.window(*window)
    limits.check_memory(
        16.0 * math.prod(grid.shape), "coverage: the array", "use coverage_of, or pick a region with roi"
    )
    drop = job.method.drop if isinstance(job.method, Fuse) and job.method.drop else 1
    weights = inliers[scene.used] * scene.photometry.weights.astype(np.float32)[:, None, None]
    if step == 1:
        warp = scene.motion.warp(np.zeros((len(weights), 2), int), (weights.shape[1], weights.shape[2]))
    else:  # in pixels that are `step` times as wide
        warp = Warp(np.diag([1 / step, 1 / step, 1]) @ scene.motion.maps @ np.diag([step, step, 1]))
        top, left = (np.array(grid.origin) - 0.5) / step + 0.5
        grid = Grid((top, left), (grid.scale[0] * step, grid.scale[1] * step), grid.shape)
    return np.maximum(added(weights[None], warp, grid, footprint(drop, grid) * grid.zoom**2)[0], 0)


def uncertainty(job: Job, tiles: list[Tile]) -> ndarray:
    """(H, W, C), in the output's units."""
    request = job.scene.request
    shape = (*request.grid.shape, request.channels)
    limits.check_memory(4.0 * math.prod(shape), "uncertainty: the array", "pick a region with roi")
    out = np.empty(shape, np.float32)
    is_linear = isinstance(job.method, Fuse) and not job.metadata.development
    variance: Callable[[Job, Problem], ndarray] = _propagated if is_linear else _probed

    def fill(tile: Tile) -> None:
        variances = variance(job, Problem.prepare(job.scene, tile.solved_grid(job.scene)))
        out[tile.slices()] = np.moveaxis(np.sqrt(tile.cropped(variances)), 0, -1) * job.scene.sensor.unit

    list(map_tiles(fill, tiles, request))
    return out


def _propagated(job: Job, problem: Problem) -> ndarray:
    """The mean of samples with the weights a and the variances v has the variance sum(a² v) / sum(a)²."""
    assert isinstance(job.method, Fuse)
    assert job.method.drop
    burst, grid = problem.burst, problem.grid
    weights = burst.weights[None] if burst.mosaic is None else burst.weights * burst.mosaic[:, None]
    kernel, variances = footprint(job.method.drop, grid), weights**2 * _variances(burst, job.scene.noise)
    totals = added(weights, burst.warp, grid, kernel)
    squares = np.maximum(added(variances, burst.warp, grid, kernel**2), 0)
    return np.divide(squares, totals**2, out=np.full_like(totals, np.inf), where=totals > 1e-6)


def _probed(job: Job, problem: Problem) -> ndarray:
    """By Monte Carlo: the mean squared response of the solve to added noise, pooled over neighbouring pixels."""
    scene, burst = job.scene, problem.burst
    rng = np.random.default_rng(0)
    sizes = np.float32(_PROBE) * np.sqrt(_variances(burst, scene.noise))

    def solved(planes: ndarray) -> ndarray:
        image = job.method.solve(replace(problem, burst=replace(burst, planes=planes))).image
        return np.moveaxis(job.metadata.finish(scene.to_input_units(image)), -1, 0)

    image = solved(burst.planes)
    squares = np.zeros(image.shape, np.float32)
    for _ in range(_DRAWS):
        response = solved(burst.planes + sizes * rng.standard_normal(burst.planes.shape, np.float32)) - image
        squares += np.square(response / (_PROBE * scene.sensor.unit))
    return smooth(squares / _DRAWS, _POOL)


def _variances(burst: Burst, noise: Noise) -> ndarray:
    """(N, h, w): the sensor's, and 0 where a sample is invalid."""
    variances = noise.sensor_variance(burst.planes[0])
    return np.divide(variances, burst.weights, out=np.zeros_like(variances), where=burst.weights > 0)
