"""Transients: what only the reference shows, where the other frames agree on something else.

The frames nearest in time are brought to one view, and each is compared with their median m. With E_k the local mean of
(y_k - m)², frame k departs from the rest where E_k > K (median_j E_j + floor), and the reference does so alone where
E_ref > K (max_j E_j + floor), over the others j. Aliasing, shot noise and misregistration raise every E_j, and so
excuse the reference too. A connected departure is a transient if it is mostly lone, unless it only scales detail that m
has, as a star that twinkles does, or lies on a steady track with departures of other frames.
"""

import math
from contextlib import closing
from dataclasses import dataclass, replace
from functools import partial
from itertools import combinations, pairwise, product
from typing import NamedTuple

import numpy as np
from numpy import ndarray

from fastsr.estimate.quantiles import nanmedian, quantile
from fastsr.model.convolution import gaussian_taps, smooth
from fastsr.model.filters import TENT, averaged, dilated, resample, squared_slopes, warped
from fastsr.model.geometry import Grid
from fastsr.model.sampler import Sampler
from fastsr.scene.flaws import Transients
from fastsr.scene.scene import Scene
from fastsr.threads import mapped

_COMPARED, _TRACKED, _APART = 8, 4, 6  # other frames; and the one, by nearness, that shows the scene's own motion
_BLOCK, _CONTEXT = 512, 64  # pixels judged at once, and those around them in which things are followed
_RATIO = 4  # K, and the factor within which a moving thing keeps its energy
_JITTER = 0.5  # pixels by which a frame may be misplaced or blurred
_RIM = 2  # pixels around a transient, in which it fades out
_STILL = 0.005  # share of the view that may move in a scene that holds still
_KNOWN = 0.7  # of the weight around a pixel: one dead pixel leaves more
_WIDE = gaussian_taps(3)


class _Found(NamedTuple):
    pixels: ndarray = np.empty((0, 2), np.int32)  # of the reference frame
    things: int = 0
    moving: int = 0  # pixels at which most frames differ, or the reference departs for another cause


