"""Were the frames smeared before an sRGB curve, or after it?

Blurs commute, so a frame with the reference's path equals the reference with that frame's. That holds only in the
values on which the paths acted: the stored ones, or the light. It is tested on local means, which a rough path keeps.
"""

import numpy as np
from numpy import ndarray
from scipy import fft

from fastsr.estimate.optics.blur import srgb_range
from fastsr.estimate.photometry.colour import luma_gain
from fastsr.estimate.shake.deconvolution import Lattice
from fastsr.model.filters import BELL, averaged
from fastsr.model.photometry import Transfer
from fastsr.model.srgb import to_linear, to_srgb
from fastsr.scene.scene import Scene

_HALVINGS = 2  # before the paths are applied, and again after
_SEEN = 0.97  # share of a mean that must be known


def shake_transfer(
    scene: Scene, windows: list[tuple[ndarray, ndarray]], paths: ndarray, shifts: ndarray
) -> Transfer | None:
    """From M windows of registered (N, h, w) luma and where it is known. None if the blur acted on the stored values.

    Frame n's (N, M, k, k) `paths` lie `shifts[n]` off centre.
    """
    asked, srgb = scene.request.transfer, srgb_range(scene)
    if asked != "auto" or srgb is None:
        return srgb if asked == "srgb" else None
    zero, unit = np.float32(srgb.zero), np.float32(srgb.unit / luma_gain(scene))
    pairs = [
        _crossed_means(scene, zero + unit * values, known, paths[:, m], shifts)
        for m, (values, known) in enumerate(windows)
    ]
    stored, light = np.sum([_misfits(np.concatenate(each, -1)) for each in zip(*pairs, strict=True)], 0)
    return srgb if light < stored else None


def _crossed_means(scene: Scene, stored: ndarray, known: ndarray, paths: ndarray, shifts: ndarray) -> list[ndarray]:
    """Per frame, (2, 2, places): in stored values or in light; the frame with the reference's path, or the reverse."""
    means, count, pixel = np.concatenate([stored, to_linear(stored)]), len(stored), 2**_HALVINGS
    for _ in range(_HALVINGS):
        means, known = averaged(means, known, BELL, 2)
    shape = known.shape[1:]
    scale = scene.request.grid.scale[0] * pixel, scene.request.grid.scale[1] * pixel
    responses = Lattice(shape).responses(paths, scale, shifts / pixel)
    known[:, [0, -1]] = known[:, :, [0, -1]] = 0  # the transform wraps around
    spectra, own = fft.rfft2(np.concatenate([means, known])).reshape(3, *responses.shape), [scene.reference]
    crossed = fft.irfft2(np.stack([spectra * responses[own], spectra[:, own] * responses], 1), shape)
    means, known = crossed[:2].reshape(-1, *shape), (crossed[2] > _SEEN).all(0).astype(np.float32)
    for _ in range(_HALVINGS):
        means, known = averaged(means, known, BELL, 2)
    means = means.reshape(2, 2, *known.shape)
    means[1] = to_srgb(means[1])
    return [means[:, :, k, known[k] > 0.5] for k in range(count)]


def _misfits(means: ndarray) -> ndarray:
    """Of one frame, in the stored values and in light. Its exposure is no evidence."""
    exposure, errors = np.linalg.qr(np.vander(means[0, 1].astype(float), 2))[0], means[:, 0] - means[:, 1]
    return np.abs(errors - errors @ exposure @ exposure.T).sum(1)
