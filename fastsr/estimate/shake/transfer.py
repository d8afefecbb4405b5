"""Were the frames smeared before an sRGB curve, or after it?

A blur keeps the local mean of what it acts on. The gap between the two means, `srgb(mean(linear(y))) - mean(y)`,
is wider in a sharper frame. So across the frames, mean(y) either stays as it is or falls by as much as the gap rises.
"""

import numpy as np
from numpy import ndarray

from fastsr.estimate.motion.registration import luma_gain
from fastsr.estimate.optics.blur import srgb_range
from fastsr.model.filters import BELL, averaged
from fastsr.model.photometry import Transfer
from fastsr.model.srgb import to_linear, to_srgb
from fastsr.scene.scene import Scene

_HALVINGS = 4


def shake_transfer(scene: Scene, windows: list[tuple[ndarray, ndarray]]) -> Transfer | None:
    """From registered (N, h, w) luma and where it is known. None if the blur is to be undone in the stored values."""
    asked, srgb = scene.request.transfer, srgb_range(scene)
    if asked != "auto" or srgb is None:
        return srgb if asked == "srgb" else None
    unit = np.float32(srgb.unit / luma_gain(scene))
    means = [_local_means(np.float32(srgb.zero) + unit * values, known) for values, known in windows]
    return srgb if _keeps_linear_means(*np.concatenate(means, -1).astype(float)) else None


def _local_means(stored: ndarray, known: ndarray) -> ndarray:
    """(2, N, places): of the stored values and of the light, where all frames have them."""
    means = np.concatenate([stored, to_linear(stored)])
    for _ in range(_HALVINGS):
        means, known = averaged(means, known, BELL, 2)
    return means.reshape(2, *known.shape)[..., (known > 0.9).all(0)]


def _keeps_linear_means(plain: ndarray, light: ndarray) -> bool:
    if plain.shape[1] < 3:
        return False
    # Neither the scene nor a frame's exposure is evidence.
    exposure = np.linalg.qr(np.vander(plain.mean(0), 2))[0]
    changes = np.array([plain, to_srgb(light) - plain])
    changes -= changes.mean(1, keepdims=True)
    rises, gaps = changes - changes @ exposure @ exposure.T
    return bool(np.vdot(rises, gaps) < -0.5 * np.vdot(gaps, gaps))
