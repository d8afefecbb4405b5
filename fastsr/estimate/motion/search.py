"""Finding each frame in the reference from no first guess, on a coarse level."""

import numpy as np
from numpy import ndarray

from fastsr.estimate.motion.alignment import Alignment, Comparison, against_frame, refined
from fastsr.estimate.pyramid import Level
from fastsr.model.geometry import NO_FLOW, Grid, shifting
from fastsr_kernels import sampling

MATCHED = 0.45  # correlation of slopes above which two pictures show the same scene
_CERTAIN = 0.85
_LEAST_OVERLAP = 0.15
_ROLLS = np.radians(np.arange(15, 360, 15))


class Search:
    """Tries ever bolder starts on each frame until it matches, and keeps the best alignment and its score."""

    def __init__(self, level: Level, reference: int, view: Grid, model: str) -> None:
        self.reference, self.view = reference, view
        self.comparison = against_frame(level, reference, view)
        self.model = "translation" if model == "translation" else "affine"
        count = len(level.values)
        self.start = _moments_matched(level, reference)
        self.alignment, self.scores = self.start[np.arange(count)], np.full(count, -1.0)
        everyone = np.arange(count)
        self._try(everyone, self.start.maps, jump=False)
        self._try(everyone[self.scores < _CERTAIN], self.start.maps[self.scores < _CERTAIN], jump=True)

    def follow_neighbours(self) -> None:
        """Drift and roll build up along a clip, so start each doubtful frame from the last one found before it."""
        for outward in (range(self.reference + 1, len(self.scores)), range(self.reference - 1, -1, -1)):
            found = self.reference
            for k in outward:
                if found != self.reference and self.scores[k] < min(_CERTAIN, self.scores[found] - 0.03):
                    for jump in (False, True):
                        self._try(np.array([k]), self.alignment.maps[[found]], jump)
                if self.scores[k] < MATCHED and self.model == "affine" and (k - found) ** 2 <= 4:
                    self._try(np.full(len(_ROLLS), k), self._rolled(), jump=True, at_least=0.7)
                found = k if self.scores[k] >= MATCHED else found

    def _rolled(self) -> ndarray:
        turns, centre = shifting(np.zeros((len(_ROLLS), 2))), self.view.corners.mean(0)
        turns[:, :2, :2] = np.transpose([[np.cos(_ROLLS), np.sin(_ROLLS)], [-np.sin(_ROLLS), np.cos(_ROLLS)]])
        return shifting(centre) @ turns @ shifting(-centre)

    def _try(self, frames: ndarray, maps: ndarray, jump: bool, at_least: float = -1) -> None:
        if not len(frames):
            return
        comparison = self.comparison[frames]
        start = Alignment(maps, self.start.gains[frames], self.start.offsets[frames])
        if jump:
            shifts = _best_shifts(comparison, start) * comparison.level.pixel
            start = Alignment(maps @ shifting(shifts), start.gains, start.offsets)
        found = refined([comparison], start, self.view, self.model, rounds=8)
        scores = _scores(comparison, found)
        for n in np.argsort(scores):
            if scores[n] > max(self.scores[frames[n]] + 0.02, at_least):
                self.alignment[frames[[n]]], self.scores[frames[n]] = found[[n]], scores[n]


def _moments(values: ndarray, weights: ndarray) -> tuple[ndarray, ndarray]:
    """Each image's weighted mean, and its values less that mean (zero where they have no weight)."""
    means = (values * weights).sum((1, 2)) / (weights.sum((1, 2)) + 1e-20)
    return means, (values - means[:, None, None]) * (weights > 0)


def _moments_matched(level: Level, reference: int) -> Alignment:
    """No motion. Exposures that are far apart are brought near; a small difference may be the content's."""
    shared = np.square(level.weights * level.weights[reference])  # squared, to silence clipped pixels
    (means, own), (others, other) = (_moments(values, shared) for values in (level.values, level.values[reference]))
    variances = [np.einsum("nij,nij,nij->n", centred, centred, shared) + 1e-18 for centred in (own, other)]
    gains = np.clip(np.sqrt(variances[0] / variances[1]), 1 / 64, 64).astype(float)
    gains[np.abs(np.log(gains)) < 0.2] = 1
    return Alignment(shifting(np.zeros((len(gains), 2))), gains, means - gains * others)


def _warped(comparison: Comparison, alignment: Alignment) -> tuple[ndarray, ndarray]:
    """The template as each frame should see it, and where both are known."""
    known = np.isfinite(comparison.template)
    layers = np.concatenate([np.where(known, comparison.template, 0), known], dtype=np.float32)
    out = np.empty((2, *comparison.level.values.shape), np.float32)
    sampling.sample(layers, comparison.maps(alignment), NO_FLOW, comparison.border, out)
    return out[0], (out[1] > 0.999) & (comparison.level.weights > 0)


def _best_shifts(comparison: Comparison, alignment: Alignment) -> ndarray:
    """Whole pixels, by correlation that is half whitened: full whitening locks on to noise in smooth scenes."""
    warped, shared = _warped(comparison, alignment)
    shape = np.array(comparison.level.shape)
    window = np.sqrt(np.outer(np.hanning(shape[0] + 2)[1:-1], np.hanning(shape[1] + 2)[1:-1]), dtype=np.float32)
    padded = tuple(int(size) for size in (shape * 3 // 2 + 7) // 8 * 8)
    template, frames = (
        np.fft.rfft2(_moments(values, weights)[1] * window, padded)
        for values, weights in ((warped, shared), (comparison.level.values, comparison.level.weights))
    )
    cross = template * frames.conj()
    surfaces = np.fft.irfft2(cross * (np.abs(cross) + 1e-20) ** -0.6, padded)
    peaks = np.transpose(np.unravel_index(surfaces.reshape(len(surfaces), -1).argmax(1), padded))
    return (peaks + np.array(padded) // 2) % padded - np.array(padded) // 2


def _scores(comparison: Comparison, alignment: Alignment) -> ndarray:
    """The correlation of slopes, discounted where the overlap is small or the map distorts."""
    warped, shared = _warped(comparison, alignment)
    sums = np.full((3, len(warped)), 1e-20)
    for ahead, behind in ((np.s_[:, 1:], np.s_[:, :-1]), (np.s_[:, :, 1:], np.s_[:, :, :-1])):
        both = shared[ahead] & shared[behind]
        a, b = ((values[ahead] - values[behind]) * both for values in (warped, comparison.level.values))
        sums += [np.einsum("nij,nij->n", *pair) for pair in ((a, b), (a, a), (b, b))]
    possible = np.minimum(np.isfinite(comparison.template).sum(), (comparison.level.weights > 0).sum((1, 2)))
    overlap = shared.sum((1, 2)) / np.maximum(possible, 1)
    longest, shortest = np.linalg.svd(alignment.maps[:, :2, :2], compute_uv=False).T
    sound = (overlap > _LEAST_OVERLAP) & (longest < 1.5 * shortest) & (longest < 4) & (shortest > 0.25)
    return sound * sums[0] / np.sqrt(sums[1] * sums[2]) * np.minimum(0.7 + 0.6 * overlap, 1)
