"""PSNR of `super_resolve` beside bicubic on simulated bursts: python -m bench.quality [PATTERN ...]"""

import argparse
import time
from fnmatch import fnmatch
from pathlib import Path

import numpy as np
from PIL import Image
from scipy import ndimage

import fastsr
from bench.scenes import CASES, bursts

BORDER = 8


def psnr(image, truth):
    """In dB with a peak of 255, leaving out a border."""
    error = (np.clip(image, 0, 255).astype(float) - truth)[BORDER:-BORDER, BORDER:-BORDER]
    return float(-10 * np.log10(np.mean(np.square(error / 255))))


def bicubic(burst):
    """The reference enlarged, once its holes and the colours that a mosaic lacks are filled from neighbours."""
    frame = np.atleast_3d(burst.frames[burst.reference]).astype(np.float32)
    if cfa := burst.options.get("cfa"):
        rows, cols = np.indices(frame.shape[:2]) % 2
        frame = np.where(np.array(list(cfa))[2 * rows + cols, None] == list("RGB"), frame, np.nan)
    planes = []
    for plane in np.moveaxis(frame, 2, 0):
        while (missing := np.isnan(plane)).any():
            total, share = (ndimage.uniform_filter(part, 3) for part in (np.nan_to_num(plane), np.float32(~missing)))
            plane = np.divide(total, share, out=plane.copy(), where=missing & (share > 0.1))
        planes.append(Image.fromarray(plane).resize(burst.truth.shape[1::-1], Image.BICUBIC))
    return np.dstack(planes).reshape(burst.truth.shape)


def restore(burst, mode):
    known = {"psf": burst.psf} if mode == "psf" else {}
    return fastsr.super_resolve(burst.frames, **burst.options, **known).image


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("patterns", nargs="*", default=["*"], metavar="PATTERN", help=f"of: {' '.join(CASES)}")
    parser.add_argument("--mode", choices=["psf", "blind"], help="told the PSF, or not (default: both)")
    parser.add_argument("--save", type=Path, metavar="DIR", help="write bicubic, result and truth side by side")
    args = parser.parse_args()
    names = [name for name in CASES if any(fnmatch(name, pattern) for pattern in args.patterns)]
    if not names:
        parser.error("no case matches; --help lists them")

    means = {mode: [] for mode in ([args.mode] if args.mode else ["psf", "blind"])}
    print(f"{'case':16}{'mode':6}{'bicubic':>8}{'fastsr':>8}{'CPU s':>7}  by scene")
    for name in names:
        case = bursts(name)
        enlarged = [bicubic(burst) for burst in case]
        baseline = np.mean([psnr(image, burst.truth) for image, burst in zip(enlarged, case, strict=True)])
        for mode in means:
            start = time.process_time()
            images = [restore(burst, mode) for burst in case]
            seconds = (time.process_time() - start) / len(case)
            scores = {burst.scene: psnr(image, burst.truth) for image, burst in zip(images, case, strict=True)}
            means[mode].append(np.mean([*scores.values()]))
            detail = "  ".join(f"{scene} {score:.2f}" for scene, score in scores.items())
            print(f"{name:16}{mode:6}{baseline:8.2f}{means[mode][-1]:8.2f}{seconds:7.2f}  {detail}", flush=True)
            if args.save:
                args.save.mkdir(parents=True, exist_ok=True)
                for plain, image, burst in zip(enlarged, images, case, strict=True):
                    strip = np.hstack([plain, image, burst.truth]).round().clip(0, 255).astype(np.uint8)
                    Image.fromarray(strip).save(args.save / f"{name}-{mode}-{burst.scene}.png")
    for mode, scores in means.items():
        print(f"{'mean':16}{mode:14}{np.mean(scores):8.2f}")


if __name__ == "__main__":
    main()
