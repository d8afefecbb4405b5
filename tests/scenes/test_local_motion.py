"""Things that move on their own."""

import numpy as np
import pytest
from scipy import ndimage

import fastsr
from bench.scenes import text
from fastsr.estimate.motion.strain import frame_weights
from fastsr.pipeline import estimation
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


def test_frames_count_by_their_strain_unless_a_codec_made_them_uneven():
    rng, times, even = np.random.default_rng(0), np.arange(-4, 5), np.ones(9)
    fields = ndimage.gaussian_filter(rng.normal(0, 2, (9, 2, 64, 64)), 4, axes=(2, 3))
    drift, turbulence = times[:, None, None, None] * fields[0], (times != 0)[:, None, None, None] * fields
    weights = frame_weights(drift, 4, even)
    assert (np.diff(weights[4:]) < 0).all()
    assert weights[4] > 4 * weights[0]
    assert np.ptp(frame_weights(turbulence, 4, even)) < 0.4
    np.testing.assert_allclose(frame_weights(drift, 4, even + 0.15 * (times % 2)), 0.6, atol=0.1)


def test_plain_local_motion_needs_no_pilots_without_flow(monkeypatch):
    frames = fastsr.simulate(photograph(320), 2, 6, noise=2, turbulence=0.8, margin=16).frames
    models, solve = [], estimation.solve_pilot
    monkeypatch.setattr(
        estimation, "solve_pilot", lambda scene, window: models.append(scene.motion.model) or solve(scene, window)
    )
    assert fastsr.register(frames).ndim == 4
    assert set(models) == {"flow"}
