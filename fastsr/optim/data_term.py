"""The weighted least-squares fit to the frames."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np
from numpy import ndarray

from fastsr.model.burst import Burst, mixed
from fastsr.model.filters import inpainted
from fastsr.model.geometry import Shape
from fastsr.model.operator import Operator


def predict(operator: Operator, burst: Burst, image: ndarray) -> ndarray:
    """A x: the frames that `image` would give, shaped like `burst.planes`."""
    return burst.as_recorded(operator.forward(image if burst.mosaic is None else mixed(burst.basis.T, image)))


class DataTerm:
    """(A x - y)' W (A x - y), for the planes y of `burst` and the diagonal W of `weights`."""

    def __init__(self, operator: Operator, burst: Burst, weights: ndarray) -> None:
        self.operator, self.burst, self.weights = operator, burst, weights
        self._by_channel = [weights] if burst.mosaic is None else [weights * sites for sites in burst.mosaic]

    def with_planes(self, planes: ndarray) -> "DataTerm":
        """For another y, sharing A' W A."""
        return self.with_burst(replace(self.burst, planes=planes))

    def with_burst(self, burst: Burst) -> "DataTerm":
        if burst is self.burst:
            return self
        other = DataTerm(self.operator, burst, self.weights)
        other._normals, other._coverages = self._normals, self._coverages
        return other

    def predict(self, image: ndarray, known: ndarray | None = None) -> ndarray:
        """A x, unless that is `known`."""
        return predict(self.operator, self.burst, image) if known is None else known

    def normal(self, image: ndarray) -> ndarray:
        """A' W A x. Planes are independent, unless the frames are mosaics."""
        if self.burst.mosaic is None:
            return self._normals[0](image)
        channels = mixed(self.burst.basis.T, image)
        return self._as_planes(_stacked([normal(channels[c : c + 1]) for c, normal in enumerate(self._normals)]))

    @cached_property
    def rhs(self) -> ndarray:
        """A' W y."""
        return self._as_planes(self._sums)

    @cached_property
    def coverage(self) -> ndarray:
        """A' W A 1, (H, W): the weight of the samples that see each pixel."""
        return self._coverages.mean(0) if len(self._coverages) > 1 else self._coverages[0]

    @cached_property
    def diagonal(self) -> ndarray:
        """Roughly that of A' W A."""
        concentration = np.mean([np.sum(group.convolution.psf**2) for group in self.operator.groups])
        return (self.coverage + 1e-3 * self.coverage.max() + 1e-12) * np.float32(concentration)

    @cached_property
    def power(self) -> tuple[ndarray, Shape]:
        """The half spectrum of the frames' mean squared blur, and its period."""
        return self.operator.blur.power(self.operator.grid, self.weights.mean((1, 2)))

    def average(self) -> ndarray:
        """A' W y / A' W A 1, filled in where there are no samples: their blurred mean, and a start for the solve."""
        enough = 0.05 * float(self.coverage.ravel()[::61].mean()) + 1e-12
        sums = self._sums if self._optics is self.operator else self._summed(self._optics)
        means = sums / np.maximum(self._coverages, 1e-3 * enough)
        return self._as_planes(inpainted(means, self._coverages, enough))

    @cached_property
    def _sums(self) -> ndarray:
        return self._summed(self.operator)

    def _summed(self, operator: Operator) -> ndarray:
        return _stacked([operator.adjoint(self.burst.planes, each) for each in self._by_channel])

    @cached_property
    def _optics(self) -> Operator:
        """For means: under a dark halo, heavy samples would cancel the coverage of their lighter neighbours."""
        return self.operator.without_sharpening()

    @cached_property
    def _normals(self) -> tuple:
        equations = [self.operator.normal_equations(self.burst.planes, each) for each in self._by_channel]
        normals, sums = zip(*equations, strict=True)
        self._sums = _stacked(sums)
        return normals

    @cached_property
    def _coverages(self) -> ndarray:
        ones = np.ones((1, *self.operator.grid.shape), np.float32)
        if self.operator.blur.varies or self._optics is not self.operator:  # A 1 is 1 wherever a sample counts
            coverages = _stacked([self._optics.adjoint(each[None]) for each in self._by_channel])
        else:
            coverages = _stacked([normal(ones) for normal in self._normals])
        return np.maximum(coverages, 0, out=coverages)

    def _as_planes(self, values: ndarray) -> ndarray:
        return values if self.burst.mosaic is None else mixed(self.burst.basis, values)


def _stacked(parts: Sequence[ndarray]) -> ndarray:
    return parts[0] if len(parts) == 1 else np.concatenate(parts)
