"""A prior is a set of differences and a potential."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy import ndarray

from fastsr.optim.priors.differences import Differences
from fastsr_kernels.priors import ABSOLUTE, LORENTZIAN, weigh


@dataclass(frozen=True)
class Prior:
    """C times the sum over differences of `weight * potential(q)`, where q is the mean of `factors * difference²`.

    The C planes thus share their edges, and a grey picture costs the same per channel however many it is stored in.
    """

    differences: Differences
    potential: int
    scale: float
    weight: float | ndarray  # or one for each filter
    factors: ndarray

    def stencil(self, image: ndarray) -> ndarray:
        """The quadratic that touches the prior at `image` and lies above it: `factors[c] * x[c] @ stencil @ x[c]`."""
        return self.differences.normal_stencil(self._weigh(self.differences.apply(image)))

    def slope(self, image: ndarray) -> ndarray:
        """The gradient, over `2 * factors`."""
        differences = self.differences.apply(image)
        self._weigh(differences)
        return self.differences.transposed(differences)

    @property
    def lipschitz(self) -> float:
        """The greatest norm that the stencil can have, which is at a flat image."""
        flat_slope = {LORENTZIAN: self.scale**-2, ABSOLUTE: 0.5 / self.scale}.get(self.potential, 1)
        return float(np.max(self.weight)) * flat_slope * self.differences.gain

    def _weigh(self, differences: ndarray) -> ndarray:
        weights = np.empty(differences.shape[1:], np.float32)
        shares, spans = self.factors / len(self.factors), self.differences.spans
        weigh(differences, shares, spans, self._amounts, self.potential, float(self.scale), weights)
        return weights

    @cached_property
    def _amounts(self) -> ndarray:
        return np.full(len(self.differences.filters), self.weight, np.float32)
