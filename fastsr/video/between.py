"""A frame between keys: they are moved to its view, and blended by how near they are and how well they explain it.

Where no key explains it, as where something new appears, the frame's own pixels are sharpened and enlarged.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy import ndarray

from fastsr.estimate.pyramid import resample
from fastsr.model.blur import smooth, width
from fastsr.model.operator import Operator
from fastsr.scene import Scene
from fastsr.single import alone, picture
from fastsr.tiling import Tile, Tiling
from fastsr.video.key import Key
from fastsr.workers import mapped

P = dict(own=5.0, slack=0.2, least=0.008, k=0.1, floor=1.0)
_MOST_UNEXPLAINED = 0.3  # share of a frame, past which it is worth a still of its own
_TENT = np.array([1, 2, 1]) / 4
_POOL = np.array([1, 4, 6, 4, 1]) / 16

Witness = tuple[Key, int, float]  # a key, the frame's place in its scene, and its share where all keys fit


def frame_between(keys: Sequence[Key], position: int) -> ndarray | None:
    """Finished (H, W, C) pixels, or None if the keys explain too little of the frame."""
    found = [(key, n, 1 / abs(key.position - position)) for key in keys if (n := key.place_of(position)) is not None]
    if not found:
        return None
    witnesses = [(key, n, nearness / sum(each[2] for each in found)) for key, n, nearness in found]
    key, n, _ = max(witnesses, key=lambda each: each[2])
    job = replace(key.job, scene=alone(key.job.scene, n))
    pixels, taps = np.empty_like(key.pixels), _sharpening(key.job.scene)

    def fill(tile: Tile) -> float:
        planes, unexplained = _blended(job.scene, witnesses, taps, tile)
        pixels[tile.slices()] = job.pixels(tile.cropped(planes))
        return unexplained

    P["fall"] = shares = np.mean(list(mapped(fill, list(Tiling(job.scene.request.grid.shape)))))
    return pixels if shares < _MOST_UNEXPLAINED else None


def _blended(scene: Scene, witnesses: list[Witness], taps: ndarray, tile: Tile) -> tuple[ndarray, float]:
    """The tile's planes with their margin, and the share of them that came from the frame itself."""
    grid = tile.solved_grid(scene)
    burst = scene.cut(grid)
    operator = Operator(burst.motion, burst.frame_shape, grid, scene.psfs, clamp=True)
    to_window, own = np.linalg.inv(grid.matrix @ burst.motion.maps[0]), picture(burst)

    def loudness(errors: ndarray) -> ndarray:
        """The local mean square, in noise variances."""
        return smooth(np.einsum("cij,cij->ij", errors, errors) * burst.valid, _POOL / scene.noise / len(errors) ** 0.5)

    def enlarged(values: ndarray) -> ndarray:
        return resample(values[None], to_window, grid.shape)[0]

    views = [key.seen_from(n, scene, grid) for key, n, _ in witnesses]
    misfits = [loudness((burst.planes - burst.as_recorded(operator.forward(view)))[:, 0]) for view in views]
    odds = [
        share / np.maximum(misfit, P["floor"]) ** 2 for misfit, (_, _, share) in zip(misfits, witnesses, strict=True)
    ]
    # Fine detail is where the frame alone does worst, so there a key may fit less well and still be the better.
    weights = np.concatenate([*odds, 1 / (P["own"] + P["slack"] * loudness(own - _filtered(own, _TENT))) ** 2])
    weights /= weights.sum(0)

    planes = enlarged(_filtered(own, taps))
    for view, weight in zip(views, enlarged(weights[:-1]), strict=True):
        view -= planes
        view *= weight
    for view in views:
        planes += view
    return planes, float(weights[-1].mean())


def _sharpening(scene: Scene) -> ndarray:
    """Low-res taps of a Wiener filter against the camera's blur, and the spline's that enlarges its result."""
    variance = width(scene.psf) ** 2 / np.prod(scene.request.grid.scale) + 0.25
    response = np.exp(-0.5 * variance * np.linspace(0, np.pi, 9) ** 2)
    floor = (P["least"] + P["k"] * scene.noise**2 / scene.energies[0]) * (1 - np.cos(np.linspace(0, np.pi, 9)))
    taps = np.roll(np.fft.irfft(response / (response**2 + floor)), 4)[:9]
    return taps / taps.sum()


def _filtered(values: ndarray, taps: ndarray) -> ndarray:
    """With the edges repeated."""
    reach = len(taps) // 2
    padded = np.pad(values, ((0, 0), (reach, reach), (reach, reach)), "edge")
    return smooth(padded, taps)[:, reach:-reach, reach:-reach]
