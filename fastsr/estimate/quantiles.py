"""Quantiles without NumPy's overhead, which a small call would feel."""

import numpy as np
from numpy import ndarray

from fastsr_kernels.morphology import median


def quantile(values: ndarray, share: float = 0.5) -> float:
    """The value that is nearest to that rank."""
    ranked, rank = values.flatten(), round(share * (values.size - 1))
    ranked.partition(rank)
    return ranked.item(rank)


def weighted_quantile(values: ndarray, weights: ndarray, share: float = 0.5) -> float:
    """The least value that has this share of the weight at or below it."""
    order = values.argsort()
    totals = weights[order].cumsum()
    return float(values[order[np.searchsorted(totals, share * totals[-1])]])


def nanmedian(values: ndarray, least: int = 1) -> ndarray:
    """Along the first axis, where at `least` so many are numbers."""
    out = np.empty(values.shape[1:], np.float32)
    median(np.ascontiguousarray(values, np.float32).reshape(len(values), -1), least, out.reshape(-1))
    return out
