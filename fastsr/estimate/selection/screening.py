"""Aligning the frames roughly, and dropping those that are blank, repeated, unrelated or not needed."""

from dataclasses import replace
from functools import partial

import numpy as np
from numpy import ndarray

from fastsr.errors import InputError
from fastsr.estimate.motion.agreement import Stage
from fastsr.estimate.motion.alignment import against_frame
from fastsr.estimate.motion.registration import Match
from fastsr.estimate.motion.search import Search, match_exposures
from fastsr.estimate.overview import read_overview
from fastsr.estimate.pyramid import Level
from fastsr.estimate.quantiles import quantile
from fastsr.estimate.selection.reference import sound_frames
from fastsr.model.filters import squared_slopes
from fastsr.model.geometry import Warp
from fastsr.model.motion import Motion
from fastsr.model.photometry import Sensor
from fastsr.scene.request import Request
from fastsr.scene.scene import Selection

_LEAST_USED, MOST_USED, _PER_PIXEL = 100, 256, 16  # frames of a long clip, and its samples for each output pixel
_COARSEST = 24  # pixels on the shorter side
_BLANK = 1e-6  # of the slope energy of a frame with detail
_UNALIGNED, _FEATURELESS, _EMPTY = (
    "unrelated to the reference, or hardly overlapping it",
    "blank",
    "without a valid pixel",
)


def most_used(request: Request) -> int:
    """More frames than this add too little for their time, unless their motion is given."""
    enough = min(max(int(_PER_PIXEL * request.grid.zoom**2), _LEAST_USED), MOST_USED)
    return enough if isinstance(request.motion, str) else len(request.frames)


def spare_frames(selection: Selection) -> list[int]:
    """Those that were left out though nothing is wrong with them."""
    return [k for k, reason in selection.dropped.items() if reason not in (_UNALIGNED, _FEATURELESS, _EMPTY)]


def select_frames(request: Request) -> tuple[Sensor, Selection, Match]:
    """A long clip is screened in batches for its best frames, so that memory follows the frames that are used."""
    if request.only is not None:
        return _align(request, request.only)
    frames = [k for k in _by_nearness(request, np.arange(len(request.frames))) if k not in request.dropped]
    enough, dropped = most_used(request), dict(request.dropped)
    _check_usable(request, frames, dropped)
    if len(frames) > enough:
        merits: dict[int, float] = {}
        for first in range(0, len(frames), enough):
            selection, match = _align(request, frames[first : first + enough])[1:]
            reference = int(selection.used[selection.reference])
            request = replace(request, reference=reference)
            merits |= dict(zip(selection.used.tolist(), match.merits, strict=True)) | {reference: np.inf}
            dropped |= selection.dropped
        frames = sorted(merits, key=lambda k: -merits[k])
        dropped |= dict.fromkeys(frames[enough:], "not needed: enough sharper frames were found")
    sensor, selection, match = _align(request, frames[:enough])
    return sensor, replace(selection, dropped=dict(sorted((dropped | selection.dropped).items()))), match


def _align(request: Request, among: list[int]) -> tuple[Sensor, Selection, Match]:
    """These frames, and any reference that was named."""
    frames = np.array(sorted({*among, among[0] if request.reference is None else request.reference}))
    sensor, overview = read_overview(request, frames)
    levels = overview.pyramid(_COARSEST)
    dropped = _empty_frames(levels[-1], frames)
    if isinstance(request.motion, str) and request.only is None:
        dropped |= _duplicates(overview, frames, [k for k in _by_nearness(request, frames) if k not in dropped])
    if dropped:
        usable = ~np.isin(frames, list(dropped))
        frames, levels = frames[usable], [level[usable] for level in levels]
    _check_usable(request, frames.tolist(), dropped)
    candidates = np.searchsorted(frames, _by_nearness(request, frames))

    if isinstance(request.motion, Warp):
        reference, match = _given_match(request, request.motion[frames], levels, candidates)
        return sensor, Selection(frames, reference, dropped), match

    sharpness = _slope_energy(_without_lamps(levels[min(1, len(levels) - 1)]))
    search = _search(request, levels, candidates, sharpness)
    kept = search.aligned
    dropped |= dict.fromkeys(frames[~kept].tolist(), _UNALIGNED)
    merits = sharpness * search.scores.clip(0) ** 2 / (sharpness[search.reference] + 1e-20)
    alignment, overview = search.alignment[kept], levels[0] if kept.all() else levels[0][kept]
    motion = Motion(request.motion, alignment.maps)
    match = Match(motion, alignment, overview, search.remaining(), search.has_features, merits[kept])
    return sensor, Selection(frames[kept], int(kept[: search.reference].sum()), dropped), match


