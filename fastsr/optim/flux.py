"""Lights keep their flux.

Weights that follow the residual, and a bound that cuts off ringing, each leave a star a few percent too bright or too
faint. One Richardson-Lucy step on the light L above the ground, pooled over a box P that holds a star, mends that:

    x = x + L * P A' W (y - A x) / P A' W A L.

W is even across a star, so each frame measures its whole flux or none of it.
"""

import math
from dataclasses import replace

import numpy as np
from numpy import ndarray

from fastsr.model.burst import mixed
from fastsr.model.convolution import smooth
from fastsr.model.filters import eroded
from fastsr.optim.data_term import DataTerm

_BEYOND = 1  # low-res pixels, by which the box reaches past the blur
_INLYING = np.float32(0.03)  # a sharp star is predicted poorly, so only gross outliers lose their say
_MOST = 0.3  # of the light, that may be added or taken


def with_measured_flux(image: ndarray, light: ndarray, data: DataTerm, inliers: ndarray, margin: int) -> ndarray:
    """`light` is in the camera's channels, and `margin` is the blur's."""
    burst, zoom = data.burst, data.operator.grid.zoom
    reach = _BEYOND + math.ceil(margin / zoom)
    predicted = data.predict(image)
    weights = (
        burst.weights
        * eroded(np.where(burst.weights > 0, np.minimum(inliers / _INLYING, 1), np.float32(1)), reach)
        * (predicted[0] != 0)
    )

    def pooled(planes: ndarray) -> ndarray:
        sums = DataTerm(data.operator, replace(burst, planes=planes), weights).rhs
        return smooth(mixed(burst.basis.T, sums), np.ones(2 * round(reach * zoom) + 1))

    missing, shown = pooled(burst.planes - predicted), pooled(data.predict(mixed(burst.basis, light)))
    return image + mixed(burst.basis, light * np.clip(missing / np.maximum(shown, np.float32(1e-12)), -_MOST, _MOST))
