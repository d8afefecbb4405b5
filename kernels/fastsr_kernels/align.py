"""Lucas-Kanade sums over small blocks, and the normal equations of a global fit to those blocks."""

import math

import numpy as np
from numpy import ndarray

from fastsr_kernels.jit import helper, kernel, prange
from fastsr_kernels.simd import (
    HUGE,
    LANES,
    LINE,
    Vector,
    bundle,
    gather_quads,
    load,
    load_span,
    maximum,
    peek,
    peek_stack,
    poke_stack,
    ramp,
    scratch,
    splat,
    store,
    unbundle,
)
from fastsr_kernels.spline import confine, interpolate, locate

# A block's weighted sums. D and R are the template's slopes down and right, and E is frame minus template.
DD, DR, RR, D, R, ONE, DE, RE, E, EE, LEVEL, ROW, COLUMN = range(13)
SUMS = 13
PARAMETERS = 10  # a homography's first eight entries, gain and offset
CORRELATED = 8  # neighbouring residuals that err together
_PER_LINE = LINE // LANES
_WILD = 0.03  # a squared slope or residual that is large for a scene whose contrast is 1


@kernel
def block_sums(
    template: ndarray,
    values: ndarray,
    weights: ndarray,
    maps: ndarray,
    photometry: ndarray,
    border: float,
    flow: ndarray,
    block: int,
    out: ndarray,
) -> None:
    """Compare each frame, as (values - offset) / gain, with `template` (1, H, W; NaN where unknown).

    `out` is (N, blocks down, blocks across, SUMS), and `block` is 4 or 8.
    """
    for job in prange(len(out) * out.shape[1]):
        _block_row(template, values, weights, maps, photometry, border, flow, block, out, np.int64(job))


