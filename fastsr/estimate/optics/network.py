"""Small networks over a set of edges: an embedding of each, pooled by attention. `training/optics` fits them.

Training differentiates this very code, which therefore uses only what NumPy's arrays and PyTorch's tensors share.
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


def predict(name: str, features: Features) -> tuple[ndarray, ndarray | None]:
    """A row of outputs and, if the network has one, a direction that turns as the picture does."""
    weights = load_weights(name)
    return head(weights, embed(weights, features.edges), features)


def embed(weights: Weights, edges: ndarray) -> ndarray:
    return _relu(_layer(weights, "embedding", _relu(_layer(weights, "input", edges))))


def head(weights: Weights, embeddings: ndarray, features: Features) -> tuple[ndarray, ndarray | None]:
    """Pool the edges' embeddings, and join them with the features of the whole picture."""
    layer = partial(_layer, weights)
    scores = embeddings @ weights["attention"]
    attention = (math.e ** (scores / (1 + abs(scores) / 20))).mT
    attention = attention / attention.sum(-1)[..., None]
    pooled = (attention @ embeddings).reshape(*embeddings.shape[:-2], -1)
    state = layer("pooled", pooled) + features.overall @ weights["overall"]
    if "compass" not in weights:
        return layer("output", layer("hidden", state.clip(0)).clip(0)), None

    # The same pooling over the edges of four directions. What differs between perpendicular ones is anisotropy.
    compass = weights["compass"]
    attention = attention[..., :1, :] * ((1 + compass @ features.directions.mT) / 2) ** 2
    shares = attention.sum(-1)[..., None] + 0.01
    sectors = layer("sectors", attention @ embeddings / shares) + shares**0.5 @ weights["shares"]
    sectors = sectors + compass @ features.anisotropy.mT @ weights["anisotropy"]
    contrasts = compass.mT @ (sectors + (state.clip(0) @ weights["context"])[..., None, :]).clip(0)
    state = state + ((contrasts**2).sum(-2) + 0.01) ** 0.5 @ weights["contrasts"]
    hidden = layer("hidden", state.clip(0)).clip(0)
    return layer("output", hidden), (contrasts * layer("gate", hidden)[..., None, :]).sum(-1)


def _relu(values: ndarray) -> ndarray:
    return values.relu_() if hasattr(values, "relu_") else values.clip(0)  # PyTorch is slow to differentiate a clip


def _layer(weights: Weights, name: str, inputs: ndarray) -> ndarray:
    return inputs @ weights[name] + weights[f"{name}_bias"]
