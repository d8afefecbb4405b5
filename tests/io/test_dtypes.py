"""The output's type holds the frames' values and their light."""

import numpy as np
import pytest
import tifffile
from numpy.testing import assert_allclose, assert_array_equal

import fastsr
from fastsr.io import open_frames
from fastsr.io.dtypes import checked_dtype, default_dtype
from tests.bursts import burst, photograph

SCENE = photograph()[:96, :96, 1] / 128  # its mean is about 1


def whole(frames):
    return open_frames(frames), (0, 0, *frames.shape[1:3])


def counted(photons, count=12):
    return np.random.default_rng(0).poisson(photons, (count, *photons.shape))


def ramp(low, high, dtype):
    return np.linspace(low, high, 2 * 8 * 8).reshape(2, 8, 8).astype(dtype)


@pytest.mark.parametrize(
    ("frames", "wanted"),
    [
        (ramp(0, 40000, "u2"), "int16"),
        (ramp(0, 200, "u1"), "int8"),
        (ramp(-1, 100, "i2"), "uint16"),
        (ramp(0, 65535, "u2"), "float16"),
        (ramp(0, 4095, "f4"), "uint8"),
        (ramp(-900, -100, "f4"), "uint16"),
        (ramp(0, 1, "f4") * 0.9, "uint8"),
        (ramp(0, 1, "f4"), "uint16"),
        (ramp(1e-9, 1e-6, "f4"), "float16"),
        (ramp(0, 1e200, "f8"), "float32"),
    ],
)
def test_a_type_that_cannot_hold_the_values_is_refused(refuses, frames, wanted):
    with refuses(f"dtype: {wanted} cannot hold"):
        fastsr.super_resolve(frames, dtype=wanted)


@pytest.mark.parametrize(
    ("frames", "wanted"),
    [
        (ramp(0, 4095, "u2"), "int16"),
        (ramp(0, 100, "i2"), "uint16"),
        (ramp(-4, 260, "f4"), "uint8"),
        (ramp(0, 0, "f4"), "uint8"),
        (np.ma.masked_less(ramp(-100, 100, "i2"), 0), "uint16"),
        (np.where(ramp(0, 1, "f4") < 0.1, np.inf, 9), "uint8"),
        (ramp(1e-9, 1e-6, "f8"), "float32"),
    ],
)
def test_a_type_that_holds_the_valid_values_is_taken(frames, wanted):
    assert checked_dtype(wanted, *whole(frames)) == wanted


@pytest.mark.parametrize(
    "frames",
    [
        counted(0.02 * SCENE).astype("u1"),
        counted(3 * SCENE).astype("u2"),
        counted(0.3 * SCENE).astype("i4") + 100,
        counted(0.2 + 500 * (np.indices(SCENE.shape) % 30 == 9).all(0)).astype("u2"),
        counted(np.dstack([0.2 * SCENE] * 3), 1).astype("u1"),
    ],
    ids=["sparse", "few", "offset", "stars", "colour"],
)
def test_few_photons_become_floats(frames):
    assert default_dtype(*whole(frames)) == np.float32


@pytest.mark.parametrize(
    "frames",
    [
        counted(12 * SCENE),
        counted(4 * np.ones_like(SCENE)) + 124,
        np.rint([3 * SCENE] * 2),
        np.array([255 * (SCENE > 1.4)] * 2),
        np.zeros((2, 16, 16)),
        np.ma.masked_all((2, 16, 16), int),
    ],
    ids=["dark", "flat", "fade", "ink", "black", "masked"],
)
def test_other_frames_keep_their_type(frames):
    assert default_dtype(*whole(frames.astype(np.uint8))) == np.uint8


def test_the_default_output_keeps_the_light_of_photon_counts(tmp_path):
    frames = counted(0.2 * SCENE[:48, :48], 30).astype(np.uint16)
    for out in (None, tmp_path / "out.tif"):
        assert np.mean(fastsr.super_resolve(frames, out=out).image[:]) == pytest.approx(frames.mean(), rel=0.1)
    assert fastsr.super_resolve(frames, dtype="uint16").image.dtype == np.uint16


def test_a_clip_keeps_the_light_of_photon_counts():
    frames = counted(0.3 * SCENE[:48, :48]).astype(np.uint16)
    pictures = fastsr.super_resolve_video(frames)
    assert np.mean(list(pictures)) == pytest.approx(frames.mean(), rel=0.1)


def test_a_clip_is_refused_once_it_outgrows_the_type(refuses):
    frames = burst().frames.astype(np.uint16)
    frames[5:] *= 250
    pictures = fastsr.super_resolve_video(frames, dtype="int16")
    with refuses("int16 cannot hold"):
        list(pictures)


def test_a_streamed_picture_fills_16_bits_and_an_array_keeps_its_units(tmp_path):
    exact = fastsr.super_resolve(burst().frames, dtype="float32").image.clip(0, 255)
    result = fastsr.super_resolve(burst().frames, dtype="uint16", out=tmp_path / "out.tif")
    assert_allclose(tifffile.imread(tmp_path / "out.tif"), 257 * exact, atol=0.51)
    assert_allclose(result.image, exact, atol=0.01)
    fastsr.super_resolve(burst().frames, dtype="uint16", out=tmp_path / "out.npy")
    assert_array_equal(np.load(tmp_path / "out.npy"), np.rint(exact))


def test_a_tiff_of_measurements_keeps_its_units(tmp_path):
    tifffile.imwrite(tmp_path / "in.tif", burst().frames, imagej=True, metadata={"axes": "TYX"})
    fastsr.super_resolve(tmp_path / "in.tif", dtype="uint16", out=tmp_path / "out.tif")
    assert tifffile.imread(tmp_path / "out.tif").mean() == pytest.approx(burst().frames.mean(), rel=0.01)


@pytest.mark.parametrize("out", [None, "streamed.tif", "streamed.npy"])
def test_a_saved_picture_fills_16_bits_once(tmp_path, load, out):
    result = fastsr.super_resolve(burst().frames, dtype="uint16", out=out and tmp_path / out)
    assert result.save(tmp_path / "out.png")
    assert load(tmp_path / "out.png").mean() == pytest.approx(257 * burst().frames.mean(), rel=0.01)
