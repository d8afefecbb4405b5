"""`FilterBank` in differentiable form, with the eight symmetries of the square tied in."""

import numpy as np
import torch
from torch import Tensor

from fastsr.optim.priors.filter_bank import BASIS, COVERAGE_FLOOR, conditions
from fastsr_kernels.filter_bank import LOG_WEIGHT_RANGE, PAIRS, ROUTES
from training.prior.problems import Batch
from training.prior.unrolled import minimise, pooled, routed

_TAP_ANGLES = np.radians([45, 90, 135, 0])
_ANGLES = np.radians([0, 45, 90, 135])  # of the four odd filters, and of the four even ones
_DIFFERENCES = tuple(
    (k, 0, tap // 3 - 1, tap % 3 - 1, float(factor))
    for (k, tap), factor in np.ndenumerate(BASIS.reshape(8, 9))
    if factor
)
_GATHER = tuple((to, source, down, right, 1.0) for to, source, down, right in ROUTES.tolist())

# Identity, mirror, transpose and quarter turn; the half turn changes no energy. How each reorders four
# orientations that start on an axis, and four that lie between axis and diagonal.
_TURNS = (lambda f: f, lambda f: f[..., ::-1], lambda f: f.swapaxes(-1, -2), lambda f: f[..., ::-1].swapaxes(-1, -2))
_PRINCIPAL = np.array([[0, 1, 2, 3], [0, 3, 2, 1], [2, 1, 0, 3], [2, 3, 0, 1]])
_OBLIQUE = np.array([[0, 1, 2, 3], [3, 2, 1, 0], [1, 0, 3, 2], [2, 3, 0, 1]])
_FIXED = np.zeros((4, 1), int)


class Model(torch.nn.Module):
    def __init__(self, rng: np.random.Generator) -> None:
        super().__init__()
        eight, units = _joined(_PRINCIPAL, _PRINCIPAL), _joined(_PRINCIPAL, _OBLIQUE, _PRINCIPAL, _OBLIQUE)
        filters = _steered_filters()
        weights = np.c_[np.full(8, -5), -0.5 * np.eye(8), rng.normal(0, 0.07, (8, 16))]
        # Per table: first values, how fast each may move, and the projection onto symmetric ones.
        self.layout = {
            "analysis": (filters, 0.3, _filter_symmetry(filters, eight)),
            "floors": (np.full(8, -4.3), 4, _mixing_symmetry(eight, _FIXED)),
            "hidden": (
                np.c_[np.full(16, 0.3), rng.normal(0, 0.12, (16, 17))],
                np.r_[3, 0.35, [0.18] * 16],
                _mixing_symmetry(units, _joined(_FIXED, _FIXED, eight, eight)),
            ),
            "weights": (
                weights,
                np.r_[3, [0.18] * 8, [0.7] * 16],
                _mixing_symmetry(eight, _joined(_FIXED, eight, units)),
            ),
            "filters": (filters, 0.3, _filter_symmetry(filters, eight)),
            "preconditioner": (np.log2([0.25, 4, 3.5]), 3, torch.eye(3)),
        }
        self.free = torch.nn.ParameterDict()
        for name, (first, pace, _) in self.layout.items():
            self.free[name] = torch.zeros(conditions(1, 1, 1).shape[1], *first.shape)
            self.free[name].data[0] = torch.tensor(first / pace)

    def tables(self) -> dict[str, Tensor]:
        """What `FilterBank` stores: per condition, each parameter's slope."""
        return {
            name: (self.free[name].flatten(1) @ symmetry).view(-1, *first.shape) * torch.tensor(pace).float()
            for name, (first, pace, symmetry) in self.layout.items()
        }

    def forward(self, problems: Batch, steps: list[int]) -> Tensor:
        x, tables = problems["start"], self.tables()
        seen = (problems["coverage"] / problems["density"] + COVERAGE_FLOOR).log2()
        for terms, count in zip(problems["conditions"].unbind(1), steps, strict=True):
            fitted = {name: torch.tensordot(terms, table, 1) for name, table in tables.items()}
            x = minimise(problems, _stencil(fitted, x, seen), x, count, fitted["preconditioner"].exp2())
        return x


def _stencil(fitted: dict[str, Tensor], x: Tensor, seen: Tensor) -> Tensor:
    count, side, _ = x.shape
    fits = torch.nn.functional.pad(torch.ones(side - 2, side - 2), (1, 1, 1, 1)).flatten()
    differences = routed(x[:, None], _DIFFERENCES).view(count, 2, 4, -1) * fits
    near = pooled((fitted["analysis"].view(count, 2, 4, 4) @ differences).square().view(count, 8, side, side), 1, 2)
    floors = fitted["floors"].exp2()[..., None, None]
    wide, near = (pooled(near, 2, 1) + floors).log2(), (near + floors).log2()
    units = _affine(fitted["hidden"], torch.cat([seen[:, None], wide, near], 1).flatten(2)).relu()
    weights = _affine(fitted["weights"], torch.cat([near.flatten(2), units], 1)).clamp(*LOG_WEIGHT_RANGE).exp2()
    filters = (fitted["filters"].view(count, 2, 4, 4) @ torch.from_numpy(BASIS)).flatten(1, 2).mT
    couplings = filters[:, PAIRS[:, 0]] * filters[:, PAIRS[:, 1]]
    return routed((couplings @ (weights * fits)).view(count, -1, side, side), _GATHER)


def _affine(layer: Tensor, inputs: Tensor) -> Tensor:
    return torch.baddbmm(layer[..., :1], layer[..., 1:], inputs)


def _steered_filters() -> np.ndarray:
    """First and second derivatives along four directions, of unit norm, as coefficients of `BASIS`."""
    between, lengths = _TAP_ANGLES - _ANGLES[:, None], np.array([2, 1, 2, 1])
    filters = np.array([np.cos(between) / lengths**1.5, (0.5 * np.cos(2 * between) + 0.3) / lengths])
    return (filters / np.linalg.norm(filters @ BASIS, axis=-1, keepdims=True)).reshape(8, 4)


def _joined(*orders: np.ndarray) -> np.ndarray:
    starts = np.cumsum([0, *(order.shape[1] for order in orders[:-1])])
    return np.hstack([order + start for order, start in zip(orders, starts, strict=True)])


def _mixing_symmetry(outputs: np.ndarray, inputs: np.ndarray) -> Tensor:
    """Averages a flattened matrix over the reorderings of its rows and columns."""
    places = (outputs[:, :, None] * inputs.shape[1] + inputs[:, None]).reshape(4, -1)
    return torch.eye(places.shape[1])[places].mean(0)


def _filter_symmetry(filters: np.ndarray, orders: np.ndarray) -> Tensor:
    """Averages flattened filters with their turned partners, signed as in `filters`."""
    average = np.zeros((8, 4, 8, 4), np.float32)
    for turn, order in zip(_TURNS, orders, strict=True):
        turned = turn(BASIS.reshape(2, 4, 3, 3)).reshape(2, 4, 9) @ np.linalg.pinv(BASIS)
        for k, partner in enumerate(order):
            average[k, :, partner] += np.sign(filters[k] @ turned[k // 4] @ filters[partner]) * turned[k // 4] / 4
    return torch.from_numpy(average.reshape(32, 32))
