from unittest import mock

import numpy as np
import pytest
from scipy import ndimage

import fastsr
from bench import scenes
from bench.quality import psnr
from fastsr.estimate.optics import blur
from fastsr.estimate.optics.blur import estimate_lens
from fastsr.estimate.optics.camera import camera_psf, lens_psf
from fastsr.estimate.optics.features import Fusion, find_edges
from fastsr.estimate.optics.lens import KINDS, OUTPUTS, Lens, lens_of_kind
from fastsr.estimate.optics.oversampling import bin_frames
from fastsr.estimate.optics.zeros import find_smear
from fastsr.model.convolution import covariance, width
from fastsr.model.shake import convolved
from fastsr.model.srgb import to_linear, to_srgb
from fastsr.scene import checks
from fastsr.simulation import simulate

SCENES = {"leaves": scenes.canvas(scenes.leaves(100))[:192, :192], "text": scenes.text(100)[:192, :192]}


def as_estimated(frames, scale):
    """The fusion that estimation gives `find_edges`."""
    with mock.patch.object(blur, "find_edges", wraps=find_edges) as spy:
        fastsr.super_resolve(frames, scale)
    return spy.call_args.args[0]


def clean_fusion(window, scale, density):
    return Fusion([window], scale, density, noise=0, misfit=0, weight=0.001, coherence=0.3, has_flow=False)


def shot(scene, **case):
    return scenes.shoot(scenes.SCENES[scene](100), scenes.Case(scene, frames=12, **case))


def gain_over_round(burst, result):
    """Over the best of several round Gaussian lenses."""
    lenses = (camera_psf(optics, (2, 2)) for optics in (0.2, 0.3, 0.4, 0.5, 0.65))
    best = max(psnr(fastsr.super_resolve(burst.frames, psf=psf).image, burst.truth) for psf in lenses)
    return psnr(result.image, burst.truth) - best


def optics_of(psf, scale):
    return np.sqrt(max(width(psf) ** 2 - (scale**2 - 1) / 12, 0)) / scale


@pytest.mark.parametrize("scale", [1, 2, 3, 4])
def test_perfect_optics_leave_the_pixels_box(scale):
    assert camera_psf(0, (scale, scale)) == pytest.approx(np.pad(np.full((scale, scale), scale**-2.0), 1), abs=1e-6)


@pytest.mark.parametrize("scale", [1, 1.2, 1.5, 1.9, 2, 2.5, 3, 7.3, 8])
@pytest.mark.parametrize("optics", [0.1, 0.3, 0.7])
def test_the_camera_has_the_response_of_its_lens_and_pixel(optics, scale):
    psf = camera_psf(optics, (scale, 3))
    frequency = 0.2 / scale
    gain = psf.sum(1) @ np.cos(2 * np.pi * frequency * (np.arange(len(psf)) - (len(psf) - 1) / 2))
    assert gain == pytest.approx(np.exp(-2 * (np.pi * optics * 0.2) ** 2) * np.sinc(0.2) / np.sinc(frequency), abs=0.03)
    assert psf.sum() == pytest.approx(1) and psf == pytest.approx(psf[::-1, ::-1])


@pytest.mark.parametrize("scale", [(2, 2), (3, 1.5)])
@pytest.mark.parametrize(
    "lens", [Lens(0.3, 0.9), Lens(0.8, 0.6, -0.4), Lens(0.3, 0.4, 0, 0.3, 2), Lens(0.2, 0.2, 0, -0.4, 1)]
)
def test_a_lens_has_the_response_that_the_fit_assumes(lens, scale):
    psf, (down, across) = lens_psf(lens, scale), (0.1, 0.15)
    rows, cols = (np.indices(psf.shape).T - (np.array(psf.shape) - 1) / 2).T / np.reshape(scale, (2, 1, 1))
    expected = np.exp(-2 * np.pi**2 * (lens.down * down**2 + lens.across * across**2 + 2 * lens.slant * down * across))
    for frequency, ratio in zip((down, across), scale, strict=True):
        expected *= 1 - lens.halo + lens.halo * np.exp(-2 * np.pi**2 * lens.spread * frequency**2)
        expected *= np.sinc(frequency) / np.sinc(frequency / ratio)
    assert np.vdot(psf, np.cos(2 * np.pi * (down * rows + across * cols))) == pytest.approx(expected, abs=0.015)


@pytest.mark.parametrize("kind", range(len(KINDS)))
@pytest.mark.parametrize("output", [-50, 50])
@pytest.mark.parametrize("scale", [1, 8])
def test_any_output_gives_a_psf_that_can_be_passed_back(kind, output, scale):
    lens = Lens(*map(float, lens_of_kind(kind, np.full(OUTPUTS, output), np.array([output, 0.1 * output]))))
    psf = lens_psf(lens, (scale, scale))
    assert checks.psfs(psf, 1)[0] == pytest.approx(psf[::-1, ::-1], abs=1e-5)


