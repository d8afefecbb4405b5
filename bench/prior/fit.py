"""Fit the default prior and write its parameters: python -m bench.prior.fit PHOTOGRAPHS (see docs/prior.md)"""

import argparse
import time
from pathlib import Path

import numpy as np
import torch

from bench.prior.model import Model
from bench.prior.problems import Regime, batch, problem, squared_error
from bench.prior.scenes import training_scenes
from fastsr.optim.priors.filter_bank import PARAMETERS, STEPS

SIDE, BATCH, RATE = 56, 4, 0.005


def random_patch(scenes: list[np.ndarray], rng: np.random.Generator) -> np.ndarray:
    """The busier of two patches of one scene."""
    scene = scenes[rng.integers(len(scenes))]
    corners = rng.integers(0, np.array(scene.shape) - SIDE + 1, (2, 2))
    return max((scene[i : i + SIDE, j : j + SIDE] for i, j in corners), key=np.std)


def loss(model: Model, scenes: list[np.ndarray], rng: np.random.Generator) -> torch.Tensor:
    """Much like minus the PSNR, but a nearly perfect patch has little more to give."""
    problems = batch([problem(random_patch(scenes, rng), Regime.random(rng), rng) for _ in range(BATCH)])
    # Varied step counts keep the prior from leaning on an early stop.
    longer = rng.choice([1, 1.4, 2.5], p=[0.65, 0.3, 0.05])
    steps = [round(longer * count) + rng.choice([-1, 0, 0, 0, 1]) for count in STEPS]
    return (squared_error(problems, model(problems, steps), 3) + 4 * problems["unit"] ** 1.1).log().mean()


def fit(model: Model, scenes: list[np.ndarray], seconds: float, rng: np.random.Generator) -> int:
    """Returns how many steps there was time for."""
    optimiser = torch.optim.Adam(model.parameters(), betas=(0.9, 0.98), fused=True)
    usual = 1.0  # norm of the gradient
    done, end = 0, time.monotonic() + seconds
    while (left := end - time.monotonic()) > 0:
        done += 1
        optimiser.param_groups[0]["lr"] = RATE * min(done / 50, left / seconds)
        optimiser.zero_grad()
        loss(model, scenes, rng).backward()
        norm = float(torch.nn.utils.clip_grad_norm_(model.parameters(), 1.5 * usual))
        if np.isfinite(norm):
            usual += 0.05 * (min(norm, 2 * usual) - usual)
            optimiser.step()
    return done


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photographs", type=Path, help="a folder")
    parser.add_argument("--minutes", type=float, default=10)
    parser.add_argument("--resume", action="store_true", help="start from the present parameters")
    parser.add_argument("--out", type=Path, default=PARAMETERS)
    arguments = parser.parse_args()
    torch.set_num_threads(1)
    torch.set_flush_denormal(True)
    rng = np.random.default_rng(0)
    model = Model(rng)
    if arguments.resume:
        model.adopt(np.load(PARAMETERS))
    print(fit(model, training_scenes(arguments.photographs, rng), 60 * arguments.minutes, rng), "steps")
    tables = model.tables()
    np.savez_compressed(arguments.out, **{name: table.detach().half().numpy() for name, table in tables.items()})


if __name__ == "__main__":
    main()
