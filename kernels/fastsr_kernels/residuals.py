"""What a fit leaves unexplained, block by block."""

from numpy import ndarray

from fastsr_kernels.jit import kernel
from fastsr_kernels.simd import LANES, LINE, absolute, bundle, load, poke_stack, scratch, splat, sqrt

# The number of samples that count, and the means of their weighted residual, its square, the level and the slope².
COUNT, MEAN, SQUARE, LEVEL, SLOPE = range(5)
MOMENTS = 5


@kernel
def block_moments(observed: ndarray, predicted: ndarray, weights: ndarray, side: int, out: ndarray) -> None:
    """Of (N, h, w) frames, in `out` (MOMENTS, N, h // side, w // side). A prediction of zero is none."""
    lines = scratch((MOMENTS, observed.shape[2] + LINE))
    for k in range(len(observed)):
        for b in range(out.shape[2]):
            for j in range(0, observed.shape[2], LANES):
                sums = splat(0)
                for i in range(b * side, (b + 1) * side):
                    weight, level, slope = load(weights, (k, i, j)), load(predicted, (k, i, j)), splat(0)
                    for row, column in ((i - 1, j), (i + 1, j), (i, j - 1), (i, j + 1)):
                        near = load(predicted, (k, row, column))
                        slope += (near - level) * (near - level) * (absolute(near) > 0)
                    used = weight * absolute(level) > 0
                    residual = (load(observed, (k, i, j)) - level) * sqrt(weight) * used
                    sums += bundle((used, residual, residual * residual, level * used, 0.5 * slope * used))
                poke_stack(lines, (0, j), sums)
            for a in range(out.shape[3]):
                for m in range(MOMENTS):
                    total = lines[m, a * side]
                    for j in range(a * side + 1, (a + 1) * side):
                        total += lines[m, j]
                    out[m, k, b, a] = total / max(out[COUNT, k, b, a], 1) if m else total
