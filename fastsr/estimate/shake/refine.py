"""Camera shake: each frame's kernels, found blind and then refined in turn with the image and the motion."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from fastsr.estimate.motion.alignment import Alignment, Fit, at_rest
from fastsr.estimate.motion.registration import composed, fitted_model
from fastsr.estimate.photometry.colour import luma_gain
from fastsr.estimate.pilot import Pilot
from fastsr.estimate.selection.screening import MOST_USED
from fastsr.estimate.shake.blind import with_blind_paths
from fastsr.estimate.shake.evidence import share_by_fit, share_by_softness
from fastsr.estimate.shake.kernel_fit import measure
from fastsr.estimate.shake.paths import BASIS, pruned, shrunk
from fastsr.estimate.shake.pilot import ShakenPilot, solve_again, solve_shaken_pilot
from fastsr.estimate.shake.regions import kernel_windows
from fastsr.model.geometry import shifting
from fastsr.model.shake import reach, resized
from fastsr.scene.scene import Scene
from fastsr.threads import mapped

_SMOOTHNESS = 4000  # in noise variances; it joins a path's taps into a line
_SHIFT = slice(2, 6, 3)  # of a homography's parameters


def estimate_shake(scene: Scene, pilots: list[Pilot]) -> tuple[Scene, list[Pilot]]:
    """The scene with each frame's own blur, and pilots that allow for it; or both unchanged if frames blur alike."""
    is_sought = not scene.request.psf_is_whole and len(scene.used) <= MOST_USED  # more would cost too much memory
    share = float(share_by_softness(pilots)) if is_sought else 0
    shaken = with_blind_paths(scene, share) if share else scene
    if not shaken.blur.varies:
        return scene, pilots
    shaken, others = _refined(shaken, share)
    if scene.request.psf_is_whole or (share := float(share_by_fit(pilots, others))) == 1:
        return shaken, [*others]
    paths = shrunk(shaken.blur.paths, scene.request.grid.scale, share)
    shaken = replace(shaken, blur=replace(shaken.blur, paths=paths))
    return (shaken, [solve_again(shaken, shaken, each) for each in others]) if shaken.blur.varies else (scene, pilots)


def _refined(scene: Scene, share: float) -> tuple[Scene, list[ShakenPilot]]:
    """And the pilots of the scene's own windows."""
    if scene.request.grid.zoom > 1:  # against aliasing, which the blind fit ignores and an output at scale 1 keeps
        scene, margin = with_room(scene, 1)
        pilots = [*mapped(partial(solve_shaken_pilot, scene, margin=margin), kernel_windows(scene), threaded=True)]
        before, scene = scene, refine_shake(scene, pilots, 0, share)
        pilots = [*mapped(partial(solve_again, scene, before), pilots, threaded=True)]
        smoothness = _SMOOTHNESS / max(scene.request.grid.scale) ** 4
        before, scene = scene, _with_paths(scene, pilots, smoothness, share, at_rest(scene.motion.maps))
        if not scene.blur.is_regional:
            return scene, [*mapped(partial(solve_again, scene, before), pilots, threaded=True)]
    solve = partial(solve_shaken_pilot, scene, margin=scene.blur.margin)
    return scene, [*mapped(solve, scene.selection.windows, threaded=True)]


def with_room(scene: Scene, pixels: int) -> tuple[Scene, int]:
    """With low-res `pixels` for the paths to grow into, and the margin that they may then need."""
    room, blur = round(pixels * max(scene.request.grid.scale)), scene.blur
    if scene.request.psf_is_whole:
        return scene, blur.margin
    blur = replace(blur, paths=resized(blur.paths, reach(blur.paths) + room), basis=BASIS)
    return replace(scene, blur=blur), blur.margin + room + (not blur.varies)


def refine_shake(scene: Scene, pilots: Sequence[ShakenPilot], smoothness: float, share: float) -> Scene:
    """One step of the motion, the exposure and the paths, against the pilots' images and under their weights.

    `smoothness` weighs a path's squared slopes per low-res pixel, in noise variances.
    """
    model = fitted_model(scene)
    fit = Fit([pilot.comparison() for pilot in pilots], at_rest(scene.motion.maps), scene.request.grid)
    alignment = fit.updated(model)[0]
    if scene.request.psf_is_whole:
        return _aligned(scene, alignment)
    # Both fits see the same shift, and only the kernels' allows for their own change.
    seen = fit.radius * np.linalg.solve(fit.hessian[:, _SHIFT, _SHIFT], fit.gradient[:, _SHIFT, None])[..., 0]
    alignment = replace(alignment, maps=shifting(-seen * (model != "given")) @ alignment.maps)
    return _with_paths(scene, pilots, smoothness, share, alignment)


def _with_paths(scene: Scene, pilots: Sequence[Pilot], smoothness: float, share: float, alignment: Alignment) -> Scene:
    """One step of the paths. What shifts in them joins `alignment`."""
    scale, blur = scene.request.grid.scale, scene.blur
    misfit = measure(pilots, blur)
    paths = misfit.minimum(blur.paths, smoothness * scene.noise.sigma**2 * max(scale) ** 4, scale)
    paths, centres = misfit.centred(pruned(paths, scale), scene.reference)
    scene = replace(scene, blur=replace(blur, paths=shrunk(paths, scale, share)))
    return _aligned(scene, replace(alignment, maps=shifting(-centres / scale) @ alignment.maps))


def _aligned(scene: Scene, alignment: Alignment) -> Scene:
    motion, photometry = composed(scene, alignment, luma_gain(scene))
    return replace(scene, motion=motion, photometry=photometry)
