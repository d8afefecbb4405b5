"""The survey's last step: the camera's curve and blur, from the pilots."""

from dataclasses import replace

from fastsr.estimate.motion.registration import luma_gain
from fastsr.estimate.optics.camera import blurred_in_linear_light, estimate_psf
from fastsr.estimate.pilot import Pilot
from fastsr.estimate.shake.refine import with_camera
from fastsr.scene.scene import Scene


def with_optics(scene: Scene, pilots: list[Pilot], extremes: tuple[float, float]) -> Scene:
    """`extremes` are the least and greatest scene values."""
    return _with_blur(_with_curve(scene, pilots, *extremes), pilots)


def _with_curve(scene: Scene, pilots: list[Pilot], low: float, high: float) -> Scene:
    """The brightest value stands in for white: the curve is nearly a power, so its scale hardly matters."""
    zero, unit = scene.exposure.zero, scene.exposure.unit
    white = zero + unit * high
    if scene.request.cfa or not -0.05 * white < zero + unit * low < 0.5 * white:
        return scene
    zero, unit = float(zero / white), float(unit / white)
    per_luma = unit / luma_gain(scene)
    fused = [zero + per_luma * pilot.interior for pilot in pilots]
    bent = blurred_in_linear_light(fused, scene.request.grid.scale, scene.noise * per_luma, scene.density)
    return replace(scene, srgb=(zero, unit)) if bent else scene


def _with_blur(scene: Scene, pilots: list[Pilot]) -> Scene:
    given = scene.request.psfs
    if given is not None and scene.kernels is None:
        return replace(scene, psf=given[scene.used[scene.reference]], psfs=[given[k] for k in scene.used])
    if given is not None:
        return scene
    psf = estimate_psf([pilot.interior for pilot in pilots], scene.request.grid.scale, scene.noise, scene.density)
    return with_camera(scene, psf)
