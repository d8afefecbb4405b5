"""Scenes and motions that registration is known to trip on."""

import numpy as np
import pytest
from PIL import Image, ImageDraw
from scipy import ndimage

import fastsr
from fastsr.model.geometry import pixel_positions, project, shifting
from tests.pictures import bicubic, gain, noisy, photograph, points, psnr, random_shifts, texture

SHIFTS = random_shifts(12, 4)


def error(found, true, shape):
    """The worst frame's rms distance, in pixels."""
    true = shifting(true) if true.ndim == 2 else true
    pixels = pixel_positions(shape)
    return np.sqrt(((project(found, pixels) - project(true, pixels)) ** 2).sum(-1).mean(-1)).max()


def shifted(image):
    return fastsr.simulate(image, 2, motion=SHIFTS, margin=16).frames


def blobs():
    return noisy(shifted(texture((192, 192), grain=8)), 1)


def disc():
    return noisy(shifted(200.0 * (np.hypot(*(np.indices((192, 192)) - 90)) < 14)), 2)


def stars():
    places = np.random.default_rng(1).uniform(8, 72, (6, 2))
    return noisy(points((80, 80), places, 1500, SHIFTS, 0.8) + 20, 3)


def stars_under_fixed_pattern():
    frames = stars() + np.random.default_rng(2).normal(0, 2, 80)
    frames[:, *np.random.default_rng(3).integers(2, 78, (2, 25))] = 900
    return frames


def vignetted():
    fall = 1 - 0.3 * ((np.indices((80, 80)) - 40) ** 2).sum(0) / 40**2 / 2
    return noisy(shifted(texture((192, 192))) * fall, 2)


@pytest.mark.parametrize("frames", [blobs, disc, stars, stars_under_fixed_pattern, vignetted])
def test_hard_scenes_are_registered(frames):
    assert error(fastsr.register(frames()), SHIFTS, (80, 80)) < (0.4 if frames is disc else 0.15)  # a disc hides roll


def test_a_periodic_pattern_is_registered_to_a_whole_period():
    rows, cols = np.indices((192, 192))
    burst = fastsr.simulate(128 + 50 * np.sin(rows * np.pi / 6) + 50 * np.sin(cols * np.pi / 6), noise=2, margin=16)
    result = fastsr.super_resolve(burst.frames, psf=burst.psf)
    assert not result.dropped
    assert np.abs((result.motion[:, :2, 2] - burst.motion + 3) % 6 - 3).max() < 0.05


