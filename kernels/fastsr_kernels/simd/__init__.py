"""A vector of float32 lanes for use inside kernels: 16 with AVX-512, and else 8.

Numba's own vectoriser cannot keep a sum over taps in registers, nor read scattered spline taps.
Kernels therefore step through a row `LANES` pixels at a time, and LLVM maps each vector onto the
machine's registers (AVX-512, AVX2 or NEON). Vectors mix with scalars in `+ - * /`, and a
comparison gives a vector of 0 and 1. A bundle is a few vectors that take each operation together.
Only a `peek` or a `poke` can leave its array.
"""

from fastsr_kernels.simd.gather import gather_patches, gather_quads, scatter_products
from fastsr_kernels.simd.memory import (
    load,
    load_span,
    load_stack,
    peek,
    peek_span,
    peek_stack,
    poke,
    poke_stack,
    prefetch_stack,
    scratch,
    store,
    store_stack,
)
from fastsr_kernels.simd.vector import (
    HUGE,
    LANES,
    LINE,
    Vector,
    absolute,
    bundle,
    floor,
    lane_max,
    lane_sum,
    maximum,
    minimum,
    ramp,
    rough_exp2,
    rough_log2,
    slide,
    splat,
    sqrt,
    unbundle,
)

__all__ = [
    "HUGE",
    "LANES",
    "LINE",
    "Vector",
    "absolute",
    "bundle",
    "floor",
    "gather_patches",
    "gather_quads",
    "lane_max",
    "lane_sum",
    "load",
    "load_span",
    "load_stack",
    "maximum",
    "minimum",
    "peek",
    "peek_span",
    "peek_stack",
    "poke",
    "poke_stack",
    "prefetch_stack",
    "ramp",
    "rough_exp2",
    "rough_log2",
    "scatter_products",
    "scratch",
    "slide",
    "splat",
    "sqrt",
    "store",
    "store_stack",
    "unbundle",
]
