"""Camera shake: each frame's kernel, found blind and then refined in turn with the image and the motion."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy import ndarray

from fastsr.estimate.motion.alignment import Fit, at_rest
from fastsr.estimate.motion.flow import local_motion_share
from fastsr.estimate.motion.registration import fitted_model, luma_gain, realigned
from fastsr.estimate.optics.camera import camera_psf
from fastsr.estimate.optics.lens import TYPICAL_OPTICS
from fastsr.estimate.pilot import Pilot
from fastsr.estimate.shake.blind import BlindFit
from fastsr.estimate.shake.check import looks_shaken
from fastsr.estimate.shake.kernel_fit import measure
from fastsr.estimate.shake.paths import dimming, paths_of, pruned, snapped, with_paths, with_pen
from fastsr.estimate.shake.pilot import ShakenPilot
from fastsr.model.geometry import Grid, shifting
from fastsr.model.operator import margin_for
from fastsr.model.shake import resized
from fastsr.scene.scene import Scene

_WORTHWHILE, _DOMINANT = 0.15, 0.5  # of `BlindFit.gain`
_BETTER = 0.9  # ratio of variances
_MANY = 0.2  # of the frames
_LOCAL_MOTION = 0.04  # share of the blocks
_WINDOW, _LEAST_WINDOW = 190, 64  # sides, in output and in low-res pixels
_SMOOTHNESS = 4000  # in noise variances; it joins a path's taps into a line
_LONG = 0.5  # dimming from which a path is smoothed; a short one would only thicken
_SHIFT = slice(2, 6, 3)  # of a homography's parameters


def unshaken(scene: Scene, windows: list[Grid], pilots: list[Pilot]) -> tuple[Scene, list[Pilot]]:
    """The scene with each frame's own blur, and pilots that allow for it; or both unchanged if frames blur alike."""
    request, scale = scene.request, max(scene.request.grid.scale)
    if not (request.psf_is_whole or looks_shaken(pilots)):
        return scene, pilots
    windows = enlarged(windows, request.grid)
    shaken = _as_told(scene) if request.psf_is_whole else _as_found(scene, windows)
    if shaken is None:
        return scene, pilots

    paths, room = None, round(scale)  # for a path to grow into
    if not request.psf_is_whole:
        paths = paths_of(shaken)
        paths = resized(paths, paths.shape[1] // 2 + room)
    margin = margin_for(shaken.psfs) + room
    own = [ShakenPilot(shaken, window, margin) for window in windows]
    if scene.flow and not shaken.flow and _moves_locally(shaken, own):
        shaken = replace(shaken, model=scene.model, flow=scene.flow)
        own = [ShakenPilot(shaken, window, margin) for window in windows]

    for last in (False, True):
        shaken, paths = refined_shake(shaken, own, paths, last * _SMOOTHNESS / scale**4)
        own = [
            ShakenPilot(shaken, window, margin, pilot.image, last) for window, pilot in zip(windows, own, strict=True)
        ]
    if paths is not None:
        shaken, own = _without_slight_paths(shaken, paths, windows, own)
    if not request.psf_is_whole and (all(psf is shaken.psf for psf in shaken.psfs) or _fits_no_better(own, pilots)):
        return scene, pilots
    return shaken, [*own]


def _without_slight_paths(
    scene: Scene, paths: ndarray, windows: list[Grid], pilots: list[ShakenPilot]
) -> tuple[Scene, list[ShakenPilot]]:
    """Sharp frames fit as well with slight paths and an image that is too crisp. If they do, take them as sharp."""
    scale = scene.request.grid.scale
    plain = snapped(paths, scale, _LONG)
    if (plain != paths).any((1, 2)).mean() < _MANY:
        return scene, pilots
    simpler = with_paths(scene, scene.psf, plain)
    others = [
        ShakenPilot(simpler, window, each.margin, each.image, True)
        for window, each in zip(windows, pilots, strict=True)
    ]
    with_slight, without = (sum(pilot.misfit for pilot in each) for each in (pilots, others))
    return (simpler, others) if _BETTER * without < with_slight else (scene, pilots)


def _fits_no_better(shaken: Sequence[Pilot], steady: Sequence[Pilot]) -> bool:
    """Aliasing passes for shake at low resolution, but only real shake lowers the noise that is left at high."""
    with_shake, without = (
        np.mean([pilot.misfit for pilot in pilots]) / (pilots[0].leftover or 1e-9) for pilots in (shaken, steady)
    )
    return bool(with_shake > _BETTER * without)


def with_camera(scene: Scene, psf: ndarray) -> Scene:
    """With `psf` as the camera's blur, under whatever shake was found."""
    if scene.kernels is None:
        return replace(scene, psf=psf, psfs=[psf] * len(scene.used))
    return with_paths(scene, psf, paths_of(scene))


def enlarged(windows: list[Grid], view: Grid) -> list[Grid]:
    """Kernels need more of the view than motion does."""
    size = np.minimum(np.maximum(_WINDOW, _LEAST_WINDOW * np.array(view.scale)), view.shape).astype(int)
    if len(windows) == 1 or np.prod(view.shape) <= 1.2 * len(windows) * size.prod():
        return [view]
    corners = (np.subtract(each.origin, view.origin) * view.scale - (size - each.shape) / 2 for each in windows)
    boxes = (np.concatenate([np.rint(corner).clip(0, view.shape - size), size]) for corner in corners)
    return [view.window(*box.astype(int).tolist()) for box in boxes]


def refined_shake(
    scene: Scene, pilots: Sequence[ShakenPilot], paths: ndarray | None, smoothness: float = 0.0
) -> tuple[Scene, ndarray | None]:
    """One step of the motion, the exposure and any `paths`, against the pilots' images and under their weights.

    `smoothness` weighs a path's squared slopes per low-res pixel, in noise variances.
    """
    view, model = scene.request.grid, fitted_model(scene)
    motion = Fit([pilot.comparison for pilot in pilots], at_rest(scene.maps), view)
    alignment = motion.updated(model)[0]
    if paths is None:
        return realigned(scene, alignment, luma_gain(scene)), None

    wide = with_pen(scene.psf, view.scale)
    first, *others = (
        measure(each.image, replace(each.burst, motion=each.motion), each.weights, each.grid, wide, paths)
        for each in pilots
    )
    misfit = sum(others, first)
    stiffness = smoothness * scene.noise**2 * max(view.scale) ** 4 * (dimming(paths, view.scale) > _LONG)
    paths, centres = misfit.centred(pruned(misfit.minimum(paths, stiffness), view.scale))
    paths = snapped(paths, view.scale)
    if model != "given":
        # Both fits see the same shift, and only the kernels' allows for their own change.
        seen = motion.radius * np.linalg.solve(motion.hessian[:, _SHIFT, _SHIFT], motion.gradient[:, _SHIFT, None])
        alignment = replace(alignment, maps=shifting(-centres / view.scale - seen[..., 0]) @ alignment.maps)
    return with_paths(realigned(scene, alignment, luma_gain(scene)), scene.psf, paths), paths


def _as_told(scene: Scene) -> Scene | None:
    assert scene.request.psfs
    psfs = [scene.request.psfs[k] for k in scene.used]
    if all(psf is psfs[0] for psf in psfs):
        return None
    return replace(_rigid(scene), psf=psfs[scene.reference], psfs=psfs)


def _as_found(scene: Scene, windows: list[Grid]) -> Scene | None:
    told, scale, rigid = scene.request.psfs, scene.request.grid.scale, _rigid(scene)
    enough = _WORTHWHILE / 2 if told else _WORTHWHILE  # an estimated PSF takes up a slight shake by itself
    if rigid is not scene:
        enough = 2 * _WORTHWHILE  # what flow leaves misaligned also passes for blur
    fit = BlindFit(rigid, windows)
    if fit.gain >= _DOMINANT:
        scene = rigid
    elif fit.gain >= enough and rigid is not scene:
        fit = BlindFit(scene, windows)
    if not fit.gain >= enough:
        return None
    camera = told[0] if told else camera_psf(TYPICAL_OPTICS, scale)
    return with_paths(scene, camera, snapped(fit.paths(scale), scale))


def _rigid(scene: Scene) -> Scene:
    """Without flow that nobody asked for. Blur passes for local motion, so that is judged again once it is known."""
    return replace(scene, model="auto", flow=None) if scene.flow and scene.request.motion == "auto" else scene


def _moves_locally(scene: Scene, pilots: Sequence[ShakenPilot]) -> bool:
    comparisons = [pilot.compared(pilot.burst.valid) for pilot in pilots]
    alignment = Fit(comparisons, at_rest(scene.maps), scene.request.grid).updated("homography")[0]
    return local_motion_share(comparisons, alignment) > _LOCAL_MOTION
