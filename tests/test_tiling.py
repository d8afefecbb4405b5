import os
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import dask.array
import numpy as np
import pytest
import tifffile
import zarr

import fastsr
import fastsr.threads
from fastsr.io import open_frames
from fastsr.model.blur import Blur
from fastsr.pipeline.tiles import tiling, workers
from fastsr.pipeline.tiles.job import Job
from fastsr.scene.request import Request
from tests.bursts import burst, psnr
from tests.memory import usage


@pytest.fixture
def small_tiles(monkeypatch):
    """Sixteen to a 128 x 128 output."""
    monkeypatch.setattr(tiling, "SIDE", 32)


@pytest.fixture
def solved(monkeypatch):
    """The tiles that have been solved."""
    tiles, solve = [], Job.solve
    monkeypatch.setattr(Job, "solve", lambda job, tile: tiles.append(tile) or solve(job, tile))
    return tiles


@pytest.fixture(params=[1, 2], ids=["serial", "threads"])
def threads(request, monkeypatch):
    for module in (workers, fastsr.threads):
        monkeypatch.setattr(module, "owns_the_cores", lambda: request.param > 1)
        monkeypatch.setattr(module, "thread_count", lambda: request.param)
    monkeypatch.setattr(fastsr.threads, "may_start_threads", lambda: request.param > 1)


def tiling_of(shape, **options):
    return tiling.Tiling(Request.checked(open_frames(np.broadcast_to(np.uint8(0), shape)), 1, **options))


def interrupt_at(count):
    def progress(done, total):
        if done == count:
            raise KeyboardInterrupt

    return progress


@pytest.mark.parametrize("shape", [(1, 1), (576, 577), (5, 40_001), (1153, 2000)])
def test_tiles_cover_the_output_once_and_are_its_chunks(shape):
    lattice, covered = tiling_of((2, *shape)), np.zeros(shape, np.uint8)
    tiles = lattice.tiles(SimpleNamespace(motion=SimpleNamespace(flow=None), blur=Blur.steady([np.ones((1, 1))])))
    for tile in tiles:
        covered[tile.slices()] += 1
        assert tile.top % lattice.chunk[0] == tile.left % lattice.chunk[1] == 0
    assert (covered == 1).all()
    assert len(lattice) == len(tiles)
    assert max(lattice.chunk) <= tiling.SIDE


@pytest.mark.parametrize("shape", [(200, 2000, 2000), (8, 2000, 2000, 200)])
def test_many_frames_or_channels_get_smaller_tiles(shape):
    assert 96 <= max(tiling_of(shape, motion=np.zeros((shape[0], 2))).chunk) < 250


@pytest.mark.parametrize(
    ("scale", "camera", "keywords"),
    [
        (2, {"roll": 5, "zoom": 0.01, "colour": True}, {}),
        (1.5, {"tilt": 1}, {}),
        (8, {}, {}),
        (2, {"turbulence": 0.5}, {"motion": "flow"}),
        (2, {"shake": 4}, {}),
        (2, {"colour": True, "cfa": "RGGB"}, {"cfa": "RGGB"}),
    ],
    ids=["roll", "tilt", "x8", "flow", "shake", "mosaic"],
)
def test_tiled_agrees_with_untiled_even_on_the_seams(scale, camera, keywords, monkeypatch):
    frames = burst(scale, side=288, **camera).frames
    whole = fastsr.super_resolve(frames, scale, dtype="float32", **keywords).image
    monkeypatch.setattr(tiling, "SIDE", 144)
    tiled = fastsr.super_resolve(frames, scale, dtype="float32", **keywords).image
    assert 50 < psnr(tiled, whole) < 140
    assert psnr(tiled[142:146], whole[142:146]) > 46
    assert psnr(tiled[:, 142:146], whole[:, 142:146]) > 46


def test_the_number_of_threads_changes_nothing(tmp_path):
    np.save(tmp_path / "in.npy", burst(colour=True, roll=1).frames)
    code = (
        "import fastsr, fastsr.pipeline.tiles.tiling, sys; fastsr.pipeline.tiles.tiling.SIDE = 32\n"
        "fastsr.super_resolve('in.npy', dtype='float32', out=sys.argv[1] + '.npy')"
    )
    for count in "12":
        environment = os.environ | {"NUMBA_NUM_THREADS": count}
        subprocess.run([sys.executable, "-c", code, count], env=environment, cwd=tmp_path, check=True)
    np.testing.assert_allclose(np.load(tmp_path / "1.npy"), np.load(tmp_path / "2.npy"), atol=0.01)


@pytest.mark.parametrize("colour", [False, True])
@pytest.mark.parametrize(("name", "read"), [("a.npy", np.load), ("a.tif", tifffile.imread), ("a.zarr", zarr.load)])
def test_streamed_files_hold_the_same_pixels(name, read, colour, tmp_path, small_tiles, threads):
    frames = burst(colour=colour).frames[:, :61, :55]
    expected, result = fastsr.super_resolve(frames).image, fastsr.super_resolve(frames, out=tmp_path / name)
    np.testing.assert_array_equal(read(tmp_path / name), expected)
    np.testing.assert_array_equal(result.image[30:40, 5:70], expected[30:40, 5:70])
    assert [path.name for path in tmp_path.iterdir()] == [name]


def test_an_array_with_chunks_of_its_own_can_be_streamed_into(tmp_path, small_tiles, threads):
    out = zarr.create_array(tmp_path / "own.zarr", shape=(128, 128), dtype="float32", chunks=(50, 50))
    assert fastsr.super_resolve(burst().frames, out=out).image is out
    np.testing.assert_array_equal(out, fastsr.super_resolve(burst().frames, dtype="float32").image)


