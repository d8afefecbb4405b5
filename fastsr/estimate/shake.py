"""Camera shake: each frame's kernel, found blind and then refined in turn with the image and the motion.

A shake is a thin path, held as a few taps. The taps are drawn with a pen a fraction of a pixel wide, because
the frames cannot tell how thick all paths are, and the thinnest taps that fit are thinner than any real path.
"""

from dataclasses import replace

import numpy as np
from numpy import ndarray

from fastsr.estimate.alignment import Fit, at_rest
from fastsr.estimate.flow import local_motion_share
from fastsr.estimate.kernel_fit import measure
from fastsr.estimate.optics import camera_psf, estimate_optics
from fastsr.estimate.pilot import Pilot
from fastsr.estimate.registration import fitted_model, luma_gain, realigned
from fastsr.estimate.shake_blind import BlindFit, pruned
from fastsr.estimate.shake_check import looks_shaken
from fastsr.estimate.shake_pilot import ShakenPilot
from fastsr.model.blur import smooth
from fastsr.model.geometry import Grid, shifting
from fastsr.model.operator import margin_for
from fastsr.model.shake import convolved, deltas, factors, reach, resized, shaken_psfs
from fastsr.scene import Scene

S = dict(rounds=2, sm=0.0, snap=0.95, cut=0.05, w=0.13, pen=0.045, local=0.04, side=190, grow=1.0)
LOG = []
_WORTHWHILE, _DOMINANT = 0.15, 0.5  # of `BlindFit.gain`


def unshaken(scene: Scene, windows: list[Grid], pilots: list[Pilot]) -> tuple[Scene, list[Pilot]]:
    """The scene with each frame's own blur, and pilots that allow for it; or both unchanged if frames blur alike."""
    request, windows = scene.request, enlarged(windows, scene.request.grid)
    shaken = _as_told(scene) if request.psf_is_whole else _as_found(scene, windows) if looks_shaken(pilots) else None
    if shaken is None:
        return scene, pilots
    room = round(max(request.grid.scale))
    paths, margin = None, margin_for(shaken.psfs)
    if not request.psf_is_whole:
        paths, margin = resized(paths_of(shaken), reach(paths_of(shaken)) + room), margin + room
    LOG[:] = [paths]

    own = [ShakenPilot(shaken, window, margin) for window in windows]
    if scene.flow and not shaken.flow and _moves_locally(shaken, own):
        shaken = replace(shaken, model=scene.model, flow=scene.flow)
        own = [ShakenPilot(shaken, window, margin) for window in windows]
    for left in range(S["rounds"] - 1, -1, -1):
        shaken, paths = refined_shake(shaken, own, paths, S['sm'])
        probe = not left and request.noise is None
        own = [
            ShakenPilot(shaken, window, margin, pilot.image, last=not left, probe=probe and pilot is own[0])
            for window, pilot in zip(windows, own, strict=True)
        ]
    return shaken, [*own]


def _as_told(scene: Scene) -> Scene | None:
    assert scene.request.psfs
    psfs = [scene.request.psfs[k] for k in scene.used]
    if all(psf is psfs[0] for psf in psfs):
        return None
    return replace(_rigid(scene), psf=psfs[scene.reference], psfs=psfs)


def _as_found(scene: Scene, windows: list[Grid]) -> Scene | None:
    told, scale = scene.request.psfs, scene.request.grid.scale
    enough = _WORTHWHILE / 2 if told else _WORTHWHILE  # an estimated PSF takes up a slight shake by itself
    fit = BlindFit(_rigid(scene), windows)
    if fit.gain >= _DOMINANT:
        scene = _rigid(scene)
    elif fit.gain >= enough and _rigid(scene) is not scene:
        fit = BlindFit(scene, windows)
    if fit.gain < enough:
        return None
    return _with_paths(scene, told[0] if told else camera_psf(estimate_optics(None), scale), _snapped(fit.paths(scale), scale))


def _rigid(scene: Scene) -> Scene:
    """Without flow that nobody asked for. Blur passes for local motion, so that is judged again once it is known."""
    return replace(scene, model="auto", flow=None) if scene.flow and scene.request.motion == "auto" else scene


def with_camera(scene: Scene, psf: ndarray) -> Scene:
    """With `psf` as the camera's blur, under whatever shake was found."""
    if scene.kernels is None:
        return replace(scene, psf=psf, psfs=[psf] * len(scene.used))
    return _with_paths(scene, psf, paths_of(scene))


