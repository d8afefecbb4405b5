"""Things that move on their own."""

import numpy as np
import pytest

import fastsr
from tests.pictures import gain, photograph, texture


def test_turbulence_is_followed_with_flow():
    burst = fastsr.simulate(photograph(224), 2, 16, turbulence=0.6, noise=2, margin=16)
    result = fastsr.super_resolve(burst.frames, psf=burst.psf)
    assert result.model == "flow"
    assert np.median(np.abs(result.motion - burst.motion)) < 0.08
    assert gain(result, burst) > 6


def test_flow_can_be_passed_back_in():
    burst = fastsr.simulate(photograph(160), 2, 10, turbulence=0.6, noise=2, margin=16)
    first = fastsr.super_resolve(burst.frames)
    again = fastsr.super_resolve(burst.frames, motion=first.motion, psf=first.psf, noise=first.noise)
    assert gain(again, burst) == pytest.approx(gain(first, burst), abs=0.3)


@pytest.mark.parametrize("speed", [1.3, 7])
@pytest.mark.parametrize("in_reference", [True, False])
def test_a_passing_object_leaves_no_ghost(speed, in_reference):
    burst = fastsr.simulate(photograph(192), 2, 13, noise=2, margin=16)
    cover, path = fastsr.simulate(texture((32, 32), 3, grain=1), 2, 13, shift=0, noise=2), np.s_[56:104]
    for k in range(13):
        left = int(np.clip(32 + speed * (k - 6), 0, 64))
        if in_reference or k != 6:
            burst.frames[k, 32:48, left : left + 16] = cover.frames[k]
    if in_reference:
        burst.truth[64:96, 64:96] = cover.truth
    result = fastsr.super_resolve(burst.frames, psf=burst.psf)
    assert gain(result, burst, path) > 1
    assert gain(result, burst, np.s_[68:92, 68:92]) > -0.5
    assert gain(result, burst, np.s_[:48]) > 5