def test_lazy_inputs_give_the_same_pixels(tmp_path, small_tiles):
    frames = burst().frames
    np.save(tmp_path / "in.npy", frames)
    tifffile.imwrite(tmp_path / "in.tif", frames, tile=(32, 32), compression="zlib")
    stored = zarr.create_array(tmp_path / "in.zarr", data=frames, chunks=(1, 40, 40))
    mapped, expected = np.load(tmp_path / "in.npy", "r"), fastsr.super_resolve(frames).image
    for source in (mapped, tmp_path / "in.tif", stored, dask.array.from_array(frames, (1, 40, 40))):
        np.testing.assert_array_equal(fastsr.super_resolve(source).image, expected)


def test_memory_does_not_follow_the_size_of_a_streamed_job(tmp_path, monkeypatch):
    monkeypatch.setattr("fastsr.pipeline.tiles.diagnostics._KEPT_SAMPLES", 1 << 16)
    keywords = {"method": "fuse", "motion": burst().motion[:2], "out": tmp_path / "out.npy", "overwrite": True}

    def peak(height):
        np.save(tmp_path / "in.npy", np.tile(burst().frames[:2], (1, height // 64, 32)))
        return usage(lambda: fastsr.super_resolve(tmp_path / "in.npy", 1, **keywords)).peak

    # Off the main thread, a call starts no threads of its own. Whether two would peak together is chance.
    with ThreadPoolExecutor(1) as caller:
        short, tall = caller.map(peak, (2304, 9216))
    assert tall < short + 7e6  # the output grows by 14 MB


def test_threads_run_only_a_few_tiles_ahead(threads):
    handed_out = []

    class Tiles(list):
        def __iter__(self):
            return (handed_out.append(tile) or tile for tile in super().__iter__())

    results = fastsr.threads.mapped(abs, Tiles(range(100)), threaded=True)
    assert next(results) == 0
    assert len(handed_out) <= 8
    assert list(results) == list(range(1, 100))


class Watched:
    """Frames that count the pixels read from them."""

    def __init__(self, frames):
        self.frames, self.shape, self.dtype, self.pixels = frames, frames.shape, frames.dtype, 0

    def __getitem__(self, key):
        self.pixels += self.frames[key].size
        return self.frames[key]


def test_roi_is_that_part_of_the_whole_and_reads_only_near_it():
    simulation = burst(side=288)
    large = Watched(np.pad(simulation.frames, ((0, 0), (0, 2000), (0, 2000))))
    part = fastsr.super_resolve(large, roi=(31, 40, 50, 60), psf=simulation.psf).image
    assert psnr(part, fastsr.super_resolve(simulation.frames, psf=simulation.psf).image[62:162, 80:200]) > 42
    assert large.pixels < large.frames.size / 50


def test_progress_counts_every_tile_from_the_calling_thread(small_tiles, threads):
    calls = []
    fastsr.super_resolve(burst().frames, progress=lambda *call: calls.append((*call, threading.current_thread())))
    assert calls == [(done, 16, threading.current_thread()) for done in range(17)]


def test_ctrl_c_stops_the_work_and_leaves_no_half_file(tmp_path, small_tiles, threads, solved):
    with pytest.raises(KeyboardInterrupt):
        fastsr.super_resolve(burst().frames, out=tmp_path / "out.tif", progress=interrupt_at(2))
    assert len(solved) < 12
    assert not list(tmp_path.iterdir())
    assert not [thread for thread in threading.enumerate() if thread.name.startswith("fastsr")]


def test_an_interrupted_zarr_resumes(tmp_path, small_tiles, threads, solved):
    frames, out, calls = burst(turbulence=0.5).frames, tmp_path / "out.zarr", []
    with pytest.raises(KeyboardInterrupt):
        fastsr.super_resolve(frames, motion="flow", out=out, progress=interrupt_at(5))
    resumed = fastsr.super_resolve(frames.copy(), motion="flow", out=out, progress=lambda *call: calls.append(call))
    assert len(solved) == len(set(solved)) == 16
    assert calls[-1] == (16, 16)
    whole = fastsr.super_resolve(frames, motion="flow")
    for name in ("image", "weights", "motion", "convergence"):
        np.testing.assert_array_equal(getattr(resumed, name), getattr(whole, name))


@pytest.mark.parametrize("change", ["pixel", "mask", "strength", "method", "psf", "motion", "roi"])
def test_tiles_of_another_job_are_never_kept(change, tmp_path, small_tiles, solved):
    simulation, out = burst(), tmp_path / "out.zarr"
    first = {"frames": simulation.frames, "motion": simulation.motion, "psf": 1, "noise": 2, "roi": (0, 0, 60, 60)}
    other_pixel, hole = simulation.frames.copy(), np.ones((64, 64), bool)
    other_pixel[0, 9, 9] ^= 1
    hole[9, 9] = False
    name, value = {
        "pixel": ("frames", other_pixel),
        "mask": ("mask", hole),
        "strength": ("strength", 2),
        "method": ("method", "gmrf"),
        "psf": ("psf", 1.01),
        "motion": ("motion", simulation.motion + 0.01),
        "roi": ("roi", (1, 0, 60, 60)),
    }[change]
    with pytest.raises(KeyboardInterrupt):
        fastsr.super_resolve(**first, out=out, progress=interrupt_at(5))
    solved.clear()
    fastsr.super_resolve(**first | {name: value}, out=out)
    assert len(solved) == 16
