"""Smooth differences in brightness between aligned frames, from a glow that is fixed to the sensor or from cloud."""

from dataclasses import replace

import numpy as np

from fastsr.estimate.motion.alignment import Alignment, against_frame
from fastsr.estimate.pyramid import Level
from fastsr.model.filters import inpainted, resample
from fastsr.model.geometry import zooming
from fastsr_kernels.align import EE, ONE, E

_BLOCK = 8


def without_shading(level: Level, reference: int, alignment: Alignment) -> Level:
    """The frames less the local means of their residuals, which dense flow would take for motion.

    Motion leaves less of a residual in a block's mean than around it. So if the means hold the share m of some frame's
    squared residuals, max(1 - (1 / m - 1)², 0) of them is taken for shading: none up to a half.
    """
    sums = against_frame(level, reference).block_sums(alignment, _BLOCK)
    counts, means = np.ascontiguousarray(sums[..., ONE]), sums[..., E] / (sums[..., ONE] + 1e-9)
    means[reference] = 0
    shares = np.einsum("nij,nij->n", counts, counts * means**2 / (sums[..., EE] + 1e-20)) / (counts.sum((1, 2)) + 1e-9)
    if (shading := 1 - (1 / (float(shares.max()) + 1e-9) - 1) ** 2) <= 0:
        return level
    offsets = inpainted(means, counts, _BLOCK) * (shading * alignment.gains[:, None, None]).astype(np.float32)
    offsets = resample(offsets[:, None], zooming(1 / _BLOCK, 1 / _BLOCK), level.shape)
    return replace(level, values=level.values - offsets[:, 0])
