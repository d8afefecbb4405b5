"""Camera RAW and SER."""

import struct

import numpy as np
import pytest
import tifffile
from numpy.testing import assert_allclose, assert_array_equal

import fastsr
from fastsr.io import count_frames, open_frames, stream_frames
from fastsr.model.srgb import to_srgb

BLACK, WHITE = 256, 4095
XYZ_TO_CAMERA = np.array([[0.67, -0.06, -0.10], [-0.44, 1.24, 0.22], [-0.09, 0.21, 0.57]])
SRGB_TO_CAMERA = XYZ_TO_CAMERA @ [[0.4124, 0.3576, 0.1805], [0.2126, 0.7152, 0.0722], [0.0193, 0.1192, 0.9505]]


def rationals(values):
    return [number for value in np.ravel(values) for number in (round(value * 10_000), 10_000)]


def write_dng(path, pixels, pattern="RGGB", orientation=1, blacks=(BLACK,) * 4, more=()):
    neutral = SRGB_TO_CAMERA.sum(axis=1)
    tags = [
        (271, "s", 0, "Acme"),
        (272, "s", 0, "One"),
        (274, "H", 1, orientation),
        (50706, "B", 4, (1, 4, 0, 0)),
        (50717, "I", 1, WHITE),
        (50721, "2i", 9, rationals(XYZ_TO_CAMERA)),
        (50728, "2I", 3, rationals(neutral / neutral[1])),
        (50778, "H", 1, 21),
        *more,
    ]
    if pixels.ndim == 2:
        colours = ["RGB".index(colour) for colour in pattern]
        tags += [(33421, "H", 2, (2, 2)), (33422, "B", 4, colours), (50713, "H", 2, (2, 2)), (50714, "H", 4, blacks)]
    photometric = "cfa" if pixels.ndim == 2 else "linear_raw"
    layout = {"photometric": photometric, "planarconfig": "contig" if pixels.ndim == 3 else None}
    tifffile.imwrite(path, pixels.astype(np.uint16), **layout, extratags=tags, metadata=None)


def photograph(colour, pattern):
    """The mosaic of a flat linear sRGB colour."""
    camera = BLACK + (WHITE - BLACK) * SRGB_TO_CAMERA @ colour / SRGB_TO_CAMERA[1].sum()
    return np.tile(np.reshape([camera["RGB".index(site)] for site in pattern], (2, 2)), (24, 32)).round()


def develop(frames):
    cell = frames.read(0, slice(10, 12), slice(10, 12)).ravel()
    camera = np.array([[[cell[frames.meta.cfa.index(colour)] for colour in "RGB"]]], np.float32)
    return frames.meta.rescaled((2, 2), (0, 0)).finish(camera)[0, 0] / 65535


def test_raw_gives_the_linear_mosaic(tmp_path, noise, load):
    stack = noise(2, 48, 64, dtype=np.uint16) >> 4
    for k, mosaic in enumerate(stack):
        write_dng(tmp_path / f"é{k}.DNG", mosaic, "GRBG")
        (tmp_path / f"é{k}.JPG").write_bytes(b"the camera's own rendering")
    meta = open_frames(tmp_path).meta
    assert_array_equal(load(tmp_path)[..., 0], stack, strict=True)
    assert (meta.cfa, meta.levels) == ("GRBG", (BLACK, WHITE))
    assert b"Acme" in meta.exif


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize("pattern", ["RGGB", "GBRG"])
def test_raw_develops_to_the_scenes_colour(tmp_path, pattern, orientation):
    colour = np.array([0.5, 0.2, 0.05])
    write_dng(tmp_path / "a.dng", photograph(colour, pattern), pattern, orientation)
    assert_allclose(develop(open_frames(tmp_path)), 1.055 * colour ** (1 / 2.4) - 0.055, atol=0.005)


@pytest.mark.parametrize("orientation", range(1, 9))
def test_raw_is_turned_like_any_picture(tmp_path, noise, load, orientation):
    mosaic = noise(48, 64, dtype=np.uint16) >> 4
    write_dng(tmp_path / "a.dng", mosaic, orientation=orientation)
    tifffile.imwrite(tmp_path / "a.tif", mosaic, extratags=[(274, "H", 1, orientation)])
    assert_array_equal(load(tmp_path / "a.dng"), load(tmp_path / "a.tif"))


