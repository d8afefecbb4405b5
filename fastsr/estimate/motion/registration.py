"""Each frame's motion and exposure against the reference frame, from coarse to fine."""

from dataclasses import replace

import numpy as np

from fastsr.estimate.motion.alignment import Alignment, against_frame, at_rest, refined
from fastsr.estimate.motion.flow import dense_flow, local_motion_share, luma_level
from fastsr.estimate.motion.selection import Selection
from fastsr.model.geometry import Grid, shifting
from fastsr.scene.scene import Flow, Scene

_LOCAL_MOTION = 0.008  # share of the blocks that must move on their own to be worth dense flow


def registered(scene: Scene, selection: Selection, windows: list[Grid]) -> Scene:
    """On the overview's levels, then on the windows' own pixels; with dense flow where one homography is too poor."""
    if len(scene.used) == 1 or not selection.has_features:
        still = replace(scene, model="translation", maps=shifting(np.zeros((len(scene.used), 2))))
        return scene if scene.model == "given" else still
    view, model, reference, alignment = scene.request.grid, fitted_model(scene), scene.reference, selection.alignment
    if model == "given":
        alignment = alignment.anchored(reference)
    for level in selection.levels[-2::-1] or selection.levels:
        comparison = against_frame(level, reference, view)
        alignment = refined([comparison], alignment, view, model, rounds=6)
    if model == "given":
        return realigned(scene, replace(alignment, maps=scene.maps))
    # Seeing reshapes each star from frame to frame, which passes for local motion.
    enough = _LOCAL_MOTION * (1 if scene.sky is None else 4)
    scene, overview = realigned(scene, alignment), selection.levels[0]
    moves_locally = scene.model == "auto" and local_motion_share([comparison], alignment) > enough

    if overview.pixel > 2 and not moves_locally and scene.model != "flow":
        pyramids = [luma_level(scene.cut(window)).pyramid(16 if overview.pixel > 8 else 64) for window in windows]
        closer = at_rest(scene.maps)
        for levels in list(zip(*pyramids, strict=False))[::-1]:
            comparisons = [against_frame(level, reference) for level in levels]
            closer = refined(comparisons, closer, view, model, rounds=4)
        moves_locally = scene.model == "auto" and local_motion_share(comparisons, closer) > 4 * enough
        scene = scene if moves_locally else realigned(scene, closer, luma_gain(scene))
    if not moves_locally and scene.model != "flow":
        return scene

    flow = dense_flow(overview, reference, alignment, scene.noise / overview.pixel) * np.float32(overview.pixel)
    top, left = overview.to_frame[0, :2, 2] + 0.5 - overview.pixel / 2
    return replace(scene, model="flow", flow=Flow(flow, Grid((top, left), (1 / overview.pixel,) * 2, overview.shape)))


def fitted_model(scene: Scene) -> str:
    """The model whose parameters are free while the scene is surveyed."""
    if scene.flow:
        return "given"
    return "homography" if scene.model in ("auto", "flow") else scene.model


def realigned(scene: Scene, alignment: Alignment, luma: float = 1) -> Scene:
    """With an alignment that was fitted to the scene's corrected frames, in a plane of `luma` times their mean."""
    alignment, old = alignment.anchored(scene.reference, move=scene.model != "given"), scene.exposure
    gains, offsets = old.gains * alignment.gains, old.offsets + old.gains * alignment.offsets / luma
    return replace(
        scene, maps=alignment.maps, exposure=replace(old, gains=gains, offsets=offsets, trust=np.minimum(gains**2, 1))
    )


def luma_gain(scene: Scene) -> float:
    """Of a burst's first plane, over the mean of its channels."""
    return 1 if scene.request.cfa else float(scene.basis[0].sum())
