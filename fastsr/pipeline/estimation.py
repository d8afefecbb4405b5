"""Everything that is estimated once for the whole scene. What the caller gave skips its stage."""

from contextlib import nullcontext
from dataclasses import replace
from functools import cache, partial

import numpy as np
from threadpoolctl import ThreadpoolController

from fastsr.estimate.flaws.defects import confirmed_defects
from fastsr.estimate.flaws.misregistration import estimate_flaws
from fastsr.estimate.flaws.transients import find_transients
from fastsr.estimate.motion.alignment import Alignment, against_frame, at_rest
from fastsr.estimate.motion.flow import estimate_flow, local_motion
from fastsr.estimate.motion.registration import refine_registration, register
from fastsr.estimate.noise.residuals import estimate_noise, estimate_precisions
from fastsr.estimate.noise.single_frame import single_frame_noise
from fastsr.estimate.optics.blur import estimate_optics
from fastsr.estimate.photometry.colour import estimate_colour
from fastsr.estimate.pilot import Pilot, deviation, solve_pilot
from fastsr.estimate.pyramid import Level
from fastsr.estimate.selection.screening import select_frames
from fastsr.estimate.selection.sharpest import with_sharpest
from fastsr.estimate.shake.evidence import share_by_softness
from fastsr.estimate.shake.pilot import solve_shaken_pilot
from fastsr.estimate.shake.refine import estimate_shake
from fastsr.estimate.windows import sample_windows
from fastsr.model.blur import Blur
from fastsr.model.burst import Burst
from fastsr.model.motion import Motion
from fastsr.model.noise import Noise
from fastsr.model.photometry import Colour, Photometry, Sensor
from fastsr.scene.request import Request
from fastsr.scene.scene import Scene, Selection
from fastsr.threads import mapped
from fastsr_kernels.jit import may_start_threads

_ROUNDS = 3  # at most
_NOISE_CHANGE, _GAIN_CHANGE = 2, 1.03  # ratios past which the pilots were misweighted, and are solved again
_LEAST_FLOW, _PLAIN_FLOW = 0.025, 0.25  # pixels
_FLOW_DOUBT = 1.02  # a ratio of deviations; what moves may lie outside the windows
_EXACT = 1e-4  # of the contrast: the noise that stands in for none

_thread_pools = cache(ThreadpoolController)


def estimate_scene(request: Request, deblurs: bool = True) -> Scene:
    """If the method that follows `deblurs`, it needs the frames' shake and transfer curve too."""
    request = with_sharpest(request)
    # BLAS's threads spin after each small product, on the cores that the kernels need next.
    with _thread_pools().limit(limits=1, user_api="blas") if may_start_threads() else nullcontext():
        scene, overview = first_estimates(replace(request, flaws=estimate_flaws(request)))
        if flaws := _transients(scene, deblurs):
            # They may have misled the exposures and the noise.
            scene, overview = first_estimates(replace(flaws, reference=int(scene.used[scene.reference])))
            scene = replace(scene, request=flaws)
        finds_shake, finds_transfer = deblurs and not request.psf_is_whole, deblurs and request.transfer == "auto"
        is_told = scene.motion.model == "given" and request.noise is not None and request.psfs is not None
        pilots: list[Pilot] = []
        if not is_told or finds_shake or finds_transfer:
            scene, pilots = _refined_estimates(scene, overview, deblurs)
        # Shaken frames have shown their transfer curve already.
        return estimate_optics(scene, pilots, finds_transfer=deblurs and not scene.blur.shaken.any())


def first_estimates(request: Request) -> tuple[Scene, Level]:
    """From small pictures of the frames and from the reference alone."""
    sensor, selection, match = select_frames(request)
    windows = tuple(sample_windows(request, match.overview[[selection.reference]]))
    scene = with_colour_and_noise(
        plain_scene(request, replace(selection, windows=windows, has_features=match.has_features), sensor, match.motion)
    )
    motion, photometry = register(scene, match)
    sensor = replace(sensor, defects=confirmed_defects(sensor.defects, motion.maps))
    return replace(scene, motion=motion, photometry=photometry, sensor=sensor), match.overview


def plain_scene(request: Request, selection: Selection, sensor: Sensor, motion: Motion) -> Scene:
    used = selection.used
    return Scene(
        request,
        selection,
        sensor,
        Colour.plain(request.channels),
        motion,
        Photometry.equal(len(used)),
        Noise(_EXACT),
        Blur.steady([request.psfs[k] for k in used] if request.psfs else [np.ones((1, 1))] * len(used)),
    )


