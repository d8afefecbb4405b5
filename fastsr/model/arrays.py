"""Arrays that the kernels read quickly: a vector that straddles two cache lines costs two loads."""

import ctypes
import math
from functools import cache

import numpy as np
from numpy import ndarray

from fastsr_kernels.simd import LINE


def aligned(shape: tuple[int, ...]) -> ndarray:
    """Empty float32 that starts on a cache line, as do its rows on a grid from `Grid.in_whole_vectors`."""
    room = np.empty(math.prod(shape) + LINE, np.float32)
    address = ctypes.addressof(ctypes.c_char.from_buffer(room.data))  # quicker than NumPy's own ways
    return ndarray(shape, np.float32, room, -address % (4 * LINE))


@cache
def reuse_freed_memory() -> None:
    """Until glibc has seen a block this large freed, it returns a solve's arrays to be faulted in afresh by the next.

    That costs a sixth of a call. No setting is changed, and the block is never touched.
    """
    np.empty(31 << 20, np.uint8)
