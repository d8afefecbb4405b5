from functools import cache, partial
from itertools import count, islice

import numpy as np
import pytest
from scipy import ndimage

import fastsr
from fastsr.io import write_video
from fastsr.pipeline.tiles import tiling
from fastsr.pipeline.video.key import Key
from tests.bursts import photograph, psnr
from tests.memory import usage

PSF = np.outer(*2 * [np.convolve([0.5, 0.5], [0.166, 0.668, 0.166])])


@cache
def film(length=15, corner=(30, 160), colour=False, mover=False):
    """(frames, truths, shifts) of a pan by whole output pixels, with a square that slides across if `mover`."""
    rng, picture = np.random.default_rng(0), photograph() if colour else photograph()[..., 1]
    places = np.arange(length)[:, None] * (1, 2) + rng.integers(0, 2, (length, 2))
    truths = np.array([picture[top : top + 128, left : left + 128] for top, left in places + corner], float)
    for t in range(length * mover):
        truths[t, 50:90, 75 - 3 * t : 115 - 3 * t] = picture[350:390, 140:180]
    blurred = ndimage.gaussian_filter(truths, 0.6, axes=(1, 2))
    frames = blurred.reshape(length, 64, 2, 64, 2, *truths.shape[3:]).mean((2, 4))
    return np.rint(rng.normal(frames, 2)).clip(0, 255).astype(np.uint8), truths, places / 2


def video(frames, *scale, **keywords):
    return np.array(list(fastsr.super_resolve_video(frames, *scale, **keywords)))


def stills(frames, **keywords):
    starts = np.clip(np.arange(len(frames)) - 6, 0, max(len(frames) - 13, 0))
    return np.array(
        [fastsr.super_resolve(frames[s : s + 13], reference=t - s, **keywords).image for t, s in enumerate(starts)]
    )


def scores(images, truths):
    return np.array([psnr(image, truth) for image, truth in zip(images, truths, strict=True)])


@pytest.fixture
def keys(monkeypatch):
    """The key frames that have been solved."""
    made, solved = [], Key.solved
    monkeypatch.setattr(Key, "solved", lambda *given: made.append(solved(*given)) or made[-1])
    return made


@pytest.mark.parametrize(
    ("scene", "keywords"),
    [({}, {}), ({"colour": True}, {}), ({"mover": True}, {}), ({"mover": True}, {"motion": "flow"})],
    ids=["pan", "colour", "mover", "flow"],
)
def test_it_is_as_good_as_a_still_of_each_frame_from_few_solves(scene, keywords, keys):
    frames, truths, _ = film(**scene)
    ours, theirs = (scores(make(frames, psf=PSF, **keywords), truths) for make in (video, stills))
    assert ours.mean() > theirs.mean() - 0.5
    assert (ours > theirs - 1.5).all()
    assert [key.position for key in keys] == [6, 0, 12, 14]


def test_every_frame_of_a_swaying_scene_is_fitted_to_its_own_pixels():
    rng, times = np.random.default_rng(0), np.arange(13)[:, None, None, None]
    a, b = ndimage.gaussian_filter(rng.normal(0, 25, (2, 2, 128, 128)), 8, axes=(2, 3))
    places = np.indices((128, 128)) + 0.4 * times + 2 * a * np.sin(0.5 * times) + 2 * b * np.cos(0.7 * times)
    truths = np.array([ndimage.map_coordinates(film()[1][0], each, mode="mirror") for each in places])

    def recorded(images):
        return ndimage.gaussian_filter(images, 0.6, axes=(1, 2)).reshape(13, 64, 2, 64, 2).mean((2, 4))

    frames = rng.normal(recorded(truths), 0.5)
    images = video(frames, psf=PSF)
    assert (recorded(images) - frames).std((1, 2)).max() < 1  # twice the noise
    assert scores(images, truths).min() > 34


