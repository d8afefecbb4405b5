"""Variational dense flow: a robust match to a template, under total-variation smoothness."""

import numpy as np
from numpy import ndarray

from fastsr_kernels.jit import helper, kernel, prange
from fastsr_kernels.simd import (
    HUGE,
    LANES,
    LINE,
    Vector,
    bundle,
    load,
    maximum,
    minimum,
    peek,
    peek_stack,
    poke_stack,
    ramp,
    scratch,
    slide,
    splat,
    sqrt,
    store,
    unbundle,
)
from fastsr_kernels.spline import confine, interpolate, locate

# Planes of the linear system: a symmetric 2 x 2 inverse, the right side, the couplings to the pixels below and
# beside, and the last two states of the flow.
BELOW, BESIDE, STATES, _PLANES = 5, 6, 7, 11
_RING = 4  # rows
MOMENTUM = 1.6


@kernel
def improve_flow(
    template: ndarray,
    values: ndarray,
    weights: ndarray,
    maps: ndarray,
    photometry: ndarray,
    border: float,
    tuning: tuple[float, float, float, float],
    warps: int,
    sweeps: int,
    flow: ndarray,
) -> None:
    """Lower sum sqrt(1 + (error / tolerance)^2) + smoothness * sqrt(|grad flow|^2 + epsilon^2), in place.

    `tuning` is (noise, slack, smoothness, epsilon), and tolerance^2 = noise^2 + (slack * template's slope)^2.
    Each pixel answers for the errors of its 3 x 3 neighbours too. The other arguments are those of `align.block_sums`.
    """
    for k in prange(len(values)):
        _improve_frame(template, values, weights, maps, photometry, border, tuning, warps, sweeps, flow, np.int64(k))


