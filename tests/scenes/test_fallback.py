"""The result answers to the frames."""

import numpy as np
import pytest

import fastsr
from fastsr.explain import summary
from fastsr.optim import weights
from fastsr.pipeline.tiles import tiling
from tests.pictures import gain, photograph

GHOST = np.s_[48:80, 48:80]


@pytest.fixture(scope="module")
def burst():
    return fastsr.simulate(photograph(160), 2, 12, noise=2, margin=16)


@pytest.mark.parametrize("side", [416, 48])
def test_a_ghost_that_the_weights_miss_gives_way_to_the_enlargement(burst, monkeypatch, side):
    monkeypatch.setattr(tiling, "SIDE", side)
    monkeypatch.setattr(weights, "_OF_REFERENCE", weights._OF_REFERENCE._replace(noise=1e9))
    frames = burst.frames.copy()
    frames[np.arange(12) != burst.reference, 22:42, 22:42] = 255
    result = fastsr.super_resolve(frames, reference=burst.reference, motion=burst.motion, psf=burst.psf, noise=2)
    assert gain(result, burst, GHOST) > -0.7
    assert gain(result, burst, np.s_[:24]) > 5
    assert 0.08 < result.fallback < 0.25
    assert f"{result.fallback:.1%}" in dict(summary.lines(summary.facts(result)))["fallback"]


@pytest.mark.parametrize("strength", [1, 100])
def test_a_sound_burst_does_not_fall_back_however_strong_the_prior(burst, strength):
    result = fastsr.super_resolve(burst.frames, strength=strength)
    assert result.fallback < 0.0005
    assert "fallback" not in dict(summary.lines(summary.facts(result)))
