import numpy as np
import pytest
from scipy import ndimage

import fastsr

LENGTH, TRIALS, NOISE, SIGMA = 64, 4000, 0.05, 1.2
BINS = np.arange(1, 14)
FREQUENCIES = 2 * np.pi * BINS / LENGTH


@pytest.fixture(scope="module")
def recorded():
    """The spectra of a signal, of a shake, and of many noisy recordings over the camera's response."""
    rng = np.random.default_rng(0)
    signal, shake = rng.random(LENGTH), np.array([0.1, 0.2, 0.4, 0.2, 0.1]) @ np.eye(LENGTH)[[-2, -1, 0, 1, 3]]
    shaken = sum(tap * np.roll(signal, lag) for lag, tap in enumerate(shake))
    clean = ndimage.gaussian_filter1d(shaken, SIGMA, mode="wrap")
    spectra = np.fft.fft(clean + rng.normal(0, NOISE, (TRIALS, LENGTH)))[:, BINS]
    return np.fft.fft(signal)[BINS], np.fft.fft(shake)[BINS], spectra * np.exp((FREQUENCIES * SIGMA) ** 2 / 2)


@pytest.mark.parametrize("unknown", ["image", "kernel"])
def test_the_maximum_likelihood_estimate_attains_the_bound(recorded, unknown):
    image, kernel, spectra = recorded
    truth, known = (image, kernel) if unknown == "image" else (kernel, image)
    errors = np.mean(np.abs(spectra / known - truth) ** 2, 0)
    bound = fastsr.cramer_rao_bound(FREQUENCIES, known, noise=NOISE * np.sqrt(LENGTH / 2), sigma=SIGMA)
    np.testing.assert_allclose(errors, bound, rtol=0.06)


def test_a_frequency_that_the_shake_removes_cannot_be_known():
    np.testing.assert_array_equal(fastsr.cramer_rao_bound(1.0, [0, 0.5], noise=1), [np.inf, 8])


@pytest.mark.parametrize(
    ("arguments", "noise", "name"),
    [((np.nan,), 1, "frequency"), ((1, "a"), 1, "known"), (([1, 2], [1, 2, 3]), 1, "known"), ((1,), -1, "noise")],
)
def test_bad_input_is_named(arguments, noise, name):
    with pytest.raises(fastsr.InputError, match=name):
        fastsr.cramer_rao_bound(*arguments, noise=noise)
