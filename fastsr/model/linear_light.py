"""A camera blurs light, and then bends it into sRGB values. The solve stays in those values, where noise is even."""

import numpy as np
from numpy import ndarray

from fastsr.model.burst import Burst, mixed
from fastsr.model.convolution import without_halo
from fastsr.model.operator import Operator
from fastsr.model.photometry import Transfer
from fastsr.model.srgb import to_linear, to_srgb


def as_if_blurred_after_the_curve(burst: Burst, operator: Operator, image: ndarray, transfer: Transfer) -> ndarray:
    """The frames, less what blurring `image` in linear light rather than in stored values adds to them.

    Cameras sharpen after the curve, so a PSF's dark halo blurs no light. It only amplifies what the rest adds.
    """
    optics, psf, (zero, unit) = operator.without_sharpening(), operator.blur.psfs[0], transfer
    forward, gain = optics.forward, 1 if optics is operator else float(without_halo(psf).sum())
    stored = np.clip(zero + unit * mixed(burst.basis.T, image), 0, 1)
    added = to_srgb(forward(to_linear(stored))) - forward(stored)
    return burst.planes - mixed(burst.basis * gain / unit, added)
