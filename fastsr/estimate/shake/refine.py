"""Camera shake: each frame's kernel, found blind and then refined in turn with the image and the motion."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy import ndarray

from fastsr.estimate.motion.alignment import Fit, at_rest
from fastsr.estimate.motion.registration import composed, fitted_model, luma_gain
from fastsr.estimate.motion.selection import MOST_USED
from fastsr.estimate.noise import estimate_noise
from fastsr.estimate.optics.camera import camera_psf
from fastsr.estimate.optics.lens import TYPICAL_OPTICS
from fastsr.estimate.pilot import Pilot
from fastsr.estimate.shake.blind import BlindFit
from fastsr.estimate.shake.check import looks_shaken
from fastsr.estimate.shake.kernel_fit import measure
from fastsr.estimate.shake.paths import dimming, pruned, shaken_blur, snapped, with_pen
from fastsr.estimate.shake.pilot import ShakenPilot, solve_shaken_pilot
from fastsr.model.geometry import Grid, shifting
from fastsr.model.shake import reach, resized
from fastsr.scene.scene import Scene

_WORTHWHILE = 0.15  # of `BlindFit.gain`
_BETTER = 0.9  # ratio of variances
_MANY = 0.2  # of the frames
_WINDOW, _LEAST_WINDOW = 190, 64  # sides, in output and in low-res pixels
_SMOOTHNESS = 4000  # in noise variances; it joins a path's taps into a line
_LONG = 0.5  # dimming from which a path is smoothed; a short one would only thicken
_SHIFT = slice(2, 6, 3)  # of a homography's parameters


def estimate_shake(scene: Scene, pilots: list[Pilot]) -> tuple[Scene, list[Pilot]]:
    """The scene with each frame's own blur, and pilots that allow for it; or both unchanged if frames blur alike.

    In a longer burst than is ever selected, a kernel for each frame costs too much, and the PSF takes up their mean.
    """
    request, scale = scene.request, max(scene.request.grid.scale)
    if not (scene.blur.varies if request.psf_is_whole else len(scene.used) <= MOST_USED and looks_shaken(pilots)):
        return scene, pilots
    windows = enlarged([pilot.window for pilot in pilots], request.grid)
    shaken = scene if request.psf_is_whole else _as_found(scene, windows)
    if shaken is None:
        return scene, pilots

    room = round(scale)  # for a path to grow into
    paths = None if request.psf_is_whole else resized(shaken.blur.paths, reach(shaken.blur.paths) + room)
    margin = shaken.blur.margin + room
    own = [solve_shaken_pilot(shaken, window, margin) for window in windows]
    for last in (False, True):
        shaken, paths = refine_shake(shaken, own, paths, last * _SMOOTHNESS / scale**4)
        own = [solve_shaken_pilot(shaken, each.window, margin, each.image, last) for each in own]
    if paths is None:
        return shaken, [*own]
    shaken, own = _without_slight_paths(shaken, paths, own)
    # Aliasing passes for shake at low resolution, but only real shake lowers the noise that is left at high.
    energy = scene.colour.energies[0]
    with_shake, without = estimate_noise(shaken, own).total(energy), estimate_noise(scene, pilots).total(energy)
    if shaken.blur.varies and with_shake**2 < _BETTER * without**2:
        return shaken, [*own]
    return scene, pilots


def _without_slight_paths(scene: Scene, paths: ndarray, pilots: list[ShakenPilot]) -> tuple[Scene, list[ShakenPilot]]:
    """Sharp frames fit as well with slight paths and an image that is too crisp. If they do, take them as sharp."""
    scale = scene.request.grid.scale
    plain = snapped(paths, scale, _LONG)
    if (plain != paths).any((1, 2)).mean() < _MANY:
        return scene, pilots
    simpler = replace(scene, blur=shaken_blur(scene.psf, plain, scale))
    others = [solve_shaken_pilot(simpler, each.window, each.margin, each.image, True) for each in pilots]
    with_slight, without = (sum(pilot.misfit for pilot in each) for each in (pilots, others))
    return (simpler, others) if _BETTER * without < with_slight else (scene, pilots)


def enlarged(windows: list[Grid], view: Grid) -> list[Grid]:
    """Kernels need more of the view than motion does."""
    size = np.minimum(np.maximum(_WINDOW, _LEAST_WINDOW * np.array(view.scale)), view.shape).astype(int)
    if len(windows) == 1 or np.prod(view.shape) <= 1.2 * len(windows) * size.prod():
        return [view]
    corners = (np.subtract(each.origin, view.origin) * view.scale - (size - each.shape) / 2 for each in windows)
    boxes = (np.concatenate([np.rint(corner).clip(0, view.shape - size), size]) for corner in corners)
    return [view.window(*box.astype(int).tolist()) for box in boxes]


def refine_shake(
    scene: Scene, pilots: Sequence[ShakenPilot], paths: ndarray | None, smoothness: float = 0.0
) -> tuple[Scene, ndarray | None]:
    """One step of the motion, the exposure and any `paths`, against the pilots' images and under their weights.

    `smoothness` weighs a path's squared slopes per low-res pixel, in noise variances.
    """
    view, model, blur = scene.request.grid, fitted_model(scene), scene.blur
    fit = Fit([pilot.comparison() for pilot in pilots], at_rest(scene.motion.maps), view)
    alignment = fit.updated(model)[0]
    if paths is not None:
        wide = with_pen(scene.psf, view.scale)
        first, *others = (
            measure(each.image, replace(each.burst, warp=each.warp), each.data.weights, each.grid, wide, paths)
            for each in pilots
        )
        misfit = sum(others, first)
        weights = smoothness * scene.noise.sigma**2 * max(view.scale) ** 4 * (dimming(paths, view.scale) > _LONG)
        paths, centres = misfit.centred(pruned(misfit.minimum(paths, weights), view.scale))
        paths = snapped(paths, view.scale)
        blur = shaken_blur(scene.psf, paths, view.scale)
        if model != "given":
            # Both fits see the same shift, and only the kernels' allows for their own change.
            seen = fit.radius * np.linalg.solve(fit.hessian[:, _SHIFT, _SHIFT], fit.gradient[:, _SHIFT, None])
            alignment = replace(alignment, maps=shifting(-centres / view.scale - seen[..., 0]) @ alignment.maps)
    motion, photometry = composed(scene, alignment, luma_gain(scene))
    return replace(scene, motion=motion, photometry=photometry, blur=blur), paths


def _as_found(scene: Scene, windows: list[Grid]) -> Scene | None:
    told, scale, fit = scene.request.psfs, scene.request.grid.scale, BlindFit(scene, windows)
    if not fit.gain >= (_WORTHWHILE / 2 if told else _WORTHWHILE):  # an estimated PSF takes up a slight shake by itself
        return None
    camera = told[0] if told else camera_psf(TYPICAL_OPTICS, scale)
    return replace(scene, blur=shaken_blur(camera, snapped(fit.paths(scale), scale), scale))
