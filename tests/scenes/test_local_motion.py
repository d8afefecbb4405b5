"""Things that move on their own."""

import numpy as np
import pytest
from scipy import ndimage

import fastsr
from bench.scenes import text
from fastsr.estimate.flaws.codec import copied_share, unevenness
from fastsr.estimate.motion.strain import frame_weights
from tests.pictures import gain, noisy, photograph, texture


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


def test_a_fixed_sign_keeps_its_lettering_as_people_pass_behind_it():
    travel = np.outer(np.arange(-8, 9), [0.2, 1.7])
    crowd = fastsr.simulate(photograph(224, colour=True), 2, motion=travel, margin=48).frames
    sign = np.where(text()[40:62, 30:58, None] < 150, 250, [170, 30, 30])
    crowd[:, 20:42, 18:46] = sign
    image = fastsr.super_resolve(noisy(crowd, 2), 3, reference=8).image
    assert (image.reshape(64, 3, 64, 3, 3).mean((1, 3))[20:42, 18:46] - sign).std() < 14


def test_flow_shrinks_to_the_global_motion_of_a_rigid_scene():
    burst = fastsr.simulate(photograph(160), 4, 20, roll=1, optics=0.15, noise=2, margin=16)
    rigid, free = (fastsr.super_resolve(burst.frames, 4, psf=burst.psf, motion=model) for model in ("affine", "flow"))
    assert gain(free, burst) > gain(rigid, burst) - 0.3


def test_frames_count_by_their_strain_unless_they_are_coded():
    rng, times = np.random.default_rng(0), np.arange(-4, 5)[:, None, None, None]
    fields = ndimage.gaussian_filter(rng.normal(0, 2, (9, 2, 64, 64)), 4, axes=(2, 3))
    weights = frame_weights(times * fields[0], 4, 0)
    assert (np.diff(weights[4:]) < 0).all()
    assert weights[4] > 4 * weights[0]
    assert np.ptp(frame_weights((times != 0) * fields, 4, 0)) < 0.4  # turbulence
    np.testing.assert_allclose(frame_weights(times * fields[0], 4, 0.1), 0.6, atol=0.1)


def test_a_codec_is_told_from_a_quiet_sensor():
    frames = np.rint(noisy(np.tile(texture((48, 48), 3, grain=1), (9, 1, 1)), 1))
    frames[:, :8] = 255
    assert max(copied_share(frames), unevenness(frames)) < 0.02
    frames[:, 28:] = frames[0, 28:]
    assert copied_share(frames) == pytest.approx(0.5, abs=0.1)
    frames[::2] = ndimage.gaussian_filter(frames[::2], 0.4, axes=(1, 2))
    assert unevenness(frames) > 0.08
