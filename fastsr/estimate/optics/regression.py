"""A small fitted function from a set of edges to one number. `python -m bench.fit_optics` makes its weights."""

from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np

Weights = dict[str, np.ndarray]


class Layers(NamedTuple):
    shapes: np.ndarray
    traits: np.ndarray
    attention: np.ndarray
    pooled: np.ndarray
    verdicts: np.ndarray
    answer: np.ndarray


def weights_path(name: str) -> Path:
    return Path(__file__).with_name(f"{name}.npz")


@cache
def load_weights(name: str) -> Weights:
    with np.load(weights_path(name)) as stored:
        return dict(stored)


def regress(weights: Weights, edges: np.ndarray, overall: np.ndarray) -> Layers:
    """Describe each edge, average the telling ones, and weigh that with the whole picture's figures.

    `edges` is `(..., count, features)` and `overall` is `(..., features)`.
    """

    def layer(name: str, inputs: np.ndarray) -> np.ndarray:
        return inputs @ weights[name] + weights[f"{name}_bias"]

    shapes = np.maximum(layer("shapes", edges), 0)
    traits = np.maximum(layer("traits", shapes), 0)
    interest = traits @ weights["attention"]
    attention = np.exp(interest - interest.max(-2, keepdims=True))
    attention /= attention.sum(-2, keepdims=True)
    pooled = np.concatenate([(attention.mT @ traits).reshape(*overall.shape[:-1], -1), overall], -1)
    verdicts = np.maximum(layer("verdicts", pooled), 0)
    return Layers(shapes, traits, attention, pooled, verdicts, layer("answer", verdicts)[..., 0])
