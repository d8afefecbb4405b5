import io
import json
import pickle

import numpy as np
import pytest
from PIL import Image
from scipy import ndimage

import fastsr
from fastsr.pipeline.tiles import diagnostics, tiling
from tests.bursts import burst, photograph, psnr

BLANK, INTRUDER, DIM, SOFT = 1, 2, 5, 6


@pytest.fixture(scope="module")
def frames():
    frames = burst(count=9).frames.copy()
    frames[BLANK] = 0
    frames[INTRUDER, 24:40, 24:40] = 255 - frames[INTRUDER, 24:40, 24:40] // 4 * 4
    frames[DIM] = np.rint(0.7 * frames[DIM])
    frames[SOFT] = ndimage.gaussian_filter(frames[SOFT], 0.6)
    return frames


@pytest.fixture(scope="module")
def result(frames):
    return fastsr.super_resolve(frames, motion="affine", strength=np.float32(1))


def test_per_frame_values_follow_the_input_though_a_frame_is_dropped(result):
    assert (result.reference, result.dropped, result.names[BLANK]) == (4, {BLANK: "blank"}, "frame 1")
    assert np.isnan(result.motion[BLANK]).all()
    centres = result.motion[3:] @ (32, 32, 1)
    np.testing.assert_allclose(centres[:, :2] - 32, burst(count=9).motion[3:], atol=0.1)
    assert result.gains[DIM] == pytest.approx(0.7, abs=0.03)
    assert np.isnan([result.gains[BLANK], result.sharpness[BLANK]]).all()
    assert (result.trust[BLANK], result.sharpness[4], np.nanargmin(result.sharpness)) == (0, 1, SOFT)


