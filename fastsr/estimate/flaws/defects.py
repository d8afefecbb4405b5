"""Hot and dead pixels: spikes that stay put on the sensor while the scene moves."""

import numpy as np
from numpy import ndarray

from fastsr.model.geometry import project
from fastsr.model.photometry import NO_DEFECTS, Photometry, Sensor
from fastsr.scene.reader import read_planes
from fastsr.scene.request import Request
from fastsr.threads import mapped
from fastsr_kernels.spikes import mark_spikes

_PROBES = 7  # frames
_MARGIN = 1.2
_STRIP = 1 << 16  # pixels read at once
_MOST = 0.01  # share of the pixels, past which spikes are the scene's own pattern


def find_spikes(request: Request, frames: ndarray, region: tuple[int, int, int, int], sensor: Sensor) -> ndarray:
    """(D, 2) sensor positions, by row, that are spikes in nearly all of a few `frames`. Stars on a tripod are too."""
    (top, left, height, width), step, probes = region, 2 if request.cfa else 1, _probes(frames)
    if len(probes) < 3:
        return NO_DEFECTS
    rows, least = max(_STRIP // width, 16), max(len(probes) - len(probes) // 3, 3)

    def in_strip(row: int) -> ndarray:
        shape = (min(rows + 2 * step, top + height - row), width)
        origins = np.full((len(probes), 2), (row, left))
        planes = read_planes(request, probes, origins, shape, sensor, Photometry.equal(len(probes)))[0]
        stuck = np.empty(shape, np.float32)
        mark_spikes(planes.sum(0) if len(planes) > 1 else planes[0], step, _MARGIN, least, stuck)
        stuck[:step] = stuck[-step:] = stuck[:, :step] = stuck[:, -step:] = 0
        return np.transpose(np.divmod(np.flatnonzero(stuck > 0), width)) + origins[0]

    spikes = np.concatenate([NO_DEFECTS, *mapped(in_strip, range(top, top + height - 2 * step, rows))])
    return spikes if len(spikes) <= _MOST * height * width else NO_DEFECTS


def confirmed_defects(spikes: ndarray, maps: ndarray) -> ndarray:
    """The spikes that cannot be points of the scene, since different points of it passed over them."""
    if not len(spikes):
        return spikes
    seen = project(_probes(maps), spikes)
    away = np.abs(seen - np.median(seen, 0)).max(-1) > 1
    return spikes[away.sum(0) >= 1 + len(seen) // 3] if len(seen) > 1 else NO_DEFECTS


def _probes(per_frame: ndarray) -> ndarray:
    count = min(_PROBES, len(per_frame))
    return per_frame[np.arange(count) * (len(per_frame) - 1) // max(count - 1, 1)]
