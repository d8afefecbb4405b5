"""What the tiles learn about the frames, kept small, and put together only when it is asked for."""

import io
import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy import ndarray

from fastsr import limits
from fastsr.model.geometry import NO_FLOW, Motion, pixel_positions, project, shifting
from fastsr.scene import Scene
from fastsr.solve.problem import Solution
from fastsr.tiling import Tile

_KEPT_SAMPLES = 1 << 23  # past this, only every few rows and columns of the weights are kept


def weight_step(scene: Scene) -> int:
    _, _, height, width = scene.request.region
    return math.ceil(math.sqrt(len(scene.request.frames) * height * width / _KEPT_SAMPLES))


@dataclass(frozen=True)
class Findings:
    """One tile's. Per-frame fields follow the scene's `used`, and cover the windows that the tile read."""

    tile: Tile
    origins: ndarray
    motion: Motion  # from the windows' pixels; without its flow if the posteriors are thinned
    posteriors: ndarray  # of every `weight_step`-th row and column
    changes: tuple[float, ...]

    @classmethod
    def of(cls, tile: Tile, solution: Solution) -> "Findings":
        burst, step = solution.problem.burst, weight_step(solution.problem.scene)
        posteriors = burst.valid[:, ::step, ::step] + np.float32(1e-30)
        np.divide(solution.weights[:, ::step, ::step], posteriors, out=posteriors)
        motion = burst.motion if step == 1 else Motion(burst.motion.maps)
        return cls(tile, burst.origins, motion, posteriors, solution.changes)

    def to_bytes(self) -> bytes:
        file = io.BytesIO()
        np.savez(file, self.origins, self.motion.maps, self.motion.flow, self.posteriors, self.changes)
        return file.getvalue()

    @classmethod
    def from_bytes(cls, tile: Tile, stored: bytes) -> "Findings":
        origins, maps, flow, posteriors, changes = np.load(io.BytesIO(stored)).values()
        return cls(tile, origins, Motion(maps, flow), posteriors, tuple(changes.tolist()))

    def paste(self, scene: Scene, values: ndarray, into: ndarray) -> None:
        """Copy the samples that this tile answers for: those that see it, or that lie off the output beside it."""
        step, grid, tile, shape = weight_step(scene), scene.request.grid, self.tile, values.shape[1:3]
        pixels = pixel_positions(shape) * step
        for n, k in enumerate(scene.used):
            moved = pixels + self.motion.flow[n].reshape(2, -1).T if self.motion.flow.size else pixels
            seen = np.rint(project(grid.matrix @ self.motion.maps[n], moved)).clip(0, np.subtract(grid.shape, 1))
            seen -= tile.top, tile.left
            own = ((seen >= 0) & (seen < (tile.height, tile.width))).all(1).reshape(shape)
            top, left = self.origins[n] // step
            into[k, top : top + shape[0], left : left + shape[1]][own] = values[n][own]


def public_weights(scene: Scene, findings: Sequence[Findings]) -> ndarray:
    count, height, width, _ = scene.request.frames.shape
    step = weight_step(scene)
    shape = count, -(-height // step), -(-width // step)
    limits.check_memory(4 * math.prod(shape), "weights: the array", "crop the frames rather than use roi")
    weights = np.zeros(shape, np.float32)
    for each in findings:
        each.paste(scene, each.posteriors.clip(0, 1), weights)
    return weights


def public_motion(scene: Scene, findings: Sequence[Findings] = ()) -> ndarray:
    """The scene's, as far as the tiles refined it."""
    count, height, width, _ = scene.request.frames.shape
    if scene.flow is None:
        maps = np.tile(np.eye(3), (count, 1, 1))
        whole = len(findings) == 1 and (findings[0].tile.height, findings[0].tile.width) == scene.request.grid.shape
        maps[scene.used] = findings[0].motion.maps @ shifting(-findings[0].origins) if whole else scene.maps
        return maps / maps[:, 2:, 2:]
    limits.check_memory((8 * count + 80) * height * width, "motion: the dense flow", "use fewer or smaller frames")
    displacements = np.zeros((count, height, width, 2), np.float32)
    for n, k in enumerate(scene.used):
        own = scene.only([n])
        flow = own.flow.window(np.zeros((1, 2), int), (height, width)) if own.flow else NO_FLOW
        displacements[k] = Motion(own.maps, flow).displacements((height, width))[0]
    for each in findings:
        if each.motion.flow.size:
            own_pixels = each.motion.displacements(each.motion.flow.shape[2:]) - each.origins[:, None, None]
            each.paste(scene, own_pixels, displacements)
    return displacements


def convergence(findings: Sequence[Findings]) -> tuple[float, ...]:
    """Each round's rms change over the tiles that took it."""
    rounds = range(max((len(each.changes) for each in findings), default=0))
    return tuple(
        float(np.sqrt(np.mean([each.changes[n] ** 2 for each in findings if n < len(each.changes)]))) for n in rounds
    )
