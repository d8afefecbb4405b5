"""The range of the values, which one pixel or a lamp must not set."""

import numpy as np
import pytest

import fastsr
from tests.pictures import photograph, psnr

FAR = np.s_[48:, 48:]


def merged(lamp=0, spoiled=()):
    """The result of dim 16-bit frames, and its PSNR far from their corner."""
    scene = photograph(160) + 100
    scene[16:28, 16:28] += lamp
    burst = fastsr.simulate(scene, 2, 9, noise=2, margin=8)
    frames = burst.frames.clip(0, 65535).round().astype(np.uint16)
    frames[list(spoiled), 6, 6] = 65535
    result = fastsr.super_resolve(frames, motion="translation", psf=burst.psf)
    return result, psnr(result.image[FAR], burst.truth[FAR])


@pytest.mark.parametrize("spot", [{"spoiled": [4]}, {"spoiled": [1]}, {"lamp": 1e5}])
def test_a_saturated_spot_in_dim_frames_has_only_a_local_effect(spot):
    (clean, best), (result, got) = merged(), merged(**spot)
    assert (result.reference, result.dropped) == (4, {})
    assert result.noise == pytest.approx(clean.noise, rel=0.15)
    assert got > best - 1
