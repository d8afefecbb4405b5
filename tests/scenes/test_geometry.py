"""Where things land, and how much light they keep."""

import numpy as np
import pytest

import fastsr
from tests.pictures import gain, noisy, photograph, points, psnr, random_shifts


@pytest.mark.parametrize("scale", [1.5, 2, 3])
@pytest.mark.parametrize("shape", [(32, 32), (33, 29)])
def test_a_dot_lands_where_a_resize_puts_it(shape, scale):
    place = np.array([14.0, 17.0])
    image = fastsr.super_resolve(points(shape, [place], 1000, random_shifts(12), 0.7), scale).image
    centroid = (np.indices(image.shape) * image).sum((1, 2)) / image.sum()
    assert image.shape == tuple(round(scale * size) for size in shape)
    assert centroid == pytest.approx((place + 0.5) * image.shape / shape - 0.5, abs=0.05)


def test_a_flat_field_keeps_its_level_and_loses_its_noise():
    result = fastsr.super_resolve(noisy(np.full((16, 48, 48), 100.0), 4))
    assert result.image.mean() == pytest.approx(100, abs=0.1)
    assert np.abs(result.image - 100).max() < 2.5
    assert not result.dropped
    assert np.abs(result.motion - np.eye(3)).max() < 0.01


def test_a_ramp_is_kept_to_its_border():
    shifts = random_shifts(12)
    rows, cols = np.indices((40, 40))
    frames = np.array([20 + 2 * (rows + down) + 3 * (cols + right) for down, right in shifts])
    rows, cols = (np.indices((80, 80)) + 0.5) / 2 - 0.5
    assert np.abs(fastsr.super_resolve(frames).image - (20 + 2 * rows + 3 * cols)).max() < 1


def test_a_star_near_the_edge_keeps_its_flux():
    places = [(2.6, 20.3), (24.2, 12.7), (30.5, 33.1), (14.8, 36.4)]
    frames = noisy(points((40, 40), places, 4000, random_shifts(16), 0.8) + 50, 1)
    image = fastsr.super_resolve(frames).image - 50
    assert image[:16, 30:52].sum() / 4 == pytest.approx(4000, rel=0.02)
    assert image[38:60, 15:37].sum() / 4 == pytest.approx(4000, rel=0.02)


def test_the_border_is_as_good_as_the_interior():
    burst = fastsr.simulate(photograph(192), 2, 16, shift=3, noise=2, margin=24)
    image = fastsr.super_resolve(burst.frames, psf=burst.psf).image
    ring = np.ones(image.shape, bool)
    ring[3:-3, 3:-3] = False
    assert gain(image, burst, ring) > gain(image, burst, ~ring) - 2.5 > 3


@pytest.mark.parametrize("scale", [1, 1.37, (2, 3), 5])
def test_any_scale_overlays_the_truth(scale):
    burst = fastsr.simulate(photograph(200), scale, 20, noise=1, optics=0.45, margin=12)
    assert gain(fastsr.super_resolve(burst.frames, scale, psf=burst.psf), burst) > 3


def test_known_motion_is_used_as_given_where_the_reference_moved_too():
    burst = fastsr.simulate(photograph(), 2, 12, noise=1, margin=12)
    image = fastsr.super_resolve(burst.frames, motion=burst.motion + np.array([1, -2]), psf=burst.psf).image
    assert psnr(image[10:-6, 6:-10], burst.truth[8:-8, 10:-6]) > 33
