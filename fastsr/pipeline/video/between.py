"""A frame between keys: they are moved to its view, and blended by how near they are and how well they explain it.

Where no key explains it, as where something new appears, the frame stands alone.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy import ndarray

from fastsr.pipeline.tiles.tiling import Tile, Tiling
from fastsr.pipeline.tiles.workers import mapped
from fastsr.pipeline.video.key import Key
from fastsr.pipeline.video.single import SingleFrame

# A key ties with the single frame at this misfit, in noise variances, plus this share of the frame's fine detail.
_TIE, _SLACK = 3, 0.2
_POWER = 3  # of the misfit, by which the odds fall
_MOST_UNEXPLAINED = 0.3  # share of a frame, past which it is worth a still of its own


@dataclass(frozen=True)
class _Neighbour:
    key: Key
    place: int  # of the frame, in the key's scene
    share: float  # of the blend, where all keys fit


def frame_between(keys: Sequence[Key], position: int) -> ndarray | None:
    """Finished (H, W, C) pixels, or None if the keys explain too little of the frame."""
    found = [(key, n, 1 / abs(key.position - position)) for key in keys if (n := key.place_of(position)) is not None]
    if not found:
        return None
    neighbours = [_Neighbour(key, n, nearness / sum(each[2] for each in found)) for key, n, nearness in found]
    nearest = max(neighbours, key=lambda neighbour: neighbour.share)
    scene, pixels = nearest.key.job.scene, np.empty_like(nearest.key.pixels)

    def fill(tile: Tile) -> float:
        frame = SingleFrame(nearest.key.job, nearest.place, tile)
        planes, unexplained = _blended(frame, neighbours)
        pixels[tile.slices()] = frame.job.pixels(tile.cropped(planes))
        return unexplained

    shares = list(mapped(fill, Tiling(scene.request).tiles(scene), scene.request))
    return pixels if np.mean(shares) < _MOST_UNEXPLAINED else None


def _blended(frame: SingleFrame, neighbours: list[_Neighbour]) -> tuple[ndarray, float]:
    """The planes on the frame's grid, and the share of them that came from the frame itself."""
    views, odds = [each.key.seen_from(each.place, frame) for each in neighbours], []
    for neighbour, view in zip(neighbours, views, strict=True):
        misfit = frame.misfit(view) - 2 * neighbour.key.softness * frame.detail
        odds.append(neighbour.share / np.maximum(misfit, 1) ** _POWER)
    weights = np.concatenate([*odds, 1 / (_TIE + _SLACK * frame.detail) ** _POWER])
    weights /= weights.sum(0)

    planes = frame.restored(needed=weights[-1] > 0.5)
    for view, weight in zip(views, frame.enlarged(weights[:-1]), strict=True):
        view -= planes
        view *= weight
    for view in views:
        planes += view
    return planes, float(weights[-1].mean())
