"""Small fitted functions of a set of edges. `python -m bench.fit_optics` makes their weights.

It differentiates this very code, which therefore uses only what NumPy's arrays and PyTorch's tensors share.
"""

import math
from functools import cache, partial
from pathlib import Path

import numpy as np
from numpy import ndarray

from fastsr.estimate.optics.features import Features

Weights = dict[str, ndarray]


def weights_path(name: str) -> Path:
    return Path(__file__).with_name(f"{name}.npz")


@cache
def load_weights(name: str) -> Weights:
    with np.load(weights_path(name)) as stored:
        return {key: table.astype(np.float32) for key, table in stored.items()}


def regress(name: str, features: Features) -> tuple[ndarray, ndarray | None]:
    """A row of numbers and, if the weights are for that, a direction that turns as the picture does."""
    weights = load_weights(name)
    return conclude(weights, describe(weights, features.edges), features)


def describe(weights: Weights, edges: ndarray) -> ndarray:
    """The traits of each edge."""
    return _layer(weights, "traits", _layer(weights, "shapes", edges).clip(0)).clip(0)


def conclude(weights: Weights, traits: ndarray, features: Features) -> tuple[ndarray, ndarray | None]:
    """Average the traits of the telling edges, and weigh that with the whole picture's figures."""
    layer = partial(_layer, weights)
    interest = traits @ weights["attention"]
    attention = (math.e ** (interest / (1 + abs(interest) / 20))).mT
    attention = attention / attention.sum(-1)[..., None]
    pooled = (attention @ traits).reshape(*traits.shape[:-2], -1)
    diagnostics = layer("pooled", pooled) + features.overall @ weights["overall"]
    if "compass" not in weights:
        return layer("answers", layer("verdicts", diagnostics.clip(0)).clip(0)), None

    # The same questions for the edges of four directions; what differs between opposite ones is elongation.
    compass = weights["compass"]
    attention = attention[..., :1, :] * ((1 + compass @ features.directions.mT) / 2) ** 2
    shares = attention.sum(-1)[..., None] + 0.01
    sectors = layer("sectors", attention @ traits / shares) + shares**0.5 @ weights["shares"]
    sectors = sectors + compass @ features.anisotropy.mT @ weights["leanings"]
    contrasts = compass.mT @ (sectors + (diagnostics.clip(0) @ weights["context"])[..., None, :]).clip(0)
    diagnostics = diagnostics + ((contrasts**2).sum(-2) + 0.01) ** 0.5 @ weights["contrasts"]
    verdicts = layer("verdicts", diagnostics.clip(0)).clip(0)
    return layer("answers", verdicts), (contrasts * layer("trust", verdicts)[..., None, :]).sum(-1)


def _layer(weights: Weights, name: str, inputs: ndarray) -> ndarray:
    return inputs @ weights[name] + weights[f"{name}_bias"]
