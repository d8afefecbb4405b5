"""How sharp each frame is at each pixel, relative to the other frames at the same point of the scene."""

import numpy as np
from numpy import ndarray

from fastsr.model.burst import Burst
from fastsr.model.convolution import smooth
from fastsr.model.geometry import Grid
from fastsr.model.sampler import Sampler
from fastsr_kernels.misfit import slopes

WINDOW = 9  # low-res pixels


def relative_sharpness(burst: Burst, grid: Grid, noise: float) -> ndarray:
    """(N, h, w): the mean slope over a window, divided by its mean over the frames. It is 1 where the scene is flat."""
    sizes, known = np.empty_like(burst.weights), np.empty_like(burst.weights)
    slopes(burst.planes[0], burst.weights, 2 if burst.mosaic is not None else 1, sizes, known)
    box = np.full(WINDOW, 1 / WINDOW)
    seen = smooth(known, box) + np.float32(1e-6)
    own = smooth(sizes, box) / seen + np.float32(noise)

    rows, cols = (np.ceil(grid.corners[3] - grid.corners[0]).astype(int) + 4).tolist()
    view = Grid((grid.origin[0] - 2, grid.origin[1] - 2), (1, 1), (rows, cols))
    sampler = Sampler(view.matrix @ burst.warp.maps, burst.warp.flow, burst.frame_shape, view.shape, -0.5)
    totals, counts = sampler.sample(sampler.adjoint(np.array([own * seen, seen])))
    return own * counts / totals
