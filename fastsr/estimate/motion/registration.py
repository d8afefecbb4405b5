"""Each frame's motion and exposure against the reference frame, from coarse to fine."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy import ndarray

from fastsr.estimate.motion.alignment import Alignment, Comparison, Fit, against_frame, at_rest, refined
from fastsr.estimate.motion.flow import luma_level
from fastsr.estimate.photometry.colour import luma_gain
from fastsr.estimate.pilot import Pilot
from fastsr.estimate.pyramid import Level
from fastsr.estimate.quantiles import quantile
from fastsr.model.filters import resample
from fastsr.model.geometry import shifting
from fastsr.model.motion import Motion
from fastsr.model.photometry import Photometry
from fastsr.scene.scene import Scene

_ROUGH = 0.15  # the most by which a gain from the coarse levels errs


@dataclass(frozen=True)
class Match:
    """Roughly where the frames that are used lie."""

    motion: Motion
    alignment: Alignment  # with the motion's maps, and rough gains and offsets
    overview: Level
    comparisons: Iterable[Comparison]  # ever finer, on which the alignment is still to be refined
    has_features: bool  # false if there is nothing to register on
    merits: ndarray  # the slope energy that each frame shares with the reference, over the reference's own


def register(scene: Scene, match: Match) -> tuple[Motion, Photometry]:
    """One homography, gain and offset for each frame: on the overview's levels, then on the windows' own pixels."""
    if len(scene.used) == 1 or not match.has_features:
        still = Motion("translation", shifting(np.zeros((len(scene.used), 2))))
        return scene.motion if scene.motion.model == "given" else still, composed(scene, match.alignment)[1]
    view, model, reference, alignment = scene.request.grid, fitted_model(scene), scene.reference, match.alignment
    for comparison in match.comparisons:
        if flow := scene.motion.flow:
            level = comparison.level
            moved = resample(flow.values, flow.grid.matrix @ level.to_frame, level.shape) / np.float32(level.pixel)
            comparison = replace(comparison, flow=moved)
        alignment = refined([comparison], alignment, view, model, rounds=6)
    motion, photometry = composed(scene, alignment)
    if model == "given" or (pixel := match.overview.pixel) <= 2:
        return motion, photometry

    scene, closer = replace(scene, motion=motion, photometry=photometry), at_rest(motion.maps)
    pyramids = [luma_level(scene.read(window)).pyramid(16 if pixel > 8 else 64) for window in scene.selection.windows]
    for levels in list(zip(*pyramids, strict=False))[::-1]:
        closer = refined([against_frame(level, reference) for level in levels], closer, view, model, rounds=4)
    return composed(scene, closer, luma_gain(scene))


def refine_registration(scene: Scene, pilots: Sequence[Pilot]) -> tuple[Motion, Photometry]:
    """One Gauss-Newton step against the pilots, which are free of aliasing, in the simplest model that fits."""
    if not scene.selection.has_features:
        return scene.motion, scene.photometry
    fit = Fit([pilot.comparison() for pilot in pilots], at_rest(scene.motion.maps), scene.request.grid)
    if scene.motion.model == "auto":
        scene = replace(scene, motion=replace(scene.motion, model=fit.simplest_model()))
    motion, photometry = composed(scene, fit.updated(fitted_model(scene))[0], luma_gain(scene))
    usual = quantile(pilots[0].interior[::4, ::4]) / luma_gain(scene)
    return motion, _steadied(photometry, fit, scene.reference, usual)


def _steadied(photometry: Photometry, fit: Fit, reference: int, usual: float) -> Photometry:
    """Each gain falls back to the median one where it differs by less than its own error, as on one faint star.

    Else the reference's error would scale the whole picture. The signal of the `usual` scene value stays.
    """
    logs = np.log(photometry.gains)
    logs -= quantile(logs)
    variances = np.minimum(fit.variance * np.linalg.inv(fit.hessian)[:, 8, 8], _ROUGH**2)
    logs *= logs**4 / (logs**4 + variances**2 + 1e-30)
    gains = np.exp(logs - logs[reference])
    return replace(photometry, gains=gains, offsets=photometry.offsets + (photometry.gains - gains) * usual)


def fitted_model(scene: Scene) -> str:
    """The model whose parameters are free."""
    if scene.motion.flow or scene.blur.is_regional:  # either takes up what the maps leave
        return "given"
    return "homography" if scene.motion.model in ("auto", "flow") else scene.motion.model


def composed(scene: Scene, alignment: Alignment, luma: float = 1) -> tuple[Motion, Photometry]:
    """The scene's, after an alignment of its corrected frames in a plane of `luma` times their mean."""
    alignment, old = alignment.anchored(scene.reference), scene.photometry
    photometry = replace(
        old, gains=old.gains * alignment.gains, offsets=old.offsets + old.gains * alignment.offsets / luma
    )
    return scene.motion if scene.motion.model == "given" else replace(scene.motion, maps=alignment.maps), photometry
