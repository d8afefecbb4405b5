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
from fastsr.estimate.optics import camera_psf
from fastsr.estimate.pilot import Pilot
from fastsr.estimate.registration import fitted_model, luma_gain, realigned
from fastsr.estimate.shake_blind import blind_paths, pruned
from fastsr.estimate.shake_check import looks_shaken
from fastsr.estimate.shake_pilot import ShakenPilot
from fastsr.model.blur import smooth
from fastsr.model.geometry import Grid, project, shifting
from fastsr.model.operator import margin_for
from fastsr.model.shake import convolved, deltas, factors, reach, resized, shaken_psfs
from fastsr.scene import Scene

S = dict(rounds=2, sm=0.0, snap=0.95, cut=0.05, w=0.13, pen=0.045, local=0.04, side=190, grow=1.0)
LOG = []


def unshaken(scene: Scene, windows: list[Grid], pilots: list[Pilot]) -> tuple[Scene, list[Pilot]]:
    """The scene with each frame's own blur, and pilots that allow for it; or both unchanged if frames blur alike."""
    request = scene.request
    if len(scene.used) == 1:
        return scene, pilots
    rigid = replace(scene, model="auto", flow=None) if request.motion == "auto" else scene
    given = [request.psfs[k] for k in scene.used] if request.psfs else [camera_psf(0.3, request.grid.scale)]
    windows, paths = enlarged(windows, request.grid), None
    if request.psf_is_whole:
        if all(psf is given[0] for psf in given):
            return scene, pilots
        rigid, margin = replace(rigid, psf=given[scene.reference], psfs=given), margin_for(given)
    else:
        paths = blind_paths(rigid, windows) if looks_shaken(pilots) else None
        if paths is None:
            return scene, pilots
        paths = _snapped(paths, request.grid.scale)
        rigid, margin = _with_paths(rigid, given[0], paths), margin_for(given) + 1 + paths.shape[1] // 2
        LOG[:] = [paths]

    shaken = [ShakenPilot(rigid, window, margin, None) for window in windows]
    # Blur passes for local motion, so the flow is kept only if there is some left once the blur is known.
    if scene.flow and not rigid.flow and _moves_locally(rigid, shaken):
        rigid = replace(rigid, model=scene.model, flow=scene.flow)
        shaken = [ShakenPilot(rigid, window, margin, None) for window in windows]
    scene = rigid
    for left in range(S["rounds"] - 1, -1, -1):
        scene, paths = refined_shake(scene, shaken, paths)
        probe = not left and request.noise is None
        shaken = [
            ShakenPilot(scene, window, margin, pilot.image, probe and pilot is shaken[0])
            for window, pilot in zip(windows, shaken, strict=True)
        ]
    return scene, [*shaken]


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
    if np.prod(view.shape) <= 1.2 * len(windows) * size.prod():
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
    comparisons = [pilot.comparison for pilot in pilots]
    comparisons = [replace(c, level=replace(c.level, weights=p.burst.valid)) for c, p in zip(comparisons, pilots)]
    alignment = Fit(comparisons, at_rest(scene.maps), scene.request.grid).updated("homography")[0]
    share = local_motion_share(comparisons, alignment)
    S["seen"] = share
    return share > S["local"]


def refined_shake(
    scene: Scene, pilots: list[ShakenPilot], paths: ndarray | None, smoothness: float = 0.0
) -> tuple[Scene, ndarray | None]:
    """One step of the motion, the exposure and the paths, against the pilots' images. `em` takes it too."""
    view = scene.request.grid
    alignment = Fit([pilot.comparison for pilot in pilots], at_rest(scene.maps), view).updated(fitted_model(scene))[0]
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
    fit = misfit.centred(pruned(found, scale, S["cut"]), view.scale)
    paths = _snapped(fit.kernels, view.scale)
    LOG.append(paths)
    if fitted_model(scene) != "given":
        # Both fits see the same shift, and only the kernel's allows for the change of kernel.
        centre = np.mean([pilot.grid.corners for pilot in pilots], (0, 1))[None]
        seen = project(alignment.maps @ np.linalg.inv(scene.maps), centre)[:, 0] - centre
        alignment = replace(alignment, maps=shifting(fit.shifts - seen) @ alignment.maps)
    return _with_paths(realigned(scene, alignment, luma_gain(scene)), scene.psf, paths), paths


def _snapped(paths: ndarray, scale: tuple[float, float]) -> ndarray:
    """With a delta for each path that dims fine detail by too little to matter, along every direction."""
    rows, cols = (np.indices(paths.shape[1:]) - paths.shape[1] // 2)[..., None] / np.reshape(scale, (2, 1, 1, 1))
    angles = np.arange(4) * np.pi / 4
    waves = np.exp(2j * np.pi * 0.3 * (rows * np.sin(angles) + cols * np.cos(angles)))
    sharp = np.abs(np.tensordot(paths, waves, 2)).min(1) > S["snap"]
    return np.where(sharp[:, None, None], deltas(1, paths.shape[1] // 2), paths)
