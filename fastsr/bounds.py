"""How well one frequency of an image, or of its shake kernel, can be known at best."""

from typing import Any

import numpy as np
from numpy import ndarray
from numpy.typing import ArrayLike

from fastsr.errors import InputError
from fastsr.scene import checks


def cramer_rao_bound(frequency: ArrayLike, known: ArrayLike = 1, *, noise: float, sigma: float = 0) -> ndarray:
    """The least variance of an unbiased estimate of one complex amplitude: Eqs. 35 and 36 of Ma et al., 2015.

    At each frequency the camera records `F * exp(-(frequency * sigma)² / 2) * A` plus noise, where A is the image's
    amplitude and F is the shake kernel's. Given F, this bounds the estimate of A; given A, that of F. Both bounds are
    `2 * noise² * exp((frequency * sigma)²) / |known|²`, which is infinite where `known` is zero.

    Args:
        frequency: In radians per high-res pixel.
        known: The factor that is known, F or A. It may be complex, and broadcasts against `frequency`.
        noise: The standard deviation of the real part of a recorded amplitude, and of its imaginary part. For the
            unscaled DFT of n pixels with white noise s, that is `s * sqrt(n / 2)`.
        sigma: Of the camera's Gaussian blur, in high-res pixels.
    """
    frequencies = checks.numbers("frequency", frequency, "radians per high-res pixel")
    sizes = checks.numbers("known", _magnitude(known), "real or complex amplitudes")
    variance, width = checks.amount("noise", noise) ** 2, checks.amount("sigma", sigma)
    try:
        frequencies, sizes = np.broadcast_arrays(frequencies, sizes)
    except ValueError:
        raise InputError(
            f"known: got shape {sizes.shape}; give one that fits frequency's {frequencies.shape}"
        ) from None
    with np.errstate(all="ignore"):
        return np.where(sizes == 0, np.inf, 2 * variance * np.exp((frequencies * width) ** 2) / sizes**2)


def _magnitude(value: Any) -> Any:
    return np.abs(value) if np.iscomplexobj(value) else value
