from unittest import mock

import numpy as np
import pytest
from scipy import ndimage

import fastsr
from bench import scenes
from bench.quality import psnr
from fastsr.estimate import survey
from fastsr.estimate.optics import measure
from fastsr.estimate.optics.camera import blurred_in_linear_light, camera_psf, estimate_psf
from fastsr.model.blur import width
from fastsr.simulation import simulate

SCENES = {"leaves": scenes.canvas(scenes.leaves(100))[:192, :192], "text": scenes.text(100)[:192, :192]}


def as_surveyed(frames, scale):
    """The arguments that the survey gives `estimate_psf`, in stored values from 0 to 1."""
    request = survey.Request.checked(fastsr.io.open_frames(frames), scale)
    with mock.patch.object(measure, "estimate_psf", wraps=estimate_psf) as spy:
        exposure = survey.survey(request).exposure
    fused, scale, noise, density = spy.call_args.args
    return [(exposure.zero + exposure.unit * each) / 255 for each in fused], scale, noise * exposure.unit / 255, density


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


@pytest.mark.parametrize("scene", SCENES)
@pytest.mark.parametrize(("scale", "optics"), [(2, 0.12), (2, 0.35), (3, 0.3), (3, 0.6), (4, 0.4)])
def test_the_width_is_found(scene, scale, optics):
    burst = simulate(SCENES[scene], scale, 20, optics=optics, noise=2)
    assert -0.13 < optics_of(estimate_psf(*as_surveyed(burst.frames, scale)), scale) - optics < 0.09


@pytest.mark.parametrize("optics", [0.1, 0.6])
def test_a_blind_solve_beats_assuming_a_typical_camera(optics):
    burst = simulate(SCENES["leaves"], 2, optics=optics, noise=2)
    blind, typical = (fastsr.super_resolve(burst.frames, psf=psf).image for psf in (None, camera_psf(0.3, (2, 2))))
    assert psnr(blind, burst.truth) > psnr(typical, burst.truth) + 1


def test_a_soft_scene_does_not_ring():
    discs = ndimage.gaussian_filter(np.where(SCENES["leaves"] > 128, 190.0, 60.0), 3)
    image = fastsr.super_resolve(simulate(discs, noise=1).frames).image[8:-8, 8:-8]
    assert image.min() > 60 - 6 and image.max() < 190 + 6


def test_units_and_offset_do_not_matter():
    fused, scale, noise, density = as_surveyed(simulate(SCENES["leaves"], 3, optics=0.5, noise=2).frames, 3)
    psf = estimate_psf(fused, scale, noise, density)
    for gain, offset in [(1e-9, 0), (5, 300), (4095, -2000)]:
        moved = [gain * window + offset for window in fused]
        assert estimate_psf(moved, scale, gain * noise, density) == pytest.approx(psf, abs=1e-3)


@pytest.mark.parametrize("fused", [[], [np.ones((64, 64), np.float32)], [np.eye(6, dtype=np.float32)]])
def test_without_evidence_the_camera_is_typical(fused):
    assert estimate_psf(fused, (2, 2), 0.01, 4) == pytest.approx(camera_psf(0.3, (2, 2)))
    assert not blurred_in_linear_light(fused, (2, 2), 0.01, 4)


@pytest.mark.parametrize("shape", [(18, 18), (19, 90), (70, 23)])
def test_small_clean_windows_give_a_sound_psf(shape):
    psf = estimate_psf([SCENES["leaves"][: shape[0], : shape[1]].astype(np.float32)], (2, 1.5), 0, 0.3)
    assert psf.sum() == pytest.approx(1)


@pytest.mark.parametrize("scene", SCENES)
@pytest.mark.parametrize("srgb", [False, True])
def test_the_transfer_curve_is_told_from_the_edges(scene, srgb):
    burst = simulate(SCENES[scene], noise=2, srgb=srgb)
    assert blurred_in_linear_light(*as_surveyed(burst.frames, 2)) == srgb
