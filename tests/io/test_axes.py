"""Arrays that name their axes, or whose caller does."""

import numpy as np
import pytest
import xarray
import zarr
from numpy.testing import assert_array_equal

import fastsr
from fastsr.io import open_frames
from tests.pictures import photograph


@pytest.fixture
def stack(noise):
    return noise(5, 12, 14, 3)


@pytest.mark.parametrize("axis", [0, 1, 2, 3, -1, -3])
def test_channel_axis_of_an_array_and_of_its_file(stack, load, tmp_path, axis):
    np.save(tmp_path / "a.npy", moved := np.moveaxis(stack, 3, axis))
    for source in (moved, tmp_path / "a.npy"):
        assert_array_equal(load(open_frames(source, slice(1, 4), axis)), stack[1:4])


@pytest.mark.parametrize("axis", [0, 1, -3])
def test_channel_axis_of_a_list_counts_either_way(stack, load, axis):
    assert_array_equal(load(open_frames(list(np.moveaxis(stack, 3, 1)), channel_axis=axis)), stack)


def test_three_axes_with_channels_are_one_picture(stack, load):
    assert_array_equal(load(open_frames(stack[0], channel_axis=-1)), stack[:1])


@pytest.mark.parametrize(
    "dims", [("time", "y", "x", "band"), ("Time", "lat", "lon", "dim_3"), ("t", "dim_1", "dim_2", "channel")]
)
@pytest.mark.parametrize("order", [(1, 2, 0, 3), (3, 0, 1, 2)])
def test_dimension_names(stack, load, dims, order):
    array = xarray.DataArray(stack, dims=dims).transpose(*(dims[axis] for axis in order))
    assert_array_equal(load(array), stack)
    assert_array_equal(load(array.chunk().isel({dims[3]: 0})), stack[..., :1])
    assert_array_equal(load([array.isel({dims[0]: [k]}) for k in range(5)]), stack)


def test_a_call_on_named_axes_gives_the_same_image():
    frames = fastsr.simulate(photograph(64, colour=True), 2, 5, noise=2).frames
    named = xarray.DataArray(frames, dims=("time", "y", "x", "band")).transpose("band", "x", "y", "time")
    expected = fastsr.super_resolve(frames).image
    assert_array_equal(fastsr.super_resolve(named).image, expected)
    assert_array_equal(fastsr.super_resolve(np.moveaxis(frames, 3, 1), channel_axis=1).image, expected)


def test_axes_that_make_no_sense_are_refused(stack, refuses, tmp_path):
    (tmp_path / "a.pgm").write_bytes(b"P5 1 1 255\n\0")
    for source, axis in [(stack, 4), (stack, "1"), (stack[0, ..., 0], 0), (tmp_path / "a.pgm", 0)]:
        with refuses("channel_axis"):
            open_frames(source, channel_axis=axis)
    with refuses("not one stack"):
        open_frames(xarray.DataArray(stack, dims=("time", "y", "x", "z")))


def write_ome(path, array, version):
    kinds = {"t": "time", "c": "channel"}
    axes = [{"name": name, "type": kinds.get(name, "space"), "unit": "nanometer"} for name in "tczyx"]
    level = {"path": "s0", "coordinateTransformations": [{"type": "scale", "scale": [1, 1, 1, 500, 250]}]}
    image = {"multiscales": [{"axes": axes, "datasets": [level, {"path": "s1"}]}]}
    group = zarr.create_group(path, zarr_format=version, attributes={"ome": image} if version == 3 else image)
    group.create_array("s0", shape=array.shape, dtype=array.dtype)[:] = array


@pytest.mark.parametrize("version", [2, 3])
def test_ome_zarr(stack, load, tmp_path, version):
    write_ome(tmp_path / "a.ome.zarr", np.moveaxis(stack, 3, 1)[:, :, None], version)
    assert_array_equal(load(tmp_path / "a.ome.zarr", slice(1, None)), stack[1:])
    assert open_frames(tmp_path / "a.ome.zarr").meta.pixel_size == (0.5, 0.25)


def test_a_zarrs_own_dimension_names(stack, load, tmp_path):
    zarr.create_array(tmp_path / "a.zarr", data=np.moveaxis(stack[..., 0], 0, 2), dimension_names=("y", "x", "time"))
    assert_array_equal(load(tmp_path / "a.zarr"), stack[..., :1])


def test_a_zarr_group_that_is_not_one_stack_is_refused(noise, tmp_path, refuses):
    write_ome(tmp_path / "deep.zarr", noise(2, 1, 2, 8, 8), 3)
    zarr.create_group(tmp_path / "plate.zarr")
    for name, cause in (("deep.zarr", "not one stack"), ("plate.zarr", "not one OME-Zarr image")):
        with refuses(cause):
            open_frames(tmp_path / name)
