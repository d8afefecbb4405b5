"""The range of the frames' values, and where the sensor clips, unmoved by one wild pixel or a lamp."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy import ndarray

from fastsr.estimate.pyramid import Level
from fastsr.estimate.quantiles import quantile

_SAMPLES = 4000
_TAIL = 0.002  # share of the values that the contrast leaves out, at each end
_PILE_UP, _LEAST_PILE = 5e-4, 21  # the share and the count of the values at an extreme that show clipping
_NOISE = 5  # median steps between neighbours, within which a value is the background's
_OUTLYING = 16  # times the upper quartile of the other values' distances from the background
_SPARSE = 0.01  # of a typical frame's whole range: the contrast of a few points on an empty background


@dataclass(frozen=True)
class Extremes:
    """Of each strip of each frame, (N, strips): the least and greatest valid values, their counts, and the total."""

    lows: ndarray
    highs: ndarray
    at_low: ndarray
    at_high: ndarray
    sizes: ndarray

    @cached_property
    def typical(self) -> tuple[float, float]:
        """The median, over the frames, of each one's least value and of its greatest."""
        seen = self.sizes.any(1)
        return -quantile(-self.lows[seen].min(1)), quantile(self.highs[seen].max(1))

    def clipping(self) -> tuple[float, float]:
        """Black and white: an extreme of all the frames, or else of a typical one, at which values pile up."""
        enough, (low, high) = max(_PILE_UP * self.sizes.sum(), _LEAST_PILE), self.typical
        blacks = (value for value in (self.lows.min(), low) if self.at_low[self.lows == value].sum() > enough)
        whites = (value for value in (self.highs.max(), high) if self.at_high[self.highs == value].sum() > enough)
        return next(blacks, -np.inf), next(whites, np.inf)


def estimate_range(level: Level, extremes: Extremes) -> tuple[float, tuple[float, float]]:
    """The contrast, and the least and greatest values but for outliers that a typical frame does not hold.

    The scene is what stands out from the background's noise, be it a page, a planet or stars. A value that lies
    many times farther out than most of the scene's is an outlier, and the contrast is the spread of the others.
    """
    values, known = level.values.ravel(), level.weights.ravel()
    step = values.size // _SAMPLES | 1
    picks = step * np.flatnonzero(known[::step] > 0)
    picks = picks if picks.size else np.flatnonzero(known)
    picked = values.take(picks)
    some = np.sort(picked)
    background, (low, high) = float(some[len(some) // 2]), extremes.typical
    distances = np.abs(some - background)
    noise = max(_NOISE * quantile(np.abs(picked - values.take(picks - 1))), _SPARSE**2 * (high - low))
    scene = distances[distances > noise]
    reach = _OUTLYING * (quantile(scene, 0.75) if scene.size else high - low or np.inf)
    inliers = some[distances <= reach]
    tail = int(_TAIL * len(inliers))
    contrast = max(float(inliers[-1 - tail] - inliers[tail]), _SPARSE * (high - low)) or 1.0
    least, most = max(extremes.lows.min(), background - reach), min(extremes.highs.max(), background + reach)
    return contrast, (min(least, low), max(most, high))
