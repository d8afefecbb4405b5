"""Bursts of more frames than a merge uses."""

import numpy as np
from scipy import ndimage

import fastsr
from tests.memory import usage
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


def test_memory_follows_the_frames_that_are_used():
    frames = fastsr.simulate(photograph(96), 2, 600, noise=2, margin=8).frames
    short, long = (usage(lambda n=n: fastsr.super_resolve(frames[:n], method="fuse")).peak for n in (150, 600))
    assert long < 1.2 * short


def test_thousands_of_frames_with_known_motion_cost_a_small_multiple_of_their_size():
    burst = fastsr.simulate(photograph(48), 2, 1500, noise=2, margin=8)
    assert usage(lambda: fastsr.super_resolve(burst.frames, motion=burst.motion)).peak < 80 * burst.frames.size