@helper
def _block_row(
    template: ndarray,
    values: ndarray,
    weights: ndarray,
    maps: ndarray,
    photometry: ndarray,
    border: float,
    flow: ndarray,
    block: int,
    out: ndarray,
    job: int,
) -> None:
    k, b = divmod(job, out.shape[1])
    top, height, width = b * block, min(block, values.shape[1] - b * block), values.shape[2]
    # Three short loops run a good deal quicker than one that holds more than the registers do.
    seen, lanes = scratch((6, block, (width // LINE + 1) * LINE)), scratch((LINE, LANES))
    for i in range(height):
        for j in range(0, width, LANES):
            row, column = locate(maps, flow, k, top + i, j)
            poke_stack(seen, (0, i, j), bundle(confine(row, column, template.shape[1], template.shape[2], border)))
        for j in range(0, width, LANES):
            poke_stack(seen, (3, i, j), bundle(interpolate(template, 0, peek(seen, (0, i, j)), peek(seen, (1, i, j)))))
    inverse_gain, offset = np.float32(1) / photometry[k, 0], photometry[k, 1]
    for j in range(0, width, LANES):
        sums = splat(0)
        for i in range(height):
            row, column, inside = unbundle(peek_stack(seen, (0, i, j), 3))
            used = (peek(seen, (3, i, j)) > -HUGE) * inside
            level, down, right = unbundle(maximum(peek_stack(seen, (3, i, j), 3), -HUGE) * used)
            error = (load(values, (k, top + i, j)) - offset) * inverse_gain - level
            w = load(weights, (k, top + i, j)) * used
            d, r, e = w * down, w * right, w * error
            textures, errors = (d * down, d * right, r * right, d, r, w), (d * error, r * error, e, e * error)
            sums += bundle(textures + errors + (w * level, w * row, w * column))
        poke_stack(lanes, (0, 0), sums)
        for first in range(0, min(LANES, width - j), block):
            for s in range(0, SUMS, LANES):
                store(out, (k, b, (j + first) // block, s), _across_lanes(lanes, s, first, block))


@helper
def _across_lanes(lanes: ndarray, row: int, first: int, count: int) -> Vector:
    """The sums of `count` values, from the `first`, in the rows of `lanes` from `row` on."""
    sums = splat(0)
    for column in range(first, first + count, 4):
        a, b, c, d = gather_quads(lanes, row * LANES + column, ramp(0), LANES, splat(0))
        sums += (a + b) + (c + d)
    return sums


@kernel
def normal_equations(
    sums: ndarray, samples: int, blame: float, to_unit: ndarray, out: ndarray, scatter: ndarray
) -> None:
    """Add to `out` (N, 11, 11) the robust system [J e]' W [J e] for a small homography, gain and offset.

    `sums` is (N, blocks, SUMS), of so many `samples` each.
    Unit coordinates are `to_unit[:, 0] * template position + to_unit[:, 1]`.
    Gain acts on each block's mean, where blur does not bias it. Nor does the template's own error, which is the share
    `blame` of the residual (Deming regression). Within a block of weights w, whose sum is n,
    W = trust (within (diag(w) - w w' / n) + between w w' / n): generalised least squares for residuals that share
    a random offset, the shading, and that grow with the slope, so that no lamp outweighs the scene.
    `scatter[k, 0] / scatter[k, 1]` becomes the residual's variance where it counts: at the textured blocks.
    """
    design, local = scratch((4, LINE)), scratch((4, 4))
    design[2, 9] = design[3, 10] = 1
    for k in range(len(sums)):
        system = scratch((PARAMETERS + 1, LINE))
        least, typical_texture, typical_misfit, shading = _typical(sums, k, samples)
        for b in range(sums.shape[1]):
            count = sums[k, b, ONE]
            if count < least:
                continue
            means = (sums[k, b, D] ** 2 + sums[k, b, R] ** 2) / count**2, (sums[k, b, E] / count) ** 2
            texture = (sums[k, b, DD] + sums[k, b, RR]) / count - shading * means[0]
            error = sums[k, b, EE] / count - shading * means[1]
            within, between = 1 / (1 + (texture + error) / _WILD), (1 - shading) / (1 + (means[0] + means[1]) / _WILD)
            entries = (DD, DR, D, DE, DR, RR, R, RE, D, R, ONE, E, DE, RE, E, EE)
            for n in range(16):
                shared = sums[k, b, entries[8 + n // 4]] * sums[k, b, entries[8 + n % 4]] / count
                local[n // 4, n % 4] = within * (sums[k, b, entries[n]] - shared) + between * shared
            excess = error / (texture + typical_texture) / (4 * typical_misfit)
            trust = 1 / (1 + excess * excess)
            trust *= 0.01 + texture**2 / (texture**2 + error**2 + 1e-30)  # mutes blocks whose only texture is noise
            scatter[k, 0] += trust * within * count * texture * error
            scatter[k, 1] += trust * within * count * texture
            y = to_unit[0, 0] * sums[k, b, ROW] / count + to_unit[0, 1]
            x = to_unit[1, 0] * sums[k, b, COLUMN] / count + to_unit[1, 1]
            for axis in range(2):
                unit, own = 1 / to_unit[axis, 0], x if axis else y
                design[axis, 3 * axis], design[axis, 3 * axis + 1], design[axis, 3 * axis + 2] = (
                    unit * y,
                    unit * x,
                    unit,
                )
                design[axis, 6], design[axis, 7] = -unit * own * y, -unit * own * x
            design[2, 8] = (sums[k, b, LEVEL] + blame * sums[k, b, E]) / count
            for m in range(4):
                for p in range(PARAMETERS + 1):
                    mixed = design[0, p] * local[0, m] + design[1, p] * local[1, m]
                    mixed += design[2, p] * local[2, m] + design[3, p] * local[3, m]
                    term = np.float32(trust) * mixed * load_span(design, (m, 0), _PER_LINE)
                    store(system, (p, 0), load_span(system, (p, 0), _PER_LINE) + term)
        for p in range(PARAMETERS + 1):
            for q in range(PARAMETERS + 1):
                out[k, p, q] += system[p, q]


@helper
def _typical(sums: ndarray, k: int, samples: int) -> tuple[float, float, float, float]:
    """The least weight of a block that counts, a quarter of the mean squared slope, the usual squared misfit, and the
    share of a block's mean residual that is shading: more than its noise would give, as under a glow or a cloud."""
    slopes, counts = 1e-20, 1e-6
    for b in range(sums.shape[1]):
        slopes += min(sums[k, b, DD] + sums[k, b, RR], _WILD * sums[k, b, ONE])
        counts += sums[k, b, ONE]
    least, floor, logs, shares, offsets = 0.1 * counts / sums.shape[1], 0.25 * slopes / counts, 0.0, 1e-20, 0.0
    for b in range(sums.shape[1]):
        if sums[k, b, ONE] >= least:
            slopes = sums[k, b, DD] + sums[k, b, RR]
            padded = slopes + floor * sums[k, b, ONE]
            logs += slopes / padded * math.log(sums[k, b, EE] / padded + 1e-6)
            offsets += slopes / padded * sums[k, b, E] ** 2 / (sums[k, b, ONE] * sums[k, b, EE] + 1e-30)
            shares += slopes / padded
    offset = min(offsets / shares, 0.999)  # the share of the squared residuals that the blocks' means explain
    shading = max(1 - CORRELATED / samples * (1 - offset) / (offset + 1e-30), 0.0)
    return least, floor, math.exp(logs / shares) * (1 - shading * offset), shading
