"""The default prior: eight 3 x 3 filters, each penalised by a weight that follows the image's local structure.

A round minimises the data term plus the sum over filters f and pixels p of `weight_f(p) * (f * x)(p) ** 2`.
The weights are positive, so the prior only chooses where and along what to smooth; it cannot add detail.
`training/prior` fits the filters, the weights and the preconditioner together, through these very rounds.
"""

from dataclasses import dataclass
from functools import cache, lru_cache
from pathlib import Path

import numpy as np
from numpy import ndarray

from fastsr.model.arrays import aligned
from fastsr.optim.cg import Symmetric
from fastsr_kernels.filter_bank import PAIRS, build_stencil
from fastsr_kernels.jit import sharers
from fastsr_kernels.preconditioner import precondition, weigh_bands

PARAMETERS = Path(__file__).with_suffix(".npz")
STEPS = (3, 4, 5, 8)
COVERAGE_FLOOR = 0.03  # of the mean density

# The odd and the even 3 x 3 filters without a mean: tap n less or plus its mirror image.
_TAPS = np.eye(9, dtype=np.float32)
BASIS = np.array([_TAPS[:4] - _TAPS[:4:-1], _TAPS[:4] + _TAPS[:4:-1] - 2 * _TAPS[4]])


@dataclass(frozen=True)
class FilterBank:
    noise: float  # standard deviation, in the image's units
    density: float  # mean weight of the samples per high-res pixel
    blur: float  # the PSF's sigma, in high-res pixels
    scale: float

    @property
    def steps(self) -> tuple[int, ...]:
        """The CG steps of each round. More are safe, and gain a little."""
        return tuple(round(count * min(max(self.blur, 1), 1.6)) for count in STEPS)

    def stencil(self, image: ndarray, round: int, coverage: ndarray) -> ndarray:
        """The prior's (13, H, W) quadratic form around the (C, H, W) `image`; `coverage` is A' W A 1."""
        out = aligned((13, *coverage.shape))
        build_stencil(image, coverage, *_network(self, min(round, len(STEPS) - 1)), sharers(), out)
        return out

    def preconditioner(self, stencil: ndarray, factors: ndarray, round: int, coverage: ndarray) -> Symmetric:
        """For CG on A' W A + factors[c] * stencil. It needs a third of the steps that a diagonal one does.

        Where the prior is weak the blur alone sets the pace, so there it boosts the finest detail.
        """
        factors, gains = np.asarray(factors, np.float32), self.gains(round)
        flat, sharp = aligned((2, len(factors), *coverage.shape))
        weigh_bands(stencil[0], factors, coverage, gains, 1e-4 * self.density, flat, sharp)

        def apply(residual: ndarray) -> tuple[ndarray, float]:
            out = aligned(residual.shape)
            return out, precondition(flat, sharp, residual, out)

        return apply

    def gains(self, round: int) -> ndarray:
        """The preconditioner's weight of the data, its boost, and how fast the prior curbs the boost."""
        return np.exp2(self._fitted(round)["preconditioner"])

    def _fitted(self, round: int) -> dict[str, ndarray]:
        return _by_round(self.density, self.blur, self.scale)[min(round, len(STEPS) - 1)]


@lru_cache(1)  # every tile asks for the same
def _by_round(density: float, blur: float, scale: float) -> list[dict[str, ndarray]]:
    terms = conditions(density, blur, scale)
    tables = {name: np.einsum("rt,t...->r...", terms, table, order="C") for name, table in _tables().items()}
    return [{name: table[n] for name, table in tables.items()} for n in range(len(STEPS))]


@lru_cache(len(STEPS))
def _network(prior: FilterBank, round: int) -> tuple[ndarray, ...]:
    """A round's parameters as `build_stencil` takes them."""
    fitted = prior._fitted(round)
    analysis, hidden, weights = (fitted[name].T.copy() for name in ("analysis", "hidden", "weights"))
    hidden[0] -= hidden[1] * np.log2(prior.density)  # coverage counts relative to the density
    floors = np.append(np.exp2(fitted["floors"]), COVERAGE_FLOOR * prior.density).astype(np.float32)
    filters = (fitted["filters"].reshape(2, -1, 4) @ BASIS).reshape(-1, 9)
    return analysis / np.float32(prior.noise), floors, hidden, weights, filters.T[PAIRS].prod(1)


def conditions(density: float, blur: float, scale: float) -> ndarray:
    """Per round, the terms in which every parameter is linear. They stop at the ends of the fitted range."""
    regime = np.log2([np.clip(density, 0.05, 15) / 1.5, np.clip(blur, 0.45, 4.5) / 1.3, np.clip(scale, 1, 8) / 2.7])
    rounds = np.eye(len(STEPS))
    return np.array([[1, *0.7 * each, *regime * (0.25, 0.5, 0.5)] for each in rounds], np.float32)


def channel_factors(energies: ndarray) -> ndarray:
    """How much harder than luma each plane is smoothed, from the planes' mean gradient energies.

    Most of chroma's measured energy is noise, so the factor starts high and follows the ratio only weakly.
    """
    ratios = energies[0] / np.maximum(energies[1:], 1e-30)
    return np.array([1, *np.clip(5 * ratios**0.4, 1, 100)], np.float32)


@cache
def _tables() -> dict[str, ndarray]:
    with np.load(PARAMETERS) as stored:
        return {name: table.astype(np.float32) for name, table in stored.items()}
