import numpy as np
import pytest
from scipy import ndimage, signal

from fastsr import InputError
from fastsr.model.srgb import to_linear, to_srgb
from fastsr.simulation import simulate

TEXTURE = np.random.default_rng(0).uniform(0, 1, (48, 60))


def blob(shape, centre):
    rows, cols = np.indices(shape)
    return np.exp(-((rows - centre[0]) ** 2 + (cols - centre[1]) ** 2) / 18)


@pytest.mark.parametrize("scale", [1, 1.5, 2, 2.4, 3, (2, 3)])
def test_a_dot_lands_where_the_coordinates_say(scale):
    dot = np.array([30.3, 27.6])
    burst = simulate(blob((60, 60), dot), scale, 5)
    assert burst.truth.shape == (60, 60)
    for frame, shift in zip(burst.frames, burst.motion, strict=True):
        assert ndimage.center_of_mass(frame) + shift == pytest.approx((dot + 0.5) / scale - 0.5, abs=0.01)


def test_matrices_map_a_frame_to_the_reference():
    dot = np.array([30.0, 70.0])
    burst = simulate(blob((100, 100), dot), 2, 5, roll=8, zoom=0.03, tilt=1)
    assert burst.motion[burst.reference] == pytest.approx(np.eye(3))
    for frame, matrix in zip(burst.frames, burst.motion, strict=True):
        moved = matrix @ [*ndimage.center_of_mass(frame), 1]
        assert moved[:2] / moved[2] == pytest.approx((dot + 0.5) / 2 - 0.5, abs=0.03)


def test_displacements_agree_with_shifts():
    shifted = simulate(TEXTURE, 2, 3)
    dense = simulate(TEXTURE, 2, motion=np.broadcast_to(shifted.motion[:, None, None], (3, 24, 30, 2)))
    assert dense.frames == pytest.approx(shifted.frames)


def test_turbulence_has_the_size_asked_for_and_spares_the_reference():
    burst = simulate(TEXTURE, 2, 21, shift=0, turbulence=0.5)
    assert burst.motion.std() == pytest.approx(0.5, rel=0.1)
    assert burst.motion[burst.reference] == pytest.approx(0, abs=1e-9)


@pytest.mark.parametrize("scale", [2, 3, 4])
def test_a_still_frame_is_the_truth_under_its_psf_and_shake(scale):
    burst = simulate(TEXTURE, scale, 1, shake=2)
    kernel = signal.convolve(burst.psf, burst.kernels[0])
    padded = np.pad(burst.truth, (len(kernel) - scale) // 2, mode="reflect")
    assert burst.frames[0] == pytest.approx(signal.convolve(padded, kernel, "valid")[::scale, ::scale])


def test_a_share_of_the_frames_shakes_and_the_reference_is_one():
    burst = simulate(TEXTURE, 2, 10, shake=4, shaken=0.3)
    shaken = burst.kernels.max((1, 2)) < 0.99
    assert shaken.sum() == 3 and shaken[burst.reference]


def test_noise_and_flicker_are_in_the_images_units():
    burst = simulate(np.full((64, 64), 1000, np.uint16), noise=20, flicker=0.2)
    assert burst.frames.dtype == np.uint16
    assert burst.gains[burst.reference] == 1 and np.ptp(burst.gains) > 0.2
    assert (burst.frames - 1000 * burst.gains[:, None, None]).std() == pytest.approx(20, rel=0.03)


def test_integers_clip_and_do_not_wrap():
    assert simulate(np.zeros((16, 16), np.uint8), noise=5).frames.max() < 30


def test_srgb_stripes_average_in_linear_light():
    stripes = np.tile(np.uint8([0, 255]), (16, 8))
    assert np.all(simulate(stripes, 2, 1, srgb=True).frames == 188)


def test_the_srgb_curve_inverts_beyond_its_range():
    values = np.linspace(-0.2, 1.2, 141)
    assert to_srgb(to_linear(values)) == pytest.approx(values)


def test_a_mosaic_follows_its_pattern():
    frames = simulate(np.full((8, 8, 3), [10, 20, 30], np.uint8), cfa="GBRG").frames
    assert frames.shape == (16, 4, 4)
    assert frames[0, :2, :2].tolist() == [[20, 30], [10, 20]]


def test_a_margin_is_left_out_of_the_truth():
    image = np.dstack([TEXTURE] * 5)
    burst = simulate(image, 2, 2, margin=4)
    assert burst.frames.shape == (2, 20, 26, 5)
    assert np.array_equal(burst.truth, image[4:-4, 4:-4])


def test_the_seed_fixes_the_burst():
    first, again, other = (simulate(TEXTURE, frames=3, noise=0.1, seed=seed).frames for seed in (1, 1, 2))
    assert np.array_equal(first, again) and not np.array_equal(first, other)


@pytest.mark.parametrize(
    "bad",
    [
        {"image": np.zeros(9)},
        {"image": np.full((9, 9), np.nan)},
        {"image": np.zeros((1, 1))},
        {"scale": 0.5},
        {"scale": (2, 2, 2)},
        {"frames": 0},
        {"noise": -1},
        {"optics": np.inf},
        {"roll": "2"},
        {"shaken": 2},
        {"margin": 1.5},
        {"cfa": "RGGB"},
        {"motion": np.zeros((4, 3))},
    ],
)
def test_bad_input_is_named(bad):
    with pytest.raises(InputError, match=f"^{next(iter(bad))}:"):
        simulate(**{"image": TEXTURE} | bad)
