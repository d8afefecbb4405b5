"""Shake is noticed, measured and undone; and what only resembles it is left alone."""

import io
from dataclasses import replace
from functools import cache

import numpy as np
import pytest
from PIL import Image
from scipy import ndimage, optimize, signal

import fastsr
from fastsr.estimate.shake.blind import with_blind_paths
from fastsr.estimate.shake.kernel_fit import centres_of_mass, least_kernels
from fastsr.io import open_frames
from fastsr.methods.problem import Problem
from fastsr.model.blur import Blur
from fastsr.model.geometry import Grid, Warp, shifting
from fastsr.model.operator import Operator
from fastsr.model.shake import resized
from fastsr.optim.reconstruct import Quadratic, minimise
from fastsr.pipeline.estimation import estimate_scene, first_estimates
from fastsr.scene.request import Request
from fastsr_kernels.shaken import slope_energies
from fastsr_kernels.tikhonov import apply_tikhonov
from tests.bursts import burst, photograph
from tests.pictures import gain, noisy, psnr


def shaky(scale=2, count=10, side=144, **camera):
    return burst(scale, count, side, **{"shake": 6, "roll": 1} | camera)


def whole_blurs(made):
    return np.array([signal.convolve(made.psf, kernel) for kernel in made.kernels])


@cache
def solved(scale=2, count=10, **camera):
    made = shaky(scale, count, **camera)
    return made, fastsr.super_resolve(made.frames, scale, psf=made.psf, cfa=camera.get("cfa"))


def likeness(found, true):
    radius = max(found.shape[1], true.shape[1]) // 2
    found, true = (resized(each, radius).reshape(len(each), -1) for each in (found, true))
    return (found * true).sum(1) / np.linalg.norm(found, axis=1) / np.linalg.norm(true, axis=1)


@pytest.mark.parametrize(
    ("scale", "count", "camera"),
    [
        (2, 10, {}),
        (1, 8, {"shake": 14}),
        (3, 14, {"shaken": 0.7, "shake": 5}),
        (2, 10, {"flicker": 0.15}),
        (2, 12, {"colour": True, "cfa": "RGGB"}),
    ],
)
def test_found_kernels_do_nearly_as_well_as_the_true_ones(scale, count, camera):
    made, result = solved(scale, count, **camera)
    told = fastsr.super_resolve(made.frames, scale, psf=whole_blurs(made), cfa=camera.get("cfa"))
    assert likeness(result.kernels, made.kernels).mean() > 0.8
    assert psnr(result.image, made.truth) > psnr(told.image, made.truth) - 2
    assert told.noise == pytest.approx(2, rel=0.2)
    assert result.noise == pytest.approx(2, rel=0.2)


def test_no_frame_need_be_sharp_and_nothing_need_be_told():
    made = shaky()
    assert gain(fastsr.super_resolve(made.frames, 2).image, made) > 8


def test_kernels_are_centred_distributions_and_the_motion_goes_with_them():
    made, result = solved()
    assert result.kernels.min() >= 0
    np.testing.assert_allclose(result.kernels.sum((1, 2)), 1, atol=1e-5)
    np.testing.assert_allclose(centres_of_mass(result.kernels), 0, atol=0.02)
    middle = np.array([36, 36, 1])
    np.testing.assert_allclose(result.motion @ middle, made.motion @ middle, atol=0.1)


@pytest.mark.parametrize(("count", "share"), [(12, 0.5), (30, 0.01)])
def test_steady_frames_get_a_delta_even_if_only_the_reference_shakes(count, share):
    made, result = solved(2, count, shaken=share)
    np.testing.assert_array_equal(result.kernels.max((1, 2)) == 1, made.kernels.max((1, 2)) > 0.999)


def test_no_frame_is_weighed_out_for_its_blur():
    _, result = solved(2, 12, shaken=0.5)
    assert result.weights[:, 8:-8, 8:-8].mean((1, 2)).min() > 0.95


def test_a_mover_leaves_no_ghost():
    made, clean = solved()
    frames = made.frames.copy()
    for k in (0, 1, 2):
        frames[k, 25:40, 20 + 4 * k : 35 + 4 * k] = 250
    path = np.s_[46:84, 36:90]
    image = fastsr.super_resolve(frames, 2, psf=made.psf).image
    assert psnr(image[path], made.truth[path]) > psnr(clean.image[path], made.truth[path]) - 2.5


def test_a_large_view_is_measured_on_windows():
    made = fastsr.simulate(photograph()[..., 1], 1, 4, shake=12, noise=2, margin=16)
    result = fastsr.super_resolve(made.frames, 1)
    assert likeness(result.kernels, made.kernels).min() > 0.8
    assert gain(result.image, made) > 8


def test_a_path_of_sixty_pixels_is_undone_among_saturated_lights():
    scene = 0.8 * photograph()[:330, :330, 1]
    scene[40::70, 50::80] = 20000
    made = fastsr.simulate(scene, 1, 6, shake=60, noise=2, margin=16)
    frames, truth = np.uint8(made.frames.clip(0, 255)), made.truth.clip(0, 255)
    result = fastsr.super_resolve(frames, 1)
    assert likeness(result.kernels, made.kernels).mean() > 0.7
    assert psnr(result.image, truth) > psnr(frames[made.reference], truth) + 4


