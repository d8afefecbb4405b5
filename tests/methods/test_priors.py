"""The priors' and the masks' kernels, against the SciPy reference, finite differences and brute force."""

from functools import partial

import numpy as np
import pytest
from scipy.optimize import approx_fprime

from bench import reference
from fastsr.methods.convex import LAPLACIAN, SECOND_DIFFERENCES, bilateral_differences
from fastsr.methods.lorentzian import EDGES, half_widths
from fastsr.optim.priors.potentials import Prior
from fastsr_kernels.misfit import absolute_weights, expectation
from fastsr_kernels.priors import ABSOLUTE, HUBER, LORENTZIAN, QUADRATIC, shrink
from fastsr_kernels.stencil import apply_stencil

ONE = np.ones(1, np.float32)
PAIRS, DISTANCES = bilateral_differences(2)
PRIORS = {
    "gmrf": (partial(Prior, LAPLACIAN, QUADRATIC, 1, 0.7), reference.gmrf_prior(0.7)),
    "hmrf": (partial(Prior, SECOND_DIFFERENCES, HUBER, 0.4, 0.7), reference.hmrf_prior(0.7, 0.4)),
    "mdl": (partial(Prior, EDGES, LORENTZIAN, 0.3, 0.7), reference.lorentzian_prior(0.7, 0.3)),
    "btv": (partial(Prior, PAIRS, ABSOLUTE, 0.1, 0.7 * 0.6**DISTANCES), reference.btv_prior(0.7, 0.6, 2, 0.1)),
}


def random(*shape, seed=0):
    return np.random.default_rng(seed).random(shape, np.float32)


def finite_differences(function, image):
    return approx_fprime(image.ravel().astype(float), lambda x: function(x.reshape(image.shape))).reshape(image.shape)


def times(stencil, factors, image):
    out = np.empty_like(image)
    apply_stencil(stencil, factors, image, False, 3, out)
    return out


@pytest.mark.parametrize("name", PRIORS)
@pytest.mark.parametrize("shape", [(3, 3), (5, 16), (6, 37)])
def test_gradient_matches_finite_differences(name, shape):
    prior, plain, image = PRIORS[name][0](ONE), PRIORS[name][1], random(1, *shape)
    expected = finite_differences(lambda x: reference.penalty(x, plain)[0], image[0])
    np.testing.assert_allclose(2 * prior.slope(image)[0], expected, atol=1e-4)
    np.testing.assert_allclose(2 * times(prior.stencil(image), ONE, image)[0], expected, atol=1e-4)


def test_planes_share_their_edges():
    factors, image = np.float32([1, 2, 3]), random(3, 4, 19)

    def cost(planes):
        squares = ([reference.filtered(plane, taps) ** 2 for plane in planes] for taps in reference.FIRST_DIFFERENCES)
        return 3 * 0.7 * sum(np.log1p(np.tensordot(factors / 3, each, 1) / 0.3**2).sum() for each in squares)

    gradient = 2 * factors[:, None, None] * PRIORS["mdl"][0](factors).slope(image)
    np.testing.assert_allclose(gradient, finite_differences(cost, image), atol=1e-4)


@pytest.mark.parametrize("name", PRIORS)
def test_stiffness_bounds_the_stencil(name):
    prior, units = PRIORS[name][0](ONE), np.eye(144, dtype=np.float32).reshape(-1, 12, 12)
    matrix = times(prior.stencil(np.zeros((1, 12, 12), np.float32)), ONE.repeat(144), units).reshape(144, 144)
    assert 0.4 * prior.lipschitz < np.linalg.eigvalsh(matrix).max() <= prior.lipschitz


@pytest.mark.parametrize("misfit", [reference.SQUARED, reference.absolute(1, 0.1)])
def test_the_references_objective_has_its_gradient(misfit):
    model = reference.Model((3, 4), 2, [[0, 0], [0.3, -0.6]], random(3, 2))
    given = model, random(2, 3, 4, seed=1), random(2, 3, 4, seed=2), PRIORS["mdl"][1], misfit
    expected = finite_differences(lambda x: reference.objective(x, *given)[0], random(6, 8))
    np.testing.assert_allclose(reference.objective(random(6, 8).astype(float), *given)[1], expected, atol=1e-4)