def paths_of(scene: Scene) -> ndarray:
    """(N, k, k): each frame's path, or a delta where it has none."""
    paths = [deltas(1, 0)[0] if path is None else path for _, path in map(factors, scene.psfs)]
    radius = max(map(len, paths)) // 2
    return np.array([resized(path, radius) for path in paths])


def enlarged(windows: list[Grid], view: Grid) -> list[Grid]:
    """Kernels need more of the view than motion does."""
    size = np.minimum(np.maximum(S["side"], 64 * np.array(view.scale)), view.shape).astype(int)
    if len(windows) == 1 or np.prod(view.shape) <= 1.2 * len(windows) * size.prod():
        return [view]
    corners = (np.subtract(each.origin, view.origin) * view.scale - (size - each.shape) / 2 for each in windows)
    return [view.window(*np.rint(corner).clip(0, view.shape - size).astype(int), *size.tolist()) for corner in corners]


def _pen(scale: tuple[float, float]) -> ndarray:
    variance = min(S["pen"] * scale[0] * scale[1], S["w"])
    return np.array([variance / 2, 1 - variance, variance / 2])


def _with_paths(scene: Scene, psf: ndarray, paths: ndarray) -> Scene:
    """The pen joins the camera's blur, which all the shaken frames share, so that a path stays a few taps."""
    pen = _pen(scene.request.grid.scale)
    wide = convolved(psf, np.outer(pen, pen))
    psfs = [psf if each is wide else each for each in shaken_psfs(wide, paths)]
    paths = resized(paths, reach(paths) + 1)
    kernels = np.where(np.array([each is psf for each in psfs])[:, None, None], paths, smooth(paths, pen))
    return replace(scene, psf=psf, psfs=psfs, kernels=kernels)


def _moves_locally(scene: Scene, pilots: list[ShakenPilot]) -> bool:
    comparisons = [pilot.compared(pilot.burst.valid) for pilot in pilots]
    alignment = Fit(comparisons, at_rest(scene.maps), scene.request.grid).updated("homography")[0]
    share = local_motion_share(comparisons, alignment)
    S["seen"] = share
    return share > S["local"]


def refined_shake(
    scene: Scene, pilots: list[ShakenPilot], paths: ndarray | None, smoothness: float = 0.0
) -> tuple[Scene, ndarray | None]:
    """One step of the motion, the exposure and the paths, against the pilots' images. `em` takes it too."""
    view = scene.request.grid
    motion = Fit([pilot.comparison for pilot in pilots], at_rest(scene.maps), view)
    alignment = motion.updated(fitted_model(scene))[0]
    if paths is None:
        return realigned(scene, alignment, luma_gain(scene)), None

    pen, scale = _pen(view.scale), max(view.scale)
    wide = convolved(scene.psf, np.outer(pen, pen))
    first, *others = (
        measure(each.image, replace(each.burst, motion=each.motion), each.weights, each.grid, wide, paths)
        for each in pilots
    )
    misfit = sum(others, first)
    found = misfit.minimum(paths, smoothness * scene.noise**2 * scale**4)
    fit = misfit.centred(pruned(found, scale), view.scale)
    paths = _snapped(fit.kernels, view.scale)
    LOG.append(paths)
    if fitted_model(scene) != "given":
        # Both fits see the same shift, and only the kernel's allows for the change of kernel.
        seen = motion.radius * np.linalg.solve(motion.hessian[:, 2:6:3, 2:6:3], motion.gradient[:, 2:6:3, None])[..., 0]
        alignment = replace(alignment, maps=shifting(fit.shifts - seen) @ alignment.maps)
    return _with_paths(realigned(scene, alignment, luma_gain(scene)), scene.psf, paths), paths


def _snapped(paths: ndarray, scale: tuple[float, float]) -> ndarray:
    """With a delta for each path that dims fine detail by too little to matter, along every direction."""
    rows, cols = (np.indices(paths.shape[1:]) - paths.shape[1] // 2)[..., None] / np.reshape(scale, (2, 1, 1, 1))
    angles = np.arange(4) * np.pi / 4
    waves = np.exp(2j * np.pi * 0.3 * (rows * np.sin(angles) + cols * np.cos(angles)))
    sharp = np.abs(np.tensordot(paths, waves, 2)).min(1) > S["snap"]
    return np.where(sharp[:, None, None], deltas(1, paths.shape[1] // 2), paths)
