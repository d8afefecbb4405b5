"""The camera's blur and transfer curve, from the edges of the pilots."""

from dataclasses import replace

import numpy as np
from numpy import ndarray

from fastsr.estimate.optics.camera import lens_psf
from fastsr.estimate.optics.features import EDGES, Edges, Fusion, find_edges
from fastsr.estimate.optics.lens import KINDS, TYPICAL_OPTICS, Lens, lens_of_kind
from fastsr.estimate.optics.network import predict
from fastsr.estimate.optics.oversampling import bin_frames
from fastsr.estimate.optics.zeros import find_smear, length_of
from fastsr.estimate.photometry.colour import luma_gain
from fastsr.estimate.pilot import Pilot
from fastsr.estimate.quantiles import quantile
from fastsr.model.photometry import Transfer
from fastsr.scene.scene import Scene

_RESIDUALS = 4000  # of each pilot, that are looked at
_MEDIAN_SQUARE = 0.455  # of a standard normal variable
# Priors that the blur network lacks. Jitter is the mark of a camera that finishes its pictures, and so sharpens them.
_FINISHED, _UNFINISHED_COST = 0.03, 1.0  # jitter; and the decibels that a dark halo must gain without any
_DARK_GROUND = 0.14  # under which the picture is a sky, whose lights are seldom sharpened
_WIDENING = 1.04  # of a round lens's variance, which the network puts too low
_SCALES, _LEAST_UNDER_FLOW = (2.5, 4), (0, 0.28)  # sigmas: at large scales, real flow sharpens the pilots' edges
_SHARPENED = 0.1  # jitter, from which it is the camera that does
_GENTLE = 8  # pixels of `Edges.run`, from which the frames may be oversampled


def estimate_optics(scene: Scene, pilots: list[Pilot], finds_transfer: bool) -> Scene:
    """With the PSF and the transfer curve, where the caller did not give them."""
    request, scale = scene.request, scene.request.grid.scale
    luma = luma_range(scene) if finds_transfer and request.transfer != "linear" else None
    is_curved = luma is not None and request.transfer == "srgb"
    may_be_wide = request.psfs is None or scene.is_oversampled
    is_wanted = may_be_wide or (luma and not is_curved)
    edges = find_edges(fusion_of(scene, pilots)) if pilots and is_wanted else None
    is_masked = scene.motion.estimates_flow and scene.noise.jitter < _SHARPENED
    least = float(np.interp(min(scale), _SCALES, _LEAST_UNDER_FLOW)) * is_masked
    psf = scene.psf if request.psfs else lens_psf(estimate_lens(edges, scene.noise.jitter, least), scale)
    smear = find_smear(edges, luma, length_of(psf, scale)) if edges else None
    if smear:
        psf = smear.psf(scale)
    elif (
        edges
        and may_be_wide
        and edges.run > _GENTLE
        and (binned := bin_frames(scene, pilots[edges.owners[EDGES // 2]].window))
    ):
        edges, scene = find_edges(binned.fusion), binned.with_noise(scene)
        psf = lens_psf(estimate_lens(edges).enlarged(binned.factor), scale)
    if request.psfs is None:
        scene = replace(scene, blur=replace(scene.blur, psfs=(psf,) * len(scene.used)))
    if edges and luma and not is_curved:
        is_curved = smear.in_linear_light if smear else blurred_in_linear_light(edges, luma)
    return replace(scene, transfer=srgb_range(scene)) if is_curved else scene


def fusion_of(scene: Scene, pilots: list[Pilot]) -> Fusion:
    squares = np.concatenate([_squared_residuals(each) for each in pilots])
    noise, misfit = (quantile(squares) / _MEDIAN_SQUARE, float(squares.mean())) if squares.size else (0.0, 0.0)
    windows, weight = [each.interior for each in pilots], float(pilots[0].prior.factors[0])
    coherence = float(abs(np.exp(2j * np.pi * scene.motion.maps[:, :2, 2]).mean(0)).mean())
    camera = scene.motion.estimates_flow, scene.noise.jitter, bool(scene.request.cfa)
    return Fusion(windows, scene.request.grid.scale, scene.density, noise**0.5, misfit**0.5, weight, coherence, *camera)


def _squared_residuals(pilot: Pilot) -> ndarray:
    """Of some of the samples that the pilot used."""
    some = slice(None, None, pilot.data.weights.size // _RESIDUALS | 1)
    values, predicted = pilot.burst.planes.ravel()[some], pilot.predicted.ravel()[some]
    weights = pilot.data.weights.ravel()[some]
    return (weights * (values - predicted) ** 2)[(weights > 0) & (predicted != 0)]


def estimate_lens(edges: Edges | None, jitter: float = 0, least: float = 0) -> Lens:
    """The lens that loses the fewest decibels on average, short of ringing. Without edges, a typical one.

    Its sigma is at `least` so much.
    """
    if edges is None:
        return Lens(TYPICAL_OPTICS**2, TYPICAL_OPTICS**2)
    outputs, direction = predict("optics", edges.of_blur())
    lenses = [Lens(*map(float, lens_of_kind(kind, outputs, direction))) for kind in range(len(KINDS))]
    is_sky = edges.condition("ground") < _DARK_GROUND
    cost = np.inf if is_sky else _UNFINISHED_COST * max(1 - (jitter / _FINISHED) ** 2, 0)
    costs = [cost if lens.halo < 0 else 0 for lens in lenses]
    lens = lenses[(outputs[: len(KINDS)] - costs).argmax()]
    lens = lens if lens.halo else lens._replace(down=lens.down * _WIDENING, across=lens.across * _WIDENING)
    return lens if lens.down + lens.across >= 2 * least**2 else Lens(least**2, least**2)


def blurred_in_linear_light(edges: Edges, luma: Transfer) -> bool:
    """A curve that came after the blur steepens the dark foot of an edge, the more so the higher its contrast."""
    return bool(predict("transfer", edges.of_curve(*luma))[0][0] > 0)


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


def luma_range(scene: Scene) -> Transfer | None:
    """`srgb_range` for the pilots' plane."""
    srgb = srgb_range(scene)
    return srgb and Transfer(srgb.zero, srgb.unit / luma_gain(scene))
