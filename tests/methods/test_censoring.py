import numpy as np
import pytest
from numpy.testing import assert_allclose

from fastsr.model.blur import Blur
from fastsr.model.burst import Burst, Censored
from fastsr.model.convolution import gaussian_psf
from fastsr.model.geometry import NO_FLOW, Grid, Warp, shifting
from fastsr.model.operator import Operator
from fastsr.optim.censoring import imputed
from fastsr.optim.data_term import DataTerm


@pytest.mark.parametrize("flows", [False, True])
@pytest.mark.parametrize("ceiling", [0.4, 0.95, 2])
def test_listing_the_censored_samples_is_the_same_as_predicting_all(flows, ceiling):
    rng, grid = np.random.default_rng(0), Grid.over((0, 0, 20, 27), (2, 2)).padded(6)
    planes, weights = rng.random((3, 5, 20, 27), np.float32), rng.random((5, 20, 27), np.float32)
    planes[1, 2, 3, 4] = np.nan if ceiling < 1 else 0
    censored = Censored.of(planes, np.full(5, ceiling), weights)
    warp = Warp(shifting(rng.normal(size=(5, 2))), rng.random((5, 2, 20, 27), np.float32) if flows else NO_FLOW)
    burst = Burst(np.nan_to_num(planes), weights, np.zeros((5, 2), int), warp, 0, np.eye(3), None, censored)
    operator = Operator(warp, burst.frame_shape, grid, Blur.steady([gaussian_psf(0.8)] * 5))
    data = DataTerm(operator, burst, weights)

    for image in 2 * rng.random((2, 3, *grid.shape), np.float32):
        data = imputed(data, burst, image)
        expected = DataTerm(operator, burst.imputed(data.predict(image)), weights)
        assert_allclose(data.burst.planes, expected.burst.planes, atol=1e-5)
        assert_allclose(data.rhs, expected.rhs, atol=1e-5)
