import numpy as np
import pytest
from scipy import ndimage, sparse
from scipy.sparse.linalg import LinearOperator, cg

from fastsr.optim.priors.filter_bank import BASIS, COVERAGE_FLOOR, FilterBank, channel_factors
from fastsr_kernels.filter_bank import LOG_WEIGHT_RANGE
from fastsr_kernels.stencil import OFFSETS

PRIOR = FilterBank(noise=2.0, density=3.0, blur=0.9, scale=2.0)
ONE = np.ones(1, np.float32)


def shapes(height=37, width=45, channels=1, seed=0):
    """Curved edges and faint noise."""
    rng = np.random.default_rng(seed)
    blobs = ndimage.gaussian_filter(rng.normal(size=(channels, height, width)), (0, 3, 3)) > 0
    return (ndimage.gaussian_filter(100.0 * blobs, (0, 0.6, 0.6)) + rng.normal(size=blobs.shape)).astype(np.float32)


def even(image, prior=PRIOR):
    return np.full(image.shape[1:], prior.density, np.float32)


def matrix(stencil):
    _, height, width = stencil.shape
    size = height * width
    upper = sum(
        sparse.diags(plane.ravel()[: size - (down * width + right)].astype(float), down * width + right)
        for plane, (down, right) in zip(stencil, OFFSETS, strict=True)
    )
    return (upper + sparse.triu(upper, 1).T).tocsr()


def naive_penalty(prior, image, stage, coverage, x):
    fitted = prior._fitted(stage)
    analysis, filters = ((fitted[name].reshape(2, 4, 4) @ BASIS).reshape(8, 3, 3) for name in ("analysis", "filters"))
    inside = np.pad(np.ones(np.array(x.shape) - 2), 1)
    energies = inside * [sum(ndimage.correlate(plane / prior.noise, f) ** 2 for plane in image) for f in analysis]
    near = ndimage.correlate(energies, np.outer([1, 2, 1], [1, 2, 1])[None] / 16, mode="constant")
    wide = ndimage.correlate(near, np.outer([1, 0, 1, 0, 1], [1, 0, 1, 0, 1])[None] / 9, mode="constant")
    near, wide = (np.log2(each + np.exp2(fitted["floors"])[:, None, None]) for each in (near, wide))
    one, seen = np.ones_like(x), np.log2(coverage / prior.density + COVERAGE_FLOOR)
    units = np.maximum(np.tensordot(fitted["hidden"], [one, seen, *wide, *near], 1), 0)
    weights = np.exp2(np.tensordot(fitted["weights"], [one, *near, *units], 1).clip(*LOG_WEIGHT_RANGE)) * inside
    return np.sum(weights * np.square([ndimage.correlate(x, f) for f in filters]))


@pytest.mark.parametrize("stage", range(len(PRIOR.steps)))
@pytest.mark.parametrize("shape", [(37, 45, 1), (530, 16, 3)])
def test_the_stencil_is_the_weighted_sum_of_squared_responses(stage, shape):
    image, rng = shapes(*shape), np.random.default_rng(1)
    coverage = even(image) * rng.random(image.shape[1:], np.float32)
    form = matrix(PRIOR.stencil(image, stage, coverage))
    for x in (image[0].astype(float), rng.normal(size=coverage.shape)):
        expected = naive_penalty(PRIOR, image, stage, coverage, x)
        assert x.ravel() @ form @ x.ravel() == pytest.approx(expected, rel=0.03)


def test_the_bands_of_many_threads_join_up(monkeypatch):
    image = shapes()
    expected = PRIOR.stencil(image, 0, even(image))
    monkeypatch.setattr("fastsr.optim.priors.filter_bank.sharers", lambda: 64)
    np.testing.assert_array_equal(PRIOR.stencil(image, 0, even(image)), expected)


@pytest.mark.parametrize("contrast", [0, 1, 1e4])
@pytest.mark.parametrize("prior", [PRIOR, FilterBank(1, 0.01, 6, 8), FilterBank(30, 200, 0.2, 1)])
def test_the_stencil_is_positive_semi_definite_and_keeps_flux(prior, contrast):
    image = shapes(14, 19) * np.float32(contrast)
    coverage = even(image, prior)
    coverage[:, :6] = 0
    form = matrix(prior.stencil(image, 3, coverage)).toarray()
    assert form.diagonal().min() > 0
    assert np.linalg.eigvalsh(form).min() > -1e-6 * form.max()
    assert np.all(np.abs(form.sum(1)) < 1e-5 * np.abs(form).sum(1))


def test_units_and_offset_do_not_matter():
    image = shapes()
    other = FilterBank(PRIOR.noise * 257, PRIOR.density, PRIOR.blur, PRIOR.scale)
    expected = PRIOR.stencil(image, 2, even(image))
    np.testing.assert_allclose(other.stencil(5000 - 257 * image, 2, even(image)), expected, atol=1e-3 * expected.max())


@pytest.mark.parametrize("turn", [np.transpose, np.fliplr, np.rot90])
def test_no_orientation_is_preferred(turn):
    image = shapes()
    turned = np.ascontiguousarray(turn(image[0]))[None]
    expected = turn(PRIOR.stencil(image, 1, even(image))[0])
    np.testing.assert_allclose(PRIOR.stencil(turned, 1, even(turned))[0], expected, rtol=0.02)


