"""A clipped value is a bound, in its own channel."""

import numpy as np
import pytest

import fastsr
from bench.scenes import text
from tests.pictures import gain, noisy, photograph, psnr


@pytest.mark.parametrize("full", [0, 3])
def test_a_channel_that_is_all_white_costs_the_others_nothing(full):
    burst = fastsr.simulate(np.uint8(photograph(144, colour=True)), 2, 12, noise=2, margin=8)
    frames = np.concatenate([burst.frames, burst.frames[..., :1]], -1)[..., : max(full + 1, 3)]
    frames[..., full] = 255
    plain, beside = (fastsr.super_resolve(each, psf=burst.psf).image for each in (burst.frames, frames))
    assert psnr(beside[..., 1], burst.truth[..., 1]) > psnr(plain[..., 1], burst.truth[..., 1]) - 1
    assert beside[..., full].min() > 250 and np.mean(beside[..., full] == 255) > 0.9


@pytest.mark.parametrize("bits", [8, 1])
def test_black_text_on_white_that_scrolls_by_whole_pixels_stays_as_it_is(bits):
    page = np.uint8(np.interp(text(), (90, 225), (0, 255)) if bits == 8 else 255 * (text() > 150))
    frames = np.array([page[3 * k : 3 * k + 64, :64] for k in range(9)])
    shrunk = fastsr.super_resolve(frames, reference=4).image.reshape(64, 2, 64, 2).mean((1, 3))
    assert psnr(shrunk, frames[4]) > (27 if bits == 8 else 20)


def test_the_edges_of_a_blown_page_are_resolved():
    burst = fastsr.simulate(np.interp(text()[:144, :144], (90, 225), (10, 280)), 2, 12, margin=8)
    result = fastsr.super_resolve(noisy(burst.frames, 2).clip(0, 255), psf=burst.psf)
    np.minimum(burst.truth, 255, out=burst.truth)
    np.minimum(burst.frames, 255, out=burst.frames)
    assert gain(result, burst) > 5
