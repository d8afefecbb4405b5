"""What the tiles learn about the frames, kept small, and put together only when it is asked for."""

import io
import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy import ndarray

from fastsr import limits
from fastsr.model.geometry import Grid, Warp, pixel_positions, project, shifting
from fastsr.model.motion import Flow, Motion
from fastsr.optim.reconstruct import Reconstruction
from fastsr.pipeline.tiles.tiling import Tile
from fastsr.scene.scene import Scene

_KEPT_SAMPLES = 1 << 23  # past this, only every few rows and columns of the weights are kept


def weight_step(scene: Scene) -> int:
    _, _, height, width = scene.request.region
    return math.ceil(math.sqrt(len(scene.request.frames) * height * width / _KEPT_SAMPLES))


@dataclass(frozen=True)
class Diagnostics:
    """One tile's. Per-frame fields follow the scene's `used`, and cover the windows that the tile read."""

    tile: Tile
    origins: ndarray
    warp: Warp  # from the windows' pixels; without its flow if the inliers are thinned
    inliers: ndarray  # in 255ths, of every `step`-th row and column
    totals: ndarray  # (2, N): the sums of each frame's weights in the fit, and of its valid samples
    fallback: float  # the tile's pixels that are a plain enlargement
    changes: tuple[float, ...]

    @classmethod
    def of(cls, tile: Tile, solution: Reconstruction, step: int) -> "Diagnostics":
        burst, inliers = solution.data.burst, solution.inliers
        weights, own = (each[:, ::step, ::step] for each in (solution.data.weights, burst.weights))
        inliers = np.minimum(weights / (own + np.float32(1e-30)), 1) if inliers is None else inliers[:, ::step, ::step]
        return cls(
            tile,
            burst.origins,
            burst.warp if step == 1 else Warp(burst.warp.maps),
            np.multiply(inliers, np.float32(255.5), out=np.empty(inliers.shape, np.uint8), casting="unsafe"),
            np.array([np.einsum("nij->n", weights), [np.count_nonzero(each) for each in own > 0]]),
            0 if solution.fallback is None else float(tile.cropped(solution.fallback[None]).sum()),
            solution.changes,
        )

    @property
    def agreeing(self) -> float:
        """How many frames agree with the reference at a usual place."""
        return float(np.sum(self.inliers.sum((1, 2)) / np.maximum(self.totals[1], 1)) / 255)

    def to_bytes(self) -> bytes:
        file, warp = io.BytesIO(), self.warp
        np.savez(file, self.origins, warp.maps, warp.flow, self.inliers, self.totals, self.fallback, self.changes)
        return file.getvalue()

    @classmethod
    def from_bytes(cls, tile: Tile, stored: bytes) -> "Diagnostics":
        origins, maps, flow, inliers, totals, fallback, changes = np.load(io.BytesIO(stored)).values()
        return cls(tile, origins, Warp(maps, flow), inliers, totals, float(fallback), tuple(changes.tolist()))

    def paste_inliers(self, scene: Scene, into: ndarray) -> None:
        """Those of the samples that this tile answers for: the ones that see it, or lie off the output beside it."""
        step, grid, tile, shape = weight_step(scene), scene.request.grid, self.tile, self.inliers.shape[1:]
        pixels = pixel_positions(shape) * step
        for n, k in enumerate(scene.used):
            moved = pixels + self.warp.flow[n].reshape(2, -1).T if self.warp.flow.size else pixels
            seen = np.rint(project(grid.matrix @ self.warp.maps[n], moved)).clip(0, np.subtract(grid.shape, 1))
            seen -= tile.top, tile.left
            own = ((seen >= 0) & (seen < (tile.height, tile.width))).all(1).reshape(shape)
            top, left = self.origins[n] // step
            into[k, top : top + shape[0], left : left + shape[1]][own] = self.inliers[n][own] / 255

    def paste_flow(self, scene: Scene, into: Flow) -> None:
        """Each frame's, where its map puts the tile."""
        corners, origin = (
            project(np.linalg.inv(scene.motion.maps), self.tile.grid(scene).corners),
            np.array(into.grid.origin),
        )
        low, high = np.maximum(self.origins, origin), self.origins + self.warp.flow.shape[2:]
        if any(self.tile.halo):
            low, high = np.maximum(low, np.floor(corners.min(1))), np.minimum(high, np.ceil(corners.max(1)))
        sizes = np.maximum(np.minimum(high, origin + into.grid.shape) - low, 0)
        for n, (a, b, c, d, h, w) in enumerate(np.hstack([low - origin, low - self.origins, sizes]).astype(int)):
            into.values[n, :, a : a + h, b : b + w] = self.warp.flow[n, :, c : c + h, d : d + w]


def with_refined_motion(scene: Scene, diagnostics: Iterable[Diagnostics], region: tuple[int, int, int, int]) -> Scene:
    """As the tiles left it. Any flow is then held on the frames' own pixels, over `region`."""
    maps, flow = scene.motion.maps, None
    if scene.motion.flow:
        values = scene.motion.flow.window(np.tile(region[:2], (len(maps), 1)), region[2:])
        flow = Flow(values, Grid(region[:2], (1, 1), region[2:]))
    for each in diagnostics:
        if flow and each.warp.flow.size:
            each.paste_flow(scene, flow)
        if not any(each.tile.halo):
            maps = each.warp.maps @ shifting(-each.origins)
    return replace(scene, motion=Motion(scene.motion.model, maps / maps[:, 2:, 2:], flow))


def public_weights(scene: Scene, diagnostics: Sequence[Diagnostics]) -> ndarray:
    count, height, width, _ = scene.request.frames.shape
    step = weight_step(scene)
    shape = count, -(-height // step), -(-width // step)
    limits.check_memory(4 * math.prod(shape), "weights: the array", "crop the frames rather than use roi")
    weights = np.zeros(shape, np.float32)
    for each in diagnostics:
        each.paste_inliers(scene, weights)
    return weights


def public_motion(scene: Scene, diagnostics: Sequence[Diagnostics] = ()) -> ndarray:
    """Of every frame given: NaN for one that was dropped."""
    count, height, width, _ = scene.request.frames.shape
    if scene.motion.flow:
        limits.check_memory((16 * count + 80) * height * width, "motion: the dense flow", "use fewer or smaller frames")
    scene = with_refined_motion(scene, diagnostics, (0, 0, height, width))
    if not scene.motion.flow:
        maps = np.full((count, 3, 3), np.nan)
        maps[scene.used] = scene.motion.maps
        return maps
    displacements, motion = (
        np.full((count, height, width, 2), np.nan, np.float32),
        Warp(scene.motion.maps, scene.motion.flow.values),
    )
    for n, k in enumerate(scene.used):
        displacements[k] = motion[n : n + 1].displacements((height, width))[0]
    return displacements


def convergence(diagnostics: Sequence[Diagnostics]) -> tuple[float, ...]:
    """Each round's rms change over the tiles that took it."""
    rounds = range(max((len(each.changes) for each in diagnostics), default=0))
    return tuple(
        float(np.sqrt(np.mean([each.changes[n] ** 2 for each in diagnostics if n < len(each.changes)]))) for n in rounds
    )
