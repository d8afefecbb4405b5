"""A frame between keys: they are moved to its view, and blended by how near they are and how well they explain it.

Where no key explains it, as where something new appears, the frame stands alone. Last, the blend is fitted to the frame
as closely as the keys are to theirs.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy import ndarray

from fastsr.methods.back_projection import Leftover, OwnFrame
from fastsr.pipeline.tiles.tiling import Tile, Tiling
from fastsr.pipeline.tiles.workers import map_tiles
from fastsr.pipeline.video.key import Key, own_frame

# A key ties with the single frame at this misfit, in noise variances, plus this share of the frame's fine detail.
_TIE, _SLACK = 3, 0.2
_POWER = 2  # of the misfit, by which the odds fall
_CHANCE = 2  # times a key's misfit to its own frame, that its misfit to another may be by chance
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
    job, pixels = nearest.key.job_of(nearest.place), np.empty_like(nearest.key.pixels)

    def fill(tile: Tile) -> float:
        planes, unexplained = _blended(own_frame(job.scene, tile), neighbours)
        pixels[tile.slices()] = job.pixels(tile.cropped(planes))
        return unexplained

    shares = list(map_tiles(fill, Tiling(job.scene.request).tiles(nearest.key.job.scene), job.scene.request))
    return pixels if np.mean(shares) < _MOST_UNEXPLAINED else None


def _blended(frame: OwnFrame, neighbours: list[_Neighbour]) -> tuple[ndarray, float]:
    """The planes on the frame's grid, and the share of them that no key explains."""
    views, odds = [each.key.seen_from(each.place, frame) for each in neighbours], []
    for neighbour, view in zip(neighbours, views, strict=True):
        misfit = frame.misfit(frame.residual(view)) - _CHANCE * neighbour.key.leftover.share * frame.detail
        odds.append(neighbour.share / np.maximum(misfit, 1) ** _POWER)
    weights = np.concatenate([*odds, 1 / (_TIE + _SLACK * frame.detail) ** _POWER])
    weights /= weights.sum(0)

    planes = frame.alone()
    for view, weight in zip(views, frame.enlarged(weights[:-1]), strict=True):
        view -= planes
        view *= weight
    for view in views:
        planes += view
    allowed = Leftover(
        *_CHANCE * np.dot([each.share for each in neighbours], [each.key.leftover for each in neighbours])
    )
    planes += frame.correction(frame.residual(planes), allowed)
    return planes, float(weights[-1].mean())
