"""A plan gives what the call that is told the same gives, without assembling anything again."""

import pickle

import numpy as np
import pytest

import fastsr
from fastsr.model.sampler import Sampler
from fastsr.pipeline.tiles import tiling, workers
from tests.bursts import burst, psnr


def known(simulation):
    return {"motion": simulation.motion, "psf": simulation.psf, "noise": 2}


@pytest.mark.parametrize(
    ("camera", "keywords"),
    [
        ({}, {}),
        ({"colour": True, "roll": 1}, {"dtype": "float32", "strength": 2}),
        ({"colour": True, "cfa": "RGGB"}, {"cfa": "RGGB"}),
        ({"turbulence": 0.5}, {"mask": np.arange(32 * 32).reshape(32, 32) % 7 > 0}),
        ({}, {"method": "fuse", "roi": (3, 4, 20, 25)}),
        ({}, {"method": "em"}),
        ({}, {"transfer": "srgb"}),
    ],
)
def test_a_plan_agrees_with_the_call(camera, keywords):
    simulation = burst(side=64, **camera)
    keywords = {"transfer": "linear", **known(simulation), **keywords}
    image, told = (
        fastsr.Plan((32, 32), **keywords)(simulation.frames),
        fastsr.super_resolve(simulation.frames, **keywords),
    )
    assert (type(image), image.shape, image.dtype) == (np.ndarray, told.image.shape, told.image.dtype)
    assert psnr(image, told.image) > 42


def test_tiles_assemble_once_and_bursts_leave_no_trace(monkeypatch):
    monkeypatch.setattr(tiling, "SIDE", 64)
    simulation = burst()
    plan = fastsr.Plan((64, 64), **known(simulation))
    first = plan(simulation.frames)
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(plan))(simulation.frames), first)
    monkeypatch.delattr(Sampler, "normal_equations")
    images = plan.map(iter([255 - simulation.frames, simulation.frames]))
    assert np.abs(images[1] - first.astype(int)).max() <= 1
    assert min(psnr(255 - images[0], simulation.truth), psnr(first, simulation.truth)) > 33


def test_missing_pixels_and_frames_are_left_out():
    simulation = burst(side=64)
    frames, motion = simulation.frames.astype(np.float32), simulation.motion.copy()
    frames[0], motion[0], frames[1, 5:20, 5:20] = 0, np.nan, np.nan
    assert psnr(fastsr.Plan((32, 32), **known(simulation) | {"motion": motion})(frames), simulation.truth) > 32


def test_refusals():
    simulation = burst(side=64)
    for name, value in {"motion": "auto", "psf": None, "noise": None, "transfer": "auto"}.items():
        with pytest.raises(fastsr.InputError, match=f"^{name}"):
            fastsr.Plan((32, 32), **known(simulation) | {name: value})
    with pytest.raises(fastsr.InputError, match=r"burst 1: .* \(7, 32, 32\), but this plan takes \(8, 32, 32\)"):
        fastsr.Plan((32, 32), **known(simulation)).map([simulation.frames, simulation.frames[1:]])


def test_frames_that_fit_what_was_given_are_solved_at_once(monkeypatch):
    simulation = burst(side=64)
    monkeypatch.delattr(workers, "estimate_scene")
    result = fastsr.super_resolve(simulation.frames, **known(simulation))
    np.testing.assert_array_equal(result.image, fastsr.Plan((32, 32), **known(simulation))(simulation.frames))
    assert pickle.loads(pickle.dumps(result)).transfer == "linear"


@pytest.mark.parametrize("colour", [False, True])
def test_their_transfer_curve_is_still_found(monkeypatch, colour):
    simulation = burst(colour=colour, srgb=True, optics=0.45)
    monkeypatch.delattr(workers, "estimate_scene")
    found, linear = (
        fastsr.super_resolve(simulation.frames, **known(simulation), transfer=t) for t in ("auto", "linear")
    )
    assert found.transfer == "srgb"
    assert psnr(found.image, simulation.truth) > psnr(linear.image, simulation.truth) + 1


@pytest.mark.parametrize("spoiled", [np.s_[1], np.s_[1, 9:12, 9:12], np.s_[4, 9:12, 9:12]])
def test_frames_that_do_not_fit_it_are_estimated_after_all(spoiled):
    simulation = burst(side=64)
    frames = simulation.frames.astype(np.float32)
    frames[spoiled] *= 0.5
    trusting = fastsr.Plan((32, 32), **known(simulation))(frames)
    result = fastsr.super_resolve(frames, **known(simulation))
    assert psnr(result.image, simulation.truth) > psnr(trusting, simulation.truth) + 0.3
