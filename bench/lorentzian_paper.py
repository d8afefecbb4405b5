"""The Lorentzian paper's experiments on any picture: python -m bench.lorentzian_paper IMAGE [--plot FILE]

Each case of its Table 2 is shot at a range of noise variances, and solved with the motion and blur known.
"""

import argparse
from itertools import product
from pathlib import Path

import numpy as np
from PIL import Image
from scipy import ndimage

import fastsr

BORDER = 3
VARIANCES = (10, 20, 30, 40, 50)

# Shifts along each axis in high-res pixels, the blur's side and variance, and the scale.
CASES = {1: ((0, 0.5), 3, 1, 2), 2: ((0, 1), 3, 2, 2), 3: ((0, 1), 5, 3, 2), 4: ((0, 1, 2), 3, 1, 3)}
METHODS = {
    "gmrf": "gmrf",
    "hmrf": "hmrf",
    "hmrf, T = 1": fastsr.HMRF(threshold=1),
    "hmrf, T = 3": fastsr.HMRF(threshold=3),
    "lbmap": "lbmap",
    "mdl": "mdl",
    "mdl, paper": fastsr.MDL.paper(),
    "auto": "auto",
}


def shoot(image, case, variance, seed=0):
    """The picture cropped to whole low-res pixels, its frames, and the keywords that describe them."""
    offsets, side, blur_variance, scale = CASES[case]
    truth = image[: image.shape[0] // scale * scale, : image.shape[1] // scale * scale]
    line = np.exp(-0.5 * (np.arange(side) - side // 2) ** 2 / blur_variance)
    psf, shifts = np.outer(line, line) / line.sum() ** 2, np.array(list(product(offsets, repeat=2)), float)
    views = (ndimage.shift(truth, -shift, mode="nearest") for shift in shifts)
    frames = np.array([ndimage.convolve(view, psf, mode="nearest")[::scale, ::scale] for view in views])
    frames += np.random.default_rng(seed).normal(0, variance**0.5, frames.shape)
    # The paper samples on whole high-res pixels, not at the centres of the low-res ones.
    return truth, frames, {"scale": scale, "psf": psf, "motion": (shifts - (scale - 1) / 2) / scale}


def scores(image, case, variance):
    """Each method's PSNR, leaving out a border."""
    truth, frames, known = shoot(image, case, variance)
    errors = {name: fastsr.super_resolve(frames, method=each, **known).image - truth for name, each in METHODS.items()}
    inner = np.s_[BORDER:-BORDER, BORDER:-BORDER]
    return {name: 10 * np.log10(255**2 / np.mean(error[inner] ** 2)) for name, error in errors.items()}


def plot(table, path):
    from matplotlib.figure import Figure

    figure = Figure(figsize=(10, 8), layout="constrained")
    for axes, (case, rows) in zip(figure.subplots(2, 2).flat, table.items(), strict=True):
        for name, marker in zip(METHODS, "os^vDPX*", strict=True):
            axes.plot(list(rows), [row[name] for row in rows.values()], marker=marker, label=name)
        axes.set(title=f"Case {case}", xlabel="Noise variance", ylabel="PSNR (dB)")
    figure.legend(*axes.get_legend_handles_labels(), loc="outside lower center", ncols=4)
    figure.savefig(path)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("image", type=Path, help="an 8-bit picture; colour is made grey")
    parser.add_argument("--variances", type=float, nargs="+", default=VARIANCES, metavar="V", help="of the noise")
    parser.add_argument("--plot", type=Path, metavar="FILE", help="draw PSNR against noise, as its Figures 4 and 5 do")
    args = parser.parse_args()
    image = np.asarray(Image.open(args.image).convert("L"), float)

    table = {case: {} for case in CASES}
    print("case variance", *(f"{name:>12}" for name in METHODS))
    for case, variance in product(CASES, args.variances):
        table[case][variance] = row = scores(image, case, variance)
        print(f"{case:4} {variance:8g}", *(f"{score:12.2f}" for score in row.values()), flush=True)
    if args.plot:
        plot(table, args.plot)


if __name__ == "__main__":
    main()
