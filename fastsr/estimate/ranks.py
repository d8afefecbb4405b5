"""Quantiles without NumPy's overhead, which a small call would feel."""

import numpy as np
from numpy import ndarray


def quantile(values: ndarray, share: float = 0.5) -> float:
    """The value that is nearest to that rank."""
    return float(np.sort(values, None)[round(share * (values.size - 1))])


def weighted_quantile(values: ndarray, weights: ndarray, share: float = 0.5) -> float:
    """The least value that has this share of the weight at or below it."""
    order = values.argsort()
    totals = weights[order].cumsum()
    return float(values[order[np.searchsorted(totals, share * totals[-1])]])
