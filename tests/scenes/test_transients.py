"""What only the reference shows."""

import numpy as np
import pytest

import fastsr
from fastsr.explain import summary
from tests.pictures import noisy, photograph, points, random_shifts

SIDE, COUNT, MIDDLE = 64, 9, 4
ROWS, COLS = np.mgrid[:SIDE, :SIDE]
SHIFTS = random_shifts(COUNT)
STARS = np.random.default_rng(1).uniform(4, SIDE - 4, (25, 2))
TRAIL = 400 * np.exp(-((ROWS - 0.6 * COLS - 10) ** 2) / 2)


def sky(sigma=0.9):
    stars = points((SIDE, SIDE), STARS, np.geomspace(500, 60000, len(STARS)), SHIFTS, sigma)
    return np.random.default_rng(0).poisson(500 + stars).astype(np.float32)


def merged(frames, **keywords):
    """The given motion makes the middle frame the reference without naming it."""
    return fastsr.super_resolve(frames, 1, **{"motion": SHIFTS, "psf": 0.5} | keywords)


def removed(result):
    return (summary.facts(result)["transients"] or {"count": 0})["count"]


def with_trail():
    frames = sky()
    frames[MIDDLE] += TRAIL
    return frames


def left_of_the_trail(result):
    return np.median(result.image[TRAIL > 350]) - 500


def test_a_trail_is_removed_and_the_summary_says_so():
    result = merged(with_trail())
    assert left_of_the_trail(result) < 15
    assert "transient" in dict(summary.lines(summary.facts(result)))["removed"]
    assert np.median(result.preview.before[TRAIL > 350]) > 800


@pytest.mark.parametrize("keywords", [{"transients": "keep"}, {"reference": MIDDLE}, {"method": "fuse"}])
def test_a_trail_stays_unless_its_removal_is_asked_for(keywords):
    kept, cleared = merged(with_trail(), **keywords), merged(with_trail(), **keywords | {"transients": "remove"})
    assert not removed(kept)
    assert left_of_the_trail(kept) > 25
    assert left_of_the_trail(cleared) < 15


def test_cosmic_rays_go_though_every_frame_has_some():
    frames, hits = sky(), np.random.default_rng(3).integers(4, SIDE - 4, (COUNT, 2, 2))
    frames[np.arange(COUNT)[:, None], hits[..., 0], hits[..., 1]] += 3000
    result = merged(frames)
    assert removed(result) == 2
    assert np.abs(result.image - merged(sky()).image)[*hits[MIDDLE].T].max() < 60


@pytest.mark.parametrize("cfa", [None, "RGGB"])
def test_a_cloud_over_a_landscape_is_removed(cfa):
    burst = fastsr.simulate(photograph(160, colour=True), 2, COUNT, noise=2, margin=16, cfa=cfa)
    cloud = np.exp(-(((ROWS - 30) ** 2 + (COLS - 24) ** 2) ** 2) / 12**4)
    frames = burst.frames.copy()
    frames[MIDDLE] += (cloud if cfa else cloud[..., None]) * (240 - frames[MIDDLE])
    known = {"reference": MIDDLE, "psf": burst.psf, "cfa": cfa, "transients": "remove"}
    clear, cloudy = (fastsr.super_resolve(each, **known) for each in (burst.frames, frames))
    assert not removed(clear)
    assert np.abs(cloudy.image - clear.image)[36:84, 24:72].mean() < 3


@pytest.mark.parametrize("sigma", [0.4, 1.5])
def test_stars_are_never_transients_though_they_twinkle_or_are_sharpest_in_the_reference(sigma):
    frames = sky(sigma)
    frames[MIDDLE] = sky(0.6 * sigma)[MIDDLE] + points((SIDE, SIDE), STARS[-1:], 60000, SHIFTS, sigma)[MIDDLE]
    assert not removed(merged(frames, transients="remove"))


@pytest.mark.parametrize("reference", [0, MIDDLE])
@pytest.mark.parametrize("speed", [1, 4, 13])
def test_what_moves_through_the_frames_stays(speed, reference):
    start = np.array([20, 32 if reference else 8])
    track = np.outer(np.arange(COUNT) - reference, (0.2 * speed, speed))
    frames = sky() + points((SIDE, SIDE), [start], 5000, SHIFTS - track, 1.2)
    assert not removed(merged(frames, transients="remove", reference=reference))


def test_by_default_nothing_is_removed_from_a_scene_that_moves():
    frames = with_trail()
    for k in range(COUNT):
        frames[k, 48:60, 3 * k : 3 * k + 12] = 2000
    assert not removed(merged(frames))
    result = merged(frames, transients="remove")
    assert left_of_the_trail(result) < 15
    assert result.image[50:58, 14:22].min() > 1800


def test_a_trail_is_removed_across_tiles():
    rows, cols = np.mgrid[:40, :600]
    trail, frames = np.exp(-((rows - cols / 20 - 5) ** 2) / 2), noisy(np.full((5, 40, 600), 500), 10)
    frames[2] += 300 * trail
    image = fastsr.super_resolve(frames, 1, motion=np.zeros((5, 2)), psf=0.5).image
    assert image[trail > 0.5].max() < 525


def test_an_unknown_choice_is_refused():
    with pytest.raises(fastsr.InputError, match=r"transients: .*auto, keep, remove"):
        merged(sky(), transients=True)
