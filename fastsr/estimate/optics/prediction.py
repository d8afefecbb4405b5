"""What the evidence says of the camera: its lens, and whether it blurred before an sRGB curve."""

import math

import numpy as np

from fastsr.estimate.optics.features import Edges
from fastsr.estimate.optics.lens import KINDS, TYPICAL_OPTICS, Lens, lens_of_kind
from fastsr.estimate.optics.regression import regress

# Pairs of tuples are tables to interpolate in. Widths are sigmas, in low-res pixels.
_WELCOME = (0.4, 0.8), (0.08, 0.3)  # width, and the decibels by which a shape is favoured: wide blurs are seldom round
# A wide core may be the scene's own, and rings even if it is not. The fit leans crisp lenses too far toward typical.
_UNDONE = (0, 0.2, 0.26, 0.5, 1, 1.5, 3), (0, 0.17, 0.26, 0.48, 0.92, 1.17, 1.7)
_WIDEST = (32**2, 56**2), (TYPICAL_OPTICS, 3)  # a view of so few pixels cannot vouch for a wider blur
_SHARPENING = 0.2  # undoing more of the camera's own leaves a picture that looks duller than the frames
_LEAST_SLANT = 0.06  # of the variance, that is worth a kernel which is not separable
_SURE = 3  # log odds


def estimate_lens(edges: Edges | None) -> Lens:
    """The lens that loses the fewest decibels on average, short of ringing. Weak evidence gives a typical camera."""
    if edges is None:
        return Lens(TYPICAL_OPTICS**2, TYPICAL_OPTICS**2)
    answers, direction = regress("optics", edges.of_blur())
    lenses = [Lens(*map(float, lens_of_kind(kind, answers, direction))) for kind in range(len(KINDS))]
    width = lenses[0].down ** 0.5
    widest = float(np.interp(edges.windows.size / math.prod(edges.scale), *_WIDEST))
    if width > widest:
        return _restrained(Lens(widest**2, widest**2))
    answers[0] -= np.interp(width, *_WELCOME)
    return _restrained(lenses[answers[: len(KINDS)].argmax()])


def _restrained(lens: Lens) -> Lens:
    width = max((lens.down + lens.across) / 2, 1e-6) ** 0.5
    share = float(np.interp(width, *_UNDONE) / width) ** 2
    slant = lens.slant * (abs(lens.slant) > _LEAST_SLANT * (lens.down + lens.across))
    return Lens(share * lens.down, share * lens.across, share * slant, max(lens.halo, -_SHARPENING), lens.spread)


def blurred_in_linear_light(edges: Edges, zero: float, unit: float) -> bool:
    """Whether the blur came before the curve, if `zero + unit * value` is sRGB from 0 to 1.

    A curve that came after the blur steepens the dark foot of an edge, the more so the higher its contrast. Faint, soft
    or noisy edges leave doubt, and doubt means no: there the correction gains little, and a wrong one loses much.
    """
    return bool(regress("transfer", edges.of_curve(zero, unit))[0][0] > _SURE)
