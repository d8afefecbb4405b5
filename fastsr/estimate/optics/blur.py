"""The camera's blur and transfer curve, from the edges of the pilots."""

from dataclasses import replace

import numpy as np
from numpy import ndarray

from fastsr.estimate.motion.registration import luma_gain
from fastsr.estimate.optics.camera import lens_psf
from fastsr.estimate.optics.features import Edges, Fusion, find_edges
from fastsr.estimate.optics.lens import KINDS, TYPICAL_OPTICS, Lens, lens_of_kind
from fastsr.estimate.optics.network import predict
from fastsr.estimate.optics.zeros import find_smear, may_have_zeros
from fastsr.estimate.pilot import Pilot
from fastsr.estimate.ranks import quantile
from fastsr.model.photometry import Transfer
from fastsr.scene.scene import Scene

# Priors that the networks lack. Jitter is the mark of a camera that finishes its pictures: such a camera sharpens, and
# bends its values after the blur, though its processing hides that from the edges.
_FINISHED, _UNFINISHED_COST = 0.03, 1.0  # jitter; and the decibels that a dark halo must gain without any
_CURVE_ODDS, _MOST_JITTER = 57, 0.125  # log odds for each pixel of jitter, up to so much
_SCALES, _LEAST_UNDER_FLOW = (2.5, 4), (0, 0.28)  # sigmas: at large scales, flow sharpens the pilots' edges
_DARK_GROUND = 0.12  # of the range: a median under this is a sky, whose lights are seldom sharpened or sRGB
_WIDENING = 1.04  # of a round lens's variance, which the network puts too low
_RESIDUALS = 4000  # of each pilot, that are looked at
_MEDIAN_SQUARE = 0.455  # of a standard normal variable


def estimate_optics(scene: Scene, pilots: list[Pilot], finds_transfer: bool) -> Scene:
    """With the PSF and the transfer curve, where the caller did not give them."""
    request, scale = scene.request, scene.request.grid.scale
    luma = luma_range(scene) if finds_transfer and request.transfer != "linear" else None
    is_curved = luma is not None and request.transfer == "srgb"
    least = float(np.interp(min(scale), _SCALES, _LEAST_UNDER_FLOW)) * scene.motion.estimates_flow
    is_wanted = request.psfs is None or (luma and not is_curved)
    edges = find_edges(fusion_of(scene, pilots)) if pilots and is_wanted else None
    psf = scene.psf if request.psfs else lens_psf(estimate_lens(edges, scene.noise.jitter, least), scale)
    smear = find_smear(edges, luma) if edges and may_have_zeros(psf, scale) else None
    if request.psfs is None:
        psf = smear.psf(scale) if smear else psf
        scene = replace(scene, blur=replace(scene.blur, psfs=(psf,) * len(scene.used)))
    if edges and luma and not is_curved and not _is_sky(edges):
        is_curved = smear.in_linear_light if smear else blurred_in_linear_light(edges, luma, scene.noise.jitter)
    return replace(scene, transfer=srgb_range(scene)) if is_curved else scene


def fusion_of(scene: Scene, pilots: list[Pilot]) -> Fusion:
    """From the pilots alone, so that the networks need no refit when the noise model changes."""
    squares = np.concatenate([_squared_residuals(each) for each in pilots])
    noise, misfit = (quantile(squares) / _MEDIAN_SQUARE, float(squares.mean())) if squares.size else (0.0, 0.0)
    windows, weight = [each.interior for each in pilots], float(pilots[0].prior.factors[0])
    coherence = float(abs(np.exp(2j * np.pi * scene.motion.maps[:, :2, 2]).mean(0)).mean())
    scale, has_flow = scene.request.grid.scale, scene.motion.estimates_flow
    return Fusion(windows, scale, scene.density, noise**0.5, misfit**0.5, weight, coherence, has_flow)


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
    cost = np.inf if _is_sky(edges) else _UNFINISHED_COST * max(1 - (jitter / _FINISHED) ** 2, 0)
    costs = [cost if lens.halo < 0 else 0 for lens in lenses]
    lens = lenses[(outputs[: len(KINDS)] - costs).argmax()]
    lens = lens if lens.halo else lens._replace(down=lens.down * _WIDENING, across=lens.across * _WIDENING)
    return lens if lens.down + lens.across >= 2 * least**2 else Lens(least**2, least**2)


def _is_sky(edges: Edges) -> bool:
    return bool(quantile(edges.windows[:, ::4, ::4]) - edges.windows.min() < _DARK_GROUND * np.ptp(edges.windows))


def blurred_in_linear_light(edges: Edges, luma: Transfer, jitter: float = 0) -> bool:
    """A curve that came after the blur steepens the dark foot of an edge, the more so the higher its contrast."""
    return bool(predict("transfer", edges.of_curve(*luma))[0][0] + _CURVE_ODDS * min(jitter, _MOST_JITTER) > 0)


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
