"""Everything that is estimated once for the whole scene, from an overview and a few sample windows."""

from dataclasses import replace

import numpy as np
from numpy import ndarray

from fastsr.burst import Burst
from fastsr.estimate.alignment import Alignment, Fit, against_frame, at_rest, refined
from fastsr.estimate.colour import binned_colours, decorrelated, luma_first, slope_covariance
from fastsr.estimate.noise import residual_variances, spatial_noise
from fastsr.estimate.optics import estimate_psf
from fastsr.estimate.overview import Overview, overview
from fastsr.estimate.pilot import Pilot
from fastsr.estimate.pyramid import Level
from fastsr.estimate.selection import Selection, select
from fastsr.model.geometry import Grid, Motion, shifting
from fastsr.request import Request
from fastsr.scene import Flow, Scene
from fastsr_kernels.align import SUMS

_COARSEST = 24  # pixels on the shorter side
_WHOLE = 128**2  # low-res pixels up to which the view is its own sample
_NOISE_FLOOR = 1e-3  # of the contrast: no model is more exact than this


def survey(request: Request) -> Scene:
    seen = overview(request)
    selection = select(request, seen.level.pyramid(_COARSEST))
    scene = _first_scene(request, seen, selection)
    windows = sample_windows(request, selection.levels[0][[selection.reference]])
    scene = _registered(scene, selection, windows)
    scene = _with_colour_and_rough_noise(scene, windows)
    pilots = [Pilot(scene, window, probe=n == 0 and request.noise is None) for n, window in enumerate(windows)]
    scene = _measured_against(scene, pilots, selection.has_features)
    return _with_blur(scene, pilots)


def sample_windows(request: Request, reference: Level) -> list[Grid]:
    """The whole view if it is small, else the most detailed window of each quarter."""
    top, left, height, width = request.region
    grid = request.grid
    if height * width <= _WHOLE:
        return [grid]
    side = np.minimum(int(np.clip(192 / max(grid.scale), 32, 64)), (height, width))
    detail = np.abs(reference.values - reference.smoothed().values)[0] * (reference.weights[0] > 0)
    table = np.zeros(np.add(detail.shape, 1))
    table[1:, 1:] = np.sqrt(detail).cumsum(0).cumsum(1)
    corner, windows = reference.to_frame[0, :2, 2] - (reference.pixel - 1) / 2, []
    for quarter in np.ndindex(2, 2):
        shares = [np.linspace(0.03, 0.35, 5) + 0.62 * half for half in quarter]
        rows, cols = ((shares[a] * ((height, width)[a] - side[a])).astype(int) for a in (0, 1))
        (y0, y1), (x0, x1) = (
            np.clip(
                (starts + (top, left)[a] - corner[a] + [[0], [side[a]]]) / reference.pixel + [[0], [0.99]],
                0,
                detail.shape[a],
            ).astype(int)
            for a, starts in enumerate((rows, cols))
        )
        totals = table[y1][:, x1] - table[y0][:, x1] - table[y1][:, x0] + table[y0][:, x0]
        i, j = np.unravel_index(totals.argmax(), totals.shape)
        windows.append(grid.window(*(round(n) for n in np.array([rows[i], cols[j], *side]) * np.tile(grid.scale, 2))))
    return windows


def _first_scene(request: Request, seen: Overview, selection: Selection) -> Scene:
    exposure, used = seen.exposure[selection.used], selection.used
    limits = (seen.low if seen.clips_low else -np.inf, seen.high if seen.clips_high else np.inf)
    if request.levels:
        limits = (
            (request.levels[0] - exposure.zero) / exposure.unit,
            (request.levels[1] - exposure.zero) / exposure.unit,
        )
    model, flow = request.motion, None
    if isinstance(model, Motion):
        flow = Flow(model.flow[used], Grid((0, 0), (1, 1), request.frames.shape[1:3])) if model.flow.size else None
        model = "given"
    basis, maps = luma_first(request.channels), selection.alignment.maps
    return Scene(
        request, used, selection.reference, selection.dropped, exposure, model, maps, basis, flow, limits=limits
    )


