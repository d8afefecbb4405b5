"""The solver's CG in differentiable form. Planes are treated as flat, so the ends of their rows touch."""

from functools import cache
from typing import Any

import numba
import numpy as np
import torch
from torch import Tensor

from fastsr_kernels.stencil import OFFSETS
from training.prior.problems import Batch

Route = tuple[int, int, int, int, float]  # to plane, from plane, rows down, columns right, factor


def routed(planes: Tensor, routes: tuple[Route, ...]) -> Tensor:
    """Sums of shifted (batch, planes, side, side) `planes`."""
    places, factors = _tables(routes, planes.shape[-1])
    return _Routed.apply(planes, places, factors, int(places[:, 0].max()) + 1)


def pooled(planes: Tensor, gap: int, middle: float) -> Tensor:
    """The mean of 3 x 3 values `gap` apart, weighted by (1, middle, 1) along each axis."""
    taps = {-gap: 1 / (2 + middle), 0: middle / (2 + middle), gap: 1 / (2 + middle)}
    routes = tuple((0, 0, down, right, taps[down] * taps[right]) for down in taps for right in taps)
    return routed(planes.reshape(-1, 1, *planes.shape[-2:]), routes).view(planes.shape)


def minimise(problems: Batch, prior: Tensor, x: Tensor, steps: int, gains: Tensor) -> Tensor:
    """Some steps of CG under the stencil `prior`, with the preconditioner of `FilterBank`."""
    down, across, coverage = problems["down"], problems["across"], problems["coverage"]
    data = gains[:, 0, None, None] * coverage + 1e-4 * problems["density"]
    flat = 1 / (data + prior[:, 0])
    sharp = gains[:, 1, None, None] * coverage / (data + gains[:, 2, None, None] * prior[:, 0]).square()

    def product(v: Tensor) -> Tensor:
        return down @ _Stencil.apply(problems["stencil"], down @ v @ across) @ across + _Stencil.apply(prior, v)

    def high_pass(v: Tensor) -> Tensor:
        return v - pooled(v, 1, 2)

    def dot(a: Tensor, b: Tensor) -> Tensor:
        return (a * b).sum((1, 2), keepdim=True) + 1e-20

    residual, direction, norm = problems["rhs"] - product(x), torch.zeros_like(x), 1
    for _ in range(steps):
        descent = flat * residual + high_pass(sharp * high_pass(residual))
        norm, previous = dot(residual, descent), norm
        direction = descent + norm / previous * direction
        applied = product(direction)
        step = norm / dot(direction, applied)
        x, residual = x + step * direction, residual - step * applied
    return x


class _Routed(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, planes: Tensor, places: np.ndarray, factors: np.ndarray, count: int) -> Tensor:
        context.transposed = places[:, [1, 0, 2]] * (1, 1, -1), factors, planes.shape[1]
        return torch.from_numpy(_route(_flat(planes), places, factors, count)).unflatten(-1, planes.shape[-2:])

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        return _Routed.apply(gradient, *context.transposed), None, None, None


class _Stencil(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, stencil: Tensor, x: Tensor) -> Tensor:
        context.save_for_backward(stencil, x)
        return torch.from_numpy(_apply(_flat(stencil), _flat(x), x.shape[-1])).view(x.shape)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        stencil, x = context.saved_tensors
        by_stencil = None
        if context.needs_input_grad[0]:
            by_stencil = torch.from_numpy(_outer(_flat(gradient), _flat(x), x.shape[-1])).view(stencil.shape)
        return by_stencil, _Stencil.apply(stencil, gradient)


def _flat(planes: Tensor) -> np.ndarray:
    return planes.detach().contiguous().flatten(-2).numpy()


@cache
def _tables(routes: tuple[Route, ...], side: int) -> tuple[np.ndarray, np.ndarray]:
    places = np.array([(to, source, down * side + right) for to, source, down, right, _ in routes])
    return places, np.array([route[-1] for route in routes], np.float32)


@numba.njit(fastmath=True)
def _route(planes: np.ndarray, places: np.ndarray, factors: np.ndarray, count: int) -> np.ndarray:
    out = np.zeros((len(planes), count, planes.shape[2]), np.float32)
    for b in range(len(planes)):
        for (to, source, shift), factor in zip(places, factors):  # noqa: B905 (Numba has no `strict`)
            target, values = out[b, to, max(-shift, 0) :], planes[b, source, max(shift, 0) :]
            for p in range(min(len(target), len(values))):
                target[p] += factor * values[p]
    return out


@numba.njit(fastmath=True)
def _apply(stencil: np.ndarray, x: np.ndarray, side: int) -> np.ndarray:
    out = stencil[:, 0] * x
    for b in range(len(x)):
        for t in range(1, 13):
            shift = OFFSETS[t][0] * side + OFFSETS[t][1]
            plane, here, there, out_here, out_there = stencil[b, t], x[b], x[b, shift:], out[b], out[b, shift:]
            for p in range(len(there)):
                out_here[p] += plane[p] * there[p]
            for p in range(len(there)):
                out_there[p] += plane[p] * here[p]
    return out


@numba.njit(fastmath=True)
def _outer(u: np.ndarray, v: np.ndarray, side: int) -> np.ndarray:
    """The gradient of u' stencil v."""
    out = np.zeros((len(u), 13, u.shape[1]), np.float32)
    for b in range(len(u)):
        for t in range(13):
            shift = OFFSETS[t][0] * side + OFFSETS[t][1]
            plane, u_here, v_here, u_there, v_there = out[b, t], u[b], v[b], u[b, shift:], v[b, shift:]
            share = np.float32(1 if t else 0.5)
            for p in range(len(u_there)):
                plane[p] = share * (u_here[p] * v_there[p] + u_there[p] * v_here[p])
    return out
