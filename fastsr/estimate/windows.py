"""Where to sample a view that is too large to measure whole."""

from itertools import product

import numpy as np

from fastsr.estimate.pyramid import Level
from fastsr.model.geometry import Grid
from fastsr.scene.request import Request

_WHOLE = 128**2  # low-res pixels up to which the view is its own sample
_PLACES = np.linspace(0.03, 0.35, 5) + np.array([[0], [0.62]])  # tried in each half, far apart to steady the motion


def is_its_own_sample(request: Request) -> bool:
    return request.region[2] * request.region[3] <= _WHOLE


def sample_windows(request: Request, reference: Level) -> list[Grid]:
    """The whole view if it is small, else the most detailed window of each quarter."""
    if is_its_own_sample(request):
        return [request.grid]
    grid, origin, size = request.grid, np.array(request.region[:2]), np.array(request.region[2:])
    side = np.minimum(int(min(max(192 / max(grid.scale), 32), 64)), size)
    detail = np.sqrt(np.abs(reference.values - reference.smoothed().values)[0]) * (reference.weights[0] > 0)
    corner = reference.to_frame[0, :2, 2] + 0.5 - reference.pixel / 2

    starts, covers = [], []
    for axis in (0, 1):
        starts.append((_PLACES * (size[axis] - side[axis])).astype(int))
        edges = corner[axis] + reference.pixel * np.arange(detail.shape[axis]) - origin[axis] - starts[axis][..., None]
        covers.append(((edges > -reference.pixel) & (edges < side[axis])).astype(np.float32))

    windows = []
    for upper, left in product((0, 1), repeat=2):
        totals = covers[0][upper] @ detail @ covers[1][left].T
        i, j = np.unravel_index(totals.argmax(), totals.shape)
        box = np.array([starts[0][upper, i], starts[1][left, j], *side]) * np.tile(grid.scale, 2)
        windows.append(grid.window(*np.rint(box).astype(int).tolist()))
    return windows