def test_half_widths_are_those_of_the_edges_distribution():
    rng = np.random.default_rng(0)
    rows = np.cumsum(3 * rng.standard_cauchy((300, 300)).clip(-300, 300), axis=0, dtype=np.float32)
    assert half_widths(rows, 1)[0] == pytest.approx(3, rel=0.05)
    np.testing.assert_allclose(half_widths(20 * random(90, 90), 2), reference.half_widths(20 * random(90, 90), 2), 0.02)


def test_theorem_1_shrinkage_is_the_best_split_of_the_truncated_gradient():
    delta, gradients = 0.6, 2 * random(2, 1, 10, 21) - 1
    kept = gradients.copy()
    shrink(kept, np.ones(2, np.float32), delta)

    def cost(g):
        return np.linalg.norm(gradients - g, axis=0) / delta + g.any(0)

    candidates = np.mgrid[-1:1:41j, -1:1:41j].reshape(2, -1).T.round(6)[..., None, None, None]
    least = np.min([cost(g) for g in [*candidates, gradients]], 0)
    np.testing.assert_allclose(cost(kept), least, atol=1e-6)
    np.testing.assert_allclose(cost(kept), np.minimum(np.linalg.norm(gradients, axis=0) / delta, 1), atol=1e-6)


def e_step(residuals, sharpness, odds, data_weight, gamma, hard):
    out = np.empty_like(residuals)
    observed, valid = residuals[None], np.ones_like(residuals)
    expectation(observed, np.zeros_like(observed), valid, sharpness, odds, data_weight, gamma, hard, out)
    return out


def test_theorem_2_the_hard_mask_minimises_the_temporal_l0_cost():
    residuals, sharpness, data_weight, gamma, beta = random(2, 9, 21) - 0.5, 0.2 + 2 * random(2, 9, 21, seed=1), 6, 2, 2
    z = np.linspace(0, 1, 101)[:, None, None, None]
    costs = data_weight / gamma * np.abs(z * residuals) + beta * (z != 1) + z**2 / sharpness
    mask = e_step(residuals, sharpness, 4.0, 6.0, 2.0, True)
    np.testing.assert_array_equal(mask, z.ravel()[costs.argmin(0)])
    np.testing.assert_array_equal(mask, reference.hard_mask(residuals, sharpness, data_weight, gamma, beta))
    assert 0.2 < mask.mean() < 0.8


def test_the_soft_mask_is_bayes_rule():
    residuals, sharpness, data_weight, gamma, beta = random(2, 9, 21) - 0.5, 0.2 + random(2, 9, 21, seed=1), 80, 2, 3
    useful = np.exp(-data_weight * np.abs(residuals) - gamma / sharpness) / (2 / data_weight)
    expected = useful / (useful + np.exp(-gamma * beta))
    mask = e_step(residuals, sharpness, float(gamma * beta - np.log(2 / data_weight)), 80.0, 2.0, False)
    np.testing.assert_allclose(mask, expected, atol=1e-5)
    np.testing.assert_allclose(reference.expected_mask(residuals, sharpness, 80, gamma, beta), expected, atol=1e-5)


def test_reweighted_squares_have_the_slope_of_the_l1_misfit():
    residuals, weights, out = random(1, 2, 3, 19) - 0.5, random(2, 3, 19, seed=1), np.empty((2, 3, 19), np.float32)
    absolute_weights(residuals, np.zeros_like(residuals), weights, 0.05, out)
    expected = finite_differences(lambda r: np.sqrt(weights * r**2 + 0.05**2).sum(), residuals[0])
    np.testing.assert_allclose(2 * out * residuals[0], expected, atol=1e-4)
