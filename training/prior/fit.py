"""Fit the default prior through the solver's own rounds."""

import numpy as np
import torch
from tqdm import trange

from fastsr.optim.priors.filter_bank import STEPS
from training.prior.model import Model
from training.prior.problems import Regime, batch, problem, squared_error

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


def fit_prior(scenes: list[np.ndarray], steps: int, rng: np.random.Generator) -> dict[str, torch.Tensor]:
    """By Adam, with each gradient clipped to a little over the usual norm."""
    model, usual = Model(rng), 1.0
    optimiser = torch.optim.Adam(model.parameters(), betas=(0.9, 0.98), fused=True)
    for step in trange(steps, desc="prior", disable=None):
        optimiser.param_groups[0]["lr"] = RATE * min((step + 1) / 50, 1 - step / steps)
        optimiser.zero_grad()
        loss(model, scenes, rng).backward()
        norm = float(torch.nn.utils.clip_grad_norm_(model.parameters(), 1.5 * usual))
        if np.isfinite(norm):
            usual += 0.05 * (min(norm, 2 * usual) - usual)
            optimiser.step()
    return model.tables()
