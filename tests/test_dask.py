import os
import pickle
import signal
import time

import dask.array
import numpy as np
import pytest
import zarr
from distributed import Client, LocalCluster

import fastsr
from fastsr.io import open_frames, sinks
from fastsr.pipeline.tiles import cluster, tiling
from fastsr.pipeline.tiles.job import Job
from tests.bursts import burst, photograph
from tests.pictures import psnr


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    options = {"host": "127.0.0.1", "dashboard_address": None, "local_directory": tmp_path_factory.mktemp("dask")}
    with LocalCluster(n_workers=2, threads_per_worker=1, processes=True, **options) as local, Client(local) as client:
        yield client


@pytest.fixture(autouse=True)
def small_tiles(monkeypatch):
    monkeypatch.setattr(tiling, "SIDE", 24)


@pytest.fixture
def frames():
    return burst(colour=True, roll=1).frames


@pytest.fixture
def local(frames, monkeypatch):
    """The result without a cluster. From then on, this process may solve no tile."""
    result = fastsr.super_resolve(frames, dtype="float32")
    monkeypatch.setattr(Job, "solve", lambda *_: pytest.fail("a tile was solved by the caller"))
    return result


def test_the_cluster_gives_the_local_result(client, frames, local):
    result = fastsr.super_resolve(frames, dtype="float32", client=client)
    np.testing.assert_array_equal(result.image, local.image)
    np.testing.assert_array_equal(result.weights, local.weights)


def test_kernels_by_region_reach_the_cluster_and_leave_no_seam(client, monkeypatch):
    made = fastsr.simulate(photograph()[:170, :340, 1], 1, 4, shake=10, noise=2, margin=10)
    monkeypatch.setattr(tiling, "SIDE", 416)
    whole = fastsr.super_resolve(made.frames, 1)
    monkeypatch.setattr(tiling, "SIDE", 160)
    tiled = fastsr.super_resolve(made.frames, 1, client=client)
    assert tiled.scene.blur.is_regional
    assert psnr(tiled.image, made.truth) > psnr(whole.image, made.truth) - 0.2


@pytest.mark.parametrize("kind", ["file", "memmaps", "zarr", "dask", "persisted"])
def test_workers_read_and_write_their_own_chunks(kind, client, frames, local, tmp_path, monkeypatch):
    np.save(tmp_path / "in.npy", frames)
    source = {
        "file": lambda: tmp_path / "in.npy",
        "memmaps": lambda: list(np.load(tmp_path / "in.npy", "r")),
        "zarr": lambda: zarr.create_array(tmp_path / "in.zarr", data=frames, chunks=(1, 64, 64, 3)),
        "dask": lambda: dask.array.from_array(frames, (1, 64, 64, 3)).map_blocks(lambda block: block + 0),
        "persisted": lambda: client.persist(dask.array.from_array(frames, (1, 64, 64, 3)) + 0),
    }[kind]()
    monkeypatch.setattr(sinks, "_assign", lambda *_: pytest.fail("a chunk was written by the caller"))
    result = fastsr.super_resolve(source, dtype="float32", out=tmp_path / "out.zarr", client=client)
    np.testing.assert_array_equal(result.image, local.image)


@pytest.mark.parametrize("given", [np.asanyarray, list])
def test_mapped_files_travel_as_their_paths(frames, tmp_path, given):
    np.save(tmp_path / "in.npy", frames)
    packed = cluster._packed(open_frames(given(np.load(tmp_path / "in.npy", "r")[::-1, 3:, ::2])))
    assert len(packed) < frames[0].nbytes / 4
    np.testing.assert_array_equal(pickle.loads(packed).read(1), frames[-2, 3:, ::2])


@pytest.mark.parametrize("given", [lambda array: array, dask.array.from_zarr], ids=["zarr", "dask"])
def test_a_relative_path_holds_on_workers_that_started_elsewhere(given, client, frames, local, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    result = fastsr.super_resolve(given(zarr.create_array("in.zarr", data=frames)), dtype="float32", client=client)
    np.testing.assert_array_equal(result.image, local.image)


def test_a_zarr_that_a_worker_cannot_see_is_not_read_as_zeros(frames, tmp_path):
    packed = cluster._packed(zarr.create_array(tmp_path / "in.zarr", data=frames))
    (tmp_path / "in.zarr").rename(tmp_path / "moved")
    with pytest.raises(fastsr.InputError, match=r"in\.zarr: a worker cannot find it"):
        pickle.loads(packed)


def wait_until(condition):
    """The limit only keeps a failure from hanging the suite."""
    deadline = time.monotonic() + 300
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


@pytest.mark.parametrize("name", ["out.zarr", "out.tif"])
def test_losing_a_worker_changes_nothing(name, client, frames, local, tmp_path):
    address, victim = min(client.run(os.getpid).items())

    def lose_one(done, total):
        if done == 5:
            os.kill(victim, signal.SIGKILL)

    result = fastsr.super_resolve(frames, dtype="float32", out=tmp_path / name, client=client, progress=lose_one)
    wait_until(lambda: len(client.nthreads().keys() - {address}) == 2)  # the next test gets a whole cluster
    np.testing.assert_array_equal(result, local.image)


def test_an_interrupt_leaves_nothing_on_the_cluster_and_resumes(client, frames, local, tmp_path):
    def interrupt(done, total):
        if done == 5:
            raise KeyboardInterrupt

    def our_tasks(dask_scheduler):  # another test's persisted array stays until it is collected as garbage
        return [key for key in dask_scheduler.tasks if "solve_tile" in key or "Parcel" in key]

    with pytest.raises(KeyboardInterrupt):
        fastsr.super_resolve(frames, dtype="float32", out=tmp_path / "out.zarr", client=client, progress=interrupt)
    wait_until(lambda: not client.run_on_scheduler(our_tasks))
    assert 0 < len(list(tmp_path.glob("out.zarr.partial/*/fastsr/*-*"))) < 30  # of 36 tiles
    result = fastsr.super_resolve(frames, dtype="float32", out=tmp_path / "out.zarr", client=client)
    np.testing.assert_array_equal(result, local.image)


def test_a_workers_refusal_reaches_the_caller(client, frames, tmp_path, monkeypatch):
    np.save(tmp_path / "in.npy", frames)

    def without_the_file(*arguments, solve_on=cluster.solve_on):
        (tmp_path / "in.npy").unlink()
        return solve_on(*arguments)

    monkeypatch.setattr(cluster, "solve_on", without_the_file)
    with pytest.raises(fastsr.InputError, match=r"in\.npy"):
        fastsr.super_resolve(tmp_path / "in.npy", client=client)