@pytest.mark.parametrize("scene", SCENES)
@pytest.mark.parametrize(("scale", "optics"), [(2, 0.12), (2, 0.35), (3, 0.3), (3, 0.6), (4, 0.4)])
def test_the_width_is_found(scene, scale, optics):
    burst = simulate(SCENES[scene], scale, 20, optics=optics, noise=2)
    assert -0.13 < optics_of(fastsr.super_resolve(burst.frames, scale).psf, scale) - optics < 0.09


@pytest.mark.parametrize("scale", [1, 2, 3])
def test_a_wide_blur_is_found_whatever_the_scale(scale):
    frames = shot("leaves", camera={"optics": 1.3}).frames
    assert optics_of(fastsr.super_resolve(frames, scale).psf, scale) == pytest.approx(1.3, rel=0.2)


def test_seeing_is_undone_with_its_halo():
    burst = shot("leaves", flaw="seeing")
    assert estimate_lens(find_edges(as_estimated(burst.frames, 2))).halo > 0.08
    assert gain_over_round(burst, fastsr.super_resolve(burst.frames)) > 1


FAINT_HALO = pytest.mark.xfail(strict=True, reason="the shipped blur network sees too little of a faint halo")


@pytest.mark.parametrize("flaw", [pytest.param("haze", marks=FAINT_HALO), "sharpened", "analogue", "astigmatic"])
def test_a_shaped_blur_beats_any_round_one(flaw):
    burst = shot("leaves", flaw=flaw)
    assert gain_over_round(burst, fastsr.super_resolve(burst.frames)) > (0.2 if flaw == "haze" else 1)


@pytest.mark.parametrize("flaw", ["analogue", "astigmatic"])
@pytest.mark.parametrize("turns", [0, 1])
def test_the_direction_of_a_long_blur_is_found(flaw, turns):
    burst = shot("leaves", flaw=flaw)
    psfs = fastsr.super_resolve(np.rot90(burst.frames, turns, (1, 2))).psf, np.rot90(burst.psf, turns)
    found, true = (np.linalg.eigh(covariance(psf)) for psf in psfs)
    assert abs(found.eigenvectors[:, 1] @ true.eigenvectors[:, 1]) > np.cos(np.radians(15))
    assert found.eigenvalues[1] > 1.5 * found.eigenvalues[0]


@pytest.mark.parametrize("scene", ["leaves", "text"])
def test_a_round_blur_stays_round(scene):
    lens = estimate_lens(find_edges(as_estimated(shot(scene).frames, 2)))
    assert lens == Lens(lens.down, lens.down)


@pytest.mark.parametrize("optics", [0.1, 0.6])
def test_a_blind_solve_beats_assuming_a_typical_camera(optics):
    burst = simulate(SCENES["leaves"], 2, optics=optics, noise=2)
    blind, typical = (fastsr.super_resolve(burst.frames, psf=psf).image for psf in (None, camera_psf(0.3, (2, 2))))
    assert psnr(blind, burst.truth) > psnr(typical, burst.truth) + 1


def test_a_soft_scene_does_not_ring():
    discs = ndimage.gaussian_filter(np.where(SCENES["leaves"] > 128, 190.0, 60.0), 3)
    image = fastsr.super_resolve(simulate(discs, noise=1).frames).image[8:-8, 8:-8]
    assert image.min() > 60 - 6 and image.max() < 190 + 6  # 5% of the step


def test_units_and_offset_do_not_matter():
    fusion = as_estimated(simulate(SCENES["leaves"], 3, optics=0.5, noise=2).frames, 3)
    lens = estimate_lens(find_edges(fusion))
    for gain, offset in [(1e-9, 0), (5, 300), (4095, -2000)]:
        windows = [gain * window + offset for window in fusion.windows]
        moved = fusion._replace(windows=windows, noise=gain * fusion.noise, misfit=gain * fusion.misfit)
        assert estimate_lens(find_edges(moved)) == pytest.approx(lens, abs=1e-3)


def test_blank_windows_give_no_edges():
    fusion = as_estimated(simulate(SCENES["leaves"], noise=2).frames, 2)
    sky = np.random.default_rng(0).normal(0, fusion.noise / 4, (3, *fusion.windows[0].shape))
    edges = find_edges(fusion._replace(windows=[*sky, *fusion.windows]))
    assert (edges.owners == len(sky)).all() and np.array_equal(edges.frames, find_edges(fusion).frames)


@pytest.mark.parametrize("window", [np.ones((64, 64)), np.eye(6), np.indices((64, 64)).sum(0)])
def test_without_evidence_the_camera_is_typical(window):
    lens = estimate_lens(find_edges(clean_fusion(window, (2, 2), 4)))
    assert optics_of(lens_psf(lens, (2, 2)), 2) == pytest.approx(0.3, abs=0.02)


