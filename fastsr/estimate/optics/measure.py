"""The survey's last step: the camera's curve and blur, from the pilots."""

from dataclasses import replace

import numpy as np

from fastsr.estimate.motion.registration import luma_gain
from fastsr.estimate.optics.camera import lens_psf
from fastsr.estimate.optics.evidence import Evidence, gather_evidence
from fastsr.estimate.optics.lens import Lens
from fastsr.estimate.optics.verdict import blurred_in_linear_light, estimate_lens
from fastsr.estimate.pilot import Pilot
from fastsr.estimate.shake.refine import with_camera
from fastsr.scene.scene import Scene

# The fit saw no flow, and with it has answered too crisp a lens at large scales.
_SCALES, _LEAST_UNDER_FLOW = (2.5, 4), (0, 0.26)
_WIDE, _WARINESS = (0.6, 1.1), (1, 3)  # low-res pixels of blur, and the power that the caution is raised to
_MOST_CAUTION = 6
_UNCERTAIN_SHAPE = (0.65, 0.95), (0, 0.005)  # width, and the edge error of an estimate that may miss a hard rim
_DARKEST_HALO = 0.15  # the PSF's negative mass


def with_optics(scene: Scene, pilots: list[Pilot], extremes: tuple[float, float]) -> Scene:
    """`extremes` are the least and greatest scene values."""
    evidence = gather_evidence([each.interior for each in pilots], scene.request.grid.scale, scene.noise, scene.density)
    scene = _wary_of_wide_blur(_with_blur(scene, evidence))
    # Cameras sharpen after the curve. In linear light that would call for less than none, which upsets the solve.
    sharpens = -scene.psf.clip(max=0).sum() > _DARKEST_HALO
    srgb = None if sharpens else stored_range(scene, *extremes)
    if evidence and srgb and blurred_in_linear_light(evidence, srgb[0], srgb[1] / luma_gain(scene)):
        return replace(scene, srgb=srgb)
    return scene


def _with_blur(scene: Scene, evidence: Evidence | None) -> Scene:
    given = scene.request.psfs
    if given is None:
        lens, scale = estimate_lens(evidence), scene.request.grid.scale
        least = float(np.interp(min(scale), _SCALES, _LEAST_UNDER_FLOW)) ** 2 if scene.model == "flow" else 0
        return with_camera(scene, lens_psf(lens if lens.down + lens.across >= 2 * least else Lens(least, least), scale))
    if scene.kernels is not None:
        return scene
    return replace(scene, psf=given[scene.used[scene.reference]], psfs=[given[k] for k in scene.used])


def _wary_of_wide_blur(scene: Scene) -> Scene:
    """Undoing a wide blur amplifies coarse errors, and those of a codec are far stronger than white noise's."""
    if scene.kernels is not None:
        return scene
    width = scene.blur / scene.request.grid.zoom
    caution = float(min(scene.caution ** np.interp(width, _WIDE, _WARINESS), _MOST_CAUTION))
    doubt = 0.0 if scene.request.psfs else float(np.interp(width, *_UNCERTAIN_SHAPE))
    return replace(scene, caution=caution, edge_error=max(scene.edge_error, doubt))


def stored_range(scene: Scene, low: float, high: float) -> tuple[float, float] | None:
    """The zero and unit that take scene values to sRGB's 0 to 1, unless the frames cannot be sRGB.

    The brightest value stands in for white: the curve is nearly a power, so its scale hardly matters.
    """
    zero, unit = scene.exposure.zero, scene.exposure.unit
    white = zero + unit * high
    if scene.request.cfa or not -0.05 * white < zero + unit * low < 0.5 * white:
        return None
    return float(zero / white), float(unit / white)
