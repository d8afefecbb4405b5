"""Pixels that stand alone above or below all eight of their neighbours."""

from numpy import ndarray

from fastsr_kernels.jit import kernel
from fastsr_kernels.simd import LANES, lane_max, load, maximum, minimum, splat, store


@kernel
def mark_spikes(images: ndarray, step: int, margin: float, least: int, out: ndarray) -> None:
    """Where `least` or more `images` clear their neighbours, `step` away, by `margin` times their range."""
    for i in range(images.shape[1]):
        for j in range(0, images.shape[2], LANES):
            count = splat(0)
            for n in range(len(images)):
                if n > len(images) - least and lane_max(count) + len(images) - n < least:
                    break
                low = high = load(images, (n, i, j - step))
                for around in (0, 1, 2, 5, 6, 7, 8):
                    value = load(images, (n, i + step * (around // 3 - 1), j + step * (around % 3 - 1)))
                    low, high = minimum(low, value), maximum(high, value)
                here = load(images, (n, i, j))
                count += maximum(here - high, low - here) > margin * (high - low)
            store(out, (i, j), count > least - 1)
