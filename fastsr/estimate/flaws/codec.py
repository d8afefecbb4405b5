"""Signs that the frames went through a video codec, whose errors they then share."""

import numpy as np
from numpy import ndarray

_CHANCE = 1.5  # the variance of the log of the fine detail, times the pixels that it is measured on


def unevenness(frames: ndarray, gains: ndarray | float = 1) -> float:
    """The rms by which the fine detail varies from frame to frame beyond chance: a codec keeps more in some."""
    roots = np.sqrt(np.abs(np.diff(frames[:, :-2:3] - 2 * frames[:, 1:-1:3] + frames[:, 2::3], 2)))
    if len(frames) < 3 or not roots.size:
        return 0
    details = np.log(roots.mean((1, 2)) ** 2 / gains + 1e-9)
    return max(float(np.mean(np.diff(details, 2) ** 2)) / 6 - _CHANCE / roots[0].size, 0) ** 0.5


def copied_share(frames: ndarray) -> float:
    """Of the contrast in runs of four pixels, that which the next frame repeats exactly."""
    runs = [frames[:, ::3, n : frames.shape[2] - 3 + n : 4] for n in range(4)]
    contrasts = np.abs(runs[0][1:] - runs[3][1:])
    copied = np.logical_and.reduce([each[1:] == each[:-1] for each in runs])
    return float((contrasts * copied).sum() / (contrasts.sum() + 1e-20))
