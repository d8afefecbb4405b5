"""Fit the networks that predict the camera's blur and transfer curve."""

from collections.abc import Callable, Iterable
from typing import NamedTuple, Self

import numpy as np
import torch
from torch import Tensor
from tqdm import trange

from fastsr.estimate.optics.features import EDGES, PATCH, Features, find_edges
from fastsr.estimate.optics.lens import OUTPUTS
from fastsr.estimate.optics.network import embed, head
from training.optics.examples import Example
from training.optics.losses import FALSE_ALARM, PROBES, Batch, held_to, optics_loss, transfer_loss, with_targets

Weights = dict[str, Tensor]

_INPUT, _EMBEDDING, _HEADS, _HIDDEN, _SECTORS = 96, 48, 4, 64, 32
_BATCH = 96
_EDGES_SHOWN = 48, 20  # of each example, and while warming up
# The learning rate, the weight decay, and the share of the steps that learn from the auxiliary losses alone.
_AFRESH, _FURTHER = (3e-3, 0.25, 0.45), (1.2e-3, 0.02, 0.05)


def data_sets(examples: Iterable[Example]) -> tuple[Batch, Batch]:
    """Features and labels, for the blur and for the curve."""
    blurs, curves = [], []
    for fusion, srgb, labels in examples:
        if edges := find_edges(fusion):
            blurs.append(_stored(edges.of_blur()) | labels)
            if srgb:
                curves.append(
                    _stored(edges.of_curve(*srgb)) | {key: each for key, each in labels.items() if not each.ndim}
                )
    return _stacked(blurs), _stacked(curves)


def fit_optics(data: Batch, steps: int, start: Weights | None = None) -> Weights:
    data = with_targets(data)
    data = held_to(_predictions(start, data), data) if start else data
    return _fit(data, optics_loss, OUTPUTS + 2 * len(PROBES), steps, start)


def fit_transfer(data: Batch, steps: int, start: Weights | None = None) -> Weights:
    if start:  # which has half of the say, except on finished pictures
        start = start | {"output_bias": start["output_bias"] + FALSE_ALARM}
        chances = _predictions(start, data)[0][:, 0].sigmoid()
        data = data | {"in_linear_light": data["in_linear_light"].lerp(chances, (1 - data["is_finished"]) / 2)}
    weights = _fit(data, transfer_loss, 1, steps, start)
    return weights | {"output_bias": weights["output_bias"] - FALSE_ALARM}


def _predictions(weights: Weights, data: Batch) -> tuple[Tensor, ...]:
    batches = zip(*(data[name].split(_BATCH) for name in Features._fields), strict=True)
    features = (Features(*map(Tensor.float, each)) for each in batches)
    parts = zip(*(head(weights, embed(weights, each.edges), each) for each in features), strict=True)
    return tuple(torch.cat(each) for each in parts if each[0] is not None)


def _stored(features: Features) -> dict[str, np.ndarray]:
    return {key: part.astype(np.float16) for key, part in features._asdict().items()}


def _stacked(rows: list[dict[str, np.ndarray]]) -> Batch:
    return {key: torch.from_numpy(np.array([row.pop(key) for row in rows])) for key in list(rows[0])}


