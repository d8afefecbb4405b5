"""Finding each frame in the reference from no first guess, and knowing when that has failed."""

from itertools import product, takewhile

import numpy as np
from numpy import ndarray

from fastsr.estimate.motion.agreement import Stage
from fastsr.estimate.motion.alignment import Alignment, Comparison, refined
from fastsr.estimate.noise.single_frame import spatial_noise, spectral_noise
from fastsr.estimate.pyramid import Level
from fastsr.model.geometry import IDENTITY, Grid, Indices

# Of the way from the score that chance gives to a perfect one.
_ALIGNED, _CERTAIN = 0.3, 0.8
_AMPLE = 3000  # pixels that show something, and do not repeat
_BETTER = 0.9  # the share of an alignment's disagreement that another must stay under, to replace it
_NOISE = 2  # sigmas, within which a slope or a difference may be noise
_EXACT = 2e-3  # of the contrast: interpolation errs by this much, even where there is no noise
_REST = IDENTITY[None]


class Search:
    """Each frame's best alignment, and whether that is better than chance.

    A start is refined by Gauss-Newton from its own level of the pyramid down to the judge: the coarsest level that
    tells right from wrong well enough, or else the one that does so best. Frames in doubt get further starts.
    """

    def __init__(self, levels: list[Level], view: Grid, model: str, reference: int, start: ndarray = _REST) -> None:
        self.finest, self.reference, self.view = levels[0], reference, view
        self.model = "homography" if model in ("auto", "flow") else model
        image, weights = levels[0].values[reference], levels[0].weights[reference]
        self.noise = _NOISE * max(min(spatial_noise(image, weights), spectral_noise(image) or np.inf), _EXACT)
        self._all = [Stage(level, reference, view, self.noise / 2**depth) for depth, level in enumerate(levels)]
        ample = (stage for stage in self._all[::-1] if stage.level.values[0].size > _AMPLE and stage.power > _AMPLE)
        self.judge = next(ample, None) or max(self._all, key=lambda stage: (stage.has_detail, stage.power))
        coarser, everyone = self._all[self._all.index(self.judge) + 1 :], slice(None)
        self.stages = [self.judge, *takewhile(lambda stage: stage.has_detail, coarser)]  # a fine pattern fades out

        self.alignment = self._refine(everyone, start, self.stages[1:] or self.stages)
        self.scores = self.judge.scores(everyone, self.alignment.maps)
        self.scores[reference] = 1
        self.aligned = np.ones(len(self.scores), bool)
        if (doubtful := np.flatnonzero(self._doubts())).size:
            self._judge(doubtful)
            self._resolve_doubts()
        self.has_features = self.aligned.sum() > 1
        if (lost := np.flatnonzero(~self.aligned)).size:
            self._leave_at_rest(lost)

    def remaining(self) -> list[Comparison]:
        """Of the aligned frames, from the judge to the finest level: what is left to refine on."""
        frames = slice(None) if self.aligned.all() else self.aligned
        return [stage.comparison[frames] for stage in self._all[self._all.index(self.judge) :: -1]]

    def _resolve_doubts(self) -> None:
        """Moving things lower the scores gradually along a clip, and a wrong alignment does so at a stroke.

        So a frame is searched for if it is lost, or does much worse than the next frame inward. It also starts from
        that frame's alignment, since drift, roll and zoom build up.
        """
        searched, changed = np.zeros_like(self.aligned), np.ones_like(self.aligned)
        while changed.any():
            before, inward = self.scores.copy(), self._inward()
            leads = changed[inward] & _is_better(before[inward], before)
            if (frames := np.flatnonzero(self._doubts() & leads)).size:
                self._try(frames, self.stages[-1].shifted(frames, self.alignment.maps[inward[frames]]), self.stages)
            stands_out = ~self.aligned | (1 - self.scores > 2 * (1 - self.scores[inward]))
            frames = np.flatnonzero(self._doubts() & stands_out & ~searched)
            self._search(frames)
            searched[frames], changed = True, self.scores > before

    def _inward(self) -> ndarray:
        """For each frame, the nearest aligned one on the way to the reference."""
        frames, aligned = np.arange(len(self.aligned)), np.flatnonzero(self.aligned)
        after, before = np.searchsorted(aligned, frames, "right"), np.searchsorted(aligned, frames) - 1
        return aligned[np.where(frames < self.reference, after, before + (frames == self.reference))]

    def _search(self, frames: ndarray) -> None:
        """From where they are, from the best shift, and from the best rotation: on each level, if they are lost."""
        if frames.size and len(self.stages) > 1:
            self._adopt(frames, self._refine(frames, self.alignment.maps[frames], [self.judge]))
        proposals = (Stage.shifted, Stage.turned)[: 1 if self.model == "translation" else 2]
        for propose, count in product(proposals, range(len(self.stages), 0, -1)):
            if (some := frames[(self._doubts() & (~self.aligned | (count == 1)))[frames]]).size:
                self._try(some, propose(self.stages[count - 1], some), self.stages[:count])

    def _doubts(self) -> ndarray:
        return 1 - self.scores > (1 - _CERTAIN) * (1 - self.judge.periodicity)

    def _judge(self, frames: ndarray) -> None:
        """A frame is aligned if it beats chance on some level: the coarser ones are spared by blur and bending.

        A pure grating or a lone star matches itself by chance, so a high score on the finest passes regardless.
        """
        self.aligned[frames] = False
        for stage in self.stages:
            if (frames := frames[~self.aligned[frames]]).size:
                maps = self.alignment.maps[frames]
                chances = stage.chances(frames, maps).clip(0, _CERTAIN if stage is self.judge else 1)
                self.aligned[frames] = stage.scores(frames, maps) - chances > _ALIGNED * (1 - chances)

    def _try(self, frames: ndarray, maps: ndarray, stages: list[Stage]) -> None:
        """Those starts that already outdo the frame's alignment or, if it is lost, are not hopeless."""
        bars = np.where(self.aligned[frames], stages[-1].scores(frames, self.alignment.maps[frames]), _ALIGNED / 2)
        if (worth := stages[-1].scores(frames, maps) > bars).any():
            self._adopt(frames[worth], self._refine(frames[worth], maps[worth], stages))

    def _adopt(self, frames: ndarray, found: Alignment) -> None:
        scores = self.judge.scores(frames, found.maps)
        if (better := _is_better(scores, self.scores[frames])).any():
            self.alignment[frames[better]], self.scores[frames[better]] = found[better], scores[better]
            self._judge(frames[better])

    def _refine(self, frames: Indices, maps: ndarray, stages: list[Stage]) -> Alignment:
        coarsest = self.stages[-1]
        alignment = match_exposures(coarsest.comparison.level[frames], coarsest.warp(maps), maps)
        for stage in stages[::-1]:
            model = "affine" if stage is coarsest and self.model == "homography" else self.model
            alignment = refined([stage.comparison[frames]], alignment, self.view, model, rounds=8)
        return alignment

    def _leave_at_rest(self, frames: ndarray) -> None:
        """Where only noise and an offset tell a frame from the reference, it needs no aligning."""
        own, reference = self.finest[frames], self.finest[[self.reference]]
        shared = (own.weights > 0) & (reference.weights > 0)
        differences, counts = (own.values - reference.values) * shared, np.maximum(shared.sum((1, 2)), 1)
        offsets = differences.sum((1, 2)) / counts
        self.aligned[frames] = np.square(differences).sum((1, 2)) / counts - offsets**2 <= self.noise**2
        self.alignment[frames] = Alignment(_REST, np.ones(1), offsets)


def _is_better(scores: ndarray, others: ndarray) -> ndarray:
    return 1 - scores < _BETTER * (1 - others)


def match_exposures(frames: Level, warped: ndarray, maps: ndarray) -> Alignment:
    """The gains and offsets that give the warped reference each frame's mean absolute slope and mean."""
    weights = np.square(frames.weights) * np.isfinite(warped)  # squared, to silence clipped pixels
    both = np.stack([frames.values, np.broadcast_to(np.where(np.isnan(warped), 0, warped), weights.shape)])
    down = np.einsum("anij,nij->an", np.abs(np.diff(both, axis=2)), weights[:, 1:] * weights[:, :-1])
    across = np.einsum("anij,nij->an", np.abs(np.diff(both, axis=3)), weights[..., 1:] * weights[..., :-1])
    own, theirs = down + across + 1e-9
    gains = (own / theirs).astype(float).clip(1 / 64, 64)
    own, theirs = np.einsum("anij,nij->an", both, weights) / (weights.sum((1, 2)) + 1e-20)
    return Alignment(np.broadcast_to(maps, (len(gains), 3, 3)), gains, own - gains * theirs)
