"""On real footage, which has no truth: how well does the result predict frames that were left out of the solve?

Every fourth frame is left out. The errors are in the input's units, and cannot fall below the frames' own noise.
The baseline is the reference frame enlarged by bicubic, under whichever blur predicts those frames best.
"""

import argparse
from functools import partial
from pathlib import Path

import numpy as np
from PIL import Image
from scipy import signal

import fastsr
from bench.large import table
from fastsr.io import open_frames
from fastsr.model.srgb import to_linear, to_srgb

BORDER = 3  # low-res pixels at the edge of the reference's view, which are not judged
KEPT = 0.95  # share of a frame's errors that count; the largest are occlusions and defects
BLURS = (0, 0.15, 0.25, 0.35, 0.5, 0.7, 1)  # sigmas for the baseline, in low-res pixels


def added_by_the_curve(plane, psf, white, camera):
    """What blurring in linear light adds to the frames. As in the solve, a dark halo comes after the curve."""
    core = psf * np.outer(psf.sum(1) > 0, psf.sum(0) > 0)
    forward, stored = camera(psf=core / core.sum()).forward, np.clip(plane / white, 0, 1)
    return white * core.sum() * (to_srgb(forward(to_linear(stored))) - forward(stored))


def prediction_error(image, psf, frames, motion, scale, white=None):
    """The median, over (N, h, w, C) frames, of the trimmed rms error once a gain and an offset are fitted.

    `white` is its value if the solve took the blur to be in linear light.
    """
    camera = partial(fastsr.ImagingModel, frames.shape[1:3], scale=scale, motion=motion)
    model = camera(psf=psf)
    predicted = model.forward(image)
    if white:
        predicted += np.stack([added_by_the_curve(plane, psf, white, camera) for plane in np.moveaxis(image, 2, 0)], -1)
    border = round(BORDER * scale)
    view = np.pad(np.ones(np.subtract(model.image_shape, 2 * border)), border)
    judged = camera(psf=0).forward(view) > 0.5
    errors = []
    for frame, guess, inside in zip(frames, predicted, judged & np.isfinite(frames).all(-1), strict=True):
        if inside.any():
            seen, guessed = frame[inside].ravel(), guess[inside].ravel().astype(float)
            kept = slice(None)
            for _ in range(3):  # refitted to what is kept, or a few saturated stars would set the gain
                squares = (seen - np.polynomial.Polynomial.fit(guessed[kept], seen[kept], 1)(guessed)) ** 2
                kept = squares <= np.quantile(squares, KEPT)
            errors.append(np.sqrt(squares[kept].mean()))
    return float(np.median(errors))


def held_out_errors(frames, scale):
    """Of bicubic and of fastsr, and the result."""
    reference = len(frames) // 2
    out = (np.arange(len(frames)) - reference) % 4 == 2
    motion = fastsr.register(frames, reference=reference)[out]
    result = fastsr.super_resolve(frames[~out], scale, reference=int((~out)[:reference].sum()), dtype="float32")
    planes = np.moveaxis(np.float32(frames[reference]), 2, 0)
    bicubic = np.dstack([Image.fromarray(plane).resize(result.image.shape[1::-1], Image.BICUBIC) for plane in planes])
    baseline = min(prediction_error(bicubic, blur * scale, frames[out], motion, scale) for blur in BLURS)
    usual_shake = np.average(result.kernels, 0, result.trust)  # a left-out frame's own is unknown
    psf = signal.convolve(result.psf, usual_shake)
    srgb = result.scene.transfer
    white = srgb and result.scene.sensor.unit / srgb.unit
    return baseline, prediction_error(result.image, psf, frames[out], motion, scale, white), result


def main():
    parser = argparse.ArgumentParser("python -m bench.held_out", description=__doc__)
    parser.add_argument("sources", nargs="+", type=Path, metavar="FILE_OR_FOLDER")
    parser.add_argument("--scale", type=float, default=2)
    parser.add_argument("--roi", type=int, nargs=4, metavar=("TOP", "LEFT", "HEIGHT", "WIDTH"), help="crops each frame")
    args = parser.parse_args()
    window = [slice(args.roi[axis], args.roi[axis] + args.roi[axis + 2]) for axis in (0, 1)] if args.roi else []

    row = table("Footage", "Frames", "Motion", "Noise", "Bicubic", "fastsr", "Gain, dB")
    for source in args.sources:
        try:
            opened = open_frames(source)
            if len(opened) < 4 or opened.meta.cfa:
                parser.error(f"{source}: give four or more frames that are not Bayer mosaics")
            frames = np.array([opened.read(k, *window) for k in range(len(opened))])
            baseline, ours, result = held_out_errors(frames, args.scale)
        except fastsr.InputError as error:
            parser.error(str(error))
        numbers = (f"{value:#.3g}" for value in (result.noise, baseline, ours))
        gain = f"{20 * np.log10(baseline / ours):+.2f}"
        row(source.name, " x ".join(map(str, frames.shape)), result.model, *numbers, gain)


if __name__ == "__main__":
    main()
