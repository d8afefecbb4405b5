"""A camera blurs light, and then bends it into sRGB values. The solve stays in those values, where noise is even."""

from dataclasses import replace

import numpy as np
from numpy import ndarray

from fastsr.model.burst import Burst, mixed
from fastsr.model.operator import Operator
from fastsr.model.photometry import Transfer
from fastsr.model.srgb import to_linear, to_srgb


def as_if_blurred_after_the_curve(burst: Burst, operator: Operator, image: ndarray, transfer: Transfer) -> ndarray:
    """The frames, less what blurring `image` in linear light rather than in stored values adds to them.

    Cameras sharpen after the curve, so a PSF's dark halo blurs no light. It only amplifies what the rest adds.
    """
    blur, gain = operator.blur, 1.0
    if (psf := blur.psfs[0]).min() < 0 and all(each is psf for each in blur.psfs):
        core = psf * np.outer(psf.sum(1) > 0, psf.sum(0) > 0)  # which stays separable
        gain = float(core.sum())
        optics = replace(blur, psfs=(core / gain,) * operator.count)
        operator = Operator(burst.warp, burst.frame_shape, operator.grid, optics)
    forward, (zero, unit) = operator.forward, transfer
    stored = np.clip(zero + unit * mixed(burst.basis.T, image), 0, 1)
    added = to_srgb(forward(to_linear(stored))) - forward(stored)
    return burst.planes - mixed(burst.basis * gain / unit, added)