def find_transients(scene: Scene) -> Transients | None:
    """Once for the whole view, so that the tiles agree."""
    if len(scene.used) < 3:
        return None
    nearest = np.abs(scene.used - scene.used[scene.reference]).argsort(kind="stable")[: 1 + _COMPARED]
    scene = scene.only(nearest.tolist())
    scene = replace(scene, colour=replace(scene.colour, basis=np.eye(scene.request.channels)))
    if scene.motion.model == "flow":  # it was bent to fit the reference, transients and all
        scene = replace(scene, motion=replace(scene.motion, flow=None))
    top, left, height, width = scene.request.region
    view = Grid((top, left), (1, 1), (height, width)).padded(2 * _RIM)
    rows, cols = (_cuts(size, -(-size // _BLOCK)) for size in view.shape)
    blocks = [view.window(a, c, b - a, d - c) for (a, b), (c, d) in product(pairwise(rows), pairwise(cols))]
    found: list[_Found] = []
    with closing(mapped(partial(_in_block, scene), blocks, threaded=True)) as results:
        for each in results:
            found.append(each)
            if sum(one.moving for one in found) > _most_moving(scene):
                return None
    pixels, things, _ = zip(*found, strict=True)
    return (
        Transients(int(scene.used[0]), sum(things), np.unique(np.concatenate(pixels), axis=0)) if any(things) else None
    )


def _cuts(size: int, parts: int) -> list[int]:
    return [n * size // parts for n in range(parts + 1)]


def _most_moving(scene: Scene) -> float:
    """Pixels, past which "auto" keeps the transients."""
    return _STILL * math.prod(scene.request.region[2:]) if scene.request.transients == "auto" else math.inf


def _in_block(scene: Scene, block: Grid) -> _Found:
    """Quick looks at one other frame, and then at two, spare most bursts the rest."""
    if not (differs := _differs(scene, *_aligned(scene.only([0, 1]), block))).any():
        return _Found()
    box = _around(differs)
    block = block.window(*(each.start for each in box), *(each.stop - each.start for each in box))
    last = min(_APART, len(scene.used) - 1)
    own, first, second = _aligned(scene.only([0, last - 1, last]), block)
    seen_again = _differs(scene, own, first) & _differs(scene, own, second)
    if not (seen_again & differs[box]).any():
        return _Found()
    if (moving := np.count_nonzero(seen_again & _differs(scene, first, second))) > _most_moving(scene):
        return _Found(moving=int(moving))

    view = _with_context(block, scene)
    frames = _aligned(scene, view)
    gain, offset = _exposure(frames[0], nanmedian(frames[1:], least=2))
    frames[1:] = gain * frames[1:] + offset
    median = nanmedian(frames, least=3)
    residuals = frames - median
    energies, floor = _energies(residuals), _floor(scene, residuals[0], median)
    typical = np.nan_to_num(nanmedian(np.where(np.isnan(residuals), np.nan, energies)))
    is_restless = typical > _RATIO * floor
    floor += smooth(typical, _WIDE)
    lone = energies[0] > _RATIO * (energies[1:].max(0) + floor)
    if not lone.any() and scene.request.transients == "remove":
        return _Found()

    departs = energies[: 1 + _TRACKED] > _RATIO * (typical + floor)
    own, *others = (_Blobs.of(*each) for each in zip(departs, energies, strict=False))
    residual, detail = np.nan_to_num(residuals[0]), np.nan_to_num(median - _local_mean(median, _WIDE))
    likeness = own.sums(residual * detail) / np.sqrt(own.sums(residual**2) * own.sums(detail**2) + 1e-30)
    is_scaled = (likeness > 0.5) | (likeness < -0.8)  # a cloud dims the detail too, but adds its own light
    is_transient = (own.sums(energies[0] * lone) > own.energies / 2) & ~is_scaled
    times = scene.used[1:] - scene.used[0]
    for n in np.flatnonzero(is_transient).tolist():
        is_transient[n] = not own.moves(n, others, times)

    inside = np.zeros(view.shape, bool)
    top, left = np.subtract(block.origin, view.origin).astype(int)
    inside[top : top + block.shape[0], left : left + block.shape[1]] = True
    is_counted_here = inside[*np.rint(own.centres).astype(int).T]
    return _Found(
        _reference_pixels(scene, view, own.mask(is_transient) & inside),
        int(np.sum(is_transient & is_counted_here)),
        int(np.sum((is_restless | own.mask(~is_transient & ~is_scaled) & departs[0]) & inside)),
    )


def _differs(scene: Scene, one: ndarray, other: ndarray) -> ndarray:
    """As if the other frames' E_j were 1.5 floors."""
    residual = one - other
    residual -= _known_quantile(residual, 0.5)  # a transient biases the scene's own offsets
    return _energies(residual) > 2.5 * _RATIO * _floor(scene, residual, other)


def _around(mask: ndarray) -> tuple[slice, ...]:
    """The box that holds it, with room for the faint edge of what it marks."""
    spans = (np.flatnonzero(mask.any(axis))[[0, -1]].tolist() for axis in (1, 0))
    return tuple(slice(max(a - _CONTEXT, 0), min(b + _CONTEXT, n)) for (a, b), n in zip(spans, mask.shape, strict=True))


def _exposure(reference: ndarray, others: ndarray) -> ndarray:
    """The gain and offset from `others` to it, by least absolute deviations. A transient biases the scene's own."""
    step = reference.size // 4000 | 1
    y, x = reference.ravel()[::step], others.ravel()[::step]
    known = np.isfinite(x + y)
    y, design, line = y[known], np.stack([x[known], np.ones(known.sum())]), np.array([1.0, 0.0])
    for _ in range(4 if y.size else 0):
        errors = y - line @ design
        weighted = design / (np.abs(errors) + quantile(np.abs(errors)) + 1e-6)
        line += np.linalg.solve(weighted @ design.T * (1 + 1e-6 * np.eye(2)) + 1e-9 * np.eye(2), weighted @ errors)
    return line.astype(np.float32)


def _with_context(block: Grid, scene: Scene) -> Grid:
    """No farther than the frames reach."""
    reach = np.array(scene.request.frames.shape[1:3]) + 2 * _RIM - block.origin - block.shape
    before, after = np.clip(np.add(block.origin, 2 * _RIM), 0, _CONTEXT), reach.clip(0, _CONTEXT)
    return block.window(*np.r_[-before, before + block.shape + after].astype(int).tolist())


def _aligned(scene: Scene, view: Grid) -> ndarray:
    """(N, h, w): each frame's mean channel on `view`, smoothed enough to hide a mosaic, and NaN where it is unknown."""
    burst, ceiling = scene.read(view), np.float32(scene.photometry.scene_values(scene.sensor.white).min())
    values = np.minimum(burst.planes, ceiling, out=burst.planes)
    values, known = averaged(
        values.mean(0) if len(values) > 1 else values[0], (burst.weights > 0).astype(np.float32), TENT
    )
    values[known < _KNOWN] = np.nan
    to_frames, flow = np.linalg.inv(view.matrix @ burst.warp.maps), burst.warp.flow
    # A given flow is smooth and its maps are shifts, so its negative inverts it well enough.
    return warped(values, to_frames, view.shape, -resample(flow, to_frames, view.shape) if flow.size else flow)


def _local_mean(image: ndarray, taps: ndarray) -> ndarray:
    known = np.isfinite(image)
    sums, counts = smooth(np.stack([np.where(known, image, 0), known], dtype=np.float32), taps)
    return sums / (counts + np.float32(1e-9))


def _known_quantile(image: ndarray, share: float) -> float:
    some = image[::3, ::3]
    some = some[np.isfinite(some)]
    return quantile(some, share) if some.size else 0


def _energies(residuals: ndarray) -> ndarray:
    return smooth(np.fmax(residuals**2, 0), TENT)


def _floor(scene: Scene, residual: ndarray, picture: ndarray) -> ndarray:
    """The energy that the reference may have for no cause: that of its noise, and of a small shift of the picture."""
    noise = max(scene.noise.sigma / 2, 4 * _known_quantile(np.abs(residual), 0.25))
    slopes = squared_slopes(picture[None, None], np.isfinite(picture)[None])[0]
    return np.float32(noise**2) + np.float32(_JITTER**2) * slopes


@dataclass(frozen=True)
class _Blobs:
    """The connected departures of one frame, each with its rim."""

    labels: ndarray  # (h, w), from 1; 0 between them
    energies: ndarray
    centres: ndarray
    radii: ndarray

    @classmethod
    def of(cls, departs: ndarray, energy: ndarray) -> "_Blobs":
        from scipy.ndimage import label

        labels = label(dilated(departs[None].astype(np.float32), _RIM)[0] > 0)[0]
        points = np.divmod(np.flatnonzero(labels > 0), labels.shape[1])
        which, weights = labels[points] - 1, energy[points]
        totals = np.bincount(which, weights)
        centres = np.transpose([np.bincount(which, weights * axis) / totals for axis in points])
        return cls(labels, totals, centres, np.sqrt(np.bincount(which) / np.pi))

    def sums(self, values: ndarray) -> ndarray:
        return np.bincount(self.labels.ravel(), values.ravel())[1:]

    def mask(self, chosen: ndarray) -> ndarray:
        return np.r_[False, chosen][self.labels]

    def moves(self, n: int, others: list["_Blobs"], times: ndarray) -> bool:
        """Whether two other frames each show a blob like the n-th, and both give it one velocity."""
        velocities = [
            (other.centres[np.abs(np.log(other.energies / self.energies[n])) < np.log(_RATIO)] - self.centres[n]) / time
            for other, time in zip(others, times, strict=False)
        ]
        return any(
            (np.linalg.norm(a[:, None] - b, axis=2) < self.radii[n] / 2 + np.linalg.norm(b, axis=1) / 10).any()
            for a, b in combinations(velocities, 2)
        )


def _reference_pixels(scene: Scene, view: Grid, mask: ndarray) -> ndarray:
    """(D, 2): those that show a mask on `view`."""
    reference = scene.only([0])
    origins, shape = reference.windows(view)
    warp = reference.motion.warp(origins, shape)
    seen = Sampler(view.matrix @ warp.maps, warp.flow, shape, view.shape, 0.5).sample(mask[None].astype(np.float32))
    return (np.argwhere(seen[0, 0] > 0.5) + origins[0]).astype(np.int32)