def developed(tmp_path, light):
    """The 0..1 sRGB values that a picture of greys comes out with."""
    sensitivities = np.tile(SRGB_TO_CAMERA.sum(1)[[[0, 1], [1, 2]]], (24, 32)) / SRGB_TO_CAMERA[1].sum()
    write_dng(tmp_path / "a.dng", (BLACK + (WHITE - BLACK) * sensitivities * light).round().clip(0, WHITE))
    camera = BLACK + (WHITE - BLACK) * light[..., None] * SRGB_TO_CAMERA.sum(1) / SRGB_TO_CAMERA[1].sum()
    return open_frames(tmp_path).meta.finish(camera)[..., 1] / 65535


@pytest.mark.parametrize("stops", [1, 2, 3])
@pytest.mark.parametrize("has_a_lamp", [False, True])
def test_a_dark_raw_is_as_bright_as_a_well_exposed_one(tmp_path, stops, has_a_lamp):
    scene = np.tile(np.linspace(0, 0.6, 64), (48, 1))
    dark = scene / 2**stops
    dark[:8] += 2 * has_a_lamp
    assert_allclose(developed(tmp_path, dark)[8:], developed(tmp_path, scene)[8:], atol=0.01)


def test_a_black_sky_does_not_wash_out_the_moon(tmp_path):
    light = np.zeros((48, 64))
    light[20:24, 30:34] = 0.5
    assert_allclose(developed(tmp_path, light), to_srgb(light), atol=0.005)
    assert not developed(tmp_path, 0 * light).any()


def test_brightening_clips_nothing(tmp_path):
    light = np.full((48, 64), 0.05)
    light[1] = np.linspace(0, 1, 64)
    picture = developed(tmp_path, light)
    assert picture[0, 0] > to_srgb(2 * 0.05)
    assert (np.diff(picture[1]) > 5 / 65535).all()
    assert picture[1, -1] == pytest.approx(1, abs=1e-4)


def test_blown_highlights_are_white(tmp_path):
    write_dng(tmp_path / "a.dng", np.full((48, 64), WHITE))
    assert_allclose(develop(open_frames(tmp_path)), 1, atol=1e-3)


def test_each_colour_has_its_own_black(tmp_path):
    blacks = (250, 256, 258, 270)
    write_dng(tmp_path / "a.dng", np.tile(np.reshape(blacks, (2, 2)), (24, 32)) + 100, blacks=blacks)
    frames = open_frames(tmp_path)
    assert_array_equal(frames.read(0), frames.meta.levels[0] + 100)


def test_linear_dng_is_colour(tmp_path):
    camera = WHITE * SRGB_TO_CAMERA @ [0.5, 0.2, 0.05] / SRGB_TO_CAMERA[1].sum()
    write_dng(tmp_path / "a.dng", np.broadcast_to(camera.round(), (48, 64, 3)), orientation=6)
    frames = open_frames(tmp_path)
    assert (frames.shape, frames.meta.cfa) == ((1, 64, 48, 3), None)
    assert_allclose(frames.meta.finish(frames.read(0))[5, 5] / 65535, [0.735, 0.485, 0.248], atol=0.005)


def opcodes(tag, *listed):
    data = struct.pack(">I", len(listed))
    data += b"".join(struct.pack(">4I", code, 0x01030000, 1, len(body)) + body for code, body in listed)
    return tag, 7, len(data), data


@pytest.mark.parametrize("kind", ["by site", "by colour", "radial"])
def test_lens_shading_is_undone(tmp_path, load, kind):
    rows, cols = np.indices((48, 64))
    if kind == "radial":
        gain = 1 + 2 * ((rows - 23.5) ** 2 + (cols - 31.5) ** 2) / (23.5**2 + 31.5**2)
        tag = opcodes(51022, (3, struct.pack(">7d", 2, 0, 0, 0, 0, 0.5, 0.5)))
    else:  # red alone, which darkens toward the right
        gain = np.where((rows % 2 == 0) & (cols % 2 == 0), 1 + 2 * (cols + 0.5) / 64, 1)
        pitch, code = (2, 51009) if kind == "by site" else (1, 51022)
        body = struct.pack(">10I4dI4f", 0, 0, 48, 64, 0, 1, pitch, pitch, 2, 2, 1, 1, 0, 0, 1, 1, 3, 1, 3)
        tag = opcodes(code, (9, body))
    write_dng(tmp_path / "a.dng", np.rint(BLACK + 1500 / gain), orientation=6, more=[tag])
    assert_allclose(load(tmp_path), BLACK + 1500, atol=2)


