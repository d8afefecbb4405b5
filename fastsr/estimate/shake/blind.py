"""First kernels, from the frames alone: at low resolution, from coarse to fine, and last by region."""

from dataclasses import replace
from functools import partial

import numpy as np
from numpy import ndarray

from fastsr.estimate.motion.alignment import against_frame, at_rest, refined
from fastsr.estimate.motion.flow import luma_level
from fastsr.estimate.motion.registration import composed, fitted_model
from fastsr.estimate.optics.camera import camera_psf
from fastsr.estimate.optics.lens import TYPICAL_OPTICS
from fastsr.estimate.photometry.colour import luma_gain
from fastsr.estimate.shake.deconvolution import Deconvolution
from fastsr.estimate.shake.kernel_fit import balanced
from fastsr.estimate.shake.paths import BASIS, shrunk
from fastsr.estimate.shake.regions import blind_windows, regions_of
from fastsr.estimate.shake.transfer import shake_transfer
from fastsr.model.blur import Blur
from fastsr.model.filters import BELL, averaged
from fastsr.model.geometry import Grid, project, shifting
from fastsr.model.shake import ShakenSampler, deltas, resized
from fastsr.scene.scene import Scene
from fastsr.threads import mapped
from fastsr_kernels.precision import UNJUDGED

_RADIUS = 10  # taps, at least; and on the coarsest level, under twice that
_FIRST_ROUNDS, _LEVEL_ROUNDS, _LAST_ROUNDS = 5, 2, 7
_COARSEST, _COARSE_ERROR = 16, 0.15  # pixels on a side, and how far a fit on those may err
_BULK = 0.9  # of a kernel's mass
_NOISE_GAIN = 0.25  # of white noise, what is left in the quieter details of a registered frame


def with_blind_paths(scene: Scene, share: float) -> Scene:
    """Also with the shifts, the transfer curve and the noise that go with them. Unchanged if all paths are deltas."""
    request, scale, regions = scene.request, scene.request.grid.scale, regions_of(scene)
    views, given = blind_windows(regions, request.grid.zoom <= 1), scene
    scene = _coarsely_registered(scene, views) if len(views) > 1 else scene
    windows = [*mapped(partial(_registered, scene), views, threaded=True)]
    fit, paths = _shared_paths(windows, scene.reference, max(min(windows[0][0].shape[1:]) // 5, _RADIUS))
    if shrunk(paths, (1, 1), share).max((2, 3)).min() == 1:
        return given
    paths = shrunk(fit.refined(_enlarged(paths, scale).repeat(len(windows), 1), scale, _LAST_ROUNDS), scale, share)

    camera = request.psfs[0] if request.psfs else camera_psf(TYPICAL_OPTICS, scale)
    blur = Blur((camera,) * len(paths), balanced(paths), BASIS, regions)
    motion = composed(scene, at_rest(shifting(-fit.shifts) @ scene.motion.maps))[0]
    if blur.is_regional and motion.model == "auto":  # the kernels were fitted to these maps, and follow local motion
        motion = replace(motion, model="homography")
    # One frame by itself hides noise that demosaicking or compression has made smooth.
    sigma = max(scene.noise.sigma, fit.quiet_misfit() / _NOISE_GAIN * (request.noise is None))
    return replace(
        scene,
        blur=blur,
        motion=motion,
        transfer=shake_transfer(scene, windows, paths, fit.shifts),
        noise=replace(scene.noise, sigma=sigma),
    )


def _coarsely_registered(scene: Scene, views: list[Grid]) -> Scene:
    """A long smear misleads the fit of a large view's motion and exposure on small windows, but keeps coarse means."""
    levels = [*mapped(lambda view: luma_level(scene.read(view)).pyramid(_COARSEST)[-1], views, threaded=True)]
    comparisons, grid, old = (
        [against_frame(each, scene.reference) for each in levels],
        scene.request.grid,
        scene.motion.maps,
    )
    alignment = refined(comparisons, at_rest(old), grid, fitted_model(scene), rounds=4).anchored(scene.reference)
    moves = np.abs(project(alignment.maps, grid.corners) - project(old, grid.corners)).max((1, 2))
    maps = np.where(moves[:, None, None] > _COARSE_ERROR * levels[0].pixel, alignment.maps, old)
    motion, photometry = composed(scene, replace(alignment, maps=maps), luma_gain(scene))
    return replace(scene, motion=motion, photometry=photometry)


def _shared_paths(windows: list[tuple[ndarray, ndarray]], reference: int, radius: int) -> tuple[Deconvolution, ndarray]:
    """One path for all of a frame's windows, and the fit that found it."""
    if radius < 2 * _RADIUS:
        start = deltas(len(windows[0][0]), radius)[:, None]
        fit = Deconvolution(windows, reference, np.zeros((len(start), 2)))
        return fit, fit.refined(start, (1, 1), _FIRST_ROUNDS, afresh=True)
    coarse, paths = _shared_paths([averaged(*each, BELL, 2) for each in windows], reference, -(-radius // 2))
    fit = Deconvolution(windows, reference, 2 * coarse.shifts)
    return fit, fit.refined(_enlarged(paths, (2, 2)), (1, 1), _LEVEL_ROUNDS)


def _enlarged(paths: ndarray, scale: tuple[float, float]) -> ndarray:
    """With `scale` times the taps, out to what holds most of every path. Faint, far taps would slow the fit."""
    distances = np.abs(np.indices(paths.shape[2:]) - paths.shape[2] // 2).max(0).ravel()
    held = paths.reshape(-1, distances.size) @ (distances[:, None] <= np.arange(distances.max() + 1))
    radius = int((held < _BULK).sum(1).max()) + 2
    fine = np.arange(-round(radius * max(scale)), round(radius * max(scale)) + 1)[:, None]
    down, across = (np.maximum(1 - np.abs(fine / ratio - np.arange(-radius, radius + 1)), 0) for ratio in scale)
    paths = (down @ resized(paths, radius) @ across.T).astype(np.float32)
    return paths / paths.sum((2, 3), keepdims=True)


def _registered(scene: Scene, view: Grid) -> tuple[ndarray, ndarray]:
    """Each frame as the reference sees it, and where that is known (0 or 1)."""
    burst, count = scene.read(view), len(scene.used)
    level, maps = luma_level(burst), view.matrix @ burst.warp.maps
    sampler = ShakenSampler(maps, burst.warp.flow, burst.frame_shape, view.shape, 2.5, deltas(count, 0))
    known = (level.weights > UNJUDGED).astype(np.float32)
    if burst.censored:  # a clipped light's trail is no convolution
        known.flat[burst.censored.samples] = 0
    sums, counts = sampler.adjoint_in_parts(np.stack([level.values, known]), known, count).swapaxes(0, 1)
    return sums / np.maximum(counts, 1e-3), (counts > 0.7).astype(np.float32)
