"""Fit the regressions behind the blind PSF and the transfer curve: python -m bench.fit_optics FOLDER

FOLDER holds what `bench.optics_examples` made. Refit when the pilot solve or the evidence changes. Needs PyTorch.
"""

import argparse
import pickle
from pathlib import Path

import numpy as np
import torch

from bench.optics_losses import PROBES, crisp_scenes, optics_loss, transfer_loss, with_summaries
from fastsr.estimate.optics.features import EDGES, PATCH, Features, find_edges
from fastsr.estimate.optics.lens import ANSWERS
from fastsr.estimate.optics.regression import conclude, describe, weights_path

_SHAPES, _TRAITS, _HEADS, _VERDICTS, _SECTORS = 96, 48, 4, 64, 32
_BATCH, _EDGES_SHOWN, _RATE, _DECAY = 96, 40, 3e-3, 0.15
_SCHOOLING = 0.55  # share of the steps that learn from guesses alone


def load(folder, name):
    """Each example's features and what is true of it, as tensors."""
    rows = []
    for path in sorted(folder.glob("*.pickle")):
        for each in pickle.loads(path.read_bytes()):
            edges = find_edges(each["fused"], (each["scale"],) * 2, each["noise"], each["density"])
            if edges and (name == "optics" or each["range"]):
                features = edges.of_blur() if name == "optics" else edges.of_curve(*each["range"])
                known = {key: np.float32(each[key]) for key in ("scale", "in_linear_light")}
                rows.append({key: np.float16(part) for key, part in features._asdict().items()} | each["bands"] | known)
    return {key: torch.from_numpy(np.array([row.pop(key) for row in rows])) for key in list(rows[0])}


def initial_weights(data, answers):
    sizes = {
        "shapes": (data["edges"].shape[2], _SHAPES),
        "traits": (_SHAPES, _TRAITS),
        "pooled": (_HEADS * _TRAITS, _VERDICTS),
        "verdicts": (_VERDICTS, _VERDICTS),
        "answers": (_VERDICTS, answers),
    }
    plain = {
        "guesses": (_TRAITS, 2 * len(PROBES)),
        "attention": (_TRAITS, _HEADS),
        "overall": (data["overall"].shape[1], _VERDICTS),
    }
    if data["leanings"].numel():
        sizes |= {"sectors": (_TRAITS, _SECTORS), "trust": (_VERDICTS, _SECTORS)}
        plain |= {"shares": (1, _SECTORS), "leanings": (data["leanings"].shape[1], _SECTORS)}
        plain |= {"context": (_VERDICTS, _SECTORS), "contrasts": (_SECTORS, _VERDICTS)}
    weights = {name: torch.randn(size) / size[0] ** 0.5 for name, size in (sizes | plain).items()}
    weights |= {f"{name}_bias": torch.zeros(size[1]) for name, size in sizes.items()}
    weights["answers"] *= 0.1
    weights["guesses"] *= 0.1
    if "trust" in weights:
        weights["trust"] *= 0.05
        weights["compass"] = torch.cat([torch.eye(2), -torch.eye(2)])
    return weights


def standardiser(data):
    """A function from weights for whitened features, which are quicker to fit, to weights for the features."""
    sample = data["edges"][::16].float().flatten(0, 1)
    spreads, axes = torch.linalg.eigh(torch.cov(sample.T))
    centre, whiten = sample.mean(0), axes / (spreads + 0.002).sqrt()
    middle, spread = data["overall"].float().mean(0), data["overall"].float().std(0)

    def as_used(weights):
        shapes, overall = whiten @ weights["shapes"], weights["overall"] / spread[:, None]
        biases = {"shapes_bias": centre @ shapes, "pooled_bias": middle @ overall}
        return weights | {"shapes": shapes, "overall": overall} | {key: weights[key] - biases[key] for key in biases}

    return as_used


def mirrored(weights):
    """As if each edge's two patches were flipped along it, which doubles the examples."""
    rows = torch.arange(len(weights["shapes"]))
    patches = rows[: 2 * PATCH[0] * PATCH[1]].reshape(2, *PATCH).flip(1).flatten()
    return weights | {"shapes": weights["shapes"][torch.cat([patches, rows[len(patches) :]])]}


def judged(weights, loss, batch, in_earnest=True):
    traits = describe(weights, batch["edges"])
    answers = conclude(weights, traits, Features(*map(batch.get, Features._fields)))
    return loss(*answers, traits @ weights["guesses"], batch, in_earnest)


def fit(data, loss, answers, epochs):
    """By AdamW."""
    torch.manual_seed(0)
    torch.set_flush_denormal(True)
    weights, as_used = initial_weights(data, answers), standardiser(data)
    free = [each.requires_grad_() for name, each in weights.items() if name != "compass"]
    groups = [
        {"params": [each for each in free if each.ndim == rank], "weight_decay": decay}
        for rank, decay in ((1, 0), (2, _DECAY))
    ]
    optimiser, count = torch.optim.AdamW(groups, betas=(0.9, 0.99), fused=True), len(data["scale"])
    steps = epochs * count // _BATCH
    for step in range(steps):
        chosen, shown = torch.randint(count, (_BATCH,)), torch.randperm(EDGES)[:_EDGES_SHOWN]
        batch = {
            key: (each[chosen[:, None], shown] if each.shape[1:2] == (EDGES,) else each[chosen]).float()
            for key, each in data.items()
        }
        used = as_used(weights)
        optimiser.zero_grad()
        judged(mirrored(used) if step % 2 else used, loss, batch, step > _SCHOOLING * steps)[1].mean().backward()
        torch.nn.utils.clip_grad_norm_(free, 1)
        for group in optimiser.param_groups:
            group["lr"] = _RATE * min(step / 200, 1 - step / steps)
        optimiser.step()
    return {name: each.detach().numpy().astype(np.float16) for name, each in as_used(weights).items()}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    folder = parser.parse_args().folder
    optics = fit(crisp_scenes(with_summaries(load(folder, "optics"))), optics_loss, ANSWERS + 2 * len(PROBES), 70)
    np.savez(weights_path("optics"), **optics)
    np.savez(weights_path("transfer"), **fit(with_summaries(load(folder, "transfer")), transfer_loss, 1, 50))


if __name__ == "__main__":
    main()
