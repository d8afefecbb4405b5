"""The fitted prior's gain in dB over two tuned classics, on scenes it was not fitted to: python -m bench.prior

The classics get 80 CG steps and, for each scene and regime, whichever weight scores best against the truth.
"""

from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import skimage.data
import torch
from torch import Tensor

from fastsr.optim.priors.filter_bank import FilterBank
from fastsr_kernels.stencil import OFFSETS
from training.prior.problems import Batch, Regime, batch, problem, squared_error
from training.prior.unrolled import minimise, pooled
from training.scenes import photograph, stars, text

SIDE = 128
PHOTOGRAPHS = ("camera.png", "coffee.png", "grass.png", "ihc.png", "page.png")
REGIMES = {
    "x2, 16 frames": Regime(2, 16, 0.3, 2),
    "x3, 24 frames": Regime(3, 24, 0.3, 2),
    "x4, 32 frames": Regime(4, 32, 0.3, 2),
    "x2, 4 frames": Regime(2, 4, 0.3, 2),
    "x2, tripod": Regime(2, 16, 0.3, 6, tripod=True),
    "x2, noise 18": Regime(2, 24, 0.3, 18),
    "x2, noise 0.5": Regime(2, 16, 0.3, 0.5),
    "x3, soft lens": Regime(3, 24, 0.55, 2),
}
MISTAKES = {
    "noise -30%": {"told_noise": 0.7},
    "noise +30%": {"told_noise": 1.3},
    "blur -10%": {"told_blur": 0.9},
    "blur +10%": {"told_blur": 1.1},
}


def fitted(problems: Batch, regime: Regime, longer: int = 1) -> Tensor:
    prior = FilterBank(1, float(problems["density"].mean()), regime.sigma * regime.told_blur, regime.scale)
    x = problems["start"]
    for stage, steps in enumerate(prior.steps):
        pairs = zip(x.numpy(), problems["coverage"].numpy(), strict=True)
        stencils = torch.from_numpy(np.array([prior.stencil(image[None], stage, seen) for image, seen in pairs]))
        x = minimise(problems, stencils, x, longer * steps, torch.from_numpy(prior.gains(stage))[None])
    return x


def total_variation(x: Tensor, level: Tensor) -> dict[int, Tensor]:
    weight = ((x.roll(-1, 1) - x).square() + (x.roll(-1, 2) - x).square() + level**2).rsqrt()
    return {OFFSETS.index((0, 1)): weight, OFFSETS.index((1, 0)): weight}


def patch_weighted(x: Tensor, level: Tensor) -> dict[int, Tensor]:
    """Differences over 5 x 5, weighted by how little the patches around their ends differ."""
    return {
        t: 3 * level / (i * i + j * j) / (pooled((x.roll((-i, -j), (1, 2)) - x).square(), 1, 1) + (2 * level) ** 2)
        for t, (i, j) in enumerate(OFFSETS)
        if t
    }


def classic(problems: Batch, weigh, strength: float) -> Tensor:
    x = problems["start"]
    for _ in range(10):
        stencil = torch.zeros(len(x), 13, SIDE, SIDE)
        for t, weight in weigh(x, 1 / problems["unit"][:, None, None]).items():
            (i, j), coupling = OFFSETS[t], stencil[:, t]
            inside = np.s_[:, : SIDE - i, max(-j, 0) : SIDE - max(j, 0)]
            coupling[inside] = -strength * weight[inside]
            stencil[:, 0] -= coupling + coupling.roll((i, j), (1, 2))
        x = minimise(problems, stencil, x, 8, torch.tensor([[0.2, 5, 3.5]]))
    return x


def psnr(problems: Batch, images: Tensor) -> np.ndarray:
    return 10 * np.log10(255**2 / squared_error(problems, images, 8).numpy())


def tuned(problems: Batch, weigh, noise: float) -> np.ndarray:
    strengths = 0.05 * noise**0.7 * 2.0 ** np.arange(-3, 4)
    return np.max([psnr(problems, classic(problems, weigh, strength)) for strength in strengths], 0)


def shoot(scenes: list[np.ndarray], regime: Regime) -> Batch:
    return batch([problem(scene, regime, np.random.default_rng(seed)) for seed, scene in enumerate(scenes)])


def main() -> None:
    rng = np.random.default_rng(1)
    whole = [*(photograph(Path(skimage.data.data_dir, name)) for name in PHOTOGRAPHS), text(rng), stars(rng)]
    scenes = [scene[(len(scene) - SIDE) // 3 :, (scene.shape[1] - SIDE) // 2 :][:SIDE, :SIDE] for scene in whole]
    row = partial(np.array2string, precision=2, floatmode="fixed", sign="+", suppress_small=True)
    print("scenes:", *PHOTOGRAPHS, "print stars; then the mean without the stars")
    for name, regime in REGIMES.items():
        problems = shoot(scenes, regime)
        ours = psnr(problems, fitted(problems, regime))
        for weigh in (total_variation, patch_weighted):
            gains = ours - tuned(problems, weigh, regime.noise)
            print(f"{name:14} over {weigh.__name__:15} {row(gains)} {gains[:-1].mean():+.2f}", flush=True)

    regime = REGIMES["x3, 24 frames"]
    problems = shoot(scenes, regime)
    usual = psnr(problems, fitted(problems, regime))
    changed = {"10x the steps": psnr(problems, fitted(problems, regime, 10))}
    for name, mistake in MISTAKES.items():
        mistaken = replace(regime, **mistake)
        problems = shoot(scenes, mistaken)
        changed[name] = psnr(problems, fitted(problems, mistaken))
    for name, scores in changed.items():
        print(f"x3, change with {name:19} {row(scores - usual)} {(scores - usual)[:-1].mean():+.2f}")


if __name__ == "__main__":
    main()