def test_paths_may_change_across_the_view():
    left, right = (
        fastsr.simulate(photograph()[:170, :340, 1], 1, 6, shake=10, shift=0, margin=10, seed=seed) for seed in (0, 1)
    )
    share = np.linspace(-1, 2, 320).clip(0, 1)
    result = fastsr.super_resolve(noisy((1 - share) * left.frames + share * right.frames, 2), 1)
    for paths, made in zip(result.scene.blur.paths.swapaxes(0, 1), (left, right), strict=True):
        assert likeness(paths, made.kernels).mean() > 0.85
    assert gain(result.image, left) > 8


def test_a_misled_first_registration_is_mended():
    made = fastsr.simulate(photograph()[:170, :340, 1], 1, 5, shake=20, noise=2, margin=10)
    scene = first_estimates(Request.checked(open_frames(made.frames), 1))[0]
    wrong = np.linspace(0.9, 1.1, 5)
    maps = scene.motion.maps * np.array([[[1, 1, 1], [1, 1 + 0.2 * (each - 1), 1], [1, 1, 1]] for each in wrong])
    photometry = replace(scene.photometry, gains=wrong)
    found = with_blind_paths(replace(scene, motion=replace(scene.motion, maps=maps), photometry=photometry), 1)
    np.testing.assert_allclose(found.photometry.gains, 1, atol=0.03)
    np.testing.assert_allclose(found.motion.maps[:, 1, 1], 1, atol=0.006)


def test_shake_in_a_dim_scene_does_not_pass_for_noise():
    made = shaky(1, 8, 256, shake=20, noise=30)
    assert likeness(fastsr.super_resolve(made.frames, 1).kernels, made.kernels).mean() > 0.7


def test_em_undoes_long_paths():
    made = shaky(1, 6, 168, shake=30)
    assert gain(fastsr.super_resolve(made.frames, 1, method="em").image, made) > 9


@pytest.mark.parametrize("srgb", [False, True])
@pytest.mark.parametrize("shake", [10, 30])
def test_shaken_frames_show_their_transfer_curve(shake, srgb):
    made = fastsr.simulate(photograph()[:200, :200, 1], 1, 6, shake=shake, noise=2, srgb=srgb, margin=16)
    assert bool(fastsr.super_resolve(made.frames, 1).scene.transfer) == srgb


def test_local_motion_is_still_followed_and_blur_does_not_pass_for_it():
    assert solved(turbulence=0.5)[1].motion.ndim == 4
    assert solved(1, 8, shake=14)[1].motion.ndim == 3


def compressed(frame, quality):
    file = io.BytesIO()
    Image.fromarray(frame).save(file, "JPEG", quality=quality)
    return np.asarray(Image.open(file))


LOOKALIKES = {
    "noise": lambda: burst(noise=20).frames,
    "aliasing": lambda: burst(3, optics=0.05).frames,
    "flicker": lambda: burst(flicker=0.3).frames,
    "turbulence": lambda: burst(turbulence=0.6).frames,
    "uneven noise": lambda: noisy(burst().frames, np.array([0, 25, 0, 12, 25, 0, 0, 6])[:, None, None]),
    "uneven jpeg": lambda: np.array([*map(compressed, burst().frames, (95, 40, 60, 95, 30, 80, 95, 50))]),
    "brackets": lambda: (burst().frames * np.geomspace(0.3, 2, 8)[:, None, None]).clip(0, 255).astype(np.uint8),
    "parallax": lambda: np.array(
        [np.hstack([f[:, :30], np.roll(f, k - 4, 0)[:, 30:]]) for k, f in enumerate(burst().frames)]
    ),
    "soft lens": lambda: ndimage.gaussian_filter(burst().frames, 1.5, axes=(1, 2)),
}


@pytest.mark.parametrize("name", LOOKALIKES)
def test_a_steady_burst_gets_no_kernels(name):
    assert not fastsr.super_resolve(LOOKALIKES[name](), 2).scene.blur.varies


def test_frames_that_are_out_of_focus_get_kernels():
    made = burst(1, 6, 120)
    frames = [ndimage.gaussian_filter(each, 2.0 * (k % 2)) for k, each in enumerate(made.frames)]
    np.testing.assert_array_equal(fastsr.super_resolve(frames, 1).kernels.max((1, 2)) < 0.2, np.arange(6) % 2)


def test_drifting_shadows_are_no_evidence_of_shake(monkeypatch):
    monkeypatch.setattr("fastsr.estimate.shake.refine.with_blind_paths", lambda *_: pytest.fail("kernels were fitted"))
    frames = burst(3).frames
    shadows = ndimage.gaussian_filter(np.random.default_rng(0).normal(size=frames.shape), 5, axes=(1, 2))
    assert not fastsr.super_resolve(frames * (1 + 0.08 * shadows / shadows.std()), 3).scene.blur.varies


