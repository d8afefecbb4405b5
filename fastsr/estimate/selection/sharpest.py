"""Lucky imaging: only the sharpest frames are used."""

from dataclasses import replace
from functools import partial

import numpy as np

from fastsr.estimate.probing import probed_window, read_stored
from fastsr.model.filters import TENT, averaged, squared_slopes
from fastsr.scene.request import Request
from fastsr.threads import mapped

_MOST = (2160, 4096)  # pixels that are looked at


def with_sharpest(request: Request) -> Request:
    """With all but the `best` frames dropped. A frame's merit is its squared slope over its variance.

    A variance below the burst's median counts as that, or a frame of mere noise would win.
    """
    frames = [k for k in range(len(request.frames)) if k not in request.dropped]
    if request.best is None or request.best >= len(frames):
        return request
    slopes, variances = np.transpose([*mapped(partial(_moments, request), frames, threaded=True)])
    merits = slopes / np.maximum(variances, np.median(variances) or 1)
    merits[np.array(frames) == request.reference] = np.inf
    others = [frames[n] for n in np.argsort(-merits, kind="stable")[request.best :]]
    dropped = request.dropped | dict.fromkeys(others, f"not among the {request.best} sharpest")
    return replace(request, dropped=dict(sorted(dropped.items())))


def _moments(request: Request, k: int) -> tuple[float, float]:
    """The mean squared slope and the variance, once smoothing has removed most noise and a mosaic's pattern."""
    luma = read_stored(request, [k], *probed_window(request, _MOST)).mean(3)
    if not (known := np.isfinite(luma)).any():
        return 0, 0
    luma = np.where(known, luma - luma[known].mean(), 0)
    unit = float(np.abs(luma).max()) or 1.0
    values, weights = averaged((luma / unit).astype(np.float32), known.astype(np.float32), TENT)
    known = weights > 0
    return unit**2 * float(squared_slopes(values[None], known)[known].mean()), unit**2 * float(values[known].var())