def _fit(data: Batch, loss: Callable[..., Tensor], outputs: int, steps: int, start: Weights | None) -> Weights:
    """By AdamW, from scratch or from a `start`. Each step shows some of the edges of some of the examples."""
    whitening = _Whitening.of(data)
    weights = _initial_weights(data, outputs) | (whitening.applied(start) if start else {})
    rate, decay, warm_up = _FURTHER if start else _AFRESH
    free = [each.requires_grad_() for name, each in weights.items() if name != "compass"]
    groups = [
        {"params": [each for each in free if each.ndim == rank], "weight_decay": decay * (rank - 1)} for rank in (1, 2)
    ]
    optimiser = torch.optim.AdamW(groups, betas=(0.9, 0.99), fused=True)
    for step in trange(steps, desc=loss.__name__, disable=None):
        warming_up = step < warm_up * steps
        chosen, shown = torch.randint(len(data["edges"]), (_BATCH,)), torch.randperm(EDGES)[: _EDGES_SHOWN[warming_up]]
        batch = {
            key: (each[chosen[:, None], shown] if each.shape[1:2] == (EDGES,) else each[chosen]).float()
            for key, each in data.items()
        }
        used = _mirrored(whitening.undone(weights)) if step % 2 else whitening.undone(weights)
        embeddings = embed(used, batch["edges"])
        predictions = head(used, embeddings, Features(*(batch[name] for name in Features._fields)))
        optimiser.zero_grad()
        loss(*predictions, embeddings @ used["auxiliary"], batch, warming_up).mean().backward()
        torch.nn.utils.clip_grad_norm_(free, 1)
        for group in optimiser.param_groups:
            group["lr"] = rate * min((step + 1) / 200, 1 - step / steps)
        optimiser.step()
    return {name: each for name, each in whitening.undone(weights).items() if name != "auxiliary"}


def _initial_weights(data: Batch, outputs: int) -> Weights:
    layers = {
        "input": (data["edges"].shape[2], _INPUT),
        "embedding": (_INPUT, _EMBEDDING),
        "pooled": (_HEADS * _EMBEDDING, _HIDDEN),
        "hidden": (_HIDDEN, _HIDDEN),
        "output": (_HIDDEN, outputs),
    }
    matrices = {
        "auxiliary": (_EMBEDDING, 2 * len(PROBES)),
        "attention": (_EMBEDDING, _HEADS),
        "overall": (data["overall"].shape[1], _HIDDEN),
    }
    if data["anisotropy"].numel():
        layers |= {"sectors": (_EMBEDDING, _SECTORS), "gate": (_HIDDEN, _SECTORS)}
        matrices |= {"shares": (1, _SECTORS), "anisotropy": (data["anisotropy"].shape[1], _SECTORS)}
        matrices |= {"context": (_HIDDEN, _SECTORS), "contrasts": (_SECTORS, _HIDDEN)}
    weights = {name: torch.randn(size) / size[0] ** 0.5 for name, size in (layers | matrices).items()}
    weights |= {f"{name}_bias": torch.zeros(size[1]) for name, size in layers.items()}
    weights["output"] *= 0.1
    weights["auxiliary"] *= 0.1
    if "gate" in weights:
        weights["gate"] *= 0.05
        weights["compass"] = torch.cat([torch.eye(2), -torch.eye(2)])
    return weights


class _Whitening(NamedTuple):
    """Weights for whitened features are quicker to fit. Each layer that reads them has a mean and a matrix."""

    layers: dict[tuple[str, str], tuple[Tensor, Tensor]]

    @classmethod
    def of(cls, data: Batch) -> Self:
        edges, overall = data["edges"][:2000].float().flatten(0, 1), data["overall"].float()
        variances, axes = torch.linalg.eigh(torch.cov(edges.T))
        return cls(
            {
                ("input", "input_bias"): (edges.mean(0), axes / (variances + 0.002).sqrt()),
                ("overall", "pooled_bias"): (overall.mean(0), torch.diag(1 / (overall.std(0) + 0.01))),
            }
        )

    def applied(self, weights: Weights) -> Weights:
        weights = {name: each.clone() for name, each in weights.items()}
        for (name, bias), (mean, matrix) in self.layers.items():
            weights |= {name: matrix.inverse() @ weights[name], bias: weights[bias] + mean @ weights[name]}
        return weights

    def undone(self, weights: Weights) -> Weights:
        for (name, bias), (mean, matrix) in self.layers.items():
            plain = matrix @ weights[name]
            weights = weights | {name: plain, bias: weights[bias] - mean @ plain}
        return weights


def _mirrored(weights: Weights) -> Weights:
    """As if each edge's two patches were flipped along it, which doubles the examples."""
    rows = torch.arange(len(weights["input"]))
    patches = rows[: 2 * PATCH[0] * PATCH[1]].reshape(2, *PATCH).flip(1).flatten()
    return weights | {"input": weights["input"][torch.cat([patches, rows[len(patches) :]])]}
