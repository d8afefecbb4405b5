"""Iteratively reweighted least squares for an L1 misfit."""

import numpy as np
from numpy import ndarray

from fastsr.optim.data_term import DataTerm
from fastsr_kernels.misfit import absolute_weights


def absolute_majoriser(data: DataTerm, predicted: ndarray, weights: ndarray, softness: float) -> DataTerm:
    """Least squares that touch the sum of sqrt(weights * (A x - y)² + softness²) from above, at A x = `predicted`."""
    reweighted = np.empty_like(weights)
    absolute_weights(data.burst.planes, predicted, weights, softness, reweighted)
    return DataTerm(data.operator, data.burst, reweighted)
