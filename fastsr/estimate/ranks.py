"""Quantiles without NumPy's overhead, which a small call would feel."""

import numpy as np
from numpy import ndarray


def quantile(values: ndarray, share: float = 0.5) -> float:
    """The value that is nearest to that rank."""
    return float(np.sort(values, None)[round(share * (values.size - 1))])