@pytest.mark.parametrize("method", ["auto", "fuse"])
def test_it_does_not_flicker(method):
    frames, _, shifts = film()
    corners = (2 * (shifts.max(0) - shifts)).astype(int)

    def steadied(images):
        return np.array([image[a : a + 96, b : b + 96] for image, (a, b) in zip(images, corners, strict=True)], float)

    ours, theirs = (steadied(make(frames, method=method)) for make in (video, stills))
    assert np.diff(ours, axis=0).std() < np.diff(theirs, axis=0).std() + 0.2  # grey levels
    sharpness = np.diff(ours, axis=1).std((1, 2))
    assert np.abs(np.diff(np.log(sharpness))).max() < 0.03


def test_noise_that_grows_with_the_light_does_not_pulse():
    light = np.geomspace(20, 2000, 128) * ndimage.gaussian_filter(film()[1][0], 3) / 128
    frames = np.random.default_rng(0).poisson(light, (13, 128, 128)).astype(np.float32)
    images = video(frames, psf=PSF, motion=np.zeros((13, 2)))[:, :, 220:]
    assert np.diff(images, axis=0).std() < 0.3 * np.sqrt(light[:, 110:].mean())


@pytest.mark.parametrize("cut", [6, 7, 9, 12])
def test_nothing_crosses_a_cut(cut):
    (before, *_), (after, *_) = film(), film(corner=(330, 100))
    together = video(np.concatenate([before[:cut], after[:8]]), psf=PSF)
    apart = np.concatenate([stills(before[:cut], psf=PSF), stills(after[:8], psf=PSF)])
    assert scores(together, apart).min() > 32


def test_the_blur_is_kept_within_a_shot_and_measured_anew_after_a_cut(keys):
    soft = ndimage.gaussian_filter(film(corner=(330, 100))[0], 1, axes=(1, 2))
    video(np.concatenate([film()[0], soft]))
    assert [key.position for key in keys if key.job.scene.request.psfs is None] == [6, 18]
    assert len(keys) >= 6


@pytest.mark.parametrize("odd", [0, 3, 6, 14])
@pytest.mark.parametrize("value", [0, 200, np.nan])
def test_a_blank_frame_stays_blank_and_spoils_no_other(odd, value):
    frames, truths, _ = film()
    spoilt = frames.astype(np.float32)
    spoilt[odd] = value
    images = video(spoilt, psf=PSF)
    np.testing.assert_allclose(images[odd], np.nan_to_num(value), atol=0.5)
    assert np.delete(scores(images, truths) - scores(video(frames, psf=PSF), truths), odd).min() > -2


def test_copies_of_a_frame_give_copies_and_cost_nothing(keys):
    frames, repeats = film()[0], [3, 1, 1, 2, 1, 1, 20, 1, 1, 1, 1, 1, 1, 1, 2]
    np.testing.assert_array_equal(video(frames.repeat(repeats, 0)), video(frames).repeat(repeats, 0))
    assert len(keys) == 8


@pytest.mark.parametrize("at", [0, 4, 14])
def test_a_stream_that_holds_still_keeps_yielding(at):
    frames, truths, _ = film()
    repeats, read = np.where(np.arange(15) == at, 300, 1), []
    stream = (read.append(k) or frame for k, frame in enumerate(frames.repeat(repeats, 0)))
    images, counts = zip(*((image, len(read)) for image in fastsr.super_resolve_video(stream)), strict=True)
    assert (counts - np.arange(len(counts))).max() < 100
    assert scores(images, truths.repeat(repeats, 0)).min() > 26


def test_a_fade_is_followed():
    frames, truths, _ = film()
    gains = np.linspace(1, 0.4, len(frames))[:, None, None]
    np.testing.assert_allclose(video(frames * gains).mean((1, 2)), (truths * gains).mean((1, 2)), atol=0.5)


def test_what_shows_in_one_frame_shows_in_that_frame_only():
    frames = film()[0] // 2
    flashed = frames.copy()
    flashed[3, 30:34, 30:34] += 100
    change = (video(flashed, psf=PSF).astype(float) - video(frames, psf=PSF))[:, 61:67, 61:67].mean((1, 2))
    assert change[3] > 85
    assert np.abs(np.delete(change, 3)).max() < 4