@pytest.mark.parametrize("shape", [(18, 18), (28, 21), (48, 36), (49, 90), (70, 37)])
def test_small_clean_windows_give_a_sound_psf(shape):
    edges = find_edges(clean_fusion(SCENES["leaves"][: shape[0], : shape[1]], (2, 1.5), 0.3))
    assert optics_of(lens_psf(estimate_lens(edges), (2, 2)), 2) < 0.5


@pytest.mark.parametrize(
    ("scene", "scale", "optics", "noise"),
    [("text", 2, 0.2, 1), ("leaves", 2, 0.3, 2), ("leaves", 3, 0.5, 6), ("leaves", 2, 0.9, 2)],
)
@pytest.mark.parametrize("srgb", [False, True])
def test_the_transfer_curve_is_told_from_the_edges(scene, scale, optics, noise, srgb):
    burst = simulate(SCENES[scene], scale, 8, optics=optics, noise=noise, srgb=srgb)
    assert bool(fastsr.super_resolve(burst.frames, scale).scene.transfer) == srgb


def test_sharpening_after_the_curve_is_undone_with_it():
    burst = simulate(SCENES["leaves"], optics=0.45, noise=1, srgb=True)
    frames = 2.0 * burst.frames - ndimage.gaussian_filter(1.0 * burst.frames, 1, axes=(1, 2))
    straight, curved = (fastsr.super_resolve(frames, transfer=how) for how in ("linear", "srgb"))
    assert curved.psf.min() < 0
    assert psnr(curved.image, burst.truth) > psnr(straight.image, burst.truth) + 0.5


@pytest.mark.parametrize("flaw", ["defocus", "drift"])
@pytest.mark.parametrize("srgb", [False, True])
def test_a_disc_or_a_streak_is_found_by_its_zeros(flaw, srgb):
    kernel, scene = scenes.FLAWS[flaw] / scenes.FLAWS[flaw].sum(), scenes.canvas(scenes.leaves(100)) / 255
    before, after = (to_linear, to_srgb) if srgb else (np.asarray, np.asarray)
    burst = simulate(after(ndimage.convolve(before(scene), kernel)), 2, 12, noise=2 / 255, srgb=srgb, margin=24)
    blind = fastsr.super_resolve(burst.frames)
    told = fastsr.super_resolve(burst.frames, psf=convolved(burst.psf, kernel), transfer="srgb" if srgb else "linear")
    assert bool(blind.scene.transfer) == srgb
    assert (
        psnr(255 * blind.image, 255 * scene[24:-24, 24:-24]) > psnr(255 * told.image, 255 * scene[24:-24, 24:-24]) - 0.7
    )
    assert np.allclose(fastsr.super_resolve(burst.frames, psf=blind.psf).image, blind.image, atol=1e-3)


@pytest.mark.parametrize("scene", SCENES)
@pytest.mark.parametrize("flaw", ["seeing", "haze", "astigmatic"])
def test_a_blur_without_zeros_is_no_disc_or_streak(scene, flaw):
    assert find_smear(find_edges(as_estimated(shot(scene, flaw=flaw).frames, 2)), None, 1) is None


def test_a_few_clipped_stars_are_no_defocus():
    sky = np.zeros((384, 384))
    sky[tuple(np.random.default_rng(0).integers(30, 354, (2, 5)))] = 1e5
    frames = simulate(ndimage.gaussian_filter(sky, 1.3), 2, 8).frames.clip(0, 200)
    frames = frames + np.random.default_rng(0).normal(20, 1, frames.shape)
    edges = find_edges(as_estimated(frames, 2))
    assert find_smear(edges, None, 1) is None


def oversampled(sharp):
    """Large discs under a sigma of 4 pixels, and faint `sharp` ones in front. The noise has lost its finest grain."""
    truth = scenes.canvas(scenes.leaves(100))[:96, :96].repeat(3, 0).repeat(3, 1) * 1.0
    scene = ndimage.gaussian_filter(truth, 4) + sharp * scenes.canvas(scenes.leaves(101))
    burst = simulate(scene, 1, 8, optics=0.3, margin=24)
    noise = ndimage.gaussian_filter(np.random.default_rng(0).normal(0, 4, burst.frames.shape), 1, axes=(1, 2))
    return burst.frames + noise, burst, truth[24:-24, 24:-24]


def test_a_blur_of_several_pixels_is_found_on_binned_frames():
    frames, burst, truth = oversampled(0)
    result = fastsr.super_resolve(frames, 1.5)
    assert 2.8 < width(result.psf) / 1.5 < 4.4 and "oversampled" in str(result.advice)
    assert psnr(ndimage.zoom(result.image, 1 / 1.5, order=1), truth) > psnr(burst.truth, truth) + 1


def test_faint_sharp_edges_show_that_the_softness_is_the_scenes():
    scene = fastsr.super_resolve(oversampled(0.06)[0], 1).scene
    assert bin_frames(scene, scene.request.grid) is None
