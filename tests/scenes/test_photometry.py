"""Aperture photometry on the result."""

import numpy as np
import pytest
from scipy import ndimage

import fastsr
from tests.pictures import noisy, points, random_shifts, texture

PLACES = np.array([[16.3, 15.6], [15.8, 48.1], [47.5, 16.4], [48.2, 47.7]])


def flux_at(image, place):
    """In the frames' counts, less the sky in an annulus."""
    distances = np.hypot(*((np.indices(image.shape) + 0.5) / 2 - 0.5 - place[:, None, None]))
    return (image[distances < 7] - image[(distances > 8) & (distances < 13)].mean()).sum() / 4


@pytest.mark.parametrize("method", ["auto", "fuse"])
@pytest.mark.parametrize("sigma", [0.3, 0.6, 1.5])
@pytest.mark.parametrize("fluxes", [[1e3, 3e3, 1e4, 1e5], [1e3], [1e4], [1e5]], ids=str)
def test_stars_keep_their_flux(fluxes, sigma, method):
    shifts, places = random_shifts(12), PLACES[: len(fluxes)]
    frames = noisy(100 + points((64, 64), places, fluxes, shifts, sigma), 1).astype(np.float32)
    result = fastsr.super_resolve(frames, method=method)
    assert [flux_at(result.image, place) for place in places - shifts[result.reference]] == pytest.approx(fluxes, 0.02)


def test_the_noise_of_a_faint_star_is_not_taken_for_exposure():
    frames = noisy(100 + points((64, 64), PLACES[:1], 1500, random_shifts(12), 0.6), 10)
    assert fastsr.super_resolve(frames).gains == pytest.approx(np.ones(12), abs=0.02)


def test_exposure_is_fitted_under_a_given_flow():
    grid, gains = np.mgrid[:48, :48] + 16.0, np.array([1, 1.2, 1, 1, 0.8, 1, 1])
    flow = random_shifts(7, 5)[:, None, None] * np.sin(np.moveaxis(grid[::-1], 0, 2) / 9)
    scene = texture((80, 80), grain=1)
    frames = np.array([ndimage.map_coordinates(scene, grid + np.moveaxis(each, 2, 0)) for each in flow])
    result = fastsr.super_resolve(noisy(frames * gains[:, None, None], 1), motion=flow)
    assert result.gains == pytest.approx(gains, abs=0.02)
