"""Darks, flats, and the choice of the sharpest frames."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import ndimage

import fastsr
from fastsr.io import open_frames
from fastsr.scene.request import Request
from tests.pictures import noisy, photograph, psnr

RNG = np.random.default_rng(0)
DARK = RNG.gamma(2, 10, (48, 48))
FLAT = np.outer(np.hanning(120)[36:84], np.ones(48)) * RNG.normal(1000, 50, (48, 48))


@pytest.fixture(scope="module")
def burst():
    return fastsr.simulate(photograph(112), 2, 9, noise=1, margin=8)


def calibrated(frames, **keywords):
    frames = Request.checked(open_frames(frames), **keywords).frames
    return np.ma.stack([frames.read(k) for k in range(len(frames))])


def test_a_dark_and_a_flat_give_the_picture_of_a_perfect_sensor(burst, tmp_path):
    frames = np.rint(burst.frames * FLAT / FLAT.mean() + DARK).astype(np.uint16)
    for k in (-1, 1):
        np.save(tmp_path / f"{k}.npy", DARK + k * FLAT)
    result = fastsr.super_resolve(frames, dark=tmp_path, flat=FLAT)
    assert result.image.dtype == np.float32
    assert psnr(result.image, burst.truth) > psnr(fastsr.super_resolve(burst.frames).image, burst.truth) - 0.5
    with pytest.raises(fastsr.InputError, match="input"):
        result.save(tmp_path / "1.npy", overwrite=True)


def test_a_flats_colour_is_not_divided_out():
    colour = np.full((2, 48, 48, 3), 100.0)
    assert_allclose(calibrated(colour, flat=FLAT[..., None] * [1, 2, 3]), calibrated(colour, flat=FLAT))
    assert_allclose(calibrated(colour[..., 0], flat=np.tile([[1, 2], [2, 5]], (24, 24)), cfa="RGGB"), 100)


def test_clipped_masked_and_dead_pixels_stay_so():
    frames, flat = np.ma.masked_array(np.full((2, 48, 48), 500.0)), FLAT.copy()
    frames[:, 24, 24], frames[:, 0, 0], flat[5, 5] = 1000, np.ma.masked, 0
    keywords = {"dark": DARK, "flat": flat, "levels": (0, 1000)}
    values, white = (
        calibrated(frames, **keywords)[0, ..., 0],
        Request.checked(open_frames(frames), **keywords).levels[1],
    )
    assert np.argwhere(values >= white).tolist() == [[24, 24]]
    assert np.argwhere(np.isnan(values.filled(np.nan))).tolist() == [[0, 0], [5, 5]]


@pytest.mark.parametrize(
    "keywords",
    [
        {"dark": DARK[1:]},
        {"dark": "nowhere"},
        {"dark": 3},
        {"dark": DARK * np.nan},
        {"flat": -FLAT},
        {"develop": "no"},
        *({"best": best} for best in (0, 2.5, True, "half")),
    ],
)
def test_what_makes_no_sense_is_refused_by_name(burst, keywords):
    with pytest.raises(fastsr.InputError, match=f"^{next(iter(keywords))}: "):
        fastsr.super_resolve(burst.frames, **keywords)


@pytest.mark.parametrize(
    ("keywords", "used"),
    [({"best": 3}, [1, 6, 7]), ({"best": 0.3}, [1, 6, 7]), ({"best": 4, "reference": 0}, [0, 1, 6, 7])],
)
def test_best_takes_the_sharpest_whatever_their_exposure(burst, keywords, used):
    frames = np.array(
        [ndimage.gaussian_filter(1.0 * x, 0.7 * (k not in (1, 6, 7))) for k, x in enumerate(burst.frames)]
    )
    frames[2] *= 2
    frames[3] = 0
    result = fastsr.super_resolve(noisy(frames, 3), **keywords)
    assert sorted({*range(9)} - {*result.dropped}) == used
    assert "sharpest" in result.dropped[4]
