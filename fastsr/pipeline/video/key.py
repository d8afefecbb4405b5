"""A key frame: a full still, kept with the motion that leads to it from each of its neighbours."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy import ndarray

from fastsr.methods.back_projection import Leftover, OwnFrame
from fastsr.model.burst import mixed
from fastsr.model.convolution import Convolution, smooth
from fastsr.model.filters import resample
from fastsr.model.geometry import NO_FLOW, Grid, project
from fastsr.model.sampler import Sampler
from fastsr.pipeline.tiles.diagnostics import Diagnostics, with_refined_motion
from fastsr.pipeline.tiles.job import Job
from fastsr.pipeline.tiles.tiling import Tile, Tiling
from fastsr.pipeline.tiles.workers import map_tiles
from fastsr.scene.scene import Scene
from fastsr.scene.single import alone

_FARTHEST = 6  # low-res pixels beyond its own view that a key is solved, for its neighbours' sake
_CRISPING = np.array([1, -4, 6, -4, 1]) / 45  # about what interpolation takes away, midway between two pixels


@dataclass(frozen=True)
class Key:
    window: range  # the clip's positions of the scene's frames
    job: Job  # with the motion as the solve left it
    pixels: ndarray  # (H, W, C), finished
    grid: Grid
    spline: ndarray  # (C, H, W) channels on `grid`, in scene values, to be read by the sampler

    @classmethod
    def solved(cls, window: range, job: Job, reach: int) -> "Key":
        """It will be shown in the frames that are less than `reach` away."""
        scene, request, unspline = job.scene, job.scene.request, Convolution(np.ones((1, 1)))
        beyond = _overhang(scene, reach)
        grid = request.grid.padded(beyond)
        spline = np.empty((request.channels, *grid.shape), np.float32)
        pixels = np.empty((*grid.shape, request.channels), job.dtype)

        def solve(tile: Tile) -> Diagnostics:
            solution = job.solve(tile)
            pixels[tile.slices(beyond)] = job.pixels(tile.cropped(solution.image))
            channels = unspline.apply(mixed(scene.colour.basis.T, solution.image))
            spline[:, *tile.slices(beyond)] = tile.cropped(channels)
            return Diagnostics.of(tile, solution, step=1)

        diagnostics = map_tiles(solve, Tiling(request, beyond).tiles(scene), request)
        refined = replace(job, scene=with_refined_motion(scene, diagnostics, request.region))
        return cls(window, refined, pixels[beyond:-beyond, beyond:-beyond].copy(), grid, spline)

    @property
    def position(self) -> int:
        return self.window[self.job.scene.used[self.job.scene.reference]]

    @cached_property
    def leftover(self) -> Leftover:
        """Of its own frame. The share of the detail is large if the method does not deblur."""
        scene = self.job.scene
        tiles = Tiling(scene.request).tiles(scene)
        frame = own_frame(self.job_of(scene.reference).scene, tiles[len(tiles) // 2])
        return frame.leftover(frame.residual(self.seen_from(scene.reference, frame)))

    def job_of(self, n: int) -> Job:
        """For the frame `used[n]` by itself."""
        return replace(self.job, scene=replace(alone(self.job.scene, n), colour=self.job.scene.colour))

    def place_of(self, position: int) -> int | None:
        """Where a frame of the clip is in the scene's `used`; None if it took no part."""
        found = np.flatnonzero(self.job.scene.used == position - self.window.start)
        return int(found[0]) if found.size else None

    def seen_from(self, n: int, frame: OwnFrame) -> ndarray:
        """The still as frame `used[n]` sees it: on that frame's grid, and in its values and planes."""
        scene, grid = self.job.scene, frame.grid
        flow = _flow_on(scene, n, grid) if scene.motion.flow else NO_FLOW
        maps = self.grid.matrix @ scene.motion.maps[n : n + 1] @ np.linalg.inv(grid.matrix)
        view = Sampler(maps, flow, grid.shape, self.grid.shape, -0.5).sample(self.spline)[:, 0]
        view = smooth(view, np.eye(5)[2] + _betweenness(maps[0], grid) * _CRISPING)
        ours, theirs = scene.sensor, frame.scene.sensor
        gain = scene.photometry.gains[n]
        view += np.float32(((ours.zero - theirs.zero) / ours.unit + scene.photometry.offsets[n]) / gain)
        return mixed(frame.scene.colour.basis * (gain * ours.unit / theirs.unit), view)


def own_frame(scene: Scene, tile: Tile) -> OwnFrame:
    grid = tile.solved_grid(scene)
    return OwnFrame(scene, scene.read(grid), grid)


def _betweenness(matrix: ndarray, grid: Grid) -> float:
    """0 if it takes the grid's pixels onto whole pixels, as on a tripod, and 1 if midway between them."""
    some = np.rint(np.outer(np.linspace(0, 1, 17), grid.shape))
    return float(np.mean(np.sin(np.pi * project(matrix, some)) ** 2))


def _flow_on(scene: Scene, n: int, grid: Grid) -> ndarray:
    """In the grid's own pixels. Only the part under the grid is copied."""
    assert scene.motion.flow
    corners = grid.corners - scene.motion.flow.grid.origin
    (top, left), (bottom, right) = np.maximum(corners[0] - 2, 0).astype(int), (corners[3] + 3).astype(int)
    part = (
        scene.motion.flow.values[n : n + 1, :, top:bottom, left:right] * np.array(grid.scale, np.float32)[:, None, None]
    )
    return resample(
        part, scene.motion.flow.grid.window(top, left, 1, 1).matrix @ np.linalg.inv(grid.matrix), grid.shape
    )


def _overhang(scene: Scene, reach: int) -> int:
    """How many output pixels the near frames see beyond the key's own view."""
    grid, near = scene.request.grid, np.abs(scene.used - scene.used[scene.reference]) < reach
    moved = np.abs(project(scene.motion.maps[near], grid.corners) - grid.corners).max()
    return int(min(moved, _FARTHEST) * max(grid.scale)) + 2
