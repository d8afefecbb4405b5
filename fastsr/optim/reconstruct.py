"""The one outer loop: majorise and minimise.

Round n lowers `(A x - y)' W (A x - y) + x' Q x - 2 b' x` by conjugate gradients. Between rounds, the weights W and the
prior's Q and b may be renewed around x. Least squares, IRLS, EM and ADMM are all choices of those two updates.
"""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy import ndarray

from fastsr.optim.cg import Symmetric, conjugate_gradients, jacobi
from fastsr.optim.circulant import Circulant, descend
from fastsr.optim.data_term import DataTerm
from fastsr_kernels.jit import sharers
from fastsr_kernels.stencil import apply_stencil
from fastsr_kernels.tikhonov import apply_tikhonov


@dataclass(frozen=True)
class Quadratic:
    """The sum over planes c of `factors[c] * x[c] @ stencil @ x[c] - 2 * rhs[c] @ x[c]`."""

    factors: ndarray
    stencil: ndarray | None = None  # by default, the squared first differences
    rhs: ndarray | None = None
    preconditioner: Callable[[ndarray], Symmetric] | None = None  # for planes with these factors; by default Jacobi's


@dataclass(frozen=True)
class Reconstruction:
    image: ndarray  # (C, H, W) planes on the operator's grid
    data: DataTerm  # with the weights and the motion of the last round
    changes: tuple[float, ...] = ()  # the rms change of the image in each round
    inliers: ndarray | None = None  # (N, h, w), from 0 to 1; by default the share of its weight that each sample kept
    fallback: ndarray | None = None  # (H, W): the share of each pixel that is a plain enlargement


Update = Callable[[DataTerm, ndarray, ndarray | None, int], DataTerm]  # from x, A x if known, and the round's number
Majoriser = Callable[[DataTerm, ndarray, int], Quadratic]


def reconstruct(
    data: DataTerm,
    prior: Quadratic | Majoriser,
    steps: Iterable[int],
    *,
    update: Update | None = None,
    image: ndarray | None = None,
    tolerance: float = 0.0,
    groups: Sequence[tuple[slice, float]] = ((slice(None), 1),),
) -> Reconstruction:
    """Take a round for each count of CG `steps`, changing `image` in place. By default it starts as the samples' mean.

    A round ends early once a step lowers the cost by under `tolerance` a pixel. Each of the `groups` of planes is
    solved by itself, with its share of the steps.
    """
    image, changes = data.average() if image is None else image, []
    predicted = None
    for n, count in enumerate(steps):
        before = image[:, ::4].copy()
        if update:
            operator, data = data.operator, update(data, image, predicted, n)
            predicted = predicted if data.operator is operator else None
        quadratic = prior if isinstance(prior, Quadratic) else prior(data, image, n)
        for planes, share in groups:
            predicted = minimise(data, quadratic, image, predicted, math.ceil(share * count), planes, tolerance)
        changes.append(rms_change(image[:, ::4], before))
    return Reconstruction(image, data, tuple(changes))


def rms_change(image: ndarray, before: ndarray) -> float:
    change = image - before
    return math.sqrt(np.vdot(change, change) / change.size)


def minimise(
    data: DataTerm,
    prior: Quadratic,
    image: ndarray,
    predicted: ndarray | None,
    steps: int,
    planes: slice = np.s_[:],
    tolerance: float = 0.0,
) -> ndarray | None:
    """One round, in place. Where the frames' blurs differ A x is dear, so it is taken as `predicted` and returned."""
    factors, stencil = np.asarray(prior.factors, np.float32)[planes], prior.stencil

    def penalty(direction: ndarray, applied: ndarray) -> float:
        if stencil is None:
            return apply_tikhonov(factors, direction, applied)
        return apply_stencil(stencil, factors, direction, True, sharers(), applied)

    def product(direction: ndarray) -> tuple[ndarray, float]:
        applied = data.normal(direction)
        return applied, penalty(direction, applied)

    if prior.preconditioner:
        preconditioner = prior.preconditioner(factors)
    else:
        preconditioner = jacobi(factors[:, None, None] * (4 if stencil is None else stencil[0]) + data.diagonal)
    if data.operator.blur.varies:
        model = Circulant(data)
        solver = (
            model.inverse(factors, steps)
            if stencil is None
            else model.inner_solve(penalty, preconditioner, steps, bool(prior.preconditioner))
        )
        predicted = data.predict(image, predicted)
        descend(data, penalty, prior.rhs, image, predicted, planes, *solver)
        return predicted
    rhs = data.rhs[planes] if prior.rhs is None else data.rhs[planes] + prior.rhs[planes]
    conjugate_gradients(product, rhs, preconditioner, image[planes], steps, tolerance)
    return None
