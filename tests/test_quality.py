"""The whole default call, blind, on a fixed set of small bursts. Raise a score when the result gets better."""

import pytest

import fastsr
from bench import scenes
from bench.scenes import Case
from tests.pictures import psnr

TOLERANCE = 0.15  # dB
RECORDED = {  # PSNR in dB
    "shifts": (Case("leaves", frames=12), 34.33),
    "roll at x3": (Case("text", 3, 14, camera={"roll": 2, "zoom": 0.02}), 23.16),
    "tilt at x4": (Case("leaves", 4, 20, camera={"tilt": 1}), 26.92),
    "one frame": (Case("text", frames=1), 20.31),
    "tripod": (Case("leaves", frames=8, noise=5, camera={"shift": 0}), 29.43),
    "noise": (Case("leaves", frames=12, noise=16), 29.17),
    "shot noise": (Case("leaves", frames=12, noise=1, shot_noise=0.6), 31.14),
    "stars": (Case("stars", frames=12, camera={"optics": 0.5}), 42.27),
    "soft lens": (Case("text", frames=12, camera={"optics": 0.7}), 21.32),
    "sharpened": (Case("leaves", frames=12, flaw="sharpened"), 30.02),
    "jpeg": (Case("leaves", frames=10, colour=True, jpeg=80), 26.92),
    "srgb": (Case("leaves", frames=10, camera={"srgb": True}), 34.43),
    "mosaic": (Case("leaves", frames=14, colour=True, camera={"cfa": "RGGB"}), 35.02),
    "flicker": (Case("text", frames=10, camera={"flicker": 0.1}), 31.27),
    "intruders": (Case("text", frames=12, intruders=True), 31.37),
    "turbulence": (Case("leaves", frames=12, camera={"turbulence": 0.5}), 33.29),
    "shake": (Case("leaves", frames=10, camera={"roll": 1, "shake": 6}), 31.09),
}


def score(case):
    burst = scenes.shoot(scenes.SCENES[case.scenes](7), case, seed=7)
    result = fastsr.super_resolve(burst.frames, case.scale, reference=burst.reference, cfa=case.camera.get("cfa"))
    return psnr(result.image, burst.truth)


@pytest.mark.parametrize("name", RECORDED)
def test_the_default_keeps_its_recorded_score(name):
    case, recorded = RECORDED[name]
    assert score(case) > recorded - TOLERANCE
