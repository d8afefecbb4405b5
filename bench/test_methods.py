"""`em` and `mdl` against the SciPy reference, step for step: pytest bench/test_methods.py -s"""

import time
from functools import cache, partial

import numpy as np
import pytest

import fastsr
from bench import reference
from bench.quality import psnr
from bench.scenes import bursts
from fastsr.solve.sharpness import WINDOW

NOISE = 2.0
LEAST_RATIO = 30

MASKING = {"data_weight": 0.5, "gamma": 2, "beta": 3, "span": 255}
EM = fastsr.EM(
    **MASKING, eta=2, delta=160, decay=0.5, softness=NOISE, rounds=3, reweightings=2, steps=10, refinements=0
)
MDL = fastsr.MDL(weight=8, tau=16, start=64, decay=0.5, step=0.1, momentum=0, tolerance=0, steps=40)


def plain_em(start, model, frames, motion):
    mask_of = partial(
        reference.expected_mask, sharpness=reference.relative_sharpness(frames, motion, WINDOW, NOISE), **MASKING
    )
    deltas = EM.delta * EM.decay ** np.arange(EM.rounds)
    settings = EM.eta / EM.data_weight, deltas, EM.softness, EM.reweightings, EM.steps
    return reference.em(start, model, frames, 1.0, mask_of, *settings)


def plain_mdl(start, model, frames, motion):
    return reference.graduated(start, model, frames, 1.0, MDL.weight, (64, 32, 16), MDL.step, 0, MDL.steps)


@cache
def burst():
    return bursts("shift-x2")[0]


def timed_reference(solve):
    """With bilinear warps, its quickest, whose matrices are built before the clock starts."""
    frames, motion = burst().frames.astype(float), burst().motion
    model = reference.Model(frames.shape[1:], 2, motion, burst().psf, order=1)
    began = time.perf_counter()
    image = solve(reference.bilinear(frames[burst().reference], model.shape), model, frames, motion)
    return image, time.perf_counter() - began


@pytest.mark.parametrize(("method", "plain"), [(EM, plain_em), (MDL, plain_mdl)], ids=["em", "mdl"])
def test_against_scipy(benchmark, method, plain):
    known = {"motion": burst().motion, "psf": burst().psf, "noise": NOISE}
    call = partial(fastsr.super_resolve, burst().frames, method=method, dtype="float32", **known)
    image = benchmark.pedantic(call, rounds=7, warmup_rounds=1).image
    expected, seconds = timed_reference(plain)
    ratio, rate = seconds / benchmark.stats["min"], image.size / 1e6 / benchmark.stats["min"]
    scores = psnr(image, burst().truth), psnr(expected, burst().truth)
    benchmark.extra_info.update(ratio_to_scipy=ratio, megapixels_per_second=rate)
    print(f"\n{ratio:.0f} times SciPy's speed, {rate:.2f} MP/s; {scores[0]:.2f} dB against its {scores[1]:.2f}")
    assert scores[0] > scores[1] - 0.1
    assert ratio > LEAST_RATIO
