"""The weighted least-squares fit to the frames, and its minimisation under a quadratic prior."""

from copy import copy
from functools import cached_property

import numpy as np
from numpy import ndarray

from fastsr.model.filters import inpainted
from fastsr.model.operator import Operator
from fastsr.scene.burst import Burst, mixed
from fastsr.solve.cg import Symmetric, conjugate_gradients, jacobi
from fastsr_kernels.jit import sharers
from fastsr_kernels.membrane import apply_membrane
from fastsr_kernels.stencil import apply_stencil


def predict(operator: Operator, burst: Burst, image: ndarray) -> ndarray:
    """The frames that `image` would give, shaped like `burst.planes`."""
    return burst.as_recorded(operator.forward(mixed(burst.mosaic.to_camera, image) if burst.mosaic else image))


class DataTerm:
    """The sum of `weights * (A image - frames) ** 2`. A mosaic's colours each have weights of their own."""

    def __init__(self, operator: Operator, burst: Burst, weights: ndarray) -> None:
        self.operator = operator
        self._to_camera = burst.mosaic.to_camera if burst.mosaic else None
        self._weights = [weights * sites for sites in burst.mosaic.sites] if burst.mosaic else [weights]
        self._take(burst.planes)

    def with_frames(self, planes: ndarray) -> "DataTerm":
        """For other values under the same weights, sharing the work done so far."""
        other = copy(self)
        other._take(planes)
        return other

    def of_planes(self, planes: slice) -> "DataTerm":
        """For some of the image's planes. They are independent, unless the frames are mosaics."""
        other = copy(self)
        other._normals, other.rhs = self._normals, self.rhs[planes]
        return other

    def _take(self, planes: ndarray) -> None:
        self._sums = _stacked([self.operator.adjoint(planes, each) for each in self._weights])
        self.rhs = self._from_camera(self._sums)

    def normal(self, image: ndarray) -> ndarray:
        """A' W A image."""
        if self._to_camera is None:
            return self._normals[0](image)
        colours = mixed(self._to_camera, image)
        return self._from_camera(_stacked([normal(colours[c : c + 1]) for c, normal in enumerate(self._normals)]))

    @cached_property
    def coverage(self) -> ndarray:
        """(H, W): the weight of the samples that see each pixel."""
        return self._coverages.mean(0) if len(self._coverages) > 1 else self._coverages[0]

    def average(self) -> ndarray:
        """The blurred weighted mean of the samples, filled in where there are none: a start for the solve."""
        enough = 0.05 * float(self.coverage.ravel()[::61].mean()) + 1e-12
        means = self._sums / np.maximum(self._coverages, 1e-3 * enough)
        return self._from_camera(inpainted(means, self._coverages, enough))

    def minimise(
        self,
        image: ndarray,
        stencil: ndarray | None,
        factors: ndarray,
        steps: int,
        tolerance: float = 0.0,
        pull: ndarray | None = None,
        preconditioner: Symmetric | None = None,
    ) -> float:
        """Lower this term plus `factors[c] * image[c] @ stencil @ image[c] - 2 * pull @ image` by CG, in place.

        With no stencil, the prior is the squared first differences.
        """
        factors = np.asarray(factors, np.float32)

        def product(direction: ndarray) -> tuple[ndarray, float]:
            applied = self.normal(direction)
            if stencil is None:
                return applied, apply_membrane(factors, direction, applied)
            return applied, apply_stencil(stencil, factors, direction, True, sharers(), applied)

        preconditioner = preconditioner or jacobi(
            factors[:, None, None] * (4 if stencil is None else stencil[0]) + self._diagonal
        )
        return conjugate_gradients(
            product, self.rhs if pull is None else self.rhs + pull, preconditioner, image, steps, tolerance
        )

    @cached_property
    def _normals(self) -> list:
        return [self.operator.normal(each) for each in self._weights]

    @cached_property
    def _coverages(self) -> ndarray:
        ones = np.ones((1, *self.operator.grid.shape), np.float32)
        coverages = _stacked([normal(ones) for normal in self._normals])
        return np.maximum(coverages, 0, out=coverages)

    @cached_property
    def _diagonal(self) -> ndarray:
        concentration = np.mean([np.sum(group.blur.psf**2) for group in self.operator.groups])
        return (self.coverage + 1e-3 * self.coverage.max() + 1e-12) * np.float32(concentration)

    def _from_camera(self, colours: ndarray) -> ndarray:
        return colours if self._to_camera is None else mixed(self._to_camera.T, colours)


def _stacked(parts: list[ndarray]) -> ndarray:
    return parts[0] if len(parts) == 1 else np.concatenate(parts)
