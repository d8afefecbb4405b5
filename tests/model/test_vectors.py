"""The kernels that only move and compare values, against NumPy and SciPy, on widths around a vector's."""

import numpy as np
import pytest
from scipy import ndimage

from fastsr.estimate.quantiles import nanmedian
from fastsr.model.filters import dilated, eroded, inpainted, squared_slopes
from fastsr_kernels import pixels, residuals
from fastsr_kernels.jit import kernel
from fastsr_kernels.simd import LANES, load_span, load_stack, store, store_stack

WIDTHS = [1, LANES - 1, LANES, LANES + 1, 50]


def random(*shape):
    return np.random.default_rng(0).standard_normal(shape, np.float32)


@kernel
def copy_bundles(planes, index, stack, span):
    store_stack(stack, (0, 0), load_stack(planes, index, 3))
    store(span, (0,), load_span(planes, index, 3))


@pytest.mark.parametrize("plane", [-1, 0, 1, 2, 4])
@pytest.mark.parametrize("row", [-1, 1, 2])
@pytest.mark.parametrize("column", [-60, -3, 0, 2, 50 - LANES, 51 - LANES, 50])
def test_bundles_see_zeros_beyond_the_edges(plane, row, column):
    planes, stack, span = random(4, 2, 50), np.ones((3, LANES), "f"), np.ones(3 * LANES - 7, "f")
    copy_bundles(planes, (plane, row, column), stack, span)
    padded = np.pad(planes, [(4, 4), (4, 4), (64, 64)])[plane + 4 :, row + 4, column + 64 :]
    np.testing.assert_array_equal(stack, padded[:3, :LANES] * (0 <= plane <= 1))
    np.testing.assert_array_equal(span, padded[0, : len(span)])


@pytest.mark.parametrize("width", WIDTHS)
@pytest.mark.parametrize("radius", [1, 9])
def test_erosion_and_dilation(width, radius):
    images, size = random(2, 7, width), (1, 2 * radius + 1, 2 * radius + 1)
    np.testing.assert_array_equal(eroded(images, radius), ndimage.minimum_filter(images, size))
    np.testing.assert_array_equal(dilated(images, radius), ndimage.maximum_filter(images, size))


@pytest.mark.parametrize("width", WIDTHS)
@pytest.mark.parametrize("channels", [2, 3, 4, 9])
def test_channels_are_split(width, channels):
    values, planes = random(width, channels), np.zeros((channels, 2, width), "f")
    pixels.split_channels(np.pad(values.ravel(), (0, 4)), 1, planes)
    np.testing.assert_array_equal(planes, np.stack([0 * values.T, values.T], 1))


@pytest.mark.parametrize("width", WIDTHS)
def test_extremes_count_valid_values_only(width):
    planes, weights = np.rint(random(3, width) + 5), np.float32(np.arange(width) % 3 != 1)
    planes[:, weights == 0] = 99
    valid = planes[:, weights > 0]
    low, high = valid.min(), valid.max()
    found = np.empty((1, 5))
    pixels.extremes(planes[:, None], weights[None], found)
    assert found[0].tolist() == [low, high, (valid == low).sum(), (valid == high).sum(), valid.size]


@pytest.mark.parametrize("width", WIDTHS)
def test_the_excess_of_every_second_row(width):
    a, b = random(2, 3, 5, width)
    assert pixels.excess(a, b) == pytest.approx(np.maximum(a - b, 0)[:, ::2].sum(), rel=1e-5)


@pytest.mark.parametrize("width", WIDTHS)
def test_slopes_are_taken_between_known_pixels(width):
    planes = random(3, 2, 5, width)
    known = planes[0] > -1
    planes[:, ~known] = np.nan
    padded = np.pad(planes, [(0, 0), (0, 0), (1, 1), (1, 1)], constant_values=np.nan)
    steps = [np.roll(padded, by, axis) - padded for by in (-1, 1) for axis in (2, 3)]
    expected = np.nansum(np.square(steps), 0).mean(0)[:, 1:-1, 1:-1] / 2
    np.testing.assert_allclose(squared_slopes(planes, known), expected, rtol=1e-5)


def test_holes_are_filled_from_their_surroundings():
    ramp, weights = np.indices((40, 37), "f"), np.ones((1, 40, 37), "f")
    weights[:, 18:22, 16:21] = 0
    filled = inpainted(ramp * weights, weights, 0.05)
    np.testing.assert_array_equal(filled * weights, ramp * weights)
    np.testing.assert_allclose(filled, ramp, atol=1)


@pytest.mark.parametrize("width", [6, 17, 40])
def test_block_moments_leave_out_samples_without_a_weight_or_a_prediction(width):
    observed, predicted, weights = random(3, 2, 7, width) ** 2
    weights[:, 1], predicted[:, :, 2] = 0, 0
    used, out = np.float32((weights > 0) & (predicted != 0)), np.empty((5, 2, 2, width // 3), "f")
    errors, slopes = (observed - predicted) * weights**0.5, squared_slopes(predicted[None], predicted != 0)
    terms = np.array([used, errors, errors**2, predicted, slopes]) * used
    sums = terms[..., :6, : width // 3 * 3].reshape(5, 2, 2, 3, -1, 3).sum((3, 5))
    residuals.block_moments(observed, predicted, weights, 3, out)
    np.testing.assert_allclose(out, [sums[0], *sums[1:] / sums[0]], rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize("width", WIDTHS)
def test_the_median_of_the_numbers_in_each_column(width):
    values = random(9, width)
    values[2:][random(9, width)[::-1][2:] > 0.5] = np.nan
    expected = np.where(np.isfinite(values).sum(0) >= 6, np.nanmedian(values, 0), np.nan)
    np.testing.assert_allclose(nanmedian(values, least=6), expected, atol=1e-6)
