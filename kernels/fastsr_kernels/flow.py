"""Variational dense flow: a robust match to a template, under total-variation smoothness."""

import numpy as np
from numpy import ndarray

from fastsr_kernels.jit import helper, kernel, prange
from fastsr_kernels.simd import HUGE, LANES, load, maximum, minimum, peek, poke, ramp, scratch, sqrt, store
from fastsr_kernels.spline import confine, interpolate, locate

# Planes of the linear system: the data's 2 x 2 matrix and right side, and the couplings to the next pixels.
DD, DR, RR, D, R, BELOW, BESIDE = range(7)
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
    The other arguments are those of `align.block_sums`.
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
    noise, slack, smoothness, epsilon = tuning
    padded = height + 2, (-(-width // LANES) + 1) * LANES  # with zeros above, below and between the rows
    system, states = scratch((7, *padded)), scratch((2, 2, *padded))
    for _ in range(warps):
        for i in range(height):
            for j in range(0, width, LANES):
                row, column = locate(maps, flow, k, i, j)
                row, column, inside = confine(row, column, template.shape[1], template.shape[2], border)
                level, by_row, by_column = interpolate(template, 0, row, column)
                used = (level > -HUGE) * inside
                by_row, by_column = maximum(by_row, -HUGE) * used, maximum(by_column, -HUGE) * used
                down = by_row * maps[k, 0, 0] + by_column * maps[k, 1, 0]
                right = by_row * maps[k, 0, 1] + by_column * maps[k, 1, 1]
                observed = (load(values, (k, i, j)) - photometry[k, 1]) * (1 / photometry[k, 0])
                error = (observed - maximum(level, -HUGE)) * used
                tolerance = noise * noise + slack * slack * (down * down + right * right)
                weight = load(weights, (k, i, j)) / (sqrt(tolerance) * sqrt(tolerance + error * error))
                u, v = load(flow, (k, 0, i, j)), load(flow, (k, 1, i, j))
                target = weight * (error + down * u + right * v)
                poke(system, (DD, i + 1, j), weight * down * down)
                poke(system, (DR, i + 1, j), weight * down * right)
                poke(system, (RR, i + 1, j), weight * right * right)
                poke(system, (D, i + 1, j), target * down)
                poke(system, (R, i + 1, j), target * right)

                has_below, has_beside = i < height - 1, ramp(j) < width - 1
                a, b = (load(flow, (k, 0, i + 1, j)) - u) * has_below, (load(flow, (k, 1, i + 1, j)) - v) * has_below
                c, d = (load(flow, (k, 0, i, j + 1)) - u) * has_beside, (load(flow, (k, 1, i, j + 1)) - v) * has_beside
                coupling = smoothness / sqrt(a * a + b * b + c * c + d * d + epsilon * epsilon)
                poke(system, (BELOW, i + 1, j), coupling * has_below)
                poke(system, (BESIDE, i + 1, j), coupling * has_beside)
                for state in range(2):
                    poke(states, (state, 0, i + 1, j), u)
                    poke(states, (state, 1, i + 1, j), v)
        _invert(system)
        for sweep in range(sweeps):
            _sweep(system, states, sweep % 2, MOMENTUM if sweep else 1.0)
        for axis in range(2):
            for i in range(height):
                for j in range(0, width, LANES):
                    old = load(flow, (k, axis, i, j))
                    change = peek(states, (sweeps % 2, axis, i + 1, j)) - old
                    store(flow, (k, axis, i, j), old + minimum(maximum(change, -1), 1))  # the linearisation's reach


@helper
def _invert(system: ndarray) -> None:
    """Replace each pixel's matrix by the inverse of its whole diagonal block."""
    for i in range(1, system.shape[1] - 1):
        for j in range(0, system.shape[2] - LANES, LANES):
            couplings = peek(system, (BELOW, i, j)) + peek(system, (BELOW, i - 1, j)) + 1e-6
            couplings += peek(system, (BESIDE, i, j)) + peek(system, (BESIDE, i, j - 1))
            dd, dr, rr = peek(system, (DD, i, j)), peek(system, (DR, i, j)), peek(system, (RR, i, j))
            scale = 1 / (couplings * (couplings + dd + rr))  # the data's matrix has rank one
            poke(system, (DD, i, j), (rr + couplings) * scale)
            poke(system, (DR, i, j), (0 - dr) * scale)
            poke(system, (RR, i, j), (dd + couplings) * scale)


@helper
def _sweep(system: ndarray, states: ndarray, now: int, momentum: float) -> None:
    """One accelerated Jacobi step, written over the state before this one."""
    for i in range(1, system.shape[1] - 1):
        for j in range(0, system.shape[2] - LANES, LANES):
            below, above = peek(system, (BELOW, i, j)), peek(system, (BELOW, i - 1, j))
            after, before = peek(system, (BESIDE, i, j)), peek(system, (BESIDE, i, j - 1))
            u = (
                peek(system, (D, i, j))
                + below * peek(states, (now, 0, i + 1, j))
                + above * peek(states, (now, 0, i - 1, j))
            )
            u += after * peek(states, (now, 0, i, j + 1)) + before * peek(states, (now, 0, i, j - 1))
            v = (
                peek(system, (R, i, j))
                + below * peek(states, (now, 1, i + 1, j))
                + above * peek(states, (now, 1, i - 1, j))
            )
            v += after * peek(states, (now, 1, i, j + 1)) + before * peek(states, (now, 1, i, j - 1))
            mixed = peek(system, (DR, i, j))
            u, v = peek(system, (DD, i, j)) * u + mixed * v, mixed * u + peek(system, (RR, i, j)) * v
            older_u, older_v = peek(states, (1 - now, 0, i, j)), peek(states, (1 - now, 1, i, j))
            poke(states, (1 - now, 0, i, j), older_u + momentum * (u - older_u))
            poke(states, (1 - now, 1, i, j), older_v + momentum * (v - older_v))