def test_truncated_raw_is_refused(tmp_path, noise, refuses):
    path = tmp_path / "a.dng"
    write_dng(path, noise(48, 64))
    path.write_bytes(path.read_bytes()[:4000])
    with refuses("cannot be read"):
        open_frames(path)


def write_ser(path, stack, colour=0, flag=0):
    count, height, width = stack.shape[:3]
    header = struct.pack("<14s7i136x", b"LUCAM-RECORDER", 0, colour, flag, width, height, stack.itemsize * 8, count)
    path.write_bytes(header + stack.tobytes() + bytes(8 * count))


@pytest.mark.parametrize("flag", [0, 1])
@pytest.mark.parametrize("dtype", ["<u2", ">u2"])
@pytest.mark.parametrize("shift", [0, 4])
def test_16_bit_ser_whatever_its_flag_says(tmp_path, noise, load, dtype, flag, shift):
    stack = (np.arange(30, dtype=np.uint16) * 100 + noise(3, 20, 30) // 8) << shift
    write_ser(tmp_path / "a.ser", stack.astype(dtype), flag=flag)
    assert_array_equal(load(tmp_path)[..., 0], stack, strict=True)


def test_colour_and_bayer_ser(tmp_path, noise, load, refuses):
    stack, path = noise(5, 20, 30, 3), tmp_path / "a.ser"
    write_ser(path, stack[..., ::-1], colour=101)
    assert_array_equal(load(path, slice(1, 4)), stack[1:4])
    assert_array_equal(list(stream_frames(path)), stack)
    assert count_frames(path) == 5
    write_ser(path, stack[..., 0], colour=10)
    assert open_frames(path).meta.cfa == "GBRG"
    path.write_bytes(path.read_bytes()[:2000])
    with refuses("shorter than its header says"):
        open_frames(path)


@pytest.mark.parametrize("dtype", ["<u2", ">u2"])
def test_the_colours_of_a_mosaic_do_not_pass_for_swapped_bytes(tmp_path, noise, load, dtype):
    stack = (np.tile([[26000, 54000], [54000, 24000]], (10, 15)) + noise(3, 20, 30)).astype(np.uint16) & 0xFFF0
    write_ser(tmp_path / "a.ser", stack.astype(dtype), colour=8)
    assert_array_equal(load(tmp_path)[..., 0], stack)


def test_a_ser_that_ends_in_zeros_is_read_only_up_to_them(tmp_path, noise, load, refuses):
    stack = noise(5, 20, 30)
    stack[3, 9:] = stack[4] = 0
    write_ser(tmp_path / "a.ser", stack)
    assert_array_equal(load(tmp_path, slice(3))[..., 0], stack[:3])
    with refuses("unfinished copy"):
        open_frames(tmp_path, slice(4))


def test_raw_is_calibrated_in_the_sensors_frame_and_may_stay_linear(tmp_path):
    colour, rng = np.array([0.5, 0.2, 0.05]), np.random.default_rng(0)
    light, dark = photograph(colour, "RGGB") - BLACK, BLACK + rng.integers(0, 200, (48, 64))
    gain = np.linspace(0.8, 1.2, 24).repeat(2)[:, None]
    for name, pixels, orientation in [
        ("a", light * gain + dark, 6),
        ("dark", dark, 1),
        ("flat", BLACK + light * gain, 3),
    ]:
        write_dng(tmp_path / f"{name}.dng", pixels.round(), orientation=orientation)
    masters = {name: tmp_path / f"{name}.dng" for name in ("dark", "flat")}
    developed, linear = (
        fastsr.super_resolve(tmp_path / "a.dng", 1, develop=on, **masters).image for on in (True, False)
    )
    assert developed.dtype == np.uint16
    assert_allclose(developed / 65535 - (1.055 * colour ** (1 / 2.4) - 0.055), 0, atol=0.05)
    assert_allclose(linear / light[[0, 0, 1], [0, 1, 1]], 1, atol=0.01)


def test_mosaics_under_different_orientation_tags_are_one_burst(tmp_path, noise, load):
    mosaic = noise(48, 64, dtype=np.uint16) >> 4
    for orientation in range(1, 9):
        write_dng(tmp_path / f"{9 - orientation}.dng", mosaic, orientation=orientation)
    assert_array_equal(load(tmp_path)[..., 0], [np.rot90(mosaic)] * 8)