@pytest.mark.parametrize(("side", "kept", "step"), [(576, 1 << 23, 1), (48, 1 << 23, 1), (48, 10_000, 2)])
def test_weights_are_posteriors_that_find_the_intruder(frames, monkeypatch, side, kept, step):
    monkeypatch.setattr(tiling, "SIDE", side)
    monkeypatch.setattr(diagnostics, "_KEPT_SAMPLES", kept)
    result = fastsr.super_resolve(frames, motion="affine")
    assert (result.weight_step, result.weights.shape) == (step, (9, 64 // step, 64 // step))
    weights = result.weights.repeat(step, 1).repeat(step, 2)
    assert (weights.min(), weights.max(), weights[BLANK].max()) == (0, 1, 0)
    assert weights[INTRUDER, 26:38, 26:38].mean() < 0.1
    assert weights[[0, 3, 4, DIM], 4:-4, 4:-4].mean() > 0.95
    assert weights[4].min() > 0.99


def test_a_steady_burst_has_points_for_kernels():
    kernels = fastsr.super_resolve(burst().frames).kernels
    assert len(kernels) == 8
    np.testing.assert_array_equal(kernels[:, kernels.shape[1] // 2, kernels.shape[2] // 2], 1)


def test_noise_is_in_the_input_units():
    assert fastsr.super_resolve(burst(noise=5).frames * 1e-3).noise == pytest.approx(5e-3, rel=0.25)


@pytest.mark.parametrize("side", [576, 48])
@pytest.mark.parametrize(("camera", "motion"), [({"roll": 1}, "auto"), ({"turbulence": 0.5}, "flow")])
def test_estimates_can_be_passed_back(camera, motion, side, monkeypatch):
    monkeypatch.setattr(tiling, "SIDE", side)
    frames = burst(**camera).frames
    first = fastsr.super_resolve(frames, motion=motion)
    assert first.motion.shape == ((8, 64, 64, 2) if motion == "flow" else (8, 3, 3))
    again = fastsr.super_resolve(frames, motion=first.motion, psf=first.psf, noise=first.noise)
    assert psnr(again.image, first.image) > 38
    assert again.noise == pytest.approx(first.noise)


@pytest.mark.parametrize("motion", ["auto", "flow"])
def test_dropped_frames_stay_out_when_the_motion_is_passed_back(motion):
    frames = burst(count=9).frames.copy()
    frames[4] = photograph()[300:364, 300:364, 1]
    first = fastsr.super_resolve(frames, motion=motion)
    for known in (first.motion, first.motion.copy(), fastsr.register(frames, motion=motion)):
        again = fastsr.super_resolve(frames, motion=known, psf=first.psf, noise=first.noise)
        assert (again.reference, list(again.dropped)) == (first.reference, [4])
        assert psnr(again.image, first.image) > 38


def test_settings_are_plain_values(frames):
    result = fastsr.super_resolve(frames, (2, 3), mask=np.ones((64, 64), bool), span=slice(2, None), dtype=np.float32)
    settings = json.loads(json.dumps(result.settings))
    expected = {"scale": [2, 3], "mask": "array of shape (64, 64)", "span": "2::", "dtype": "float32", "psf": None}
    assert settings.items() >= expected.items()


def test_it_is_an_array_a_picture_and_one_short_line(result):
    assert np.asarray(result) is result.image
    assert np.array(result, float).dtype == float
    assert not np.shares_memory(np.array(result), result.image)
    np.testing.assert_array_equal(Image.open(io.BytesIO(result._repr_png_())), result.image)
    assert repr(result).startswith("<Result 128 x 128 uint8: 8 of 9 frames, affine motion")


@pytest.mark.parametrize("channels", [2, 3, 4, 12])
def test_any_channels_and_units_can_be_shown(channels):
    result = fastsr.super_resolve(burst().frames[..., None] * np.linspace(1e-9, 2e-9, channels))
    shown = np.asarray(Image.open(io.BytesIO(result._repr_png_())))
    assert (shown.shape[:2], shown.min(), shown.max()) == ((128, 128), 0, 255)


@pytest.mark.parametrize("cfa", [None, "GRBG"])
def test_the_preview_shows_the_reference_in_the_same_region(cfa):
    result = fastsr.super_resolve(burst(colour=True, cfa=cfa).frames, cfa=cfa, roi=(5, 7, 30, 41))
    assert result.preview.region == (5, 7, 30, 41)
    assert psnr(result.preview.before, burst(colour=True).frames[4, 5:35, 7:48]) > (25 if cfa else 100)
    np.testing.assert_array_equal(result.preview.after, result.image)


def test_save_keeps_what_is_there_unless_told(result, tmp_path):
    path = tmp_path / "sharp.png"
    path.write_text("mine")
    with pytest.raises(fastsr.InputError, match="already exists"):
        result.save(path)
    assert result.save(path, overwrite=True) is None
    np.testing.assert_array_equal(Image.open(path), result.image)


def test_a_pickle_keeps_the_estimates(result):
    copy = pickle.loads(pickle.dumps(pickle.loads(pickle.dumps(result))))
    for name in ("image", "motion", "psf", "noise", "kernels", "weights", "sharpness", "gains", "convergence", "names"):
        np.testing.assert_array_equal(getattr(copy, name), getattr(result, name))
    assert (copy.settings, copy.dropped, copy.advice) == (result.settings, result.dropped, result.advice)


def test_a_pickle_leaves_the_frames_behind():
    frames = np.pad(burst().frames, ((0, 0), (0, 1000), (0, 1000)))
    result = fastsr.super_resolve(frames, roi=(8, 8, 40, 40), mask=np.ones(frames.shape, bool))
    assert result.weights.shape == frames.shape
    assert len(pickle.dumps(result)) < frames.nbytes / 20


@pytest.mark.parametrize("name", ["out.npy", "out.tif", "out.zarr"])
def test_a_streamed_result_pickles_as_its_path(name, frames, result, tmp_path):
    streamed = fastsr.super_resolve(frames, motion="affine", out=tmp_path / name)
    copy = pickle.loads(pickle.dumps(streamed))
    assert type(copy.image) is type(streamed.image) is not np.ndarray
    np.testing.assert_array_equal(copy, result.image)
