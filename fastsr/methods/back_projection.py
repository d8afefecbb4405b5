"""One frame by itself: how far a picture is from explaining it, and putting back what the picture missed.

That is one step of back-projection (Irani and Peleg, 1991), with a Wiener filter as its kernel.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy import ndarray

from fastsr.estimate.quantiles import quantile
from fastsr.model.burst import Burst, mixed
from fastsr.model.convolution import smooth, width
from fastsr.model.filters import BINOMIAL, TENT, resample
from fastsr.model.geometry import Grid, Warp
from fastsr.model.operator import Operator
from fastsr.optim.data_term import predict
from fastsr.scene.scene import Scene
from fastsr.scene.single import picture

_FREQUENCIES = np.linspace(0, np.pi, 9)


class Leftover(NamedTuple):
    """The misfit that a picture leaves: `noise + share * detail`."""

    noise: float
    share: float


class OwnFrame:
    """The reference of a burst. Pictures are (C, H, W) planes on `grid`; residuals are (C, h, w)."""

    def __init__(self, scene: Scene, burst: Burst, grid: Grid) -> None:
        own = burst.only([burst.reference])
        self.scene, self.grid, self._burst = scene, grid, replace(own, warp=Warp(own.warp.maps))
        self._operator = Operator(self._burst.warp, own.frame_shape, grid, scene.blur[[scene.reference]])
        self._values = self._planes(own.planes[:, 0])
        self._precision = own.weights / scene.noise.sensor_variance(_filtered(self._values[:1], BINOMIAL))
        self.detail = self.misfit(self._values - _filtered(self._values, TENT))

    def residual(self, image: ndarray) -> ndarray:
        """The frame less what `image` would give, and zero where either is unknown."""
        predicted = predict(self._operator, self._burst, image)[:, 0]
        return (self._burst.planes[:, 0] - predicted) * ((self._burst.weights > 0) & (predicted[:1] != 0))

    def misfit(self, residual: ndarray) -> ndarray:
        """(1, h, w): the local mean square, in noise variances."""
        return smooth(np.einsum("cij,cij->ij", residual, residual) * self._precision, BINOMIAL) / len(residual)

    def leftover(self, residual: ndarray) -> Leftover:
        misfit = self.misfit(residual)
        plain = misfit[(self.detail <= quantile(self.detail)) & (misfit > 0)]
        noise = quantile(plain) if plain.size else 0.0
        return Leftover(noise, max(float(misfit.mean()) - noise, 0) / (float(self.detail.mean()) + 1))

    def correction(self, residual: ndarray, allowed: Leftover) -> ndarray:
        """To add to the picture: its residual, as far as the misfit is more than `allowed`."""
        floor = np.float32(allowed.noise) + np.float32(allowed.share) * self.detail
        return self._restored(self._planes(residual * np.maximum(1 - floor / (self.misfit(residual) + 1e-9), 0)))

    def alone(self) -> ndarray:
        """The picture that this frame gives by itself."""
        return self._restored(self._values)

    def enlarged(self, values: ndarray) -> ndarray:
        """From the frame's pixels to the grid."""
        return resample(values[None], np.linalg.inv(self.grid.matrix @ self._burst.warp.maps), self.grid.shape)[0]

    def _planes(self, samples: ndarray) -> ndarray:
        """With holes, and a mosaic's missing colours, filled in."""
        filled = picture(replace(self._burst, planes=samples[:, None]))
        return filled if self._burst.mosaic is None else mixed(self._burst.basis, filled)

    def _restored(self, values: ndarray) -> ndarray:
        """Enlarged, after a Wiener filter against the camera's blur and against the spline's that enlarges."""
        scene = self.scene
        variance = width(scene.psf) ** 2 / np.prod(self.grid.scale) + 0.25
        response = np.exp(-0.5 * variance * _FREQUENCIES**2)
        floor = (0.008 + 0.2 * scene.noise.sigma**2 / scene.colour.energies[0]) * (1 - np.cos(_FREQUENCIES))
        taps = np.roll(np.fft.irfft(response / (response**2 + floor)), 4)[:9]
        return self.enlarged(_filtered(values, taps / taps.sum()))


def fitted_to_reference(scene: Scene, burst: Burst, grid: Grid, image: ndarray) -> ndarray:
    """Where the frames' weights favour the reference, the errors that held the solve back were the other frames'."""
    if (favour := scene.frame_weights[scene.reference].item()) <= 1:
        return image
    frame = OwnFrame(scene, burst, grid)
    residual = frame.residual(image)
    return image + np.float32(1 - favour**-2) * frame.correction(residual, frame.leftover(residual)._replace(share=0))


def _filtered(values: ndarray, taps: ndarray) -> ndarray:
    """With the edges repeated."""
    reach = len(taps) // 2
    padded = np.pad(values, ((0, 0), (reach, reach), (reach, reach)), "edge")
    return smooth(padded, taps)[:, reach:-reach, reach:-reach]
