"""Fit the networks that predict the camera's blur and transfer curve."""

from collections.abc import Callable, Iterable

import numpy as np
import torch
from torch import Tensor
from tqdm import trange

from fastsr.estimate.optics.features import EDGES, PATCH, Features, find_edges
from fastsr.estimate.optics.lens import OUTPUTS
from fastsr.estimate.optics.network import embed, head
from training.optics.examples import Example
from training.optics.losses import FALSE_ALARM, PROBES, Batch, optics_loss, transfer_loss, with_targets

Weights = dict[str, Tensor]

_INPUT, _EMBEDDING, _HEADS, _HIDDEN, _SECTORS = 96, 48, 4, 64, 32
_BATCH, _RATE, _DECAY = 96, 3e-3, 0.25
_EDGES_SHOWN = 48, 20  # of each example, and while warming up
_WARM_UP = 0.45  # share of the steps that learn from the auxiliary losses alone


def data_sets(examples: Iterable[Example]) -> tuple[Batch, Batch]:
    """Features and labels, for the blur and for the curve."""
    blurs, curves = [], []
    for fusion, srgb, labels in examples:
        if edges := find_edges(fusion):
            blurs.append(_stored(edges.of_blur()) | labels)
            if srgb:
                curves.append(_stored(edges.of_curve(*srgb)) | {"in_linear_light": labels["in_linear_light"]})
    return _stacked(blurs), _stacked(curves)


def fit_optics(data: Batch, steps: int) -> Weights:
    return _fit(with_targets(data), optics_loss, OUTPUTS + 2 * len(PROBES), steps)


def fit_transfer(data: Batch, steps: int) -> Weights:
    weights = _fit(data, transfer_loss, 1, steps)
    return weights | {"output_bias": weights["output_bias"] - FALSE_ALARM}


def _stored(features: Features) -> dict[str, np.ndarray]:
    return {key: part.astype(np.float16) for key, part in features._asdict().items()}


def _stacked(rows: list[dict[str, np.ndarray]]) -> Batch:
    return {key: torch.from_numpy(np.array([row.pop(key) for row in rows])) for key in list(rows[0])}


def _fit(data: Batch, loss: Callable[..., Tensor], outputs: int, steps: int) -> Weights:
    """By AdamW. Each step shows some of the edges of some of the examples."""
    weights, unwhitened = _initial_weights(data, outputs), _unwhitening(data)
    free = [each.requires_grad_() for name, each in weights.items() if name != "compass"]
    groups = [
        {"params": [each for each in free if each.ndim == rank], "weight_decay": decay}
        for rank, decay in ((1, 0), (2, _DECAY))
    ]
    optimiser = torch.optim.AdamW(groups, betas=(0.9, 0.99), fused=True)
    for step in trange(steps, desc=loss.__name__, disable=None):
        warming_up = step < _WARM_UP * steps
        chosen, shown = torch.randint(len(data["edges"]), (_BATCH,)), torch.randperm(EDGES)[: _EDGES_SHOWN[warming_up]]
        batch = {
            key: (each[chosen[:, None], shown] if each.shape[1:2] == (EDGES,) else each[chosen]).float()
            for key, each in data.items()
        }
        used = _mirrored(unwhitened(weights)) if step % 2 else unwhitened(weights)
        embeddings = embed(used, batch["edges"])
        predictions = head(used, embeddings, Features(*(batch[name] for name in Features._fields)))
        optimiser.zero_grad()
        loss(*predictions, embeddings @ used["auxiliary"], batch, warming_up).mean().backward()
        torch.nn.utils.clip_grad_norm_(free, 1)
        for group in optimiser.param_groups:
            group["lr"] = _RATE * min((step + 1) / 200, 1 - step / steps)
        optimiser.step()
    return {name: each for name, each in unwhitened(weights).items() if name != "auxiliary"}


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


def _unwhitening(data: Batch) -> Callable[[Weights], Weights]:
    """A function from weights for whitened features, which are quicker to fit, to weights for the features."""
    sample = data["edges"][:2000].float().flatten(0, 1)
    variances, axes = torch.linalg.eigh(torch.cov(sample.T))
    centre, whiten = sample.mean(0), axes / (variances + 0.002).sqrt()
    middle, spread = data["overall"].float().mean(0), data["overall"].float().std(0) + 0.01

    def unwhitened(weights: Weights) -> Weights:
        first, overall = whiten @ weights["input"], weights["overall"] / spread[:, None]
        biases = {"input_bias": centre @ first, "pooled_bias": middle @ overall}
        return weights | {"input": first, "overall": overall} | {key: weights[key] - biases[key] for key in biases}

    return unwhitened


def _mirrored(weights: Weights) -> Weights:
    """As if each edge's two patches were flipped along it, which doubles the examples."""
    rows = torch.arange(len(weights["input"]))
    patches = rows[: 2 * PATCH[0] * PATCH[1]].reshape(2, *PATCH).flip(1).flatten()
    return weights | {"input": weights["input"][torch.cat([patches, rows[len(patches) :]])]}
