"""The camera's blur and transfer curve, from the edges of the pilots."""

import numpy as np
from numpy import ndarray

from fastsr.estimate.motion.registration import luma_gain
from fastsr.estimate.optics.camera import lens_psf
from fastsr.estimate.optics.features import Edges, find_edges
from fastsr.estimate.optics.lens import Lens
from fastsr.estimate.optics.prediction import blurred_in_linear_light, estimate_lens
from fastsr.estimate.pilot import Pilot
from fastsr.model.photometry import Transfer
from fastsr.scene.scene import Scene

# The fit saw no flow, and with it has answered too crisp a lens at large scales.
_SCALES, _LEAST_UNDER_FLOW = (2.5, 4), (0, 0.26)
_DARKEST_HALO = 0.15  # the PSF's negative mass


def pilot_edges(scene: Scene, pilots: list[Pilot]) -> Edges | None:
    return find_edges([each.interior for each in pilots], scene.request.grid.scale, scene.noise.sigma, scene.density)


def estimate_psf(scene: Scene, edges: Edges | None) -> ndarray:
    lens, scale = estimate_lens(edges), scene.request.grid.scale
    least = float(np.interp(min(scale), _SCALES, _LEAST_UNDER_FLOW)) ** 2 if scene.motion.model == "flow" else 0
    return lens_psf(lens if lens.down + lens.across >= 2 * least else Lens(least, least), scale)


def estimate_transfer(scene: Scene, edges: Edges | None) -> Transfer | None:
    """None if the blur is to be undone in the stored values."""
    asked, srgb = scene.request.transfer, srgb_range(scene)
    if asked != "auto" or srgb is None:
        return srgb if asked == "srgb" else None
    # Cameras sharpen after the curve. In linear light that would call for less than none, which upsets the solve.
    sharpens = -scene.psf.clip(max=0).sum() > _DARKEST_HALO
    return (
        srgb
        if edges and not sharpens and blurred_in_linear_light(edges, srgb.zero, srgb.unit / luma_gain(scene))
        else None
    )


def srgb_range(scene: Scene) -> Transfer | None:
    """The zero and unit that take scene values to sRGB's 0 to 1, unless the frames cannot be sRGB.

    The brightest value stands in for white: the curve is nearly a power, so its scale hardly matters.
    """
    sensor = scene.sensor
    darkest, white = sensor.zero + sensor.unit * np.array(sensor.extremes)
    plausible = not scene.request.cfa and -0.05 * white < darkest < 0.5 * white
    if white <= 0 or not (plausible or scene.request.transfer == "srgb"):
        return None
    return Transfer(float(sensor.zero / white), float(sensor.unit / white))