@pytest.mark.parametrize("window", [None, 1, 2, 3, 4, 40])
@pytest.mark.parametrize("length", [1, 2, 8])
def test_one_picture_for_each_frame_whatever_the_window(length, window):
    frames, truths, _ = film()
    images = video(frames[:length], window=window)
    assert (images.shape, images.dtype) == ((length, 128, 128), np.uint8)
    assert scores(images, truths[:length]).min() > 25


def test_tiles_and_roi_show_the_same(monkeypatch):
    frames = film(mover=True)[0]
    whole = video(frames, psf=PSF, motion="flow")
    assert psnr(video(frames, psf=PSF, motion="flow", roi=(9, 6, 44, 50)), whole[:, 18:106, 12:112]) > 36
    monkeypatch.setattr(tiling, "SIDE", 80)
    assert psnr(video(frames, psf=PSF, motion="flow"), whole) > 40


def test_keywords_with_an_entry_for_each_frame_follow_the_window():
    frames, truths, shifts = film()
    mask = np.random.default_rng(1).random(frames.shape) > 0.05
    images = video(frames * mask, mask=mask, motion=shifts, psf=np.tile(PSF, (len(frames), 1, 1)))
    assert (scores(images, truths) - scores(video(frames, psf=PSF), truths)).min() > -1.5


def test_small_frames_whose_motion_blur_and_noise_are_all_given():
    frames, truths, shifts = film(8)
    assert scores(video(frames, motion=shifts, psf=PSF, noise=3), truths).min() > 30


def test_mosaics_become_colour():
    frames, truths, _ = film(colour=True)
    rows, cols = np.indices((64, 64))
    mosaics = frames[:, rows, cols, rows % 2 + cols % 2]
    ours, theirs = (scores(make(mosaics, cfa="RGGB", psf=PSF), truths) for make in (video, stills))
    assert ours.mean() > theirs.mean() - 0.5


def test_a_file_a_span_and_progress(tmp_path):
    frames, truths, _ = film(colour=True)
    write_video(tmp_path / "clip.avi", frames)
    calls = []
    images = video(tmp_path / "clip.avi", span=slice(4, 12), progress=lambda *call: calls.append(call))
    assert scores(images, truths[4:12]).min() > 27
    assert calls == [(done, 8) for done in range(9)]


def test_an_endless_source_that_reuses_its_buffer_runs_in_constant_memory():
    frames, buffer = film()[0], np.empty((64, 64), np.uint8)

    def camera():
        for t in count():
            buffer[:] = frames[abs(t % 28 - 14)]
            yield buffer

    def running_after(length):
        images = fastsr.super_resolve_video(camera())
        assert sum(1 for _ in islice(images, length)) == length
        return images

    assert psnr(next(running_after(0)), film()[1][14]) > 28
    # Both lengths end at the same point of the camera's sweep and of the keys' spacing.
    short, long = (usage(partial(running_after, length)).held for length in (20, 20 + 84))
    assert long - short < 42 * buffer.nbytes


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"window": 0}, "window: 0"),
        ({"scale": 9}, "scale: 9"),
        ({"method": "best"}, "method"),
        ({"motion": np.zeros((15, 64, 64, 2))}, "motion: a clip takes"),
        ({"motion": np.zeros((9, 2))}, "motion: it covers 9 frames"),
        ({"mask": np.ones((9, 64, 64), bool)}, "mask: it covers 9 frames"),
        ({"psf": [[1], [1, 2]]}, "psf"),
        ({"span": (1, 2)}, "frame range"),
        ({"frames": iter([]), "span": slice(-3, None)}, "no known end"),
        ({"span": slice(5, 5)}, "no frames"),
        ({"frames": iter([])}, "no frames"),
        ({"frames": iter([np.ones((8, 8)), np.ones((8, 9))])}, "frame 1 has 8 x 9"),
    ],
)
def test_refusals(keywords, message):
    with pytest.raises(fastsr.InputError, match=message):
        video(**{"frames": film()[0]} | keywords)
