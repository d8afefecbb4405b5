"""Exposure, noise and defects."""

import numpy as np
import pytest
from scipy import ndimage

import fastsr
from tests.pictures import gain, noisy, photograph, points, psnr, random_shifts, texture


@pytest.fixture(scope="module")
def burst():
    return fastsr.simulate(photograph(160), 2, 16, noise=2, margin=12)


@pytest.fixture(scope="module")
def clean(burst):
    return fastsr.super_resolve(burst.frames, psf=burst.psf).image


@pytest.mark.parametrize("sigma", [1, 4, 15])
def test_noise_is_measured(sigma):
    burst = fastsr.simulate(photograph(160), 2, 16, noise=sigma, margin=12)
    result = fastsr.super_resolve(burst.frames, psf=burst.psf)
    assert result.noise == pytest.approx(sigma, rel=0.2)
    assert gain(result, burst) > 5


def test_flicker_is_fitted(burst, clean):
    gains, offsets = 1 + 0.3 * random_shifts(16, 1, 1)[:, 0], random_shifts(16, 12, 2)[:, 0]
    result = fastsr.super_resolve(burst.frames * gains[:, None, None] + offsets[:, None, None], psf=burst.psf)
    assert result.gains == pytest.approx(gains, abs=0.01)
    assert psnr(result.image, burst.truth) > psnr(clean, burst.truth) - 0.2


def test_clipped_brackets_keep_their_highlights_and_colour():
    burst = fastsr.simulate(photograph(160, colour=True), 2, 15, margin=12)
    gains = np.array([0.25, 1, 4] * 5)[:, None, None, None]
    result = fastsr.super_resolve(noisy(burst.frames * gains, 1).clip(0, 255), psf=burst.psf)
    bright = burst.truth.max(2) > 150
    assert not result.dropped
    cast = (result.image - burst.truth)[bright].mean(0)
    assert np.ptp(cast) < 1.5
    assert np.abs(cast).max() < 2.5
    assert gain(result, burst) > 5


def test_a_darker_frame_gives_back_what_the_reference_clipped():
    burst = fastsr.simulate(1.6 * photograph(160), 2, 14, margin=12)
    frames = noisy(burst.frames * np.array([0.5, 1] * 7)[:, None, None], 1).clip(0, 255)
    image, blown = fastsr.super_resolve(frames, psf=burst.psf).image, burst.truth > 300
    assert np.median(np.abs(image - burst.truth)[blown]) < 6


def test_a_noisy_frame_counts_for_less(burst, clean):
    frames = burst.frames.copy()
    frames[:3] = noisy(frames[:3], 15)
    result = fastsr.super_resolve(frames, psf=burst.psf)
    assert result.trust[:3].max() < 0.1
    assert psnr(result.image, burst.truth) > psnr(clean, burst.truth) - 0.6


def test_noise_that_grows_with_light_is_smoothed_where_it_is(burst):
    light = fastsr.simulate(np.where(np.arange(160) < 80, 0.02, 1) * (20 * photograph(160) + 2000), 2, 16, margin=12)
    result = fastsr.super_resolve(np.random.default_rng(0).poisson(light.frames).astype(float), psf=light.psf)
    assert gain(result, light, np.s_[:, :60]) > 1.5
    assert gain(result, light, np.s_[:, 76:]) > 5


def test_blur_in_linear_light_is_noticed_and_leaves_no_halo():
    blocks = ndimage.zoom(np.random.default_rng(0).choice([25.0, 110, 235], (14, 14)), 36, order=0)
    scene = ndimage.rotate(blocks, 20, reshape=False, order=1, mode="mirror").reshape(168, 3, 168, 3).mean((1, 3))
    bent, straight = (fastsr.simulate(scene / 255, noise=1 / 255, srgb=srgb, margin=12) for srgb in (True, False))
    scores = [
        psnr(255 * fastsr.super_resolve(each.frames, psf=each.psf).image, 255 * each.truth) for each in (bent, straight)
    ]
    assert scores[0] > 31
    assert scores[1] > 39


def test_hot_pixels_go_and_stars_stay():
    places = np.random.default_rng(0).uniform(6, 58, (12, 2))
    frames = noisy(points((64, 64), places, 2000, random_shifts(12, 3), 0.45) + 100, 3)
    clean = fastsr.super_resolve(frames, psf=0.8).image
    frames[:, *np.random.default_rng(1).integers(2, 62, (2, 20))] += 1500
    image = fastsr.super_resolve(frames, psf=0.8).image
    assert np.abs(image - clean)[ndimage.maximum_filter(clean, 9) < 130].max() < 20
    assert (image - 100).sum() / 4 == pytest.approx(12 * 2000, rel=0.05)


