import os
from concurrent.futures import ThreadPoolExecutor
from itertools import product

import numpy as np
import pytest
import tifffile
import zarr
from numpy.testing import assert_allclose, assert_array_equal

from fastsr.io import Metadata, check_output, open_sink, save_image
from tests.memory import usage


def names(folder):
    return sorted(path.name for path in folder.iterdir())


@pytest.mark.parametrize(
    ("name", "shape", "cause"),
    [
        ("in.png", (8, 8), "overwrite an input"),
        ("link.png", (8, 8), "overwrite an input"),
        ("missing/out.png", (8, 8), "does not exist"),
        ("in.png/out.png", (8, 8), "does not exist"),
        ("x" * 300 + ".png", (8, 8), "cannot be written"),
        ("folder.png", (8, 8), "in the way"),
        ("folder.zarr", (8, 8), "in the way"),
        ("out.xyz", (8, 8), r"\.png"),
        ("out.dng", (8, 8), "cannot write"),
        ("out.jpg", (8, 8, 4), "4 channels"),
        ("out.png", (8, 8, 12), "12 channels"),
        ("out.webp", (8, 20_000), "16,383"),
        ("out.tif", (8_000_000, 8_000_000, 9), "GiB of disk"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_refusals_before_the_work(tmp_path, refuses, name, shape, cause):
    (tmp_path / "in.png").touch()
    (tmp_path / "link.png").symlink_to(tmp_path / "in.png")
    (tmp_path / "folder.png").mkdir()
    (tmp_path / "folder.zarr").mkdir()
    with refuses(cause):
        check_output(tmp_path / name, shape, np.uint8, inputs=[tmp_path / "in.png"], overwrite=True)


def test_an_existing_output_needs_overwrite(tmp_path, refuses):
    (tmp_path / "out.png").touch()
    with refuses("--overwrite"):
        check_output(tmp_path / "out.png", (8, 8), np.uint8, inputs=[], overwrite=False)
    assert check_output(tmp_path / "out.png", (8, 8), np.uint8, inputs=[], overwrite=True) is None
    assert names(tmp_path) == ["out.png"]


def test_an_unwritable_folder_is_refused(tmp_path, refuses):
    tmp_path.chmod(0o500)
    if os.access(tmp_path, os.W_OK):
        pytest.skip("this user may write anywhere")
    with refuses("cannot be written"):
        check_output(tmp_path / "out.png", (8, 8), np.uint8, inputs=[], overwrite=False)


@pytest.mark.parametrize(
    ("name", "dtype", "is_said"),
    [
        ("a.jpg", "u2", True),
        ("a.png", "f4", True),
        ("a.png", "i2", True),
        ("a.png", "u2", False),
        ("a.tif", "f4", False),
    ],
)
def test_a_shallow_format_is_said(tmp_path, name, dtype, is_said):
    assert bool(check_output(tmp_path / name, (8, 8), dtype, inputs=[], overwrite=False)) == is_said


@pytest.mark.parametrize("suffix", ["jpg", "webp", "gif", "png"])
@pytest.mark.parametrize(
    ("low", "high", "dtype"),
    [
        (0, 1, "f4"),
        (0, 255, "f4"),
        (0, 4095, "i2"),
        (1e-9, 1e-6, "f8"),
        (295, 305, "f4"),
        (-900, -100, "i4"),
        (0, 1, "f2"),
    ],
)
def test_any_range_is_scaled_into_a_shallow_format(tmp_path, load, suffix, low, high, dtype):
    ramp = np.tile(np.linspace(0, 1, 64), (16, 1))
    save_image(tmp_path / f"a.{suffix}", (low + (high - low) * ramp).astype(dtype))
    saved = load(tmp_path)[0, ..., 0]
    assert_allclose(saved / np.iinfo(saved.dtype).max, ramp, atol=0.01)


def test_scaling_keeps_a_pictures_brightness(tmp_path, load):
    image = np.tile(np.linspace(50, 200, 64, dtype=np.float32), (64, 1))
    image[0, :3] = 270, -9, np.nan
    save_image(tmp_path / "float.webp", image)
    assert_array_equal(load(tmp_path / "float.webp")[0, ..., 0], np.nan_to_num(image).clip(0, 255).round())
    save_image(tmp_path / "12.webp", (image[1:] * 4095 / 255).astype(np.uint16))
    save_image(tmp_path / "stated.webp", image[1:] + 1000, Metadata(levels=(1000, 1255)))
    assert_allclose(load([tmp_path / "12.webp", tmp_path / "stated.webp"])[..., 0], [image[1:]] * 2, atol=0.6)


@pytest.mark.parametrize("suffix", ["tif", "npy", "fits", "zarr"])
@pytest.mark.parametrize("channels", [2, 4, 12])
def test_deep_formats_keep_every_channel(tmp_path, noise, load, suffix, channels):
    image = noise(20, 30, channels, dtype=np.float32)
    for k in (0, 1):
        save_image(tmp_path / f"{k}.{suffix}", image)
    assert_array_equal(load(tmp_path), [image, image], strict=True)


def sink_for(out, image, fingerprint="one"):
    return open_sink(out, image.shape, image.dtype, (150, 210), Metadata(), fingerprint)


def fill(sink, image):
    def write(corner):
        top, left = corner
        sink.write(top, left, np.atleast_3d(image[top : top + 150, left : left + 210]))

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(write, list(product(range(0, image.shape[0], 150), range(0, image.shape[1], 210)))[::-1]))


@pytest.mark.parametrize("shape", [(400, 530), (400, 530, 1), (400, 530, 3), (9, 11, 5), (256, 256)])
@pytest.mark.parametrize(("name", "read"), [("a.npy", np.load), ("a.tif", tifffile.imread), ("a.zarr", zarr.load)])
def test_streaming_to_files(tmp_path, noise, name, read, shape):
    image = noise(*shape, dtype=np.uint16)
    with sink_for(tmp_path / name, image) as sink:
        fill(sink, image)
    assert_array_equal(read(tmp_path / name).reshape(shape), image, strict=True)
    view = sink.view()
    assert (view.shape, view.dtype, sink.shared) == (shape, image.dtype, name == "a.zarr")
    for key in (np.s_[3:300:7, 5], np.s_[-1], np.s_[..., 0], np.s_[5:5]):
        assert_array_equal(view[key], image[key])
    assert_array_equal(np.asarray(view), image)
    assert names(tmp_path) == [name]


def test_a_streamed_tiff_is_tiled_bigtiff_in_bounded_memory(tmp_path, noise):
    block = noise(500, 500)

    def written_corner():
        with open_sink(tmp_path / "a.tif", (6000, 6000), np.uint8, (500, 500), Metadata(), "") as sink:
            sink.write(5500, 0, block)
        return sink.view()[5500:, :500]

    assert_array_equal(written_corner(), block)
    assert usage(written_corner).peak < 6000 * 6000 / 8
    with tifffile.TiffFile(tmp_path / "a.tif") as tiff:
        assert tiff.is_bigtiff and tiff.pages.first.is_tiled


@pytest.mark.parametrize("make", [np.zeros, lambda shape, dtype: zarr.zeros(shape, dtype=dtype, chunks=(400, 400))])
def test_streaming_to_arrays(noise, make):
    image = noise(400, 530)
    with sink_for(make(image.shape, np.float32), image) as sink:
        fill(sink, image)
    assert_array_equal(sink.view()[:], image)


@pytest.mark.parametrize(
    ("out", "cause"),
    [
        (np.zeros((8, 9), "u2"), "shape"),
        (np.zeros((8, 8), "u1"), "cannot hold"),
        (np.broadcast_to(0.0, (8, 8)), "read-only"),
        ("out.png", "cannot stream"),
    ],
)
def test_unfit_sinks_are_refused(refuses, out, cause):
    with refuses(cause), sink_for(out, np.zeros((8, 8), np.uint16)):
        pass


@pytest.mark.parametrize("name", ["a.npy", "a.tif"])
def test_an_interrupt_leaves_no_half_file(tmp_path, noise, name):
    (tmp_path / name).write_text("old")
    image = noise(400, 530)
    with pytest.raises(KeyboardInterrupt), sink_for(tmp_path / name, image) as sink:
        fill(sink, image)
        raise KeyboardInterrupt
    assert names(tmp_path) == [name]
    assert (tmp_path / name).read_text() == "old"
