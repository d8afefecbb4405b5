"""Fit the regressions behind the blind PSF and the transfer curve: python -m bench.fit_optics ROOT

Refit when the pilot solve or the evidence changes; it takes about a quarter of an hour. The photographs listed in
optics_photos.txt are in Debian 12's opencv-doc, mate-backgrounds, plasma-workspace-wallpapers and
lomiri-wallpapers-16.04 packages. ROOT is / where these are installed, or the folder they were unpacked into.
"""

import argparse
from pathlib import Path

import numpy as np
from scipy.special import expit

from bench.optics_examples import LOG_WIDTHS, example, training_scenes
from fastsr.estimate.optics.camera import LEVEL_FEATURES
from fastsr.estimate.optics.regression import regress, weights_path

_SHAPES, _TRAITS, _HEADS, _VERDICTS = 24, 16, 3, 32
_BATCH, _EDGES_SHOWN, _EPOCHS, _RATE, _DECAY = 32, 24, 50, 3e-3, 0.6
_PULL = 0.5  # toward the best width, for where the loss is flat
_FALSE_ALARM_COST = 5  # relative to a miss


def gather(pool, count, rng):
    examples = [found for n in range(count) if (found := example(pool[n % len(pool)], rng))]
    return {key: np.array([each[key] for each in examples], np.float32) for key in examples[0]}


def fit_optics(data, rng):
    """Minimise the decibels lost. Large losses are discounted, or scenes that mislead would set the answer."""
    losses, step = data["losses"], LOG_WIDTHS[1] - LOG_WIDTHS[0]
    slopes = np.diff(np.log1p(losses), axis=1) / step
    best = LOG_WIDTHS[losses.argmin(1)]

    def slope(batch, answers):
        cell = np.clip((answers - LOG_WIDTHS[0]) // step, 0, slopes.shape[1] - 1).astype(int)
        return slopes[batch, cell] + _PULL * (answers - best[batch])

    return train(data["edges"][..., :-LEVEL_FEATURES], data["overall"], slope, best.mean(), rng)


def fit_transfer(data, rng):
    """Logistic regression, whose answer is positive only where the evidence outweighs a false alarm's cost."""
    labels = data["in_linear_light"]
    costs = np.where(labels, 1, _FALSE_ALARM_COST)
    return train(
        data["edges"], data["overall"], lambda batch, answers: costs[batch] * (expit(answers) - labels[batch]), -2, rng
    )


def train(edges, overall, slope, start, rng):
    """AdamW on whitened inputs. `slope(batch, answers)` is the loss's derivative."""
    sample = edges[::8].reshape(-1, edges.shape[2])
    spreads, axes = np.linalg.eigh(np.cov(sample.T))
    centre, whiten = sample.mean(0), (axes / np.sqrt(spreads + 0.01)).astype(np.float32)
    middle, spread = overall.mean(0), overall.std(0)
    edges, overall = (edges - centre) @ whiten, (overall - middle) / spread

    weights = _initial_weights(edges.shape[2], overall.shape[1], start, rng)
    momenta, energies = ({name: np.zeros_like(weight) for name, weight in weights.items()} for _ in range(2))
    steps = _EPOCHS * len(edges) // _BATCH
    for step in range(steps):
        batch = rng.integers(len(edges), size=_BATCH)
        shown = edges[batch[:, None], rng.permutation(edges.shape[1])[:_EDGES_SHOWN]]
        layers = regress(weights, shown, overall[batch])
        rate = _RATE * min(step / 100, 1 - step / steps)
        for name, gradient in gradients(weights, shown, layers, np.float32(slope(batch, layers.answer))).items():
            momenta[name] += 0.1 * (gradient - momenta[name])
            energies[name] += 0.01 * (gradient**2 - energies[name])
            decay = _DECAY * weights[name] * (gradient.ndim == 2)
            weights[name] -= rate * (momenta[name] / np.sqrt(energies[name] + 1e-12) + decay)

    weights["shapes"] = whiten @ weights["shapes"]
    weights["shapes_bias"] -= centre @ weights["shapes"]
    weights["verdicts"][-len(middle) :] /= spread[:, None]
    weights["verdicts_bias"] -= middle @ weights["verdicts"][-len(middle) :]
    return weights


def _initial_weights(edge_features, overall_features, start, rng):
    sizes = {
        "shapes": (edge_features, _SHAPES),
        "traits": (_SHAPES, _TRAITS),
        "attention": (_TRAITS, _HEADS),
        "verdicts": (_HEADS * _TRAITS + overall_features, _VERDICTS),
        "answer": (_VERDICTS, 1),
    }
    weights = {name: rng.standard_normal(size, np.float32) / size[0] ** 0.5 for name, size in sizes.items()}
    weights |= {f"{name}_bias": np.zeros(size[1], np.float32) for name, size in sizes.items() if name != "attention"}
    weights["answer"] *= 0.1
    weights["answer_bias"] += start
    return weights


def gradients(weights, edges, layers, slope):
    """Backpropagation through `regress`."""
    found = {}

    def back(name, inputs, pull):
        rows = pull.reshape(-1, pull.shape[-1])
        found[name] = inputs.reshape(len(rows), -1).T @ rows
        if f"{name}_bias" in weights:
            found[f"{name}_bias"] = rows.sum(0)
        return pull @ weights[name].T

    pull = back("answer", layers.verdicts, slope[:, None]) * (layers.verdicts > 0)
    pull = back("verdicts", layers.pooled, pull)[:, : _HEADS * _TRAITS].reshape(-1, _HEADS, _TRAITS)
    gains = layers.traits @ pull.mT
    interest = layers.attention * (gains - (layers.attention * gains).sum(1, keepdims=True))
    pull = (layers.attention @ pull + back("attention", layers.traits, interest)) * (layers.traits > 0)
    back("shapes", edges, back("traits", layers.shapes, pull) * (layers.shapes > 0))
    return found


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("root", type=Path)
    parser.add_argument("--bursts", type=int, default=15000)
    args = parser.parse_args()
    rng = np.random.default_rng(0)
    data = gather(training_scenes(args.root, rng), args.bursts, rng)
    np.savez(weights_path("optics"), **fit_optics(data, rng))
    np.savez(weights_path("transfer"), **fit_transfer(data, rng))


if __name__ == "__main__":
    main()