def _wanted(request: Request) -> int:
    return len(request.frames) // 2 if request.reference is None else request.reference


def _by_nearness(request: Request, frames: ndarray) -> list[int]:
    wanted = _wanted(request)
    return sorted(frames.tolist(), key=lambda k: abs(k - wanted))


def _check_usable(request: Request, frames: list[int], dropped: dict[int, str]) -> None:
    if request.reference in dropped:
        wanted = _wanted(request)
        raise InputError(f"reference: frame {wanted} is {dropped[wanted]}; choose another, or leave the choice open")
    if not frames:
        one = _by_nearness(request, np.array(list(dropped)))[0]
        raise InputError(f"frames: none can be used; frame {one}, for one, is {dropped[one]}")


def _given_match(request: Request, warp: Warp, levels: list[Level], candidates: ndarray) -> tuple[int, Match]:
    """The reference is the frame at rest, unless one was named."""
    still = (n for n in candidates if np.allclose(warp.maps[n], np.eye(3)) and not warp[[n]].flow.any())
    reference = int(next(still, candidates[0]) if request.reference is None else candidates[0])
    comparisons = (against_frame(level, reference, request.grid) for level in levels[-2::-1] or levels)
    motion, merits = Motion.given(warp), np.ones(len(warp.maps))
    maps, coarsest = np.linalg.inv(warp.maps[reference]) @ warp.maps, Stage(levels[-1], reference, request.grid, 0)
    alignment = match_exposures(coarsest.comparison.level, coarsest.warp(maps), maps)
    return reference, Match(motion, alignment, levels[0], comparisons, True, merits)


def _search(request: Request, levels: list[Level], candidates: ndarray, sharpness: ndarray) -> Search:
    """Around the named reference, or else the first sound one of the `candidates`."""
    around = partial(Search, levels, request.grid, str(request.motion))
    search, count = around(int(candidates[0])), len(candidates)
    if request.reference is not None:
        return search
    for other in count // 4, 3 * count // 4:  # in case the middle of the burst is unlike the rest
        if 2 * search.aligned.sum() <= count and not search.aligned[other]:
            rival = around(other)
            search = rival if rival.aligned.sum() >= 2 * search.aligned.sum() else search
    kept, sound = search.aligned, search.aligned.copy()
    sound[kept] = sound_frames(
        _without_lamps(levels[-1][kept]), search.alignment.maps[kept], sharpness[kept], request.grid
    )
    best = int(next(iter(candidates[sound[candidates]]), search.reference))
    maps = search.alignment.maps
    return search if best == search.reference else around(best, np.linalg.inv(maps[best]) @ maps)


def _without_lamps(level: Level) -> Level:
    """Clipped to within the contrast of the median, so that the brightest spot does not speak for a whole frame."""
    middle = quantile(level.values[:, ::3, ::3])
    return replace(level, values=level.values.clip(middle - 1, middle + 1))


def _slope_energy(level: Level) -> ndarray:
    """Per frame."""
    known = level.weights > 0
    return squared_slopes(level.values[None], known).sum((1, 2)) / (known.sum((1, 2)) + 1e-9)


def _empty_frames(level: Level, frames: ndarray) -> dict[int, str]:
    energy, has_pixels = _slope_energy(level), level.weights.any((1, 2))
    reasons = dict.fromkeys(frames[energy < _BLANK * quantile(energy, 0.75) - 1e-14].tolist(), _FEATURELESS)
    return reasons | dict.fromkeys(frames[~has_pixels].tolist(), _EMPTY)


def _duplicates(level: Level, frames: ndarray, in_order: list[int]) -> dict[int, str]:
    """Exact copies repeat their noise, and so would pass for certainty."""
    hashes = {k: hash(values.tobytes()) for k, values in zip(frames.tolist(), level.values, strict=True)}
    firsts: dict[int, int] = {}
    originals = {k: firsts.setdefault(hashes[k], k) for k in in_order}
    return {k: f"a duplicate of frame {original}" for k, original in originals.items() if original != k}
