"""The least or greatest value around each pixel."""

from numpy import ndarray

from fastsr_kernels.jit import kernel
from fastsr_kernels.simd import HUGE, LANES, load, minimum, ramp, scratch, splat, store


@kernel
def erode(images: ndarray, radius: int, sign: float, out: ndarray) -> None:
    """Within a square, as far as it is inside the image. A `sign` of -1 dilates instead."""
    _, height, width = images.shape
    line = scratch((width + 2 * radius + LANES,))
    line[:] = HUGE
    for n in range(len(images)):
        for i in range(height):
            for j in range(0, width, LANES):
                least = splat(HUGE)
                for row in range(max(i - radius, 0), min(i + radius + 1, height)):
                    least = minimum(sign * load(images, (n, row, j)), least)
                store(line, (radius + j,), least + HUGE * (ramp(j) > width - 1))
            for j in range(0, width, LANES):
                least = splat(HUGE)
                for t in range(2 * radius + 1):
                    least = minimum(load(line, (j + t,)), least)
                store(out, (n, i, j), sign * least)
