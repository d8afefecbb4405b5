"""The published methods as users call them."""

import pickle
from dataclasses import FrozenInstanceError, replace
from functools import cache
from importlib.resources import files

import numpy as np
import pytest
from PIL import Image

import fastsr
from bench import lorentzian_paper
from fastsr.estimate.shake.kernel_fit import centres_of_mass
from fastsr.methods.registry import METHODS
from fastsr.model.burst import mosaic_sites
from fastsr.model.shake import resized
from fastsr.pipeline.tiles import tiling
from tests.pictures import noisy, points, random_shifts

DEBLURRING = ("em", "mdl", "lbmap", "hmrf", "gmrf", "btv")
PUBLISHED = (*DEBLURRING, "fuse")


@cache
def photograph(mode="L", side=120):
    picture = Image.open(files("fastsr") / "samples/astronaut.png").convert(mode)
    return np.asarray(picture, np.float32)[20:, 40:][:side, :side]


@cache
def shot(scale=2, frames=12, mode="L", noise=2, **camera):
    return fastsr.simulate(photograph(mode), scale, frames, margin=12, noise=noise, **camera)


def restored(burst, method, scale=2, frames=None, **keywords):
    frames = burst.frames if frames is None else frames
    return fastsr.super_resolve(frames, scale, method=method, **{"psf": burst.psf} | keywords)


def psnr(image, truth):
    return 10 * np.log10(255**2 / np.mean((image - truth)[4:-4, 4:-4] ** 2))


def bicubic(burst):
    planes = np.atleast_3d(burst.frames[burst.reference]).T
    enlarged = [Image.fromarray(plane).resize(burst.truth.shape[:2], Image.BICUBIC) for plane in planes]
    return np.array(enlarged).T.reshape(burst.truth.shape)


def gain(image, burst):
    return psnr(image, burst.truth) - psnr(bicubic(burst), burst.truth)


@pytest.mark.parametrize("method", DEBLURRING)
@pytest.mark.parametrize(("scale", "mode"), [(2, "L"), (1, "L"), ((1.5, 2.5), "L"), (3, "RGB")])
def test_defaults_beat_bicubic(method, scale, mode):
    burst = shot(scale, mode=mode, roll=1, optics=0.4)
    assert gain(restored(burst, method, scale).image, burst) > 3.5


@pytest.mark.parametrize("method", PUBLISHED)
def test_mosaics_come_out_in_colour(method):
    burst = shot(mode="RGB", frames=16, cfa="GRBG")
    image = restored(burst, method, cfa="GRBG").image
    assert psnr(image, burst.truth) > (21 if method == "fuse" else 28)
    np.testing.assert_allclose(image.mean((0, 1)), burst.truth.mean((0, 1)), atol=1)


@pytest.mark.parametrize("method", PUBLISHED)
def test_masked_samples_do_not_count_even_in_the_reference(method):
    burst = shot()
    mask = np.ones(burst.frames.shape, bool)
    mask[3:8, 10:22, 14:30] = False
    image = restored(burst, method, frames=np.where(mask, burst.frames, 255), mask=mask).image
    assert psnr(image, burst.truth) > psnr(restored(burst, method).image, burst.truth) - 0.7


@pytest.mark.parametrize("method", PUBLISHED)
@pytest.mark.parametrize(("unit", "zero"), [(1e-9, 0), (300, 1e6)])
def test_units_do_not_matter(method, unit, zero):
    burst = shot()
    image = restored(burst, method, frames=burst.frames.astype(float) * unit + zero).image
    assert psnr((image - zero) / unit, restored(burst, method).image) > 60


@pytest.mark.parametrize("method", PUBLISHED)
def test_grey_stored_as_colour_is_the_same_picture(method):
    burst = shot()
    known = {"noise": 2, "motion": burst.motion}
    image = restored(burst, method, frames=burst.frames[..., None].repeat(3, 3), **known).image
    assert psnr(image, restored(burst, method, **known).image[..., None]) > 48


@pytest.mark.parametrize("method", PUBLISHED)
def test_tiles_agree_with_the_whole(method, monkeypatch):
    burst = shot()
    whole = restored(burst, method).image
    monkeypatch.setattr(tiling, "SIDE", 48)
    tiled = restored(burst, method).image
    assert not np.array_equal(tiled, whole)
    assert psnr(tiled, whole) > 48


@pytest.mark.parametrize("method", PUBLISHED)
@pytest.mark.parametrize("shape", [(1, 2, 2), (3, 2, 17), (4, 9, 9, 2)])
@pytest.mark.parametrize("contrast", [0, 1])
def test_tiny_and_flat_bursts_stay_near_their_levels(method, shape, contrast):
    frames = 7 + contrast * np.random.default_rng(0).random(shape)
    np.testing.assert_allclose(
        fastsr.super_resolve(frames, method=method).image, 7.5 if contrast else 7, atol=3 * contrast + 1e-4
    )