@helper
def _improve_frame(
    template: ndarray,
    values: ndarray,
    weights: ndarray,
    maps: ndarray,
    photometry: ndarray,
    border: float,
    tuning: tuple[float, float, float, float],
    warps: int,
    sweeps: int,
    flow: ndarray,
    k: int,
) -> None:
    _, height, width = values.shape
    pitch = (-(-width // LINE) + 1 | 1) * LINE  # with zeros between the rows
    terms, rows = scratch((5, _RING, pitch + LINE)), scratch((_PLANES, height + 2, pitch))
    for _ in range(warps):
        for i in range(-1, height + 1):
            _linearise(template, values, weights, maps, photometry, border, tuning, flow, k, i, terms)
            if i > 0:
                _assemble(terms, tuning, flow, k, i - 1, rows)
        for sweep in range(sweeps):
            for i in range(1, height + 1):
                _sweep(rows, i, width, sweep % 2, MOMENTUM if sweep else 1.0)
        for axis in range(2):
            for i in range(height):
                for j in range(0, width, LANES):
                    old = load(flow, (k, axis, i, j))
                    change = peek(rows, (STATES + 2 * (sweeps % 2) + axis, i + 1, j)) - old
                    store(flow, (k, axis, i, j), old + minimum(maximum(change, -1), 1))  # the linearisation's reach


@helper
def _linearise(
    template: ndarray,
    values: ndarray,
    weights: ndarray,
    maps: ndarray,
    photometry: ndarray,
    border: float,
    tuning: tuple[float, float, float, float],
    flow: ndarray,
    k: int,
    i: int,
    terms: ndarray,
) -> None:
    """One row's reweighted normal equations, pixel by pixel. They are zero beyond the frame."""
    noise, slack, _, _ = tuning
    for j in range(0, values.shape[2], LANES):
        row, column = locate(maps, flow, k, i, j)
        row, column, inside = confine(row, column, template.shape[1], template.shape[2], border)
        poke_stack(terms, (0, i % _RING, LINE + j), bundle((row, column, inside)))
    for j in range(0, values.shape[2], LANES):
        row, column, inside = unbundle(peek_stack(terms, (0, i % _RING, LINE + j), 3))
        level, by_row, by_column = interpolate(template, 0, row, column)
        used = (level > -HUGE) * inside
        by_row, by_column = maximum(by_row, -HUGE) * used, maximum(by_column, -HUGE) * used
        down = by_row * maps[k, 0, 0] + by_column * maps[k, 1, 0]
        right = by_row * maps[k, 0, 1] + by_column * maps[k, 1, 1]
        observed = (load(values, (k, i, j)) - photometry[k, 1]) * (1 / photometry[k, 0])
        poke_stack(terms, (0, i % _RING, LINE + j), bundle((down, right, (observed - maximum(level, -HUGE)) * used)))
    for j in range(0, values.shape[2], LANES):
        down, right, error = unbundle(peek_stack(terms, (0, i % _RING, LINE + j), 3))
        tolerance = noise * noise + slack * slack * (down * down + right * right)
        weight = load(weights, (k, i, j)) / sqrt(tolerance * (tolerance + error * error))
        target = error + down * load(flow, (k, 0, i, j)) + right * load(flow, (k, 1, i, j))
        products = bundle((down * down, down * right, right * right, target * down, target * right))
        poke_stack(terms, (0, i % _RING, LINE + j), products * weight)


@helper
def _assemble(
    terms: ndarray, tuning: tuple[float, float, float, float], flow: ndarray, k: int, i: int, rows: ndarray
) -> None:
    """One row's couplings, its equations pooled under a tent, and the inverse of each pixel's diagonal block."""
    _, _, smoothness, epsilon = tuning
    _, _, height, width = flow.shape
    before, here, after = splat(0), _down_tent(terms, i, -LANES), _down_tent(terms, i, 0)
    for j in range(0, width, LANES):
        u, v = load(flow, (k, 0, i, j)), load(flow, (k, 1, i, j))
        has_below, has_beside = i < height - 1, ramp(j) < width - 1
        a, b = (load(flow, (k, 0, i + 1, j)) - u) * has_below, (load(flow, (k, 1, i + 1, j)) - v) * has_below
        c, d = (load(flow, (k, 0, i, j + 1)) - u) * has_beside, (load(flow, (k, 1, i, j + 1)) - v) * has_beside
        coupling = smoothness / sqrt(a * a + b * b + c * c + d * d + epsilon * epsilon)
        below, beside = coupling * has_below, coupling * has_beside
        couplings = below + beside + peek(rows, (BELOW, i, j)) + slide(before, beside, -1) + 1e-6
        left, here, after, before = here, after, _down_tent(terms, i, j + LANES), beside
        dd, dr, rr, d, r = unbundle((slide(left, here, -1) + 2 * here + slide(here, after, 1)) * 0.0625)
        scale = 1 / (couplings * (couplings + dd + rr) + maximum(dd * rr - dr * dr, 0))
        inverse = (rr + couplings) * scale, (0 - dr) * scale, (dd + couplings) * scale
        poke_stack(rows, (0, i + 1, j), bundle((*inverse, d, r, below, beside, u, v, u, v)))


@helper
def _down_tent(terms: ndarray, i: int, j: int) -> Vector:
    sides = peek_stack(terms, (0, (i - 1) % _RING, LINE + j), 5) + peek_stack(terms, (0, (i + 1) % _RING, LINE + j), 5)
    return sides + 2 * peek_stack(terms, (0, i % _RING, LINE + j), 5)


@helper
def _sweep(rows: ndarray, i: int, width: int, turn: int, momentum: float) -> None:
    """One accelerated Jacobi step on a row, written over the state before this one."""
    now, older = STATES + 2 * turn, STATES + 2 - 2 * turn
    for j in range(0, width, LANES):
        dd, dr, rr, d, r, below, beside = unbundle(peek_stack(rows, (0, i, j), STATES))
        sums = bundle((d, r)) + below * peek_stack(rows, (now, i + 1, j), 2)
        sums += peek(rows, (BELOW, i - 1, j)) * peek_stack(rows, (now, i - 1, j), 2)
        sums += beside * peek_stack(rows, (now, i, j + 1), 2)
        u, v = unbundle(sums + peek(rows, (BESIDE, i, j - 1)) * peek_stack(rows, (now, i, j - 1), 2))
        old = peek_stack(rows, (older, i, j), 2)
        poke_stack(rows, (older, i, j), old + momentum * (bundle((dd * u + dr * v, dr * u + rr * v)) - old))
