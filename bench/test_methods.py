"""Whole calls against the SciPy reference: the default method, and `em` and `mdl` step for step.

Both sides are told the motion, the blur and the noise, since the reference cannot estimate them. It uses bilinear
warps, its quickest, and their matrices are built before its clock starts.
"""

from functools import partial

import numpy as np
import pytest

import fastsr
from bench import reference
from bench.quality import psnr
from bench.speed.measure import NOISE, burst
from fastsr.methods.sharpness import WINDOW

MASKING = {"data_weight": 0.5, "gamma": 2, "beta": 3, "span": 255}
EM = fastsr.EM(
    **MASKING, eta=2, delta=160, decay=0.5, softness=NOISE, rounds=3, reweightings=2, steps=10, refinements=0
)
MDL = fastsr.MDL(weight=8, tau=16, start=64, decay=0.5, step=0.1, momentum=0, tolerance=0, steps=40)


def plain_auto(start, model, frames, motion):
    return reference.total_variation(model, frames, NOISE)


def plain_em(start, model, frames, motion):
    mask_of = partial(
        reference.expected_mask, sharpness=reference.relative_sharpness(frames, motion, WINDOW, NOISE), **MASKING
    )
    deltas = EM.delta * EM.decay ** np.arange(EM.rounds)
    settings = EM.eta / EM.data_weight, deltas, EM.softness, EM.reweightings, EM.steps
    return reference.em(start, model, frames, 1.0, mask_of, *settings)


def plain_mdl(start, model, frames, motion):
    return reference.graduated(start, model, frames, 1.0, MDL.weight, (64, 32, 16), MDL.step, 0, MDL.steps)


RACES = {  # the output's side, the scale, the method and its counterpart
    "auto, x2": (384, 2, "auto", plain_auto),
    "auto, x4": (256, 4, "auto", plain_auto),
    "em, x2": (240, 2, EM, plain_em),
    "mdl, x2": (240, 2, MDL, plain_mdl),
}


@pytest.mark.parametrize("name", RACES)
def test_call(race, name):
    side, scale, method, plain = RACES[name]
    shot = burst(side, scale)
    known = {"motion": shot.motion, "psf": shot.psf, "noise": NOISE}
    ours = partial(fastsr.super_resolve, shot.frames, scale, method=method, dtype="float32", **known)
    frames = shot.frames.astype(float)
    model = reference.Model(frames.shape[1:], scale, shot.motion, shot.psf, order=1)
    theirs = partial(plain, reference.bilinear(frames[shot.reference], model.shape), model, frames, shot.motion)

    def compare(*images):
        score, plain_score = (psnr(image, shot.truth) for image in images)
        assert score > plain_score - 0.1
        return f"{score:.2f} dB against {plain_score:.2f}"

    race(name, lambda: ours().image, theirs, compare)