@pytest.mark.parametrize("method", [*DEBLURRING, "auto"])
def test_no_strength_is_maximum_likelihood(method):
    burst = shot(noise=6)
    model = fastsr.ImagingModel(burst.frames.shape[1:], motion=burst.motion, psf=burst.psf)

    def misfit(strength):
        image = restored(burst, method, strength=strength, motion=burst.motion).image
        return np.std((model.forward(image) - burst.frames)[:, 4:-4, 4:-4])

    likeliest = 6 * np.sqrt(1 - 2**2 / len(burst.frames))  # the fit takes up one sample's noise per unknown
    assert 0.97 * likeliest < misfit(0) < min(1.12 * likeliest, misfit(1))
    assert misfit(1) < misfit(8)


@pytest.mark.parametrize("method", PUBLISHED)
def test_the_method_that_ran_can_be_passed_back(method):
    first = restored(shot(), method)
    assert type(first.method) is METHODS[method]
    assert first.method != METHODS[method]()
    np.testing.assert_array_equal(restored(shot(), pickle.loads(pickle.dumps(first.method))).image, first.image)


@pytest.mark.parametrize("kind", [fastsr.EM, fastsr.MDL])
def test_the_papers_presets_work_at_any_white_level(kind):
    burst = shot()
    image = restored(burst, kind.paper()).image
    assert gain(image, burst) > 2
    assert psnr(255 * restored(burst, kind.paper(white=1), frames=burst.frames / 255).image, image) > 45


@pytest.mark.parametrize("hard", [False, True])
def test_em_weighs_out_an_intruder(hard):
    burst = shot()
    frames = burst.frames.copy()
    frames[:3, 20:28, 20:28] += 60
    result = restored(burst, fastsr.EM(hard=hard), frames=frames)
    assert result.weights[:3, 20:28, 20:28].mean() < 0.05
    assert result.weights[3:, 6:-6, 6:-6].mean() > 0.95
    assert np.isin(result.weights, (0, 1)).all() == hard
    assert gain(result.image, burst) > gain(restored(burst, "em").image, burst) - 0.5


def likeness(kernels, truth):
    """The mean correlation of two sets of kernels."""
    first, second = (resized(each, 20).reshape(len(each), -1) for each in (kernels, truth))
    return np.mean((first * second).sum(1) / np.linalg.norm(first, axis=1) / np.linalg.norm(second, axis=1))


def test_em_finds_the_kernels_when_no_frame_is_sharp():
    burst = fastsr.simulate(photograph(side=200), 2, 15, margin=16, noise=2, shake=5)
    result = restored(burst, "em")
    assert gain(result.image, burst) > 5
    assert likeness(result.kernels, burst.kernels) > 0.8
    assert result.kernels.min() >= 0
    np.testing.assert_allclose(result.kernels.sum((1, 2)), 1, atol=1e-4)
    np.testing.assert_allclose(centres_of_mass(result.kernels), 0, atol=0.05)


def test_ems_own_rounds_find_a_kernel_and_a_shift_that_estimation_missed():
    burst = shot(shake=4, shaken=0.25)
    scene = restored(burst, fastsr.EM(refinements=0), psf=[burst.psf] * len(burst.frames), motion="translation").scene
    maps = scene.motion.maps.copy()
    maps[1, :2, 2] += 0.25
    scene = replace(scene, motion=replace(scene.motion, maps=maps), request=replace(scene.request, psf_is_whole=False))
    refined = fastsr.EM(refinements=4).prepare(scene)[1]
    shaken = burst.kernels.max((1, 2)) < 1
    assert likeness(refined.blur.kernels[shaken], burst.kernels[shaken]) > 0.85  # points score 0.27
    assert (refined.blur.kernels[~shaken].max((1, 2)) == 1).all()
    np.testing.assert_allclose(refined.motion.maps[:, :2, 2], burst.motion, atol=0.04)


def test_em_leaves_given_blurs_and_motion_alone():
    burst = shot(shake=4, shaken=0.25)
    result = restored(burst, "em", psf=[burst.psf] * len(burst.frames), motion=burst.motion)
    assert result.kernels.shape[1:] == (1, 1)
    np.testing.assert_allclose(result.motion[:, :2, 2], burst.motion, atol=1e-9)


