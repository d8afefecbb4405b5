import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import dask.array as da
import numpy as np
import psutil
import pytest
import tifffile
import zarr
from astropy.io import fits
from numpy.testing import assert_array_equal
from PIL import Image

from fastsr import limits
from fastsr.io import count_frames, from_shell, open_frames, save_image, store, stream_frames
from tests.memory import usage


def write_pngs(folder, stack):
    for k, frame in enumerate(stack):
        Image.fromarray(frame).save(folder / f"{k}.png")


def test_importing_loads_no_heavy_library():
    heavy = {"numba", "av", "tifffile", "PIL", "imagecodecs", "astropy", "rawpy", "zarr", "dask", "scipy", "psutil"}
    code = "import sys, numpy, fastsr.io; fastsr.io.open_frames(numpy.ones((2, 8, 8))); print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout
    assert not heavy & set(loaded.split())


def test_an_array_is_not_copied(noise):
    stack = noise(4, 8, 9)
    frames = open_frames(stack)
    assert (frames.shape, frames.has_channel_axis) == ((4, 8, 9, 1), False)
    assert np.shares_memory(frames.read(2, slice(1, 4), slice(2, 5)), stack)
    assert open_frames(stack[..., None]).has_channel_axis
    assert open_frames(stack[0]).shape == (1, 8, 9, 1)


@pytest.mark.parametrize("channels", [1, 3, 4, 12])
@pytest.mark.parametrize(
    "wrap",
    [
        list,
        iter,
        np.asfortranarray,
        zarr.array,
        lambda a: a.astype(">u2"),
        lambda a: a.repeat(2, axis=2)[:, :, ::2],
        lambda a: da.from_array(a, chunks=5),
        lambda a: list(da.from_array(a, chunks=5)),
        open_frames,
    ],
)
def test_array_likes(noise, load, wrap, channels):
    stack = noise(5, 8, 9, channels, dtype=np.uint16)
    assert_array_equal(load(wrap(stack), slice(1, None, 2)), stack[1::2], strict=True)


@pytest.mark.parametrize(("stored", "given"), [(bool, np.float32), (np.float16, np.float16), (">f8", np.float64)])
def test_result_dtype(stored, given):
    assert open_frames(np.ones((2, 8, 8), stored)).read(0).dtype == given


@pytest.mark.parametrize("wrap", [lambda a: a, list, da.from_array])
def test_masked_arrays_keep_their_mask(noise, load, wrap):
    stack = np.ma.masked_less(noise(3, 8, 9), 50)
    assert_array_equal(load(wrap(stack)).mask[..., 0], stack.mask)


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        (np.zeros((40, 50, 3)), r"one \(h, w, C\) picture"),
        (np.zeros((8, 3, 40, 50)), r"\(N, C, h, w\)"),
        ([np.zeros((3, 40, 50))] * 2, "not a picture"),
        (np.zeros(7), "not a stack"),
        (np.zeros((0, 8, 8)), "no frames"),
        ([], "no frames"),
        (np.zeros((2, 0, 8)), "empty"),
        (np.zeros((2, 8, 8), complex), "complex"),
        ([np.zeros((8, 8)), np.zeros((8, 9))], "frame 1 has 8 x 9"),
        ([np.zeros((8, 8), "u1"), np.zeros((8, 8), "u2")], "uint16"),
        ([[[1, 2], [3]]], "not a picture"),
        (None, "NoneType"),
        (np.broadcast_to(0, (limits.MAX_FRAMES + 1, 8, 8)), "limit"),
        (np.broadcast_to(0, (2, 8, limits.MAX_SIDE + 1)), "limit"),
        ("", "no such file"),
        ("missing.png", "no such file"),
        ("http://127.0.0.1/clip.mp4", "only local"),
    ],
)
def test_senseless_sources_are_refused(refuses, source, cause):
    with refuses(cause):
        open_frames(source)