def _fitted_model(scene: Scene) -> str:
    return "homography" if scene.model in ("auto", "flow") else scene.model


def _realigned(scene: Scene, alignment: Alignment, luma: float = 1) -> Scene:
    """`alignment` was fitted to frames already corrected by the scene's exposure, in a plane that is `luma` times their mean."""
    alignment, old = alignment.anchored(scene.reference, move=scene.model != "given"), scene.exposure
    gains, offsets = old.gains * alignment.gains, old.offsets + old.gains * alignment.offsets / luma
    return replace(scene, maps=alignment.maps, exposure=replace(old, gains=gains, offsets=offsets, trust=gains**2))


def _luma_scale(scene: Scene) -> float:
    return 1 if scene.request.cfa else float(scene.basis[0].sum())


def _registered(scene: Scene, selection: Selection, windows: list[Grid]) -> Scene:
    """Each frame against the reference frame, from the overview's levels down to the windows' own pixels."""
    if len(scene.used) == 1 or not selection.has_features:
        return scene
    view, model, reference, alignment = scene.request.grid, _fitted_model(scene), scene.reference, selection.alignment
    if model == "given":
        alignment = alignment.anchored(reference)
    for level in selection.levels[-2::-1] or selection.levels:
        alignment = refined([against_frame(level, reference, view)], alignment, view, model, rounds=6)
    scene = _realigned(scene, replace(alignment, maps=scene.maps) if model == "given" else alignment)
    overview_pixel = selection.levels[0].pixel
    if model == "given" or overview_pixel <= 2:
        return scene
    pyramids = [_luma_level(scene.cut(window)).pyramid(16 if overview_pixel > 8 else 64) for window in windows]
    alignment = at_rest(scene.maps)
    for levels in list(zip(*pyramids, strict=False))[::-1]:
        alignment = refined([against_frame(level, reference) for level in levels], alignment, view, model, rounds=4)
    return _realigned(scene, alignment, _luma_scale(scene))


def _luma_level(burst: Burst) -> Level:
    level = Level(burst.planes[0], burst.valid, shifting(burst.origins))
    return level.smoothed() if burst.mosaic else level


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
        return replace(scene, model="given" if scene.model == "given" else "translation")
    fit = Fit([pilot.comparison for pilot in pilots], at_rest(scene.maps), scene.request.grid)
    if scene.model == "auto":
        scene = replace(scene, model=fit.simplest_model() if has_features else "translation")
    if has_features:
        scene = _realigned(scene, fit.updated("given" if scene.flow else _fitted_model(scene))[0], _luma_scale(scene))
    variances = residual_variances(np.concatenate([sums.reshape(len(sums), -1, SUMS) for sums in fit.sums], 1))
    return _with_noise(scene, variances, pilots[0].leftover)


def _with_noise(scene: Scene, variances: ndarray, leftover: float | None) -> Scene:
    seen = np.isfinite(variances)
    if not seen.any():
        return scene
    floor = _least_noise(scene) ** 2
    typical = max(float(np.median(variances[seen])), floor)
    trust = np.where(seen, typical / np.maximum(variances, floor), 1)
    trust = np.where(np.abs(np.log(trust)) < 0.25, 1, trust.clip(1e-3, 4))
    scene = replace(scene, exposure=replace(scene.exposure, trust=trust))
    if leftover is None or leftover < 0.15:
        return scene
    return replace(scene, noise=float(np.sqrt(max(typical / leftover, floor))))


def _with_blur(scene: Scene, pilots: list[Pilot]) -> Scene:
    given = scene.request.psfs
    if given is not None:
        return replace(scene, psf=given[scene.used[scene.reference]], psfs=[given[k] for k in scene.used])
    psf = estimate_psf([pilot.interior for pilot in pilots], scene.request.grid.scale, scene.noise, scene.density)
    return replace(scene, psf=psf, psfs=[psf] * len(scene.used))