def test_a_whole_blur_is_used_as_given():
    made = shaky()
    scene = fastsr.super_resolve(made.frames, 2, psf=whole_blurs(made)).scene
    assert not scene.blur.shaken.any()
    np.testing.assert_allclose(scene.blur.psfs, whole_blurs(made), atol=1e-7)


@pytest.mark.parametrize("clamp", [False, True])
def test_the_factored_operator_is_the_whole_one_and_has_its_transpose(clamp):
    made, rng = shaky(shaken=0.6), np.random.default_rng(0)
    layout = Warp(shifting(rng.uniform(-2, 2, (10, 2)))), (72, 72), Grid((0, 0), (2, 2), (144, 144)).padded(24)
    factored = Operator(*layout, Blur((made.psf,) * 10, made.kernels[:, None]), clamp)
    image = np.float32(photograph()[:192, :192, :2].transpose(2, 0, 1).copy())
    frames = rng.random((2, 10, 72, 72), np.float32)
    assert (
        np.std(factored.forward(image) - Operator(*layout, Blur.steady([*whole_blurs(made)]), clamp).forward(image))
        < 0.3
    )
    assert np.vdot(factored.forward(image), frames) == pytest.approx(np.vdot(image, factored.adjoint(frames)), rel=1e-4)


def test_regions_blend_their_kernels_and_have_their_transpose():
    rng, kernels = np.random.default_rng(0), shaky().kernels[:8]
    layout = Warp(shifting(rng.uniform(-2, 2, (2, 2)))), (90, 150), Grid((0, 0), (1, 1), (90, 150)).padded(16)
    psfs, paths = (np.ones((1, 1)),) * 2, kernels.reshape(2, 4, *kernels.shape[1:])
    regional = Operator(*layout, Blur(psfs, paths, regions=Grid((0, 0), (1 / 45, 1 / 75), (2, 2))))
    image, frames = rng.random((2, 122, 182), np.float32), rng.random((2, 2, 90, 150), np.float32)
    seen, uniform = (
        regional.forward(image),
        [Operator(*layout, Blur(psfs, paths[:, [m]])).forward(image) for m in range(4)],
    )
    np.testing.assert_allclose(seen[..., :30, :55], uniform[0][..., :30, :55], atol=1e-5)
    np.testing.assert_allclose(seen[..., 60:, :55], uniform[2][..., 60:, :55], atol=1e-5)
    np.testing.assert_allclose(regional.forward(np.ones_like(image)), 1, atol=1e-4)
    assert np.vdot(seen, frames) == pytest.approx(np.vdot(image, regional.adjoint(frames)), rel=1e-4)


def test_steps_with_the_mean_filter_reach_the_exact_minimum():
    made = shaky(2, 6, 64)
    scene = estimate_scene(Request.checked(open_frames(made.frames), 2))
    scene = replace(scene, blur=Blur((made.psf,) * 6, made.kernels[:, None]))
    data = Problem.prepare(scene, scene.request.grid.padded(scene.blur.margin)).data_term()
    image, factors = data.average(), np.full(1, 0.02, np.float32)
    predicted = minimise(data, Quadratic(factors), image, None, 240)
    slope = data.normal(image) - data.rhs
    apply_tikhonov(factors, image, slope)
    assert np.linalg.norm(slope) < 1e-3 * np.linalg.norm(data.rhs)
    np.testing.assert_allclose(predicted, data.operator.forward(image), atol=1e-4)


def test_slope_energies_agree_with_numpy():
    rng, found = np.random.default_rng(0), np.empty((4, 2, 2, 6), np.float32)
    images, usable = rng.random((2, 13, 37), np.float32), rng.random((2, 13, 37)) > 0.1
    slope_energies(images, usable.astype(np.float32), 6, found)
    (a, b, c, d), known = (
        np.array([each[:, i : i + 12, j : j + 36] for i, j in np.ndindex(2, 2)]) for each in (images, usable)
    )
    slopes = np.array([d - a, c - b, d - a + c - b, d - a - c + b]) * known.all(0)
    np.testing.assert_allclose(found, np.square(slopes).reshape(4, 2, 2, 6, 6, 6).sum((3, 5)), rtol=1e-5)


def test_the_kernel_solver_agrees_with_scipy():
    rng = np.random.default_rng(0)
    image = ndimage.gaussian_filter(rng.normal(size=(16, 16)), 0.7, mode="wrap")
    design = np.array([np.roll(image, tap, (0, 1)).ravel() for tap in np.ndindex(5, 5)]).T
    target = design @ rng.dirichlet(np.full(25, 0.2)) + rng.normal(0, 0.1, 256)
    lags = np.arange(-4, 5)
    couplings = np.array([[np.vdot(image, np.roll(image, (i, j), (0, 1))) for j in lags] for i in lags])
    found = least_kernels(couplings[None], (target @ design).reshape(1, 5, 5), np.full((1, 5, 5), 0.04))
    expected = optimize.nnls(np.vstack([design, np.full(25, 1e4)]), np.append(target, 1e4))[0]
    assert (expected == 0).any()
    np.testing.assert_allclose(found.ravel(), expected, atol=3e-3)