def test_folder_is_in_natural_order_without_strays(tmp_path, noise):
    folder = tmp_path / "été [raw]"
    (folder / "sub.png").mkdir(parents=True)
    names = ("é1.png", "É2.JPG", "é10.png")
    for name in names:
        Image.fromarray(noise(8, 9, 3)).save(folder / name)
    for stray in (".DS_Store", "._é1.jpg", "Thumbs.db", "é1.xmp", "é1.png.aux.xml", "é1.jpg", "é1.mov", "clip.mp4"):
        (folder / stray).write_bytes(b"stray")
    assert open_frames(folder).names == names
    assert open_frames(str(tmp_path / "*" / "*")).names == names
    assert open_frames(folder, slice(1, 3)).names == names[1:]
    listed = [folder / name for name in ("é10.png", "Thumbs.db", "._é1.jpg", "é1.png")]
    assert open_frames(listed).names == ("é10.png", "é1.png")


def test_a_shells_glob_is_read_like_a_folder(tmp_path, noise):
    write_pngs(tmp_path, noise(11, 8, 9))
    (tmp_path / "1.mov").touch()
    names = sorted(map(str, tmp_path.iterdir()))
    assert open_frames(from_shell(names)).names == open_frames(tmp_path).names
    assert open_frames(from_shell(names[:-4:-1])).names == ("9.png", "8.png", "7.png")


def test_bad_folders_are_refused(tmp_path, noise, refuses):
    (tmp_path / "notes.txt").write_text("text")
    with refuses("no image or video files"):
        open_frames(tmp_path)
    with refuses("not a known image or video type"):
        open_frames(tmp_path / "notes.txt")
    write_pngs(tmp_path, [noise(8, 9), noise(9, 8)])
    with refuses(r"1\.png has 9 x 8 pixels but 0\.png has 8 x 9"):
        open_frames(tmp_path)


@pytest.mark.parametrize("suffix", ["png", "tif", "webp", "npy", "fits", "fits.gz", "fz", "zarr"])
@pytest.mark.parametrize("channels", [1, 3])
def test_the_same_pixels_whichever_way_they_are_stored(tmp_path, noise, load, suffix, channels):
    stack = noise(3, 20, 30, channels)
    for k, frame in enumerate(stack):
        save_image(tmp_path / f"{k}.{suffix}", frame)
    assert_array_equal(load(tmp_path), stack, strict=True)
    assert_array_equal(load(tmp_path / f"1.{suffix}"), stack[1:2], strict=True)
    assert_array_equal(list(stream_frames(tmp_path)), stack)
    assert count_frames(tmp_path) == 3


@pytest.mark.parametrize("suffix", ["png", "jpg", "tif", "webp", "gif", "npy", "fits", "fits.gz", "fz"])
@pytest.mark.parametrize("kept", [0, 0.02, 0.5])
def test_truncated_files_are_refused_by_name(tmp_path, noise, refuses, suffix, kept):
    path = tmp_path / f"cut.{suffix}"
    save_image(path, noise(100, 120, 3))
    path.write_bytes(path.read_bytes()[: int(kept * path.stat().st_size)])
    with refuses(rf"cut\.{suffix}: cannot be read"):
        open_frames(path)


@pytest.mark.parametrize("suffix", ["mp4", "avi", "dng", "heic", "ser", "jp2", "bmp"])
def test_undecodable_files_are_refused_by_name(tmp_path, noise, refuses, suffix):
    path = tmp_path / f"junk.{suffix}"
    path.write_bytes(noise(5000).tobytes())
    with refuses(rf"junk\.{suffix}: cannot be read"):
        open_frames(path)


