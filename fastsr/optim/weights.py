"""Which samples show the same scene as the reference."""

import numpy as np
from numpy import ndarray

from fastsr.model.blur import Blur
from fastsr.model.burst import Burst
from fastsr.model.convolution import smooth
from fastsr.model.geometry import Grid
from fastsr.model.sampler import Sampler
from fastsr.optim.cross_blur import cross_blurred
from fastsr_kernels.posterior import posterior

_UNSPLINE = np.array([-0.25, 1.5, -0.25])  # undoes spreading and then sampling
_MOSAIC_SLACK = 6.0  # one colour of a mosaic is far more aliased than a whole frame
_TENT = np.array([0.25, 0.5, 0.25])

# The kernel's (noise, slack, detail, cut). Flow can bend a wrong match into a plausible one, so it is judged harder.
_AGAINST_REFERENCE = {"rigid": (1.5, 0.03, 0.0, 0.2), "flow": (0.6, 0.012, 0.0, 0.0)}
_AGAINST_ESTIMATE = {"rigid": (2.0, 0.02, 0.3, 0.25), "flow": (1.3, 0.008, 0.3, 0.02)}


def weigh_against_reference(burst: Burst, grid: Grid, noise: float, blur: Blur) -> ndarray:
    """Weights from the reference frame alone, which cannot confirm a ghost. It is aliased, so only means are compared.

    Where the frames' blurs differ, each frame and the reference are first given one another's blur.
    """
    size = np.ceil(grid.corners[3] - grid.corners[0]).astype(int) + 6
    top, left = np.floor(grid.origin) - 3
    view = Grid((top, left), (1, 1), (int(size[0]), int(size[1])))
    own = burst.only([burst.reference])
    to_view = Sampler(view.matrix @ own.warp.maps, own.warp.flow, burst.frame_shape, view.shape, 0.5)
    known = (own.weights > 0).astype(np.float32)
    masks = [known * sites for sites in burst.mosaic] if burst.mosaic is not None else [known]
    sums, counts = (
        np.concatenate([to_view.adjoint(values, mask) for mask in masks]) for values in (own.planes, known[None])
    )
    if burst.mosaic is not None:
        sums, counts = smooth(sums, _TENT), smooth(counts, _TENT)
    template = sums / np.where(counts > (0.15 if burst.mosaic is not None else 0.5), counts, np.float32(np.nan))
    template[:, [0, 1, -2, -1]] = template[:, :, [0, 1, -2, -1]] = np.nan
    sampler = Sampler(view.matrix @ burst.warp.maps, burst.warp.flow, burst.frame_shape, view.shape, -0.5)
    predicted = burst.as_recorded(sampler.sample(smooth(template, _UNSPLINE)))
    if burst.censored:
        # A clipped reference only says that the scene is at least so bright.
        clipped = np.zeros_like(burst.weights)
        clipped.flat[burst.censored.samples] = 1
        bounded = sampler.sample(smooth(to_view.adjoint(clipped[None, [burst.reference]]), _TENT))[0] > 0.02
        predicted[:, bounded & (burst.planes[0] > predicted[0])] = np.nan
    if blur.varies:
        burst, predicted = cross_blurred(burst, predicted, blur.whole, grid.scale)
    return _judged(burst, predicted, noise, _AGAINST_REFERENCE)


def weigh_against_estimate(burst: Burst, predicted: ndarray, noise: float) -> ndarray:
    """Weights from the current high-res estimate's predictions, which are overwritten."""
    return _judged(burst, predicted, noise, _AGAINST_ESTIMATE)


def _judged(
    burst: Burst, predicted: ndarray, noise: float, tolerances: dict[str, tuple[float, float, float, float]]
) -> ndarray:
    sigmas, slack, *others = tolerances["flow" if burst.warp.flow.size else "rigid"]
    weights = np.empty_like(burst.weights)
    posterior(
        burst.planes,
        predicted,
        burst.weights,
        float(sigmas * noise),
        slack * (_MOSAIC_SLACK if burst.mosaic is not None else 1),
        *others,
        weights,
    )
    weights[burst.reference] = burst.weights[burst.reference]
    return weights