def test_sharp_stars_on_a_tripod_are_not_hot_pixels():
    places = np.random.default_rng(0).integers(6, 58, (8, 2))
    frames = noisy(points((64, 64), places, 2000, np.zeros((8, 2)), 0.3) + 100, 3)
    assert (fastsr.super_resolve(frames).image - 100).sum() / 4 == pytest.approx(8 * 2000, rel=0.05)


@pytest.mark.parametrize("sky", [0, 500])
def test_bright_stars_have_no_rings_and_do_not_wrap(sky):
    places = np.random.default_rng(0).uniform(6, 58, (10, 2))
    light = points((64, 64), places, np.geomspace(2e3, 4e5, 10), random_shifts(12), 0.8) + sky
    drift = sky / 50 * (np.arange(12) - 6)[:, None, None]
    image = fastsr.super_resolve(noisy(light + drift, 5).clip(0, 65535).astype(np.uint16), 3).image
    assert image.min() >= sky - 25
    enlarged = ndimage.zoom(light[6], 3, order=1, grid_mode=True, mode="nearest")
    assert image[enlarged < sky + 1].max() < sky + 40
    assert image[enlarged > 65_000].min() > 30_000


def star_field(seeing):
    places = np.mgrid[10:64:15, 10:64:15].reshape(2, -1).T + np.random.default_rng(0).random((16, 2))
    frames = zip(random_shifts(8), seeing, strict=True)
    return np.concatenate([points((64, 64), places, np.geomspace(2e3, 5e4, 16), [at], sigma) for at, sigma in frames])


def test_stars_stay_whole_when_the_seeing_varies():
    light = star_field([0.9, 0.7, 0.8, 1.0, 0.75, 0.85, 0.7, 0.95]) + 300
    result = fastsr.super_resolve(noisy(light, 1.5), 2, psf=np.full((8, 2, 2), 0.25))
    peaks = (result.image == ndimage.maximum_filter(result.image, 3)) & (result.image > 350)
    assert peaks.sum() == 16
    assert result.model != "flow"


def test_stars_have_no_rings_though_the_sensor_has_a_dark_edge():
    light = star_field([0.45] * 8) + 300
    light[:, :3] = 150
    assert fastsr.super_resolve(noisy(light, 1.5), 2, psf=1.2).image[20:].min() > 290


def test_dark_lines_in_a_scene_of_lights_keep_their_depth():
    scene = 30 + texture((160, 160)) / 50
    scene[20:60, 20:60] = 250
    scene[20:60, 39:41], scene[100:102, 30:130] = 32, 8
    burst = fastsr.simulate(scene, 2, 16, noise=0.5)
    result = fastsr.super_resolve(burst.frames, psf=burst.psf)
    assert result.image[30:50, 39:41].mean() < 50
    assert result.image[100:102, 40:120].mean() < 13


@pytest.mark.parametrize("how", ["nan", "inf", "masked", "mask"])
def test_invalid_pixels_have_only_a_local_effect(burst, clean, how):
    bad = np.zeros(burst.frames.shape, bool)
    bad[:, 20:26, 30:38] = bad[3, :, :10] = True
    frames, options = np.where(bad, {"nan": np.nan, "inf": np.inf}.get(how, 1e9), burst.frames), {}
    if how == "masked":
        frames = np.ma.array(frames, mask=bad)
    elif how == "mask":
        options["mask"] = ~bad
    image = fastsr.super_resolve(frames, psf=burst.psf, **options).image
    assert -50 < image.min() < image.max() < 300
    assert psnr(image[70:, 30:], clean[70:, 30:]) > 48


@pytest.mark.parametrize("pattern", ["RGGB", "GBRG"])
def test_mosaics_are_demosaicked_in_the_solve(pattern):
    burst = fastsr.simulate(photograph(166, colour=True), 2, 20, roll=1, noise=2, cfa=pattern, margin=12)
    assert psnr(fastsr.super_resolve(burst.frames, cfa=pattern, psf=burst.psf).image, burst.truth) > 32.5


@pytest.mark.parametrize("seed", range(4))
def test_a_sharp_star_that_stays_within_one_pixel_is_not_a_hot_pixel(seed):
    frames = noisy(points((48, 48), [(20.2, 25.1)], 3000, random_shifts(12, 0.5, seed), 0.3) + 100, 3, seed)
    assert (fastsr.super_resolve(frames).image[30:52, 40:62] - 100).sum() / 4 == pytest.approx(3000, rel=0.1)