@pytest.mark.parametrize(
    ("suffix", "module", "library", "extra"),
    [
        ("fits", "fits", "astropy.io", "astro"),
        ("dng", "raw", "rawpy", "raw"),
        ("heic", "heif", "pillow_heif", "heif"),
        ("zarr", "zarrs", "zarr", "dask"),
    ],
)
def test_a_missing_extra_gives_the_install_command(tmp_path, monkeypatch, refuses, suffix, module, library, extra):
    (tmp_path / f"a.{suffix}").touch()
    monkeypatch.delitem(sys.modules, f"fastsr.io.{module}", raising=False)
    monkeypatch.setitem(sys.modules, library, None)
    with refuses(rf'pip install "\.\[{extra}\]"'):
        open_frames(tmp_path / f"a.{suffix}")


WINDOWED = {
    "a.npy": np.save,
    "a.zarr": lambda path, a: zarr.create_array(path, data=a, chunks=(1, 64, 64)),
    "a.fits": fits.writeto,
    "plain.tif": tifffile.imwrite,
    "tiled.tif": lambda path, a: tifffile.imwrite(path, a, tile=(64, 64), compression="zlib"),
}


@pytest.mark.parametrize("name", WINDOWED)
def test_a_window_costs_only_its_area(tmp_path, noise, name):
    stack = noise(2, 1000, 1100, dtype=np.uint16)
    WINDOWED[name](tmp_path / name, stack)

    def window():
        return open_frames(tmp_path / name).read(1, slice(950, 2000), slice(60, 130))

    assert_array_equal(window()[..., 0], stack[1, 950:, 60:130])
    assert usage(window).peak < stack[0].nbytes / 4


def test_decoded_frames_spill_to_disk_and_are_read_from_threads(tmp_path, noise, monkeypatch):
    stack = noise(24, 200, 210, 4)
    write_pngs(tmp_path, stack)
    monkeypatch.setattr(store, "IN_MEMORY_BYTES", 200_000)
    assert usage(lambda: open_frames(tmp_path)).held < stack.nbytes / 4
    frames = open_frames(tmp_path)
    with ThreadPoolExecutor(4) as pool:
        windows = np.ma.stack(list(pool.map(lambda k: frames.read(k, slice(5, 90), slice(7, 80)), range(24))))
    assert_array_equal(windows.data, stack[:, 5:90, 7:80, :3])
    assert_array_equal(windows.mask[..., 1], stack[:, 5:90, 7:80, 3] == 0)


def test_frames_in_files_pickle_as_paths(tmp_path, noise, load):
    stack = noise(4, 100, 110, 3)
    write_pngs(tmp_path, stack)
    from_folder = open_frames(tmp_path, slice(1, 3))
    np.save(tmp_path / "stack.npy", stack)
    for frames in (from_folder, open_frames(tmp_path / "stack.npy")):
        data = pickle.dumps(frames)
        assert len(data) < 2000
        assert_array_equal(load(pickle.loads(data)), load(frames))
        assert frames.paths


def test_more_files_than_can_be_open_at_once(tmp_path, noise, load):
    resource = pytest.importorskip("resource")
    stack = noise(300, 6, 7)
    for k, frame in enumerate(stack):
        np.save(tmp_path / f"{k}.npy", frame)
    before = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (psutil.Process().num_fds() + 100, before[1]))
    try:
        assert_array_equal(load(tmp_path)[..., 0], stack)
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, before)


def test_limits(refuses):
    limits.check_memory(1e8)
    limits.check_scale(8)
    with refuses("GiB is free.*roi.*out"):
        limits.check_memory(1e15)
    for scale in (0.5, 8.5, float("nan")):
        with refuses("scale"):
            limits.check_scale(scale)


def test_a_containers_memory_limit_counts(tmp_path, monkeypatch, refuses):
    monkeypatch.setattr(psutil, "virtual_memory", lambda: SimpleNamespace(available=1e12))
    monkeypatch.setattr(limits, "_CONTAINER_LIMITS", (tmp_path / "missing", tmp_path / "memory.max"))
    (tmp_path / "memory.max").write_text("max\n")
    limits.check_memory(2e11)
    (tmp_path / "memory.max").write_text("100000000000\n")
    limits.check_memory(1e10)
    with refuses("GiB is free"):
        limits.check_memory(1e11)
