import numpy as np
import pytest
from scipy import ndimage
from skimage.restoration import denoise_tv_chambolle

import fastsr
from fastsr.pipeline.tiles import tiling
from tests.bursts import burst, psnr


def total_variation(image, sigma):
    return denoise_tv_chambolle(image, weight=sigma, channel_axis=-1 if image.ndim == 3 else None)


def solved(simulation, denoiser, gain=1, pedestal=0, **keywords):
    frames, known = (
        gain * simulation.frames.astype(float) + pedestal,
        {"motion": simulation.motion, "psf": simulation.psf},
    )
    method = fastsr.PlugAndPlay(denoiser)
    return (fastsr.super_resolve(frames, method=method, noise=2 * gain, **known, **keywords).image - pedestal) / gain


def test_the_denoiser_is_the_prior():
    simulation = burst(side=64)
    denoisers = total_variation, lambda image, _: image, lambda image, _: ndimage.gaussian_filter(image, 2)
    good, none, blurring = (psnr(solved(simulation, each), simulation.truth) for each in denoisers)
    assert good > max(33, none + 1, blurring + 2)


def test_it_sees_the_inputs_units_and_channels():
    simulation, seen = burst(side=64, colour=True), []
    solved(simulation, lambda image, sigma: seen.append((np.median(image, (0, 1)), sigma)) or image, 100, -9000)
    assert seen[0][0] == pytest.approx(100 * np.median(simulation.truth, (0, 1)) - 9000, abs=500)
    assert seen[0][1] == pytest.approx(200, rel=0.3)


def test_tiles_meet_in_colour(monkeypatch):
    simulation = burst(side=64, colour=True)
    whole = solved(simulation, total_variation)
    monkeypatch.setattr(tiling, "SIDE", 32)
    assert psnr(solved(simulation, total_variation), whole) > 48 > psnr(whole, simulation.truth) > 32


@pytest.mark.parametrize("denoiser", ["tv", lambda *_: None, lambda x, _: x[1:], lambda x, _: x * np.nan])
def test_a_faulty_denoiser_is_named(denoiser):
    with pytest.raises(fastsr.InputError, match="denoiser"):
        solved(burst(side=64), denoiser)
