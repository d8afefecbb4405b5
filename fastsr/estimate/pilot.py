"""A quick linear solve of a sample window: de-aliased but not deblurred, to measure everything else against."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy import ndarray

from fastsr.estimate.motion.alignment import Comparison
from fastsr.estimate.motion.flow import estimate_local_flow, refine_flow
from fastsr.estimate.pyramid import Level
from fastsr.model.blur import Blur
from fastsr.model.burst import Burst
from fastsr.model.convolution import convolution_by, gaussian_psf
from fastsr.model.enlargement import Enlargement
from fastsr.model.filters import squared_slopes
from fastsr.model.geometry import Grid, Warp, shifting
from fastsr.model.operator import Operator
from fastsr.optim.data_term import DataTerm
from fastsr.optim.reconstruct import Quadratic, minimise
from fastsr.optim.weights import weigh_against_reference
from fastsr.scene.scene import Scene

_NARROW_BLUR = 0.25  # low-res pixels: no camera is sharper
_STEPS = 8


@dataclass(frozen=True)
class Pilot:
    """`image` is about the least of `data` plus `prior`, in luma, on `window` and a margin around it."""

    window: Grid
    data: DataTerm
    prior: Quadratic
    image: ndarray
    psf: ndarray  # the part of the data term's blur that all frames share
    warp: Warp  # with any estimated flow refined against the image

    @property
    def burst(self) -> Burst:
        return self.data.burst

    @property
    def grid(self) -> Grid:
        return self.data.operator.grid

    @property
    def margin(self) -> int:
        return (self.grid.shape[0] - self.window.shape[0]) // 2

    @cached_property
    def fused(self) -> ndarray:
        """The image as a steady frame would show it, if that had the output's pixels."""
        return convolution_by(self.psf).apply(self.image)

    @property
    def interior(self) -> ndarray:
        return self.fused[0, self.margin :, self.margin :][: self.window.shape[0], : self.window.shape[1]]

    @cached_property
    def predicted(self) -> ndarray:
        """(1, N, h, w); zero where a sample falls off the grid."""
        return self.data.predict(self.image)

    def comparison(self, weights: ndarray | None = None) -> Comparison:
        """Under the fit's own weights, unless others are given."""
        level = Level(
            self.burst.planes[0], self.data.weights if weights is None else weights, shifting(self.burst.origins)
        )
        return Comparison(level, self.fused, self.grid.matrix, self.margin - 1.5, self.warp.flow)


def deviation(pilots: Sequence[Pilot]) -> float:
    """The mean absolute residual, outliers included: what one model must lower to be preferred to another."""
    residuals = [
        (each.burst.planes - each.predicted)[(each.predicted != 0) & (each.burst.weights > 0)] for each in pilots
    ]
    return float(np.abs(np.concatenate(residuals)).sum() / max(sum(map(len, residuals)), 1))


def solve_pilot(scene: Scene, window: Grid) -> Pilot:
    """Minimises |A x - y|² + weight * |gradient x|², with Wiener's weight for the scene's noise and slopes."""
    blur = _narrow_blur(scene)
    return _solved(scene, window, luma_data_term(scene, window.padded(blur.margin).in_whole_vectors(), blur))


def solve_trusting_pilot(scene: Scene, grid: Grid, burst: Burst) -> Pilot:
    """Of the whole view, from frames that are read already on a `grid` around it and are taken to have no outliers."""
    operator = Operator(burst.warp, burst.frame_shape, grid, _narrow_blur(scene))
    return _solved(scene, scene.request.grid, DataTerm(operator, burst.luma, burst.luma.weights))


def _narrow_blur(scene: Scene) -> Blur:
    return Blur.steady([gaussian_psf(max(_NARROW_BLUR * scene.request.grid.zoom, 0.5))] * len(scene.used))


def _solved(scene: Scene, window: Grid, data: DataTerm) -> Pilot:
    own = data.burst.only([scene.reference])
    # The scene's energy leaves out rare peaks. Where stars are all there is, smearing them would misplace the frames.
    energy = max(scene.colour.energies[0], float(squared_slopes(own.planes, own.weights > 0).mean()) / 8)
    prior = Quadratic(np.full(1, min(0.3 * (scene.noise.sigma * window.zoom) ** 2 / energy, 10) + 1e-3))
    image = data.average()
    minimise(data, prior, image, None, _STEPS)
    return Pilot(window, data, prior, image, data.operator.blur.psfs[0], refined_warp(scene, data, image))


def luma_data_term(scene: Scene, grid: Grid, blur: Blur) -> DataTerm:
    """Outliers are told from all the channels."""
    whole = estimate_local_flow(scene, scene.read(grid))
    whole, weights = weigh_against_reference(whole, Enlargement(whole, grid).views(), scene.noise, blur, grid.scale)
    burst = whole.luma
    return DataTerm(Operator(burst.warp, burst.frame_shape, grid, blur), burst, weights.inliers * burst.weights)


def refined_warp(scene: Scene, data: DataTerm, image: ndarray) -> Warp:
    return (
        refine_flow(data.burst, data.operator, image, scene.noise.sigma)
        if scene.motion.estimates_flow
        else data.burst.warp
    )
