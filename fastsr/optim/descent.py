"""Gradient descent on a data term plus a prior."""

import numpy as np
from numpy import ndarray

from fastsr.optim.data_term import DataTerm
from fastsr.optim.priors.potentials import Prior
from fastsr_kernels.priors import descend


class GradientDescent:
    """Steps are `step` long, or as long as is safe where that is shorter or `step` is None."""

    def __init__(self, data: DataTerm, step: float | None, momentum: float) -> None:
        self._data, self._momentum = data, float(momentum)
        self._step = np.inf if step is None else step
        self._data_norm = _norm(data)

    def run(self, image: ndarray, prior: Prior, steps: int, tolerance: float) -> int:
        """Lower the cost in place, until a step moves `image` by less than `tolerance` rms. Returns the steps taken."""
        rates, ahead = self._rates(prior), image.copy()
        for taken in range(1, steps + 1):
            normal, slope = self._data.normal(ahead), prior.slope(ahead)
            if descend(normal, self._data.rhs, slope, rates, self._momentum, image, ahead) < tolerance**2 * image.size:
                return taken
        return steps

    def _rates(self, prior: Prior) -> ndarray:
        """For each plane, what multiplies half the data term's gradient and the prior's slope."""
        limit = (2 + 2 * self._momentum) / (1 + 2 * self._momentum)  # past it, the stiffest mode grows
        rates = np.minimum(2 * self._step, 0.8 * limit / (self._data_norm + prior.lipschitz * prior.factors))
        return np.stack([rates, rates * prior.factors], 1).astype(np.float32)


def _norm(data: DataTerm) -> float:
    """Of A' W A. Its greatest row sum bounds it if no tap is negative; power iteration finds what such taps add."""
    image, norm = np.ones_like(data.rhs), 1e-6
    for _ in range(4):
        image = data.normal(image)
        growth = float(np.abs(image).max())
        image /= growth or 1
        norm = max(norm, growth)
    return norm
