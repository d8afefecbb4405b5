"""An input that changes during the run is never used in part."""

import os
import shutil

import numpy as np
import pytest
import tifffile
import zarr
from astropy.io import fits
from PIL import Image

import fastsr
from fastsr.io import open_frames, save_image, store, stream_frames, write_video

WRITERS = {
    "in.npy": np.save,
    "in.tif": tifffile.imwrite,
    "tiled.tif": lambda path, frames: tifffile.imwrite(path, frames, tile=(16, 16), compression="zlib"),
    "in.fits": fits.writeto,
    "in.zarr": lambda path, frames: zarr.create_array(path, data=frames, chunks=(1, 16, 16)),
    "in.mkv": write_video,
    "in.png": lambda path, frames: Image.fromarray(frames[0]).save(
        path, save_all=True, append_images=[Image.fromarray(frame) for frame in frames[1:]]
    ),
}


def replace(path):
    copy = (shutil.copytree if path.is_dir() else shutil.copy2)(path, path.with_name("copy"))
    path.rename(path.with_name("old"))
    copy.rename(path)


def some_file(path):
    return path / "c/4/0/0" if path.is_dir() else path


def truncate(path):
    os.truncate(some_file(path), 100)


def rewrite(path):
    path = some_file(path)
    path.write_bytes(path.read_bytes())
    os.utime(path, (1, 1))  # a quick test can fit within one tick of the disk's clock


def remove(path):
    some_file(path).unlink()


@pytest.fixture(params=WRITERS)
def path(request, tmp_path, noise):
    WRITERS[request.param](tmp_path / request.param, noise(5, 32, 48))
    return tmp_path / request.param


def merge(frames, change, **keywords):
    def progress(done, total):
        if done == total:
            change()

    fastsr.super_resolve(frames, method="fuse", motion=np.zeros((5, 2)), progress=progress, **keywords)


@pytest.mark.parametrize("change", [replace, truncate, rewrite, remove])
@pytest.mark.parametrize("out", ["out.npy", "out.zarr"])
def test_a_merge_is_refused_and_leaves_nothing(path, refuses, change, out):
    with refuses(f"{path.name}: it changed"):
        merge(path, lambda: change(path), out=path.with_name(out))
    assert {each.name for each in path.parent.iterdir()} <= {path.name, "old"}


@pytest.mark.parametrize("change", [replace, truncate, rewrite, remove])
def test_a_stream_is_refused(path, refuses, change):
    frames = stream_frames(path)
    next(frames)
    change(path)
    with refuses(f"{path.name}: it changed"):
        list(frames)


@pytest.mark.parametrize("name", ["in.npy", "in.tif", "tiled.tif", "in.fits"])
@pytest.mark.parametrize("change", [replace, truncate])
def test_no_window_is_read_from_a_changed_file(tmp_path, noise, refuses, name, change):
    WRITERS[name](tmp_path / name, noise(5, 32, 48))
    frames = open_frames(tmp_path / name)
    change(tmp_path / name)
    with refuses("it changed"):
        frames.read(4)


def test_a_folder_that_changes_while_it_is_decoded_is_refused(tmp_path, noise, refuses, monkeypatch):
    for k in range(9):
        save_image(tmp_path / f"{k}.png", noise(8, 8))
    monkeypatch.setattr(store.Store, "keep", lambda _, pixels: os.utime(tmp_path / "8.png", (1, 1)) or pixels)
    with refuses("8.png: it changed"):
        open_frames(tmp_path)


def test_arrays_that_lie_in_files_are_watched_too(tmp_path, noise, refuses):
    frames = noise(5, 32, 48)
    np.save(tmp_path / "in.npy", frames)
    np.save(tmp_path / "mask.npy", frames > 0)
    mapped, stored = np.load(tmp_path / "in.npy", "r"), zarr.create_array(tmp_path / "in.zarr", data=frames)
    with refuses("in.zarr: it changed"):
        merge(stored, lambda: stored.set_basic_selection(0, 0))
    with refuses("in.npy: it changed"):
        merge(list(mapped), lambda: rewrite(tmp_path / "in.npy"))
    with refuses("mask.npy: it changed"):
        merge(frames, lambda: rewrite(tmp_path / "mask.npy"), mask=np.load(tmp_path / "mask.npy", "r"))
