"""Sets of small filters: the differences that priors penalise."""

from collections.abc import Sequence
from functools import cached_property
from itertools import combinations_with_replacement

import numpy as np
from numpy import ndarray
from numpy.typing import ArrayLike

from fastsr_kernels.priors import shifted_sums
from fastsr_kernels.stencil import OFFSETS

Term = tuple[int, int, int, int, float]  # out[n, i, j] += tap * planes[plane, i + down, j + right]


class Differences:
    """Q: D filters of at most 3 x 3 taps. A difference is stored at its filter's top left pixel."""

    def __init__(self, *filters: ArrayLike) -> None:
        self.filters = [np.array(taps, float) for taps in filters]
        self.spans = np.array([taps.shape for taps in self.filters]) - 1
        self._taps = [[(a, b, taps[a, b]) for a, b in np.argwhere(taps).tolist()] for taps in self.filters]

    def apply(self, images: ndarray) -> ndarray:
        """(C, H, W) to (C, D, H, W). Those within `spans` of the bottom and right mean nothing."""
        return self._forward(images[:, None])

    def transposed(self, differences: ndarray) -> ndarray:
        return self._backward(differences)[:, 0]

    def normal_stencil(self, weights: ndarray) -> ndarray:
        """Q' W Q as a stencil, for (D, H, W) weights."""
        return self._folding(weights[None])[0]

    @cached_property
    def gain(self) -> float:
        """The norm of Q' Q."""
        return float(np.sum([np.abs(np.fft.fft2(taps, (8, 8))) ** 2 for taps in self.filters], 0).max())

    @cached_property
    def _forward(self) -> "_Sums":
        return _Sums(len(self._taps), [(d, 0, a, b, tap) for d, taps in enumerate(self._taps) for a, b, tap in taps])

    @cached_property
    def _backward(self) -> "_Sums":
        return _Sums(1, [(0, d, -a, -b, tap) for d, taps in enumerate(self._taps) for a, b, tap in taps])

    @cached_property
    def _folding(self) -> "_Sums":
        terms = [
            (OFFSETS.index((c - a, e - b)), d, -a, -b, first * second)
            for d, taps in enumerate(self._taps)
            for (a, b, first), (c, e, second) in combinations_with_replacement(taps, 2)
        ]
        return _Sums(len(OFFSETS), terms)


class _Sums:
    def __init__(self, count: int, terms: Sequence[Term]) -> None:
        table = np.array(sorted(terms))
        self._starts = np.searchsorted(table[:, 0], np.arange(count + 1))
        self._sources, self._taps = table[:, 1:4].astype(int), table[:, 4].astype(np.float32)

    def __call__(self, planes: ndarray) -> ndarray:
        out = np.empty((len(planes), len(self._starts) - 1, *planes.shape[2:]), np.float32)
        shifted_sums(planes, self._starts, self._sources, self._taps, out)
        return out


def step(down: int, right: int) -> ndarray:
    """The filter that takes a pixel from the one so far below and to the right."""
    taps = np.zeros((down + 1, abs(right) + 1))
    taps[0, 0], taps[-1, -1] = -1, 1
    return taps if right >= 0 else taps[:, ::-1]
