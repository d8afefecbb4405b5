"""What a fused picture shows of the blur behind it: its strongest edges, and how its spectrum falls."""

from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import fft

_SAMPLING = 2  # points per low-res pixel: finer detail is lost to the pixel's own area
_EDGES, _REACH, _SPACING = 64, 6, 6  # how many patches, their radius, and the cell that gives at most one
_BANDS = 16
_RINGS = np.hypot(*np.indices((_BANDS, _BANDS)) + 0.5).astype(int).ravel()


@dataclass(frozen=True)
class Evidence:
    """`edges` and `overall` do not depend on the picture's units or offset."""

    edges: np.ndarray  # a row for each edge: its patch, its strength and the conditions
    overall: np.ndarray  # the spectrum and the conditions
    levels: np.ndarray  # each patch's mean
    contrasts: np.ndarray  # each patch's spread


def gather_evidence(
    fused: list[np.ndarray], scale: tuple[float, float], noise: float, density: float
) -> Evidence | None:
    """None where the windows are too small or too flat to tell anything."""
    smallest = 2 * _REACH + _SPACING
    fused = [window for window in fused if min(np.divide(window.shape, scale)) * _SAMPLING >= smallest]
    unit = max((float(np.ptp(window)) for window in fused), default=0)
    if not 0 < unit < np.inf:
        return None
    offset = fused[0].min()
    pictures, powers = zip(*(_resample((window - offset) / unit, scale) for window in fused), strict=True)
    samples = density * scale[0] * scale[1]  # per low-res pixel
    grain = max(noise / unit / np.sqrt(samples), 3e-4)  # no real burst is cleaner than this
    conditions = np.log([np.sqrt(scale[0] * scale[1]), np.clip(samples, 1, 64)])

    patches = _strongest_edges(pictures)
    levels = patches.mean(1)
    contrasts = np.hypot(patches.std(1), grain)
    strengths = np.log([contrasts / grain, contrasts / contrasts.mean()]).T
    edges = np.hstack([(patches - levels[:, None]) / contrasts[:, None], strengths, np.tile(conditions, (_EDGES, 1))])

    decibels = np.log(np.mean(powers, 0).ravel() / grain**2 + 0.01)
    spectrum = (np.bincount(_RINGS, decibels) / np.bincount(_RINGS))[1:_BANDS]
    overall = np.concatenate([np.diff(spectrum, prepend=0), conditions])
    return Evidence(edges.astype(np.float32), overall.astype(np.float32), offset + unit * levels, unit * contrasts)


def _resample(window: np.ndarray, scale: tuple[float, float]) -> tuple[np.ndarray, np.ndarray]:
    """The window on a grid that is the same at every scale, and its power in square bands of frequency."""
    shape = [round(length * _SAMPLING / ratio) for length, ratio in zip(window.shape, scale, strict=True)]
    cosines = fft.dctn(window, norm="forward")[: shape[0], : shape[1]]
    cosines = np.pad(cosines, [(0, length - kept) for length, kept in zip(shape, cosines.shape, strict=True)])
    power = np.square(cosines)
    for axis, length in enumerate(shape):
        starts = np.arange(_BANDS) * length // _BANDS
        power = np.add.reduceat(power, starts, axis)
        power *= np.expand_dims(length / _SAMPLING / np.diff(starts, append=length), 1 - axis)
    return window if tuple(shape) == window.shape else fft.idctn(cosines, norm="forward"), power


def _strongest_edges(pictures: tuple[np.ndarray, ...]) -> np.ndarray:
    """Flattened patches, mirrored so that each one brightens rightward and, less steeply, downward."""
    patches = np.concatenate([_candidates(picture) for picture in pictures])
    down, right = (slope[:, 0, 0] for slope in _slopes(patches))
    best = np.resize(np.argsort(-np.hypot(down, right))[:_EDGES], _EDGES)
    patches, down, right = patches[best], down[best, None, None], right[best, None, None]
    patches = np.where(down < 0, patches[:, ::-1], patches)
    patches = np.where(right < 0, patches[:, :, ::-1], patches)
    return np.where(abs(down) > abs(right), patches.mT, patches).reshape(_EDGES, -1)


def _candidates(picture: np.ndarray) -> np.ndarray:
    """Patches around the steepest point of each of the steepest cells."""
    down, right = _slopes(picture)
    cells = sliding_window_view(down * down + right * right, (_SPACING, _SPACING))[::_SPACING, ::_SPACING]
    steepness = cells.reshape(-1, _SPACING**2)
    peaks = steepness.argmax(1)
    best = np.argsort(-steepness[np.arange(len(peaks)), peaks])[:_EDGES]
    rows, cols = _SPACING * np.array(np.divmod(best, cells.shape[1])) + np.divmod(peaks[best], _SPACING)
    return sliding_window_view(picture, (2 * _REACH + 1,) * 2)[rows, cols]


def _slopes(pictures: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Central differences, wherever a whole patch fits."""
    before, inner, after = (slice(_REACH + step, step - _REACH) for step in (-1, 0, 1))
    down = pictures[..., after, inner] - pictures[..., before, inner]
    return down, pictures[..., inner, after] - pictures[..., inner, before]
