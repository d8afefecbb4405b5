"""Fit the shipped networks: python -m training PHOTOS, or make weights PHOTOS=folder"""

import argparse
import math
from collections.abc import Sequence
from functools import cache
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from tqdm import trange

from fastsr.estimate.optics.network import load_weights, weights_path
from fastsr.model.arrays import reuse_freed_memory
from fastsr.optim.priors.filter_bank import PARAMETERS
from training.optics.examples import random_example
from training.optics.fit import data_sets, fit_optics, fit_transfer
from training.prior.fit import fit_prior
from training.scenes import optics_scenes, prior_scenes

PATHS = {"optics": weights_path("optics"), "transfer": weights_path("transfer"), "prior": PARAMETERS}
_BURSTS, _FEWEST_BURSTS = 22_000, 16
_FURTHER = 0.2  # of the steps
_STEPS = {"optics": 14_000, "transfer": 5_000, "prior": 30_000}


def main(words: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(prog="python -m training", description=__doc__)
    parser.add_argument("photos", type=Path, help="a folder of sharp photographs")
    parser.add_argument("--only", nargs="+", choices=PATHS, default=list(PATHS), help="the networks to fit")
    parser.add_argument("--share", type=float, default=1, help="of the bursts and steps, for a trial")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--out", type=Path, help="a folder to write to, in place of the package")
    parser.add_argument("--further", action="store_true", help="start from the shipped blur and transfer networks")
    args = parser.parse_args(words)
    photos = sorted(path for path in args.photos.glob("*") if path.suffix.lower() in Image.registered_extensions())
    if not photos:
        parser.error(f"there are no photographs in {args.photos}")
    torch.set_num_threads(1)  # sums in a fixed order

    @cache
    def examples() -> tuple:
        scenes = optics_scenes(photos, np.random.default_rng(args.seed))
        numbers = trange(max(round(args.share * _BURSTS), _FEWEST_BURSTS), desc="bursts", disable=None)
        return data_sets(random_example(scenes, args.seed, number) for number in numbers)

    for name in args.only:
        steps, rng = math.ceil(args.share * _STEPS[name]), np.random.default_rng(args.seed)
        torch.manual_seed(args.seed)
        if name == "prior":
            weights = fit_prior(prior_scenes(photos, rng), steps, rng)
        else:
            fit, data = (fit_optics, examples()[0]) if name == "optics" else (fit_transfer, examples()[1])
            start = {key: torch.tensor(each) for key, each in load_weights(name).items()} if args.further else None
            weights = fit(data, math.ceil(steps * _FURTHER) if start else steps, start)
        path = args.out / PATHS[name].name if args.out else PATHS[name]
        path.parent.mkdir(parents=True, exist_ok=True)
        np.savez_compressed(path, **{key: each.detach().half().numpy() for key, each in weights.items()})
        print(f"wrote {path}")


if __name__ == "__main__":
    torch.set_flush_denormal(True)
    reuse_freed_memory()
    main()
