"""Where a frame's pixels fall on a grid, and the quadratic B-spline that reads the grid there.

Pixel (i, j) of frame k falls at `maps[k] @ (i + flow[k, 0, i, j], j + flow[k, 1, i, j], 1)`.
`flow` may be empty.
"""

from numpy import ndarray

from fastsr_kernels.jit import helper
from fastsr_kernels.simd import Vector, floor, gather_patches, load, maximum, minimum, ramp, splat


@helper
def locate(maps: ndarray, flow: ndarray, k: int, i: int, j: int) -> tuple[Vector, Vector]:
    row, column = splat(i), ramp(j)
    if flow.size:
        row, column = row + load(flow, (k, 0, i, j)), column + load(flow, (k, 1, i, j))
    depth = 1 / (maps[k, 2, 0] * row + maps[k, 2, 1] * column + maps[k, 2, 2])
    return (
        (maps[k, 0, 0] * row + maps[k, 0, 1] * column + maps[k, 0, 2]) * depth,
        (maps[k, 1, 0] * row + maps[k, 1, 1] * column + maps[k, 1, 2]) * depth,
    )


@helper
def confine(row: Vector, column: Vector, height: int, width: int, border: float) -> tuple[Vector, Vector, Vector]:
    """The position, kept `abs(border)` from the edge, and whether it counts: if it moved, only for a border below 0."""
    inset = max(abs(border), 0.51)
    counts = minimum(minimum(row, height - 1 - row), minimum(column, width - 1 - column)) > border
    row, column = minimum(maximum(row, inset), height - 1 - inset), minimum(maximum(column, inset), width - 1 - inset)
    return maximum(row, 0.51), maximum(column, 0.51), maximum(counts, border < 0)


@helper
def split(position: Vector) -> tuple[Vector, Vector]:
    """The first of the three taps, and the position's offset from the middle one."""
    first = floor(position - 0.5)
    return first, position - first - 1


@helper
def tap_weights(offset: Vector) -> tuple[Vector, Vector, Vector]:
    before, after = 0.5 - offset, 0.5 + offset
    return 0.5 * before * before, 0.75 - offset * offset, 0.5 * after * after


@helper
def _along(a: Vector, b: Vector, c: Vector, offset: Vector) -> tuple[Vector, Vector]:
    before, middle, after = tap_weights(offset)
    return before * a + middle * b + after * c, (b - a) * (0.5 - offset) + (c - b) * (0.5 + offset)


@helper
def interpolate(images: ndarray, plane: int, row: Vector, column: Vector) -> tuple[Vector, Vector, Vector]:
    """The spline's value in `images[plane]`, and its slopes downward and rightward, at a confined position."""
    _, height, width = images.shape
    top, down = split(row)
    left, right = split(column)
    a, b, c, d, e, f, g, h, i = gather_patches(images, plane * height * width, top, width, left)
    upper, upper_slope = _along(a, b, c, right)
    middle, middle_slope = _along(d, e, f, right)
    lower, lower_slope = _along(g, h, i, right)
    value, slope_down = _along(upper, middle, lower, down)
    return value, slope_down, _along(upper_slope, middle_slope, lower_slope, down)[0]