def with_colour_and_noise(scene: Scene, bursts: list[Burst] | None = None) -> Scene:
    """From the reference alone, in the windows or in `bursts` of it that are read already."""
    request = scene.request
    bursts = bursts or [*map(scene.only([scene.reference]).read, scene.selection.windows)]
    colour = estimate_colour(bursts)
    if request.noise is None:
        noise = single_frame_noise(scene, [burst.in_basis(colour.basis) for burst in bursts])
    else:
        noise = max(request.noise / scene.sensor.unit, _EXACT)
    return replace(scene, colour=colour, noise=Noise(noise))


def _transients(scene: Scene, deblurs: bool) -> Request | None:
    """By default only where the view was left to us, and not for a plain fusion, which is to stay linear."""
    request = scene.request
    is_wanted = request.transients == "remove" or (
        request.transients == "auto" and request.reference is None and deblurs
    )
    if not is_wanted or not (found := find_transients(scene)):
        return None
    return replace(request, flaws=replace(request.flaws, transients=found))


def _refined_estimates(scene: Scene, overview: Level, deblurs: bool) -> tuple[Scene, list[Pilot]]:
    """Solve the windows, measure the frames against them, and repeat until that changes little."""
    if len(scene.used) == 1:
        return scene, _solve_pilots(scene, [])
    drift, pilots = _drift(scene, overview), []
    if drift > _PLAIN_FLOW * overview.pixel:  # pilots without flow would only confirm it, unless shake passes for it
        flowing = replace(scene, motion=estimate_flow(scene, overview))
        if not share_by_softness(others := _solve_pilots(flowing, [])).any():
            scene, pilots = flowing, others
    if not pilots:
        pilots = _solve_pilots(scene, [])
        scene, pilots = estimate_shake(scene, pilots) if deblurs else (scene, pilots)
    for left in range(_ROUNDS - 1, -1, -1):
        before, (motion, photometry) = scene, refine_registration(scene, pilots)
        scene = replace(scene, motion=motion, photometry=photometry)
        if not motion.flow and _needs_flow(before, pilots, drift):
            flowing = replace(scene, motion=estimate_flow(scene, overview))
            others = _solve_pilots(flowing, pilots)
            # Flow that followed the reference's aliasing leaves the frames harder to fit with one picture.
            if before.motion.model == "flow" or deviation(others) < _FLOW_DOUBT * deviation(pilots):
                scene, pilots = flowing, others
                continue
        else:
            photometry = replace(photometry, precisions=estimate_precisions(scene, pilots))
            scene = replace(scene, photometry=photometry, noise=estimate_noise(scene, pilots))
            if not left or _has_settled(before, scene):
                break
        pilots = _solve_pilots(scene, pilots)
    return scene, pilots


def _solve_pilots(scene: Scene, earlier: list[Pilot]) -> list[Pilot]:
    if earlier and scene.blur.varies:
        return [solve_shaken_pilot(scene, each.window, each.margin, each.image) for each in earlier]
    return list(mapped(partial(solve_pilot, scene), scene.selection.windows))


def _drift(scene: Scene, overview: Level) -> float:
    """Local motion between the windows too. Only the overview shows it, which is aliased and takes shake for it."""
    if scene.motion.model not in ("auto", "flow") or scene.blur.varies or len(scene.selection.windows) == 1:
        return 0
    alignment = Alignment(scene.motion.maps, scene.photometry.gains, scene.photometry.offsets)
    return local_motion([against_frame(overview, scene.reference, scene.request.grid)], alignment)


def _needs_flow(scene: Scene, pilots: list[Pilot], drift: float) -> bool:
    """Flow shrinks to nothing where the global motion fits, so leaving it out only saves time."""
    if scene.motion.model != "auto":
        return scene.motion.model == "flow"
    if drift > 2 * _LEAST_FLOW and not scene.blur.varies:
        return True
    comparisons = [pilot.comparison(pilot.burst.weights) for pilot in pilots]
    return local_motion(comparisons, at_rest(scene.motion.maps)) > _LEAST_FLOW


def _has_settled(before: Scene, after: Scene) -> bool:
    gains = np.abs(np.log(after.photometry.gains / before.photometry.gains)).max()
    is_level = bool(after.motion.flow) or gains < np.log(_GAIN_CHANGE)
    noisier = (
        after.noise.sigma / before.noise.sigma * (before.photometry.precisions / after.photometry.precisions) ** 0.5
    )
    return is_level and noisier.max() < _NOISE_CHANGE