@pytest.mark.parametrize("plane", [0, 2])
def test_an_edge_in_any_plane_is_spared(plane):
    image = np.zeros((3, 32, 32), np.float32)
    image[plane, :, 16:] = 100
    image = ndimage.gaussian_filter1d(image, 0.7)
    form = matrix(PRIOR.stencil(image, 3, even(image)))
    step = np.indices((32, 32))[1].ravel()
    on_edge, beside = ((step >= column) @ form @ (step >= column) for column in (16, 7))
    assert on_edge < 0.05 * beside


def test_the_preconditioner_is_symmetric_and_positive():
    image, rng = shapes(70, 21, 2), np.random.default_rng(2)
    coverage = even(image) * (rng.random(image.shape[1:]) < 0.7)
    apply = PRIOR.preconditioner(PRIOR.stencil(image, 2, coverage), np.array([1, 4]), 2, coverage)
    u, v = rng.standard_normal((2, *image.shape), np.float32)
    assert np.vdot(apply(u)[0], v) == pytest.approx(np.vdot(apply(v)[0], u), abs=1e-5 * apply(u)[1])
    assert apply(u)[1] == pytest.approx(np.vdot(apply(u)[0], u), rel=1e-4)
    assert apply(u)[1] > 0


def deblurred(truth, prior, longer=1, preconditioned=True):
    """The rounds of the solver, on evenly spread samples."""

    def blur(x):
        return ndimage.gaussian_filter(x.reshape(truth.shape), prior.blur).ravel()

    def solve(x, stage, steps):
        image = x.reshape(1, *truth.shape).astype(np.float32)
        stencil = prior.stencil(image, stage, even(image, prior))
        form, apply = matrix(stencil), prior.preconditioner(stencil, ONE, stage, even(image, prior))
        system = LinearOperator(form.shape, lambda v: prior.density * blur(blur(v)) + form @ v)
        fitted = LinearOperator(form.shape, lambda r: apply(r.reshape(image.shape).astype(np.float32))[0])
        inverse = fitted if preconditioned else sparse.diags(1 / (form.diagonal() + 0.2 * prior.density))
        return cg(system, prior.density * blur(seen), x, rtol=0, maxiter=steps, M=inverse)[0]

    seen = blur(truth) + np.random.default_rng(3).normal(0, prior.noise / prior.density**0.5, truth.size)
    x = blur(seen)
    for stage, steps in enumerate(prior.steps):
        x = solve(x, stage, longer * steps)
    return x.reshape(truth.shape)


def rms(error):
    """Without the margin, which the solver crops."""
    return np.sqrt(np.mean(np.square(error[4:-4, 4:-4])))


@pytest.mark.parametrize("longer", [1, 10])
def test_edges_are_restored_however_long_cg_runs(longer):
    truth = shapes(64, 64)[0].astype(float)
    assert rms(deblurred(truth, PRIOR, longer) - truth) < rms(ndimage.gaussian_filter(truth, PRIOR.blur) - truth) / 2.5


def test_the_preconditioner_beats_a_diagonal_one():
    truth, prior = shapes(64, 64)[0].astype(float), FilterBank(0.3, 3, 1.1, 2)
    assert rms(deblurred(truth, prior) - truth) < 0.95 * rms(deblurred(truth, prior, preconditioned=False) - truth)


def test_noise_alone_grows_no_detail():
    assert rms(deblurred(np.zeros((64, 64)), PRIOR)) < 0.25 * PRIOR.noise / PRIOR.density**0.5


def test_print_too_small_to_resolve_grows_no_letters():
    """Letters of 5 x 3 pixels. Past a third of a cycle a pixel, the blur leaves under a hundredth of them."""
    letters = np.pad(np.random.default_rng(4).random((8, 5, 16, 3)) < 0.5, [(0, 0), (0, 3), (0, 0), (0, 1)])
    page, frequencies = 100.0 * letters.reshape(64, 64), np.fft.fftfreq(64)
    unseen = np.hypot(frequencies[:, None], frequencies) > 1 / 3
    truth, found = (
        np.fft.ifft2(np.fft.fft2(x) * unseen).real for x in (page, deblurred(page, FilterBank(2, 3, 1.5, 3)))
    )
    assert rms(found) < 0.1 * rms(truth)


def test_a_bright_star_keeps_its_flux_and_has_no_ring():
    rows, cols = np.mgrid[-24:24, -24:24] + 0.3
    star = 1e4 * PRIOR.noise * np.exp(-(rows**2 + cols**2) / 2)
    restored = deblurred(star, PRIOR)
    assert restored.sum() == pytest.approx(star.sum(), rel=0.01)
    assert restored.min() > -0.005 * star.max()


def test_fainter_planes_are_smoothed_harder_within_bounds():
    factors = channel_factors(np.array([100, 10, 1, 0]))
    assert factors[0] == 1
    assert np.all(np.diff(factors) > 0)
    assert np.isfinite(factors).all()
    np.testing.assert_array_equal(channel_factors(np.zeros(3)), 1)
