from dataclasses import replace

import numpy as np
import pytest
from scipy import ndimage

import fastsr
from fastsr.demo import sample
from fastsr.estimate.optics.camera import camera_psf
from fastsr.explain.advice import advise, coverage, sample_phases

SCENE = sample()[24:, :216, 1].astype(np.float32)
SIDEWAYS = np.outer(np.arange(-8, 8), (0, 0.23))
WHOLE_PIXELS = np.indices((4, 4)).reshape(2, -1).T - (2, 0)


def shoot(scale, frames=16, **camera):
    return fastsr.simulate(SCENE, scale, frames, margin=12, **{"noise": 2} | camera)


def psnr_enlarged(image, truth):
    enlarged = ndimage.zoom(image, len(truth) / len(image), mode="reflect", grid_mode=True)
    return 10 * np.log10(255**2 / np.mean((enlarged - truth)[8:-8, 8:-8] ** 2))


@pytest.mark.parametrize(
    ("scale", "camera"),
    [(2, {"frames": 4}), (2, {"noise": 15}), (3, {"roll": 2}), (4, {"frames": 24}), (1, {"frames": 1, "optics": 1.5})],
)
def test_a_good_burst_gets_no_advice(scale, camera):
    assert fastsr.super_resolve(shoot(scale, **camera).frames, scale).advice is None


@pytest.mark.parametrize(
    ("camera", "cause", "scales"),
    [
        ({"shift": 0}, "motion", [1]),
        ({"motion": WHOLE_PIXELS}, "motion", [1]),
        ({"motion": SIDEWAYS}, "motion", [1.5]),
        ({"frames": 1}, "frames", [1]),
        ({"frames": 4}, "frames", [1.5, 2]),
        ({"optics": 1.6}, "optics", [1, 1.5, 2]),
    ],
)
def test_the_advised_scale_holds_nearly_all_that_the_larger_one_does(camera, cause, scales):
    burst = shoot(4, **camera)
    advice = fastsr.super_resolve(burst.frames, 4).advice
    assert advice.cause == cause
    assert advice.scale in scales
    # A linear method, told the blur, gets all its detail from the frames.
    asked, advised = (
        fastsr.super_resolve(burst.frames, s, method="gmrf", psf=camera_psf(camera.get("optics", 0.3), (s, s)))
        for s in (4, advice.scale)
    )
    assert advised.advice is None
    assert psnr_enlarged(advised.image, burst.truth) > psnr_enlarged(asked.image, burst.truth) - 0.75


def test_a_scene_that_changes_is_named_as_the_cause():
    frames = shoot(3).frames
    others = np.r_[:7, 9:16]
    for k in others:
        frames[k, 6:] = np.roll(frames[k, 6:], 3 * k + 7, 1)
    advice = fastsr.super_resolve(frames, 3, reference=8, motion=shoot(3).motion, psf=1.2, noise=2).advice
    assert (advice.cause, advice.scale <= 1.5) == ("change", True)


def test_error_at_edges_is_named_as_the_cause():
    scene = fastsr.super_resolve(shoot(4, 24).frames, 4).scene
    advice = advise(replace(scene, noise=replace(scene.noise, jitter=0.3)), 24)
    assert (advice.cause, advice.scale) == ("processing", 1.5)


def test_one_blurred_frame_does_not_condemn_the_sharp_ones():
    burst, points = shoot(4), np.zeros((16, 33, 33))
    points[:, 16, 16] = 1
    widths = np.where(np.arange(16) == burst.reference, 6, 1.6)
    psfs = [ndimage.gaussian_filter(point, width) for point, width in zip(points, widths, strict=True)]
    burst.frames[burst.reference] = shoot(4, optics=1.5).frames[burst.reference]
    assert fastsr.super_resolve(burst.frames, 4, psf=psfs, motion=burst.motion, noise=2).advice is None


def test_coverage_is_the_share_of_output_pixels_that_hold_a_sample():
    quarters = np.array([[0, 0], [0, 0.5], [0.5, 0], [0.5, 0.5]])[:, None]
    assert [coverage(quarters[:count], (2, 2)) for count in (1, 2, 4)] == [0.25, 0.5, 1]
    assert coverage(quarters, (4, 2)) == 0.5


@pytest.mark.parametrize("dense", [False, True])
def test_phases_are_the_fractions_of_the_motion(dense):
    shifts = np.array([[1.25, -0.1], [0, 0], [-2.3, 0.6]])
    frames = shoot(4, motion=shifts).frames
    motion = np.broadcast_to(shifts[:, None, None], (*frames.shape, 2)) if dense else shifts
    phases = sample_phases(fastsr.super_resolve(frames, motion=motion).scene)
    np.testing.assert_allclose(phases[:, 0], [[0.25, -0.1], [0, 0], [-0.3, -0.4]], atol=1e-5)
