import pickle

import numpy as np
import pytest
from scipy import ndimage

import fastsr
from tests.pictures import noisy, random_shifts, texture

SCENE = texture((80, 80), grain=2)
PLACES = np.mgrid[:48, :48] + 16.0


def shot(displacements):
    return noisy(np.array([ndimage.map_coordinates(SCENE, PLACES + np.moveaxis(d, 2, 0)) for d in displacements]), 0.2)


def test_used_frames_match_the_reference_and_lack_what_they_did_not_see():
    shifts = random_shifts(7, 4)
    frames = shot(shifts[:, None, None])[..., None] * [1, 0.9, 0.5]
    frames[0] = 0
    frames[1] *= 1.2
    result = fastsr.super_resolve(frames, reference=3)
    for shift, frame in zip(shifts[1:], result.aligned(), strict=True):
        assert np.nanmean(np.abs(frame - frames[3])) < 0.5
        assert np.isfinite(frame[..., 0]).sum() == pytest.approx(np.prod(48 - np.abs(shift)), abs=60)
    with pytest.raises(fastsr.InputError, match="pickled"):
        pickle.loads(pickle.dumps(result)).aligned()


def test_flow_is_inverted_within_a_region():
    flow = random_shifts(5, 3)[:, None, None] * np.sin(np.moveaxis(PLACES[::-1], 0, 2) / 9)
    frames = shot(flow)
    aligned = fastsr.super_resolve(frames, motion=flow, roi=(9, 12, 30, 24)).aligned()
    assert np.corrcoef([each.ravel() for each in (frames[2, 9:39, 12:36], *aligned)]).min() > 0.999
