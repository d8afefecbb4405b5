"""Which frames take part, which of them is the reference, and roughly where the others lie."""

from dataclasses import dataclass

import numpy as np
from numpy import ndarray

from fastsr.errors import InputError
from fastsr.estimate.motion.alignment import Alignment, at_rest
from fastsr.estimate.motion.search import MATCHED, Search
from fastsr.estimate.noise import spatial_noise
from fastsr.estimate.pyramid import Level
from fastsr.estimate.ranks import quantile
from fastsr.model.geometry import Grid, Warp, shifting
from fastsr.model.motion import Flow, Motion
from fastsr.scene.request import Request
from fastsr.scene.scene import Selection

MOST_USED = 256  # frames, unless their motion is given
_COARSEST = 24  # pixels on the shorter side
_CANDIDATES = 3  # for reference, before settling for the best of them


@dataclass(frozen=True)
class Match:
    """Roughly where the frames that are used lie."""

    motion: Motion
    alignment: Alignment  # with the motion's maps, and rough gains and offsets
    levels: list[Level]  # finest first
    has_features: bool  # false if there is nothing to register on


def select_frames(request: Request, overview: Level) -> tuple[Selection, Match]:
    levels = overview.pyramid(_COARSEST)
    count = len(levels[0].values)
    wanted = count // 2 if request.reference is None else request.reference
    by_nearness = sorted(range(count), key=lambda k: abs(k - wanted))
    dropped = _empty_frames(levels[-1]) | request.dropped
    if isinstance(request.motion, str):
        dropped |= _duplicates(levels[0], [k for k in by_nearness if k not in dropped])
    if request.reference in dropped:
        raise InputError(f"reference: frame {wanted} is {dropped[wanted]}; choose another, or leave the choice open")
    sound = np.array([k for k in range(count) if k not in dropped])
    if not sound.size:
        raise InputError(f"frames: none can be used; frame {wanted}, for one, is {dropped[wanted]}")
    candidates = np.searchsorted(sound, [k for k in by_nearness if k not in dropped]).tolist()
    levels = [level[sound] for level in levels] if dropped else levels

    if isinstance(request.motion, Warp):
        maps, flow = request.motion.maps[sound], request.motion.flow
        given = Motion("given", maps, Flow(flow[sound], Grid((0, 0), (1, 1), flow.shape[2:])) if flow.size else None)
        still = (
            n for n in candidates if np.allclose(maps[n], np.eye(3)) and not (given.flow and given.flow.values[n].any())
        )
        reference = candidates[0] if request.reference is not None else next(still, candidates[0])
        return Selection(sound, reference, dropped), Match(given, at_rest(maps), levels, has_features=True)

    levels = _with_features(levels, candidates[0])
    search = _best_search(request, levels[-1], candidates[: _CANDIDATES if request.reference is None else 1])
    reference, alignment, kept = search.reference, search.alignment, search.scores >= MATCHED
    has_features = kept.sum() > 1
    if not kept.all():
        still = ~kept & _same_but_for_noise(levels[0], reference)
        alignment[still], kept = at_rest(shifting(np.zeros((still.sum(), 2)))), kept | still
        kept[reference] = True
    dropped |= dict.fromkeys(sound[~kept].tolist(), "unrelated to the reference, or hardly overlapping it")
    spare = _spare(request, levels[0], search.scores * kept, reference)
    dropped |= dict.fromkeys(sound[spare & kept].tolist(), "not needed: enough sharper frames were found")
    kept &= ~spare
    levels = levels if kept.all() else [level[kept] for level in levels]
    dropped = dict(sorted(dropped.items()))
    match = Match(Motion(request.motion, alignment.maps[kept]), alignment[kept], levels, bool(has_features))
    return Selection(sound[kept], int(kept[:reference].sum()), dropped), match


def _slope_energy(level: Level) -> ndarray:
    """Per frame."""
    values, known = level.values, level.weights > 0
    down = (values[:, 1:] - values[:, :-1]) * (known[:, 1:] & known[:, :-1])
    across = (values[:, :, 1:] - values[:, :, :-1]) * (known[:, :, 1:] & known[:, :, :-1])
    return (np.einsum("nij,nij->n", down, down) + np.einsum("nij,nij->n", across, across)) / (known.sum((1, 2)) + 1e-9)


def _empty_frames(level: Level) -> dict[int, str]:
    energy, has_pixels = _slope_energy(level), level.weights.any((1, 2))
    blank = energy < 1e-6 * quantile(energy, 0.75) - 1e-14
    reasons = dict.fromkeys(np.flatnonzero(blank).tolist(), "blank")
    return reasons | dict.fromkeys(np.flatnonzero(~has_pixels).tolist(), "without a valid pixel")


def _duplicates(level: Level, frames: list[int]) -> dict[int, str]:
    """Exact copies repeat their noise, and so would pass for certainty."""
    firsts: dict[int, int] = {}
    originals = {k: firsts.setdefault(hash(level.values[k].tobytes()), k) for k in frames}
    return {k: f"a duplicate of frame {original}" for k, original in originals.items() if original != k}


def _with_features(levels: list[Level], reference: int) -> list[Level]:
    """Without the coarse levels on which a fine pattern has been smoothed away."""
    energies = np.array([_slope_energy(level[[reference]])[0] * level.pixel**2 for level in levels])
    return levels[: np.flatnonzero(energies >= 0.1 * energies.max())[-1] + 1]


def _best_search(request: Request, level: Level, candidates: list[int]) -> Search:
    """Around the first candidate that its neighbours in time resemble."""
    assert isinstance(request.motion, str)
    searches = []
    for reference in candidates:
        search = Search(level, reference, request.grid, request.motion)
        searches.append(search)
        if (search.scores[max(reference - 2, 0) : reference + 3] >= MATCHED).sum() > 1:
            break
    best = max(searches, key=lambda each: max((each.scores >= MATCHED).sum(), 1))
    best.follow_neighbours()
    return best


def _same_but_for_noise(level: Level, reference: int) -> ndarray:
    shared = (level.weights > 0) & (level.weights[reference] > 0)
    difference = (level.values - level.values[reference]) * shared
    noise = spatial_noise(level.values[reference], level.weights[reference])
    return (difference**2).sum((1, 2)) <= (16 * noise**2 + 1e-12) * shared.sum((1, 2))


def _spare(request: Request, level: Level, scores: ndarray, reference: int) -> ndarray:
    """The frames of a long clip that are not worth their time: the least sharp and least like the reference."""
    rows, cols = request.grid.scale
    enough = int(np.clip(16 * rows * cols, 100, MOST_USED))
    spare = np.zeros(len(scores), bool)
    if len(scores) > enough:
        merit = np.sqrt(_slope_energy(level.smoothed())) * np.maximum(scores, 0) ** 4
        merit[reference] = np.inf
        spare[np.argsort(-merit)[enough:]] = True
    return spare
