"""Where kernels are measured. A camera that rolls smears each part of its view along a path of its own."""

import numpy as np
from numpy import ndarray
from scipy import fft

from fastsr.model.geometry import Grid
from fastsr.scene.scene import Scene

_REGION, _BLIND_WINDOW = 150, 256  # sides in low-res pixels: the least and the greatest
_MOST_KERNELS = 256  # of all frames and regions together, which bounds time and memory
_WINDOW, _LEAST_WINDOW = 190, 64  # sides, in output and in low-res pixels


def regions_of(scene: Scene) -> Grid:
    """A lattice over the view, with a cell for each of a frame's kernels."""
    view = scene.request.grid
    size = np.divide(view.shape, view.scale)
    side = max(_REGION, (size.prod() * len(scene.used) / _MOST_KERNELS) ** 0.5)
    rows, cols = np.maximum(size // side, 1).astype(int).tolist()
    return Grid(view.origin, (rows / size[0], cols / size[1]), (rows, cols))


def blind_windows(regions: Grid, is_final: bool) -> list[Grid]:
    """The middle of each region, in low-res pixels. A fit that is to be refined needs less of it."""
    most = _BLIND_WINDOW if is_final else _REGION
    rows, cols = (fft.next_fast_len(min(round(1 / each), most), real=True) for each in regions.scale)
    return [Grid(tuple(np.rint(middle - (rows / 2, cols / 2))), (1, 1), (rows, cols)) for middle in _middles(regions)]


def kernel_windows(scene: Scene) -> list[Grid]:
    """One for each region of the scene's blur; or if there is only one, the scene's own."""
    regions = scene.blur.regions
    return _around(_middles(regions), scene.request.grid) if regions.shape != (1, 1) else [*scene.selection.windows]


def _middles(regions: Grid) -> ndarray:
    return regions.origin + (np.indices(regions.shape).reshape(2, -1).T + 0.5) / regions.scale


def _around(middles: ndarray, view: Grid) -> list[Grid]:
    size = np.minimum(np.maximum(_WINDOW, _LEAST_WINDOW * np.array(view.scale)), view.shape).astype(int)
    corners = np.rint((middles - view.origin) * view.scale - size / 2).clip(0, view.shape - size).astype(int)
    return [view.window(*corner, *size.tolist()) for corner in corners.tolist()]
