"""One tile of one frame by itself: what it can say against a picture, and what can be made of it alone."""

from dataclasses import replace

import numpy as np
from numpy import ndarray

from fastsr.methods.problem import Problem
from fastsr.model.burst import mixed
from fastsr.model.convolution import smooth, width
from fastsr.model.filters import TENT, resample
from fastsr.model.geometry import project
from fastsr.model.operator import Operator
from fastsr.pipeline.tiles.job import Job
from fastsr.pipeline.tiles.tiling import Tile
from fastsr.scene.single import alone, picture

_LEAST_AT_STAKE = 0.02  # share of a tile's detail that is worth a solve
_PRICE = 0.3  # share of the detail that must be at stake, per share of the area solved
_POOL = np.array([1, 4, 6, 4, 1]) / 16
_FREQUENCIES = np.linspace(0, np.pi, 9)


class SingleFrame:
    """The frame `used[n]` of a job's scene. Planes are its own channels, in the values of `job.scene`."""

    def __init__(self, job: Job, n: int, tile: Tile) -> None:
        self._colour, self.job = job.scene.colour, replace(job, scene=alone(job.scene, n))
        self.grid = tile.solved_grid(job.scene)
        self._burst = burst = self.job.scene.read(self.grid)
        self._operator = Operator(burst.warp, burst.frame_shape, self.grid, self.job.scene.blur, clamp=True)
        self._to_grid, self._values = self.grid.matrix @ burst.warp.maps[0], picture(burst)
        luma = _filtered(mixed(self._colour.basis[:1], self._values), _POOL)
        self._precision = burst.weights / job.scene.noise.sensor_variance(luma)
        self.detail = self._loudness(self._values - _filtered(self._values, TENT))

    def misfit(self, planes: ndarray) -> ndarray:
        """(1, h, w): how far the frame is from what `planes` would give."""
        return self._loudness((self._burst.planes - self._burst.as_recorded(self._operator.forward(planes)))[:, 0])

    def enlarged(self, values: ndarray) -> ndarray:
        """From the frame's pixels to the grid."""
        return resample(values[None], np.linalg.inv(self._to_grid), self.grid.shape)[0]

    def restored(self, needed: ndarray) -> ndarray:
        """Sharpened and enlarged. Where it is `needed` for enough detail in a small enough box, solved instead."""
        planes = self.enlarged(_filtered(self._values, self._sharpening()))
        if box := self._box_worth_solving(self.detail[0] * needed):
            top, left, bottom, right = box
            scene, margin = replace(self.job.scene, colour=self._colour), self.job.scene.blur.margin
            grid = self.grid.window(top, left, bottom - top, right - left).padded(margin)
            image = mixed(self._colour.basis.T, self.job.method.solve(Problem.prepare(scene, grid)).image)
            planes[:, top:bottom, left:right] = image[:, margin:-margin, margin:-margin]
        return planes

    def _box_worth_solving(self, at_stake: ndarray) -> list[int] | None:
        """(top, left, bottom, right) on the grid, around nearly all of the detail that is at stake."""
        share = at_stake.sum() / (self.detail.sum() + 1e-20)
        if share < _LEAST_AT_STAKE:
            return None
        ends = np.transpose([np.searchsorted(at_stake.sum(a).cumsum() / at_stake.sum(), (0.02, 0.98)) for a in (1, 0)])
        corners = np.rint(project(self._to_grid, ends + np.array([[-3], [3]]))).clip(0, self.grid.shape).astype(int)
        area = np.diff(corners, axis=0).prod() / np.prod(self.grid.shape)
        return corners.ravel().tolist() if 0 < _PRICE * area < share else None

    def _loudness(self, errors: ndarray) -> ndarray:
        """The local mean square, in noise variances."""
        return smooth(np.einsum("cij,cij->ij", errors, errors) * self._precision, _POOL) / len(errors)

    def _sharpening(self) -> ndarray:
        """Low-res taps of a Wiener filter against the camera's blur, and against the spline's that enlarges."""
        scene = self.job.scene
        variance = width(scene.psf) ** 2 / np.prod(self.grid.scale) + 0.25
        response = np.exp(-0.5 * variance * _FREQUENCIES**2)
        floor = (0.008 + 0.2 * scene.noise.sigma**2 / scene.colour.energies[0]) * (1 - np.cos(_FREQUENCIES))
        taps = np.roll(np.fft.irfft(response / (response**2 + floor)), 4)[:9]
        return taps / taps.sum()


def _filtered(values: ndarray, taps: ndarray) -> ndarray:
    """With the edges repeated."""
    reach = len(taps) // 2
    padded = np.pad(values, ((0, 0), (reach, reach), (reach, reach)), "edge")
    return smooth(padded, taps)[:, reach:-reach, reach:-reach]
