"""The old output stays whole until the new one is, whatever the format and whatever goes wrong."""

import pickle
import shutil
import signal
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pytest
import zarr
from numpy.testing import assert_array_equal

from fastsr.io import Metadata, check_output, open_sink, replacing, save_image, view_output, write_video

STREAMED = ["a.npy", "a.tif", "a.zarr"]


def contents(folder):
    return {str(path.relative_to(folder)): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def names(folder):
    return sorted(path.name for path in folder.iterdir())


def sink_for(path, image, fingerprint="one", overwrite=False):
    return open_sink(path, image.shape, image.dtype, (50, 60), Metadata(), fingerprint, overwrite)


def stream(path, image):
    with sink_for(path, image, overwrite=True) as sink:
        sink.write(0, 0, image)


@contextmanager
def files_limited_to(size):
    resource = pytest.importorskip("resource")
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


def film(path, image):
    write_video(path, [image] * 3)


@pytest.mark.parametrize(
    ("name", "write"),
    [(f"a.{suffix}", save_image) for suffix in ("png", "jpg", "webp", "gif", "tif", "npy", "fits", "zarr")]
    + [(name, stream) for name in STREAMED]
    + [(f"a.{suffix}", film) for suffix in ("mp4", "mov", "mkv", "webm", "avi")],
)
@pytest.mark.parametrize("missing", [1, 1000])
def test_a_full_disk_leaves_the_old_output(tmp_path, noise, refuses, name, write, missing):
    image = noise(100, 120, 3)
    write(tmp_path / name, image)
    old = contents(tmp_path)
    with refuses("cannot be written"), files_limited_to(max(map(len, old.values())) - missing):
        write(tmp_path / name, image)
    assert {key: value for key, value in contents(tmp_path).items() if ".zarr.partial" not in key} == old


@pytest.mark.parametrize("name", STREAMED)
def test_what_appears_during_the_work_is_kept(tmp_path, noise, refuses, name):
    ours, theirs = noise(2, 50, 60)
    save_image(tmp_path / f"their-{name}", theirs)
    with refuses("already exists"), sink_for(tmp_path / name, ours) as sink:
        sink.write(0, 0, ours)
        (tmp_path / f"their-{name}").rename(tmp_path / name)
    assert_array_equal(view_output(tmp_path / name, theirs.shape), theirs)


def test_of_two_drafts_for_one_name_the_first_to_finish_stays(tmp_path, refuses):
    with refuses("already exists"), replacing(tmp_path / "a", overwrite=False) as slow:
        slow.write_text("slow")
        with replacing(tmp_path / "a", overwrite=False) as quick:
            quick.write_text("quick")
    assert contents(tmp_path) == {"a": b"quick"}


SIGNALLED = """
import signal, sys
from fastsr.io import replacing

number = signal.Signals[sys.argv[1]]
signal.signal(number, signal.Handlers[sys.argv[2]])
with replacing("a") as draft:
    draft.write_text("new")
    signal.raise_signal(number)
"""


@pytest.mark.skipif(sys.platform == "win32", reason="it has no such signals")
@pytest.mark.parametrize(
    ("name", "handler", "left"),
    [("SIGHUP", "SIG_DFL", "old"), ("SIGTERM", "SIG_DFL", "old"), ("SIGHUP", "SIG_IGN", "new")],
)
def test_a_signal_acts_as_it_would_but_leaves_no_draft(tmp_path, name, handler, left):
    (tmp_path / "a").write_text("old")
    status = subprocess.run([sys.executable, "-c", SIGNALLED, name, handler], cwd=tmp_path).returncode
    assert status == (-signal.Signals[name] if handler == "SIG_DFL" else 0)
    assert (names(tmp_path), (tmp_path / "a").read_text()) == (["a"], left)


def test_signal_handlers_are_put_back(tmp_path, noise):
    before = signal.getsignal(signal.SIGTERM)
    save_image(tmp_path / "a.png", noise(8, 8))
    assert signal.getsignal(signal.SIGTERM) is before


def interrupted(path, image, **keywords):
    with pytest.raises(KeyboardInterrupt), sink_for(path, image, **keywords) as sink:
        pickle.loads(pickle.dumps(sink)).write(50, 60, image[50:, 60:])
        raise KeyboardInterrupt


@pytest.mark.parametrize(("fingerprint", "resumes"), [("one", True), ("another", False)])
def test_a_zarr_resumes_only_the_same_job(tmp_path, noise, fingerprint, resumes):
    image, path = noise(100, 120), tmp_path / "a.zarr"
    interrupted(path, image)
    assert names(tmp_path) == ["a.zarr.partial"]
    with sink_for(path, image, fingerprint) as sink:
        assert (sink.has(50, 60), sink.has(0, 0)) == (resumes, False)
    assert_array_equal(sink.view()[50:, 60:], image[50:, 60:] * resumes)
    assert names(tmp_path) == ["a.zarr"]


def test_a_zarr_stays_until_the_job_that_replaces_it_has_resumed_and_finished(tmp_path, noise):
    (old, new), path = noise(2, 100, 120), tmp_path / "a.zarr"
    save_image(path, old)
    interrupted(path, new, overwrite=True)
    assert_array_equal(zarr.load(path), old)
    with sink_for(path, new, overwrite=True) as sink:
        assert sink.has(50, 60)
    assert_array_equal(zarr.load(path)[50:, 60:], new[50:, 60:])
    assert names(tmp_path) == ["a.zarr"]


def test_a_zarr_comes_back_if_its_successor_cannot_move_in(tmp_path, noise, refuses, monkeypatch):
    image, path = noise(50, 60), tmp_path / "a.zarr"
    save_image(path, image)
    with refuses("cannot be written"), sink_for(path, image, overwrite=True):
        monkeypatch.setattr(Path, "replace", lambda draft, target: (draft / "missing").rename(target))
    assert_array_equal(zarr.load(path), image)


@pytest.mark.parametrize("fingerprint", ["one", "another"])
def test_a_second_job_on_one_zarr_is_refused(tmp_path, noise, refuses, fingerprint):
    image, path = noise(50, 60), tmp_path / "a.zarr"
    with sink_for(path, image) as sink:
        sink.write(0, 0, image)
        with refuses("another job"), sink_for(path, image, fingerprint, overwrite=True):
            pass
    assert_array_equal(zarr.load(path), image)


def test_someone_elses_zarr_is_never_replaced(tmp_path, noise, refuses):
    image, path = noise(8, 8), tmp_path / "a.zarr"
    zarr.save_array(path, image)
    with refuses("in the way"):
        save_image(path, image)
    assert_array_equal(zarr.load(path), image)


@pytest.fixture
def released(tmp_path):
    """As version 0.1.0 stored it, with its record."""
    return Path(shutil.copytree(Path(__file__).with_name("stored-by-0.1.0.zarr"), tmp_path / "a.zarr"))


def test_a_released_zarr_opens_whole_and_is_replaced_on_request(released, noise, load, refuses):
    assert_array_equal(load(released)[0, ..., 0], np.arange(48).reshape(6, 8))
    image = noise(20, 30)
    with refuses("already exists"):
        save_image(released, image, overwrite=False)
    save_image(released, image, overwrite=True)
    assert_array_equal(zarr.load(released), image)
    assert names(released.parent) == ["a.zarr"]


def test_a_zarr_that_was_never_finished_needs_no_overwrite(released, noise):
    (released / "fastsr/finished").unlink()
    image = noise(20, 30)
    check_output(released, image.shape, image.dtype)
    save_image(released, image, overwrite=False)
    assert_array_equal(zarr.load(released), image)
