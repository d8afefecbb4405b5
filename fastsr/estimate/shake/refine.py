"""Camera shake: each frame's kernels, found blind and then refined in turn with the image and the motion."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy import ndarray

from fastsr.estimate.motion.alignment import Fit, at_rest
from fastsr.estimate.motion.registration import composed, fitted_model, luma_gain
from fastsr.estimate.pilot import Pilot
from fastsr.estimate.shake.blind import with_blind_paths
from fastsr.estimate.shake.check import credence, usual_residual
from fastsr.estimate.shake.kernel_fit import measure
from fastsr.estimate.shake.paths import BASIS, pruned, shrunk
from fastsr.estimate.shake.pilot import ShakenPilot, solve_shaken_pilot
from fastsr.estimate.shake.regions import kernel_windows
from fastsr.model.geometry import shifting
from fastsr.model.shake import reach, resized
from fastsr.scene.scene import Scene

_ROUNDS = 2  # against aliasing, which the blind fit ignores and which an output at scale 1 keeps
_SMOOTHNESS = 4000  # in noise variances; it joins a path's taps into a line
_MOST_FRAMES = 256  # each kernel costs more memory than a small frame does
_OVERFIT = 0.8  # of the residual: what kernels leave that only fit noise, aliasing or a mover
_SHIFT = slice(2, 6, 3)  # of a homography's parameters


def estimate_shake(scene: Scene, pilots: list[Pilot]) -> tuple[Scene, list[Pilot]]:
    """The scene with each frame's own blur, and pilots that allow for it; or both unchanged if frames blur alike."""
    is_sought = not scene.request.psf_is_whole and len(scene.used) <= _MOST_FRAMES
    shares = credence(pilots) if is_sought else np.zeros(len(scene.used))
    shaken = with_blind_paths(scene, shares) if shares.any() else scene
    if not shaken.blur.varies:
        return scene, pilots
    (shaken, margin), windows = with_room(shaken, 1), kernel_windows(shaken)
    images: list[ndarray | None] = [None] * len(windows)
    for n in range(_ROUNDS if scene.request.grid.zoom > 1 else 0):
        own = [solve_shaken_pilot(shaken, window, margin, image) for window, image in zip(windows, images, strict=True)]
        shaken = refine_shake(shaken, own, n * _SMOOTHNESS / max(scene.request.grid.scale) ** 4, shares)
        images = [each.image for each in own]
    others: list[Pilot] = [solve_shaken_pilot(shaken, each.window, shaken.blur.margin, None, True) for each in pilots]
    is_better = scene.request.psf_is_whole or usual_residual(others) < _OVERFIT * usual_residual(pilots)
    return (shaken, others) if is_better else (scene, pilots)


def with_room(scene: Scene, pixels: int) -> tuple[Scene, int]:
    """With low-res `pixels` for the paths to grow into, and the margin that they may then need."""
    room, blur = round(pixels * max(scene.request.grid.scale)), scene.blur
    if scene.request.psf_is_whole:
        return scene, blur.margin
    blur = replace(blur, paths=resized(blur.paths, reach(blur.paths) + room), basis=BASIS)
    return replace(scene, blur=blur), blur.margin + room + (not blur.varies)


def refine_shake(scene: Scene, pilots: Sequence[ShakenPilot], smoothness: float, shares: ndarray) -> Scene:
    """One step of the motion, the exposure and the paths, against the pilots' images and under their weights.

    `smoothness` weighs a path's squared slopes per low-res pixel, in noise variances.
    """
    view, model, blur = scene.request.grid, fitted_model(scene), scene.blur
    fit = Fit([pilot.comparison() for pilot in pilots], at_rest(scene.motion.maps), view)
    alignment = fit.updated(model)[0]
    if not scene.request.psf_is_whole:
        misfit, weight = measure([*pilots], blur), smoothness * scene.noise.sigma**2 * max(view.scale) ** 4
        paths = misfit.minimum(blur.paths, weight, view.scale)
        paths, centres = misfit.centred(pruned(paths, view.scale), scene.reference)
        blur = replace(blur, paths=shrunk(paths, view.scale, shares))
        # Both fits see the same shift, and only the kernels' allows for their own change.
        seen = fit.radius * np.linalg.solve(fit.hessian[:, _SHIFT, _SHIFT], fit.gradient[:, _SHIFT, None])[..., 0]
        alignment = replace(
            alignment, maps=shifting(-centres / view.scale - (model != "given") * seen) @ alignment.maps
        )
    motion, photometry = composed(scene, alignment, luma_gain(scene))
    return replace(scene, motion=motion, photometry=photometry, blur=blur)
