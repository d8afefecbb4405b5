"""Frames that are taken at the caller's word, since their motion, blur and noise are all given."""

from dataclasses import replace

import numpy as np

from fastsr.errors import InputError
from fastsr.estimate.flaws.misregistration import channel_offsets
from fastsr.estimate.noise.residuals import is_noise
from fastsr.estimate.optics.blur import estimate_optics, srgb_range
from fastsr.estimate.overview import read_overview
from fastsr.estimate.pilot import solve_trusting_pilot
from fastsr.estimate.windows import is_its_own_sample
from fastsr.methods.auto import Auto
from fastsr.methods.problem import Method, Problem
from fastsr.model.geometry import Grid, Warp
from fastsr.model.motion import Motion
from fastsr.model.photometry import Colour, Sensor
from fastsr.optim.reconstruct import Reconstruction
from fastsr.pipeline.estimation import plain_scene, with_colour_and_noise
from fastsr.pipeline.tiles.job import Job
from fastsr.pipeline.tiles.tiling import Tiling
from fastsr.pipeline.tiles.workers import kernels_for
from fastsr.scene.request import Request, anchor
from fastsr.scene.scene import Scene, Selection


def solved_as_stated(request: Request, method: Method, dtype: np.dtype) -> tuple[Job, Reconstruction] | None:
    """A job and its only tile, if that leaves only the stated noise: there is then nothing more to estimate.

    It is tried on small views alone, where little is lost if it fails. Offset channels would leave no residual.
    """
    is_stated = isinstance(request.motion, Warp) and request.psfs and request.noise and request.best is None
    if not (is_stated and isinstance(method, Auto) and is_its_own_sample(request)):
        return None
    if len(tiling := Tiling(request)) > 1 or channel_offsets(request) is not None:
        return None
    with kernels_for(request):
        try:
            scene = _with_range(stated_scene(request), request)
        except InputError:  # another reference may do
            return None
        problem = _trusting_problem(scene, tiling.tiles(scene)[0].solved_grid(scene))
        fit = method.solve(replace(problem, assembled=problem.data_term()))
        return (Job(problem.scene, method, dtype), fit) if is_noise(fit, problem.scene.noise.sigma) else None


def _trusting_problem(scene: Scene, grid: Grid) -> Problem:
    """With the colours and the transfer curve, from one reading of the frames."""
    burst = scene.read(grid)
    scene = with_colour_and_noise(scene, [burst.only([scene.reference])])
    burst = burst.in_basis(scene.colour.basis)
    # A transfer curve leaves no residual, and the solve's prior smooths away its marks on the edges.
    may_be_curved = scene.request.transfer == "auto" and srgb_range(scene) is not None
    pilots = [solve_trusting_pilot(scene, grid, burst)] if may_be_curved else []
    return Problem(estimate_optics(scene, pilots, finds_transfer=True), grid, burst)


def stated_scene(request: Request) -> Scene:
    """Of a request that gives the motion and the blur, without a look at its pixels."""
    assert isinstance(request.motion, Warp)
    count = len(request.frames)
    used = np.array([k for k in range(count) if k not in request.dropped], int)
    if not used.size or request.reference in request.dropped:
        raise InputError("motion: that of the reference is NaN; give it, or choose another reference")
    reference = int(np.abs(used - anchor(count, request.reference, request.motion)).argmin())
    selection = Selection(used, reference, request.dropped, (request.grid,))
    return plain_scene(request, selection, Sensor(), Motion.given(request.motion[used]))


def with_frames(stated: Scene, request: Request) -> Scene:
    """A stated scene for other frames, of which only the reference's range and colours are measured."""
    return estimate_optics(with_colour_and_noise(_with_range(stated, request)), [], finds_transfer=True)


def _with_range(stated: Scene, request: Request) -> Scene:
    sensor = read_overview(request, stated.used[[stated.reference]])[0]
    return replace(stated, request=request, sensor=sensor, colour=Colour.plain(request.channels))
