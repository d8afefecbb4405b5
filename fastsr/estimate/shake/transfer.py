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


def shake_transfer(scene: Scene, values: ndarray, known: ndarray) -> Transfer | None:
    """From (N, M, h, w) registered windows of luma. None if the blur is to be undone in the stored values."""
    asked, srgb = scene.request.transfer, srgb_range(scene)
    if asked != "auto" or srgb is None:
        return srgb if asked == "srgb" else None
    return srgb if _keeps_linear_means(srgb.zero + srgb.unit / luma_gain(scene) * values, known) else None


def _keeps_linear_means(stored: ndarray, known: ndarray) -> bool:
    means = np.concatenate([stored, to_linear(stored)]).reshape(-1, *stored.shape[2:])
    shares = np.concatenate([known, known]).reshape(means.shape)
    for _ in range(_HALVINGS):
        means, shares = averaged(means, shares, BELL, 2)
    whole = (shares.reshape(2 * len(stored), -1) > 0.9).all(0)
    plain, light = means.reshape(2, len(stored), -1)[..., whole].astype(float)
    if whole.sum() < 3:
        return False
    # Neither the scene nor a frame's exposure is evidence.
    exposure = np.linalg.qr(np.vander(plain.mean(0), 2))[0]
    changes = np.array([plain, to_srgb(light) - plain])
    changes -= changes.mean(1, keepdims=True)
    rises, gaps = changes - changes @ exposure @ exposure.T
    return bool(np.vdot(rises, gaps) < -0.5 * np.vdot(gaps, gaps))