def star_field(fluxes, scale):
    """Undersampled stars on a dark sky, and the keywords that describe their frames."""
    sky = np.zeros((round(32 * scale),) * 2)
    places = np.rint(np.array([[8, 8, 24, 24], [8, 24, 8, 24]]) * scale).astype(int)
    sky[tuple(places)] = np.multiply(fluxes, scale**2)
    burst = fastsr.simulate(sky, scale, 6, optics=0.5, shift=1, noise=0.01)
    return burst.frames, {"scale": scale, "motion": burst.motion}


def quarter_sums(images):
    half = images.shape[-1] // 2
    return images.reshape(-1, 2, half, 2, half).sum((2, 4)).mean(0).ravel()


@pytest.mark.parametrize("scale", [1, 2, 3, 2.5])
def test_fuse_keeps_each_stars_flux(scale):
    frames, known = star_field([20, 100, 1000, 10000], scale)
    image = fastsr.super_resolve(frames, method="fuse", **known).image
    np.testing.assert_allclose(quarter_sums(image) / scale**2, quarter_sums(frames), rtol=2e-3)


def test_fuse_is_linear():
    (first, known), (second, _) = star_field([1, 5, 2, 0], 2), star_field([7, 0, 1, 3], 2)
    a, b, both = (
        fastsr.super_resolve(frames, method="fuse", **known).image for frames in (first, second, first + 3 * second)
    )
    np.testing.assert_allclose(both, a + 3 * b, atol=1e-4)


def test_fuse_can_match_the_references_exposure():
    burst = shot(frames=4, flicker=0.3)
    assert restored(burst, "fuse").image.mean() / burst.truth.mean() == pytest.approx(burst.gains.mean(), abs=0.01)
    matched = restored(burst, fastsr.Fuse(match_exposure=True)).image
    assert matched.mean() / burst.truth.mean() == pytest.approx(1, abs=0.01) != burst.gains.mean()


def test_a_smaller_drop_is_sharper():
    burst = shot(frames=30)
    assert gain(restored(burst, fastsr.Fuse(drop=0.3)).image, burst) > gain(restored(burst, "fuse").image, burst) + 0.3


def test_the_lorentzian_papers_cases_are_shot_in_fastsrs_coordinates():
    for case in lorentzian_paper.CASES:
        truth, frames, known = lorentzian_paper.shoot(photograph().astype(float), case, variance=0)
        error = fastsr.ImagingModel(frames.shape[1:], **known).forward(truth) - frames
        assert error[:, 2:-2, 2:-2].std() < 0.5


@pytest.mark.parametrize(
    ("kind", "name", "value"),
    [
        (fastsr.EM, "data_weight", 0),
        (fastsr.EM, "gamma", None),
        (fastsr.EM, "hard", "yes"),
        (fastsr.EM, "rounds", 0),
        (fastsr.MDL, "decay", 1),
        (fastsr.MDL, "momentum", 1),
        (fastsr.MDL, "tau", np.nan),
        (fastsr.LBMAP, "direction", "up"),
        (fastsr.HMRF, "threshold", "1"),
        (fastsr.GMRF, "weight", -1),
        (fastsr.GMRF, "steps", 2.5),
        (fastsr.BTV, "radius", 3),
        (fastsr.BTV, "alpha", np.ones(2)),
        (fastsr.Fuse, "drop", np.inf),
    ],
)
def test_a_bad_parameter_is_named(kind, name, value):
    with pytest.raises(fastsr.InputError, match=f"{kind.__name__}: {name}=.*; give "):
        kind(**{name: value})


def test_parameters_are_frozen():
    with pytest.raises(FrozenInstanceError):
        fastsr.MDL().tau = 1


@pytest.mark.parametrize("method", ["lanczos", fastsr.EM, None])
def test_an_unknown_method_lists_the_choices(method):
    with pytest.raises(fastsr.InputError, match="auto, em, mdl"):
        restored(shot(), method)


@pytest.mark.parametrize("cfa", [None, "RGGB"])
def test_fuse_leaves_no_bands_under_a_changing_sky(cfa):
    shifts, skies = random_shifts(8, 5), np.outer(np.linspace(100, 300, 8), [1.5, 1, 0.4])
    stars = points((48, 48), [(20, 20), (27, 30)], [3000, 500], shifts, 0.7)
    frames = noisy(stars[..., None] + skies[:, None, None], 1)
    if cfa:
        frames = np.einsum("nhwc,chw->nhw", frames, mosaic_sites(cfa, (48, 48)))
    image = fastsr.super_resolve(frames, method="fuse", motion=shifts, cfa=cfa).image
    for band in image[:3], image[-3:], image[:, :3], image[:, -3:], image[20:26]:
        assert band.mean((0, 1)) == pytest.approx(skies.mean(0), abs=0.5)