def test_a_checkerboard_as_fine_as_noise_is_registered_and_keeps_its_contrast():
    rows, cols = np.indices((192, 192))
    burst = fastsr.simulate((rows // 4 + cols // 4) % 2 * 200.0 + 20, noise=2, margin=16)
    result = fastsr.super_resolve(burst.frames, motion="translation")
    assert not result.dropped
    assert np.abs((result.motion[:, :2, 2] - burst.motion + 1) % 2 - 1).max() < 0.1
    assert result.gains == pytest.approx(1, abs=0.2)
    assert result.image.std() > burst.frames[burst.reference].std()


@pytest.mark.parametrize(
    ("camera", "model"),
    [({"shift": 18}, "translation"), ({"roll": 6, "zoom": 0.03}, "affine"), ({"tilt": 1.5}, "homography")],
)
def test_the_simplest_sufficient_model_is_found(camera, model):
    burst = fastsr.simulate(photograph(256), 2, 10, noise=2, margin=40, **camera)
    result = fastsr.super_resolve(burst.frames)
    assert result.model == model
    assert error(result.motion, burst.motion, burst.frames.shape[1:]) < 0.05


def rolled(degrees, drift, side):
    angles, centre = np.radians(degrees), np.full(2, (side - 1) / 2)
    turns = shifting(np.zeros((len(angles), 2)))
    turns[:, :2, :2] = np.moveaxis([[np.cos(angles), -np.sin(angles)], [np.sin(angles), np.cos(angles)]], -1, 0)
    return shifting(centre + drift) @ turns @ shifting(-centre)


def test_roll_and_drift_that_build_up_are_composed():
    steps = np.arange(21) - 10
    motion = rolled(5 * steps, np.outer(steps, [1.3, -2.1]), 80)
    burst = fastsr.simulate(texture((320, 320)), 2, motion=motion, noise=1, margin=80)
    assert error(fastsr.register(burst.frames), motion, (80, 80)) < 0.1


def test_frames_after_a_meridian_flip_are_found():
    motion = rolled(180 * (np.arange(9) > 5), random_shifts(9), 80)
    burst = fastsr.simulate(texture((192, 192)), 2, motion=motion, noise=1, margin=16)
    assert error(fastsr.register(burst.frames), motion, (80, 80)) < 0.1


def star_frames(motion, count, side=96, seed=0):
    """Noiseless, on a sky of 500, with about `count` stars in view. A few outshine all the others."""
    rng = np.random.default_rng(seed)
    places, fluxes = rng.uniform(-side / 2, 1.5 * side, (4 * count, 2)), 600 * (1 + rng.pareto(1, 4 * count))
    seen = project(np.linalg.inv(motion), places)
    return 500 + np.concatenate([points((side, side), each, fluxes, [(0, 0)], 0.9) for each in seen])


@pytest.mark.parametrize("count", [12, 150])
@pytest.mark.parametrize("degrees", [(0, 0, 0, 0, 0, 180.3, 180.3), (311, 97, 23, 0, 145, 202, 268)])
def test_star_fields_are_found_at_any_rotation(degrees, count):
    motion = rolled(degrees, random_shifts(7, 6), 96)
    frames = np.random.default_rng(0).poisson(star_frames(motion, count))
    assert error(fastsr.register(frames, reference=3, motion="affine"), motion, (96, 96)) < 0.3


def test_stars_of_another_field_are_dropped():
    frames = star_frames(shifting(SHIFTS), 60)
    frames[[2, 9]] = star_frames(shifting(SHIFTS[:2]), 60, seed=1)
    assert list(fastsr.super_resolve(np.random.default_rng(0).poisson(frames), 1).dropped) == [2, 9]


def test_a_glow_that_is_fixed_to_the_sensor_does_not_hold_the_frames():
    glow = 100 * np.exp(-((np.indices((80, 80)) - 35) ** 2).sum(0) / 2 / 25**2)
    frames = noisy(0.3 * shifted(texture((192, 192))) + glow, 1)
    assert error(fastsr.register(frames, motion="translation"), SHIFTS, (80, 80)) < 0.2
    flow = fastsr.register(frames, motion="flow")[:, 16:-16, 16:-16]
    assert np.sqrt(np.square(flow - SHIFTS[:, None, None]).sum(-1).mean()) < 0.3


def page(shape, seed=0):
    """Lines of text, 12 pixels apart."""
    rng, sheet = np.random.default_rng(seed), Image.new("L", shape[::-1], 220)
    for row in range(0, shape[0], 12):
        ImageDraw.Draw(sheet).text((0, row), "".join(rng.choice(list("abcdefghijklmnopqrstuvwxyz     "), 60)), 40)
    return np.asarray(sheet, float)


@pytest.mark.parametrize("rows", [4 * np.arange(9), np.array([3, 30, 9, 41, 16, 0, 27, 38, 5])])
def test_text_is_never_aligned_a_line_off(rows):
    frames = noisy(np.array([page((170, 140))[row : row + 120] for row in rows]), 2)
    assert error(fastsr.register(frames, reference=4), np.outer(rows - rows[4], (1, 0)), (120, 140)) < 0.1


def test_another_page_is_dropped_though_its_lines_match():
    frames = noisy(np.array([page((130, 140), seed=int(k == 5))[k : k + 120] for k in range(7)]), 2)
    assert np.isnan(fastsr.register(frames)[:, 0, 0]).tolist() == [k == 5 for k in range(7)]


def test_a_fixed_sign_is_aligned_though_things_pass_behind_it():
    frames = np.array([texture((64, 64), grain=1)] * 9)
    for k, frame in enumerate(frames):
        frame[:] = np.where((np.arange(64) - 5 * k) % 32 < 8, 250 * (k % 2), frame)
        frame[14:50, 14:50] = texture((36, 36), seed=1, grain=0.7)
    assert error(fastsr.register(noisy(frames, 2), motion="translation"), np.zeros((9, 2)), (64, 64)) < 0.5


def test_sharp_and_shaken_frames_of_a_striped_scene_are_all_kept():
    scene = 0.3 * texture((192, 192), grain=0.6) + 60 * np.sin(np.arange(192) / 5)
    frames = shifted(scene)
    frames[::3] = ndimage.uniform_filter(frames[::3], (0, 7, 7))
    assert np.isfinite(fastsr.register(noisy(frames, 1), motion="translation")).all()


def test_large_frames_are_registered_on_windows():
    motion = rolled(np.array([0.7, 0, -1.1]), random_shifts(3, 40), 900)
    burst = fastsr.simulate(texture((1000, 1000)), 1, motion=motion, noise=2, margin=50)
    assert error(fastsr.register(burst.frames), motion, (900, 900)) < 0.05


@pytest.mark.parametrize("count", [1, 2, 9])
def test_identical_frames_are_no_worse_than_bicubic(count):
    burst = fastsr.simulate(photograph(), 2, 1, noise=1)
    result = fastsr.super_resolve(burst.frames.repeat(count, 0))
    assert gain(result, burst) > 0
    assert np.allclose(result.motion[result.reference], np.eye(3))
    assert len(result.dropped) == count - 1
    assert all("duplicate" in reason for reason in result.dropped.values())


@pytest.mark.parametrize("level", [0, 7.5, -1e6])
def test_constant_frames_stay_constant(level):
    assert fastsr.super_resolve(np.full((5, 20, 20), level)).image == pytest.approx(level, rel=1e-6, abs=1e-9)


@pytest.mark.parametrize("place", [0, 5])
@pytest.mark.parametrize("intruder", ["black", "dark noise", "unrelated", "elsewhere"])
def test_a_bad_frame_is_dropped_and_named(intruder, place):
    scene = texture((160, 480), grain=1)
    burst = fastsr.simulate(scene[:, :160], 2, 11, noise=2, margin=16)
    frames = burst.frames.copy()
    frames[place] = {
        "black": 0,
        "dark noise": noisy(np.full((64, 64), 3.0), 2),
        "unrelated": photograph(64),
        "elsewhere": scene[:128:2, 300:428:2],
    }[intruder]
    result = fastsr.super_resolve(frames, psf=burst.psf)
    assert list(result.dropped) == [place]
    assert abs(result.reference - 5) == (place == 5)
    truth = ndimage.shift(scene[:, :160], -2 * burst.motion[result.reference], mode="mirror")[16:-16, 16:-16]
    assert psnr(result.image, truth) > psnr(bicubic(frames[result.reference], truth.shape), truth) + 3


def clouded(frames):
    cover = texture(frames.shape[1:], grain=6) / 250
    return frames * (1 - cover) + 250 * cover


def blurred(frames):
    return ndimage.gaussian_filter(frames, (0, 3, 3))


def cut_off(frames):
    return np.where(np.arange(frames.shape[2]) < 30, np.nan, frames)


@pytest.mark.parametrize("spoiled", [clouded, blurred, cut_off])
def test_the_reference_is_the_sound_frame_nearest_the_middle(spoiled):
    frames = shifted(texture((192, 192), seed=1))
    frames[5:7] = spoiled(frames[5:7])
    assert fastsr.super_resolve(noisy(frames, 2), 1, method="fuse").reference == 7
    assert fastsr.super_resolve(noisy(frames, 2), 1, method="fuse", reference=6).reference == 6
