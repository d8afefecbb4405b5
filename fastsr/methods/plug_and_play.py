"""The caller's own denoiser as the prior."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace

import numpy as np
from numpy import ndarray

from fastsr.errors import InputError
from fastsr.methods.auto import Auto, unit_error
from fastsr.methods.parameters import Parameters, count, internal, positive
from fastsr.methods.problem import Problem
from fastsr.model.burst import mixed
from fastsr.optim.data_term import DataTerm
from fastsr.optim.reconstruct import Quadratic, Reconstruction, reconstruct
from fastsr.scene import checks
from fastsr.scene.scene import Scene
from fastsr_kernels.stencil import OFFSETS

_WEIGHT = 0.7  # suits total variation and non-local means alike


@dataclass(frozen=True, kw_only=True)
class PlugAndPlay(Parameters):
    """ADMM in which the denoiser D stands for the prior's proximal step. With the scaled dual u, each round takes

        z = D(x + u, sigma),    u = u + x - z,    x = argmin (A x - y)' W (A x - y) + rho * |x - z + u|²,

    where rho = 0.7 * strength * (noise / sigma)². The default method gives W and the first x.

    Attributes:
        denoiser: A function of `(image, sigma)`, both in the input's units, that returns an image of the same shape.
            It gets one tile at a time as floats, (H, W) or (H, W, C), maybe from several threads at once.
        sigma: What the denoiser is told. Default: the error of one sample, which is about the frames' noise.
        rounds: How often it is called for each tile.
        steps: Of conjugate gradients, in each round.
    """

    denoiser: Callable[[ndarray, float], ndarray] = field(
        kw_only=False, metadata={"expected": "a function of (image, sigma)", "accepts": callable}
    )
    sigma: float | None = positive()
    rounds: int = count(12)
    steps: int = count(6)

    def prepare(self, scene: Scene) -> tuple["PlugAndPlay", Scene]:
        return self._filled(sigma=unit_error(scene) * scene.sensor.unit), scene

    def solve(self, problem: Problem) -> Reconstruction:
        scene, start = problem.scene, Auto().solve(problem)
        rho = np.float32(_WEIGHT * scene.request.strength * (unit_error(scene) / internal(self.sigma, scene, 1)) ** 2)
        u, identity = np.zeros_like(start.image), np.zeros((len(OFFSETS), *problem.grid.shape), np.float32)
        identity[0] = 1

        def majoriser(_: DataTerm, x: ndarray, __: int) -> Quadratic:
            z = self._denoised(x + u, scene)
            u[:] += x - z
            return Quadratic(np.full(len(x), rho), identity, rho * (z - u))

        fit = reconstruct(start.data, majoriser, [self.steps] * self.rounds, image=start.image)
        return replace(fit, inliers=start.inliers)

    def _denoised(self, planes: ndarray, scene: Scene) -> ndarray:
        values = np.ascontiguousarray(scene.to_input_units(planes, clip=False))
        given = values if scene.request.frames.has_channel_axis or scene.request.cfa else values[..., 0]
        denoised = checks.numbers("denoiser", self.denoiser(given, internal(self.sigma, scene)), "back an image")
        if denoised.shape != given.shape:
            raise InputError(
                f"denoiser: it returned shape {denoised.shape} for an image of {given.shape}; keep the shape"
            )
        channels = (np.moveaxis(denoised.reshape(values.shape), -1, 0) - scene.sensor.zero) / scene.sensor.unit
        return mixed(scene.colour.basis, np.ascontiguousarray(channels, np.float32))
