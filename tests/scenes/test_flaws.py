"""Colour channels apart, shifted scan rows and combing."""

import numpy as np
import pytest
from scipy import ndimage

import fastsr
from fastsr.estimate.flaws.misregistration import estimate_flaws
from fastsr.explain import summary
from fastsr.io import open_frames
from fastsr.scene.flaws import NO_FLAWS
from fastsr.scene.request import Request
from tests.pictures import bicubic, noisy, photograph, psnr, random_shifts

SIDE, INNER = 64, np.s_[8:-8, 8:-8]
SHIFTS = random_shifts(9)
PAN = np.outer(np.arange(12) - 6, (0.3, 1.4))


def views(scene, shifts):
    """The x2 truths of a square scene's middle."""
    grid = np.mgrid[: 2 * SIDE, : 2 * SIDE] + len(scene) / 2 - SIDE
    return np.array(
        [ndimage.map_coordinates(scene, grid + 2 * shift[:, None, None], mode="reflect") for shift in shifts]
    )


def shot(scene, shifts):
    return ndimage.gaussian_filter(views(scene, shifts), (0, 0.6, 0.6)).reshape(-1, SIDE, 2, SIDE, 2).mean((2, 4))


def dispersed(offset):
    channels = np.moveaxis(photograph(176, colour=True), 2, 0)
    return noisy(np.stack([shot(each, SHIFTS - (c - 1) * np.array(offset)) for c, each in enumerate(channels)], -1), 2)


def woven(even, odd):
    frames = even.copy()
    frames[:, 1::2] = odd[:, 1::2]
    return frames


def scanned(offset, shifts=SHIFTS):
    return noisy(woven(shot(photograph(176), shifts), shot(photograph(176), shifts - (0, offset))), 2)


def telecined():
    """With the film frame that each top field shows, and the frames that are combed."""
    film = noisy(shot(photograph(176), PAN), 1)
    top, bottom = (np.add.outer([0, 4, 8], cadence).ravel() for cadence in ([0, 1, 1, 2, 3], [0, 1, 2, 3, 3]))
    return woven(film[top], film[bottom]), top, np.flatnonzero(top != bottom).tolist()


def flaws(frames, **keywords):
    return estimate_flaws(Request.checked(open_frames(frames), **keywords))


def gain(image, frame, truth):
    return psnr(image[INNER], truth[INNER]) - psnr(bicubic(frame, truth.shape)[INNER], truth[INNER])


def undone(result):
    return dict(summary.lines(summary.facts(result))).get("undone")


@pytest.mark.parametrize("offset", [(1, 0), (0.5, -0.6), (-1.5, 2.2)])
def test_channel_offsets_are_measured(offset):
    assert flaws(dispersed(offset)).channel_offsets == pytest.approx(np.outer([-1, 0, 1], offset), abs=0.2)


def test_channels_are_put_together():
    truth = photograph(176, colour=True)[24:-24, 24:-24]
    result = fastsr.super_resolve(dispersed((1.4, 0)), reference=4)
    assert gain(result.image, dispersed((0, 0))[4], truth) > 5
    assert "channels 2.8 pixels apart" in undone(result)


@pytest.mark.parametrize("shifts", [SHIFTS, 0 * SHIFTS, PAN / 10], ids=["jitter", "still", "drift"])
@pytest.mark.parametrize("offset", [0.6, -1, 3.4])
def test_a_scanners_offset_is_measured(offset, shifts):
    found = flaws(scanned(offset, shifts))
    assert found.row_offset == pytest.approx(offset, abs=0.1)
    assert not found.combing


def test_scan_rows_are_put_together_in_any_region():
    frames, truth = scanned(1.3), photograph(176)[24:-24, 24:-24]
    result, part = (fastsr.super_resolve(frames, reference=4, roi=roi) for roi in (None, (13, 9, 40, 44)))
    assert gain(result.image, scanned(0)[4], truth) > 3
    assert psnr(part.image, result.image[26:106, 18:106]) > 38
    assert "odd rows 1.3 pixels" in undone(result)


def test_a_still_from_a_combed_frame_shows_one_field():
    frames, top, combed = telecined()
    result = fastsr.super_resolve(frames, reference=7)
    assert summary.facts(result)["combed"] == combed
    assert gain(result.image, shot(photograph(176), PAN[top[7:8]])[0], views(photograph(176), PAN[top[7:8]])[0]) > 1


def test_combed_frames_do_not_spoil_the_clean_ones_of_a_clip():
    frames, top, _ = telecined()
    pictures, truths = list(fastsr.super_resolve_video(frames[:10])), views(photograph(176), PAN[top])
    assert min(gain(pictures[k], frames[k], truths[k]) for k in (0, 1, 4, 5, 6, 9)) > 3


def test_an_interlaced_pan_is_not_taken_for_a_scanner():
    fields = shot(photograph(176), PAN * (0, 1))
    found = flaws(noisy(woven(fields[::2], fields[1::2]), 2))
    assert len(found.combing.frames) == 6
    assert not found.row_offset


def test_what_holds_still_keeps_both_fields():
    fields = shot(photograph(176), np.zeros((1, 2))).repeat(12, 0)
    for t, field in enumerate(fields):
        field[40:60, 4 + 3 * t : 20 + 3 * t] = 250
    result = fastsr.super_resolve(noisy(woven(fields[::2], fields[1::2]), 2), 1, reference=3, motion="translation")
    assert (result.weights[3, 4:30, 4:-4] > 0).all()
    assert result.image[43:57, 24:36].min() > 230
    assert np.abs(result.image - fields[6])[43:57, 39:41].mean() < 15


def grating(down, across, phase=0):
    rows, cols = np.mgrid[:SIDE, :SIDE][:, None] + SHIFTS.T[..., None, None]
    return 60 * np.cos(2 * np.pi * (down * rows + across * cols) + phase)


def ordinary_bursts():
    grey, colour = shot(photograph(176), SHIFTS), dispersed((0, 0))
    yield from (grey, colour, shot(photograph(176), PAN), grey.repeat(2, 1), np.ones_like(colour))
    yield np.array([photograph(264, colour=True)[k : k + 256 : 4, k // 2 : k // 2 + 256 : 4] for k in range(8)])
    yield noisy(200 * np.exp(-((np.arange(SIDE) - 30 - 3 * SHIFTS[:, :1]) ** 2) / 0.5)[..., None].repeat(SIDE, 2), 1)
    yield noisy(np.zeros_like(colour), 30)
    yield fastsr.simulate(photograph(160, colour=True), 2, 9, margin=16, cfa="RGGB").frames
    yield grey * (1 + 0.1 * (np.arange(SIDE)[:, None] % 2)) * np.linspace(0.7, 1.3, 9)[:, None, None]
    yield np.stack([grey, grey[:, ::-1], grey[:, :, ::-1]], -1)
    for frequency in [(0.5, 0), (0.48, 0.03), (0.45, 0.2), (0.5, 0.5), (0.3, 0.1), (0, 0.12)]:
        yield from (noisy(grating(*frequency), 2), grey + grating(*frequency))
        yield noisy(np.stack([grating(*frequency, phase) for phase in (-1, 0, 1)], -1), 2)


def test_nothing_is_found_in_ordinary_bursts_aliased_textures_gratings_or_mosaics():
    assert [n for n, frames in enumerate(ordinary_bursts()) if flaws(frames) != NO_FLAWS] == []
