import numpy as np
from scipy import ndimage

from fastsr.model.blur import Blur
from fastsr.model.burst import Burst
from fastsr.model.convolution import gaussian_taps, without_halo
from fastsr.model.geometry import Grid, Warp, shifting
from fastsr.model.operator import Operator
from fastsr.optim.data_term import DataTerm


def test_light_samples_keep_their_coverage_and_their_mean_under_a_dark_halo():
    rng, taps = np.random.default_rng(0), 2 * np.pad(gaussian_taps(1), 6) - gaussian_taps(2.5)
    warp, grid = Warp(shifting(rng.random((8, 2)))), Grid((0, 0), (2, 2), (64, 64))
    planes = ndimage.gaussian_filter(rng.random((1, 8, 32, 32), np.float32), 1)
    weights = np.ones((8, 32, 32), np.float32)
    weights[:, :, 14:18] = 0.06
    operator = Operator(warp, (32, 32), grid, Blur.steady([np.outer(taps, taps)] * 8))
    data = DataTerm(operator, Burst(planes, weights, np.zeros((8, 2), int), warp, 0, np.eye(1)), weights)
    assert data.coverage[20:-20, 20:-20].min() > 0.5 * 0.06 * 8 / 4  # half of their mean weight for each pixel
    assert (
        planes.min() < data.average()[0, 20:-20, 20:-20].min() < data.average()[0, 20:-20, 20:-20].max() < planes.max()
    )


def test_a_psf_keeps_its_peak_where_no_row_and_column_of_positive_sum_cross():
    assert without_halo(np.array([[-1.0, 2], [2, -2]])).max() == 2
