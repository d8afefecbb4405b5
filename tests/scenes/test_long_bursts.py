"""Bursts of more frames than a merge uses."""

import numpy as np
from scipy import ndimage

import fastsr
from tests.pictures import photograph


def test_a_long_clip_keeps_its_sharpest_frames():
    burst = fastsr.simulate(photograph(96), 2, 130, noise=2, margin=8)
    frames, soft = burst.frames.copy(), np.arange(2, 130, 5)
    frames[soft] = ndimage.gaussian_filter(frames[soft], (0, 1, 1))
    assert set(soft) <= set(fastsr.super_resolve(frames).dropped)


def test_register_places_the_frames_that_a_merge_does_without():
    burst = fastsr.simulate(photograph(96), 2, 230, noise=2, margin=8)
    frames = burst.frames.copy()
    frames[7] = 0
    errors = np.abs(fastsr.register(frames)[:, :2, 2] - burst.motion).max(1)
    assert np.flatnonzero(~(errors < 0.2)).tolist() == [7]
