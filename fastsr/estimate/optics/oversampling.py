"""A blur of several pixels, which is measured on binned frames.

The level of the pyramid is the last at which two halves of the frames agree on no fine detail. So sharp edges, even
faint ones, show that whatever else is soft is the scene's own.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy import ndarray

from fastsr.estimate.optics.features import SMALLEST, Fusion
from fastsr.estimate.quantiles import quantile
from fastsr.model.enlargement import Enlargement
from fastsr.model.filters import BOX, averaged, inpainted
from fastsr.model.geometry import Grid
from fastsr.model.noise import Noise
from fastsr.scene.scene import Scene

_SIDE, _FRAMES = 384, 12  # that are read
_RIM = 4  # that an enlargement leaves unknown
_GROWTH = 8  # of the squared Laplacian from level to level: 2 for a sharp edge, and 16 for anything smooth
_CHANCE = 0.15  # the correlation of two halves that hold only noise, some of which a codec repeats


class Binned(NamedTuple):
    fusion: Fusion
    factor: int

    def with_noise(self, scene: Scene) -> Scene:
        """At least the white noise that would leave as much in the binned frames: a codec removes only the finest."""
        sigma = self.fusion.noise * self.factor
        is_kept = scene.request.noise is not None or sigma < scene.noise.sigma
        return scene if is_kept else replace(scene, noise=Noise(sigma, jitter=scene.noise.jitter))


def bin_frames(scene: Scene, around: Grid) -> Binned | None:
    """None unless the frames are oversampled."""
    if len(scene.used) < 2 or scene.blur.varies:
        return None
    levels = [_aligned(scene, around)]
    while min(levels[-1].shape[1:]) >= 2 * SMALLEST and _is_bare(levels[-1], halved := _halved(levels[-1])):
        levels.append(halved)
    if len(levels) < 3:
        return None
    frames, factor = levels[-2], 2 ** (len(levels) - 2)
    mean = frames.mean(0)
    noise = quantile(frames.var(0, ddof=1)[mean >= mean.mean()]) ** 0.5  # a black sky may hold none
    return Binned(Fusion([mean], (1, 1), len(frames), noise, noise, 0.01, 0.3, has_flow=False), factor)


def _aligned(scene: Scene, around: Grid) -> ndarray:
    """(N, h, w): the luma of frames from all through the burst."""
    origin, size = np.reshape(scene.request.region, (2, 2))
    side = np.minimum(size, _SIDE)
    corner = np.clip(around.corners.mean(0) - side / 2, origin, origin + size - side).astype(int)
    view = Grid.over((*corner.tolist(), *side.tolist()), (1, 1))
    some = np.unique(np.linspace(0, len(scene.used) - 1, _FRAMES).astype(int))
    frames = np.array([Enlargement(scene.only([k]).read(view), view).image()[0, _RIM:-_RIM, _RIM:-_RIM] for k in some])
    known = np.isfinite(frames)
    counts = known.sum(0, np.float32, keepdims=True)
    return np.where(known, frames, inpainted(np.nansum(frames, 0, keepdims=True) / counts.clip(1), counts, 0.5))


def _halved(frames: ndarray) -> ndarray:
    return averaged(frames, np.ones_like(frames), BOX, 2)[0]


def _is_bare(frames: ndarray, halved: ndarray) -> bool:
    (shared, own), (coarser, _) = _detail(frames), _detail(halved)
    return shared < coarser / _GROWTH + _CHANCE * own


def _detail(frames: ndarray) -> tuple[float, float]:
    """The energy of the Laplacian that the earlier and the later frames share, and that which they do not."""
    halves = np.array([each.mean(0) for each in np.array_split(frames, 2)])
    early, late = np.diff(halves, 2, 1)[..., 1:-1] + np.diff(halves, 2, 2)[:, 1:-1]
    return float(np.mean(early * late)), float(np.mean((early - late) ** 2) / 2)
