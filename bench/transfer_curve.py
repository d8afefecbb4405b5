"""Decibels lost by not knowing whether the blur came before an sRGB curve: python -m bench.transfer_curve"""

from itertools import product

import numpy as np

import fastsr
from bench.large import table
from bench.quality import psnr
from bench.scenes import SCENES, Case, shoot

CAMERAS = ((2, 0.3, 2), (3, 0.45, 4))  # scale, optics, noise


def score(burst, scale, transfer):
    """With the true PSF."""
    return psnr(fastsr.super_resolve(burst.frames, scale, psf=burst.psf, transfer=transfer).image, burst.truth)


def main():
    row = table("Blurred in", "Never corrected", "Always corrected", "Default", "Default, at worst")
    for srgb in (True, False):
        scores = []
        for name, (scale, optics, noise) in product(SCENES, CAMERAS):
            burst = shoot(SCENES[name](), Case(name, scale, 10, noise, {"optics": optics, "srgb": srgb}))
            scores.append([score(burst, scale, transfer) for transfer in ("linear", "srgb", "auto")])
        lost = np.array(scores)[:, [int(srgb)]] - scores
        row("Linear light" if srgb else "Stored values", *(f"{each:.2f}" for each in (*lost.mean(0), lost[:, 2].max())))


if __name__ == "__main__":
    main()
