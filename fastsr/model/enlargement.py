"""The reference frame by itself, interpolated: what a result must be no worse than."""

import numpy as np
from numpy import ndarray

from fastsr.model.burst import Burst, mixed
from fastsr.model.convolution import smooth
from fastsr.model.filters import TENT, resample
from fastsr.model.geometry import Grid
from fastsr.model.sampler import Sampler

_UNSPLINE = np.array([-0.25, 1.5, -0.25])  # undoes scattering and then sampling
_CRISPING = np.array([1, -4, 22, -4, 1]) / 16  # and the rest of it, which would only raise the aliasing in a view
_MARGIN = 3  # low-res pixels
_BRIGHTER = 0.1  # of the contrast


class Enlargement:
    """It covers `grid`, and is NaN where the reference says nothing."""

    def __init__(self, burst: Burst, grid: Grid) -> None:
        self._burst, self._grid, own = burst, grid, burst.only([burst.reference])
        rows, cols = np.ceil(grid.corners[3] - grid.corners[0]).astype(int) + 2 * _MARGIN
        top, left = np.floor(grid.origin) - _MARGIN
        self._view = view = Grid((top, left), (1, 1), (int(rows), int(cols)))
        self._own = Sampler(view.matrix @ own.warp.maps, own.warp.flow, burst.frame_shape, view.shape, 0.5)
        known = (own.weights > 0).astype(np.float32)
        masks = [known] if burst.mosaic is None else [known * sites for sites in burst.mosaic]
        sums, counts = (
            np.concatenate([self._own.adjoint(values, mask) for mask in masks]) for values in (own.planes, known[None])
        )
        if burst.mosaic is not None:
            sums, counts = smooth(sums, TENT), smooth(counts, TENT)
        means = sums / np.where(counts > 0.5 / len(masks), counts, np.float32(np.nan))
        means[:, [0, 1, -2, -1]] = means[:, :, [0, 1, -2, -1]] = np.nan
        self._spline = smooth(means, _UNSPLINE)

    def image(self) -> ndarray:
        """(C, H, W) planes on the grid."""
        to_view = self._view.matrix @ np.linalg.inv(self._grid.matrix)
        image = resample(smooth(self._spline, _CRISPING)[None], to_view, self._grid.shape)[0]
        return image if self._burst.mosaic is None else mixed(self._burst.basis, image)

    def views(self) -> ndarray:
        """What it predicts for every frame's samples, shaped like the burst's planes."""
        burst, view = self._burst, self._view
        sampler = Sampler(view.matrix @ burst.warp.maps, burst.warp.flow, burst.frame_shape, view.shape, -0.5)
        predicted = burst.as_recorded(sampler.sample(self._spline))
        if not burst.censored:
            return predicted
        frames, places = np.divmod(burst.censored.samples, burst.weights[0].size)
        own = places[frames == burst.reference]
        if own.size and burst.planes[0].max() > burst.planes[0, burst.reference].take(own).min() + _BRIGHTER:
            # Where the reference is clipped, it only says that the scene is at least so bright.
            clipped = np.zeros((1, 1, *burst.frame_shape), np.float32)
            clipped.flat[own] = 1
            bounded = np.flatnonzero(sampler.sample(smooth(self._own.adjoint(clipped), TENT)) > 0.02)
            brighter = bounded[burst.planes.take(bounded) > predicted.take(bounded) + _BRIGHTER]
            predicted.reshape(len(predicted), -1)[:, brighter] = np.nan
        return predicted
