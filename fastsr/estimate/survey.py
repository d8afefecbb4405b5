"""Everything that is estimated once for the whole scene, from an overview and a few sample windows."""

from contextlib import nullcontext
from dataclasses import replace
from functools import cache, partial

import numpy as np
from numpy import ndarray
from threadpoolctl import ThreadpoolController

from fastsr.estimate.caution import with_caution
from fastsr.estimate.colour import binned_colours, decorrelated, luma_first, slope_covariance
from fastsr.estimate.defects import where_the_scene_moved
from fastsr.estimate.motion.alignment import Fit, at_rest
from fastsr.estimate.motion.registration import fitted_model, luma_gain, realigned, registered
from fastsr.estimate.motion.selection import Selection, select
from fastsr.estimate.noise import residual_variances, shot_noise, spatial_noise
from fastsr.estimate.optics.measure import with_optics
from fastsr.estimate.overview import Overview, overview
from fastsr.estimate.pilot import Pilot
from fastsr.estimate.shake.refine import unshaken
from fastsr.estimate.windows import sample_windows
from fastsr.model.geometry import Grid, Motion
from fastsr.scene.request import Request
from fastsr.scene.scene import Flow, Scene
from fastsr.threads import mapped
from fastsr_kernels.align import SUMS
from fastsr_kernels.jit import may_start_threads

_COARSEST = 24  # pixels on the shorter side
_NOISE_FLOOR = 1e-3  # of the contrast: no model is more exact than this


def survey(request: Request) -> Scene:
    # BLAS's threads spin after each small product, on the cores that the kernels need next.
    with _thread_pools().limit(limits=1, user_api="blas") if may_start_threads() else nullcontext():
        return _surveyed(request)


_thread_pools = cache(ThreadpoolController)


def _surveyed(request: Request) -> Scene:
    seen = overview(request)
    selection = select(request, seen.level.pyramid(_COARSEST))
    scene = _first_scene(request, seen, selection)
    windows = sample_windows(request, selection.levels[0][[selection.reference]])
    scene = registered(_with_colour_and_rough_noise(scene, windows), selection, windows)
    defects = where_the_scene_moved(scene.exposure.defects, scene.maps)
    scene = replace(scene, exposure=replace(scene.exposure, defects=defects), samples=tuple(windows))
    pilots = _pilots(scene, windows)
    if request.noise is None and (noise := _overlooked_noise(pilots)) > 2 * scene.noise:
        scene = replace(scene, noise=noise)
        pilots = _pilots(scene, windows)
    scene, pilots = unshaken(scene, windows, pilots)
    measured = _measured_against(scene, pilots, selection.has_features)
    if not scene.psfs and _misweighed(scene, measured):
        pilots = _pilots(measured, windows)
        measured = _measured_against(replace(measured, model=scene.model), pilots, selection.has_features)
    if measured.exposure.outshone[measured.reference]:  # darker frames give back the reference's highlights
        measured = replace(measured, limits=(measured.limits[0], float(measured.exposure.ceilings.max())))
    return with_optics(measured, pilots, seen.extremes)


def _pilots(scene: Scene, windows: list[Grid]) -> list[Pilot]:
    return list(mapped(partial(Pilot, scene), windows))


def _overlooked_noise(pilots: list[Pilot]) -> float:
    """Noise that a camera has smoothed is missed in one frame, and then nearly every sample looks like an outlier."""
    if sum(pilot.weights.sum() for pilot in pilots) > 0.7 * sum(pilot.burst.valid.sum() for pilot in pilots):
        return 0.0
    return 1.5 * float(np.median([pilot.quiet_residual() for pilot in pilots]))


def _misweighed(before: Scene, after: Scene) -> bool:
    """Whether a frame that was trusted too much, or wrongly exposed, spoilt the pilots."""
    old, new = before.exposure, after.exposure
    return not after.flow and bool(
        (new.trust < 0.3 * old.trust).any() or np.abs(new.gains / old.gains - 1).max() > 0.03
    )


def _first_scene(request: Request, seen: Overview, selection: Selection) -> Scene:
    exposure, used = seen.exposure[selection.used], selection.used
    model, flow = request.motion, None
    if isinstance(model, Motion):
        flow = Flow(model.flow[used], Grid((0, 0), (1, 1), request.frames.shape[1:3])) if model.flow.size else None
        model = "given"
    basis, maps = luma_first(request.channels), selection.alignment.maps
    return Scene(
        request,
        used,
        selection.reference,
        selection.dropped,
        exposure,
        model,
        maps,
        basis,
        flow,
        limits=seen.limits,
        peak=seen.extremes[1],
        sky=seen.sky(used[selection.reference], request.channels),
    )


def _with_colour_and_rough_noise(scene: Scene, windows: list[Grid]) -> Scene:
    covariances, noises = [], []
    for window in windows:
        burst = scene.only([scene.reference]).cut(window)
        planes, valid = burst.planes[:, 0], burst.valid[0]
        noises.append(spatial_noise(planes[0], valid, step=2 if burst.mosaic else 1))
        if burst.mosaic:
            planes, valid = binned_colours(burst)
        covariances.append(slope_covariance(planes, valid))
    basis, energies = decorrelated(scene.basis, np.mean(covariances, 0))
    given = scene.request.noise
    noise = min(noises) if given is None else given / scene.exposure.unit
    return replace(scene, basis=basis, energies=energies, noise=max(noise, _least_noise(scene)))


def _least_noise(scene: Scene) -> float:
    rounding = 12**-0.5 / scene.exposure.unit if scene.request.frames.dtype.kind in "ui" else 0
    return max(_NOISE_FLOOR, min(rounding, 0.01))


def _measured_against(scene: Scene, pilots: list[Pilot], has_features: bool) -> Scene:
    """Motion, exposure and noise, from each frame's residual against the pilots."""
    if len(scene.used) == 1:
        return scene
    fit = Fit([pilot.comparison for pilot in pilots], at_rest(scene.maps), scene.request.grid)
    if scene.model == "auto":
        scene = replace(scene, model=fit.simplest_model())
    if has_features:
        scene = realigned(scene, fit.updated(fitted_model(scene))[0], luma_gain(scene))
    sums = np.concatenate([sums.reshape(len(sums), -1, SUMS) for sums in fit.sums], 1)
    return _with_noise(scene, sums, pilots)


def _with_noise(scene: Scene, sums: ndarray, pilots: list[Pilot]) -> Scene:
    variances = residual_variances(sums)
    seen = np.isfinite(variances)
    if not seen.any():
        return scene
    floor = _least_noise(scene) ** 2
    typical = max(float(np.median(variances[seen])), floor)
    trust = np.where(seen, typical / np.maximum(variances, floor), 1)
    trust = np.where(np.abs(np.log(trust)) < 0.25, 1, trust.clip(1e-3, 4 * np.maximum(scene.exposure.gains**2, 1)))
    leftover, noise = pilots[0].leftover if scene.request.noise is None else None, scene.noise
    if leftover is not None and leftover > 0.15:
        noise = float(np.sqrt(max(typical / leftover, floor)))
    alike = (trust == 1) & (np.abs(np.log(scene.exposure.gains)) < 0.5)  # other exposures follow other lines
    shot = None if scene.flow or typical <= floor else shot_noise(sums[alike], typical)
    scene = replace(scene, exposure=replace(scene.exposure, trust=trust, noise=noise), noise=noise, shot=shot)
    return with_caution(scene, pilots, min(typical / 0.8, noise**2))
