"""The same picture, however its numbers are held."""

import numpy as np
import pytest
import tifffile

import fastsr
from tests.memory import usage
from tests.pictures import gain, noisy, photograph, psnr, texture


@pytest.fixture(scope="module")
def frames():
    return fastsr.simulate(photograph().astype(np.uint8), 2, 10, noise=2, margin=8).frames


@pytest.fixture(scope="module")
def expected(frames):
    return fastsr.super_resolve(frames, dtype="float32").image


@pytest.mark.parametrize(
    ("dtype", "step", "zero"),
    [
        ("uint16", 16, 0),
        ("int16", 10, -1000),
        ("float32", 1 / 255, 0),
        ("float32", 4e-9, 1e-9),
        ("float32", 10 / 255, 295),
        ("float64", 1e-3, 1e7),
        ("float64", 1e25, 0),
        ("float64", 1e-30, 0),
        ("float64", 1, -400),
    ],
)
def test_units_do_not_matter(frames, expected, dtype, step, zero):
    image = fastsr.super_resolve((frames * float(step) + zero).astype(dtype)).image
    assert image.dtype == dtype
    assert psnr((image.astype(float) - zero) / step, expected) > 55


@pytest.mark.parametrize("layout", ["strided", "fortran", "read-only", "big-endian", "float16"])
def test_layout_does_not_matter_and_the_input_is_unchanged(frames, expected, layout):
    held = {
        "strided": frames.repeat(2, 2)[..., ::2],
        "fortran": np.asfortranarray(frames, np.float32),
        "read-only": np.broadcast_to(frames.astype(np.float32), frames.shape),
        "big-endian": frames.astype(">i2"),
        "float16": frames.astype(np.float16),
    }[layout]
    assert psnr(fastsr.super_resolve(held, dtype="float32").image, expected) > 70
    assert np.array_equal(held, frames)


@pytest.mark.parametrize("channels", [1, 3, 4, 12])
def test_every_channel_is_sharpened(channels):
    scene = np.dstack([0.6 * photograph() + 0.4 * texture((128, 128), seed) for seed in range(channels)])
    burst = fastsr.simulate(scene, 2, 12, noise=1, margin=8)
    image = fastsr.super_resolve(burst.frames, psf=burst.psf).image
    assert image.shape == burst.truth.shape
    assert min(gain(image, burst, np.s_[..., c]) for c in range(channels)) > 5


@pytest.mark.parametrize(("scale", "dtype", "nodata"), [(2, "uint16", 0), (3, "uint8", 255), (6, "float32", -9999)])
def test_what_no_geotiff_saw_stays_no_data(scale, dtype, nodata, tmp_path):
    frames = fastsr.simulate(photograph(), 2, 6, noise=2).frames.clip(1, 254).astype(dtype)
    frames[:, :, :20] = frames[1:, 30:40, 40:50] = nodata
    for k, frame in enumerate(frames):
        tifffile.imwrite(tmp_path / f"{k}.tif", frame, extratags=[(42113, "s", 0, str(nodata))])
    image = fastsr.super_resolve(tmp_path, scale).image
    assert (image[:, : 16 * scale] == nodata).all()
    assert (image[:, 20 * scale :] != nodata).all()


def test_frames_that_differ_only_by_rounding_give_their_level():
    frames = fastsr.simulate(np.full((160, 160), 100.0), margin=12).frames
    np.testing.assert_allclose(fastsr.super_resolve(frames).image, 100, rtol=1e-5)


def test_the_memory_for_thin_frames_follows_their_length():
    frames = noisy(np.array([texture((6, 2004))[k % 4 :][:2, k // 2 :][:, :2000] for k in range(6)]), 2)
    short, long = (usage(lambda n=n: fastsr.super_resolve(frames[..., :n])).peak for n in (500, 2000))
    assert long < 5 * short


def test_the_memory_for_many_channels_follows_their_number():
    burst = fastsr.simulate(photograph(64), 2, 6, margin=8)
    frames = noisy(burst.frames[..., None] * np.linspace(0.5, 1, 200), 2)
    few, many = (usage(lambda n=n: fastsr.super_resolve(frames[..., ::n], psf=burst.psf)).peak for n in (10, 1))
    assert many < 12 * few
