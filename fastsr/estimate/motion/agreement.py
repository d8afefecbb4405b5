"""Whether a frame is aligned: how far it agrees with the reference, and how far a wrong alignment would."""

from functools import cached_property

import numpy as np
from numpy import ndarray

from fastsr.estimate.motion.alignment import Comparison, against_frame
from fastsr.estimate.motion.correlation import features, find_period, find_rotations, find_shifts
from fastsr.estimate.pyramid import Level
from fastsr.model.geometry import IDENTITY, NO_FLOW, Grid, Indices, shifting
from fastsr_kernels import agreement, sampling

_QUORUM = 0.5  # of the reference's own votes: if fewer are cast, the missing ones count against


class Stage:
    """One level of the frames' pyramid, with the means to propose alignments on it and to score them."""

    def __init__(self, level: Level, reference: int, view: Grid, noise: float) -> None:
        """Detail that is fainter than `noise` counts for little."""
        self.level, self.own, self.view, self.noise = level, slice(reference, reference + 1), view, noise

    @cached_property
    def comparison(self) -> Comparison:
        return against_frame(self.level, self.own.start, self.view)

    @cached_property
    def evidence(self) -> float:
        """The reference's pixels that show something."""
        return self._vote(self.own, self.warp(IDENTITY[None]))[1, 0]

    @property
    def has_detail(self) -> bool:
        return self.evidence > self.comparison.block**2

    @property
    def power(self) -> float:
        """Those of them that would tell a wrong alignment."""
        return self.evidence * (1 - self.periodicity)

    def scores(self, frames: Indices, maps: ndarray) -> ndarray:
        """The mean correlation of slopes over the blocks that show something; see the kernel."""
        warped = self.warp(maps)
        agreed, cast = self._vote(frames, warped)
        # One bright star in a corner can fill the quorum, so the overlap must also span as much of each side.
        overlaps = np.isfinite(warped[:, ::2, ::2]).sum((1, 2)) / (_QUORUM**2 * self._area)
        return agreed / np.maximum(cast, self._quorums[frames]) * np.minimum(overlaps, 1)

    def chances(self, frames: ndarray, maps: ndarray) -> ndarray:
        """What these frames would score if wrongly aligned: a period to either side, or on one feature alone."""
        ahead, behind = (self.scores(frames, shifting(sign * self._period) @ maps) for sign in (1, -1))
        return np.maximum(np.maximum(ahead, behind), self._one_feature)

    @cached_property
    def periodicity(self) -> float:
        """The reference's best score against itself shifted: high for a grating or lines of text."""
        return max(self.scores(self.own, shifting(self._period))[0], 0)

    def shifted(self, frames: Indices, maps: ndarray = IDENTITY[None]) -> ndarray:
        """The frames' `maps`, or one for them all, after the shift that correlates best."""
        template = np.nan_to_num(self.warp(maps, self._features), copy=False)
        return maps @ shifting(find_shifts(template, self._features_of(frames)) * self.level.pixel)

    def turned(self, frames: Indices) -> ndarray:
        """The frames' rigid maps, at any angle."""
        to_frame = self.level.to_frame[0]
        return (
            to_frame @ find_rotations(self._features_of(self.own), self._features_of(frames)) @ np.linalg.inv(to_frame)
        )

    def warp(self, maps: ndarray, picture: ndarray | None = None) -> ndarray:
        """The reference, or another picture of its view, as frames with these maps show it. NaN beyond its edge."""
        picture = self._template if picture is None else _without_edge(picture)
        to_template = (self.comparison.to_template @ maps @ self.level.to_frame[0]).astype(np.float32)
        out = np.empty((1, len(maps), *self.level.shape), np.float32)
        sampling.sample(picture, to_template, NO_FLOW, -0.5, out)
        return out[0]

    @cached_property
    def _template(self) -> ndarray:
        return _without_edge(self.comparison.template)

    @cached_property
    def _area(self) -> int:
        return int(np.isfinite(self.comparison.template[:, ::2, ::2]).sum()) or 1

    @cached_property
    def _period(self) -> ndarray:
        return find_period(self._features) * self.level.pixel

    @cached_property
    def _one_feature(self) -> float:
        """The reference's score against its mirror image through its strongest feature."""
        column = np.abs(self._features[0]).max(0).argmax()
        mirror = np.array([[[1, 0, 0], [0, -1, 2 * (self.level.to_frame[0, 1] @ (0, column, 1))], [0, 0, 1]]])
        return max(self.scores(self.own, mirror)[0], 0)

    @cached_property
    def _quorums(self) -> ndarray:
        areas = self.level.weights.sum((1, 2)) + 1e-20
        votes = _QUORUM * self.evidence * np.minimum(areas / areas[self.own], 1)
        return np.maximum(votes, self.comparison.block**2)  # noise alone may agree, but casts less than a block's

    @cached_property
    def _features(self) -> ndarray:
        """The reference's, within the view."""
        return self._features_of(self.own) * np.isfinite(self.comparison.template)

    def _features_of(self, frames: Indices) -> ndarray:
        return features(self.comparison.level[frames], self.noise)

    def _vote(self, frames: Indices, warped: ndarray) -> ndarray:
        level, sums = self.comparison.level[frames], np.empty((len(warped), 2))
        agreement.vote(warped, level.values, level.weights, self.noise, self.comparison.block, sums)
        return sums.T


def _without_edge(picture: ndarray) -> ndarray:
    inner = np.full_like(picture, np.nan)
    inner[:, 1:-1, 1:-1] = picture[:, 1:-1, 1:-1]
    return inner
