import subprocess
import sys

import numpy as np
import pytest

import fastsr
from fastsr.io import Metadata
from fastsr.io.depth import cast
from fastsr.io.development import Development
from fastsr.io.frames import ListedFrames
from fastsr.io.pixels import Frame
from fastsr.pipeline.tiles import workers
from tests.bursts import burst, psnr


@pytest.fixture
def no_estimation(monkeypatch):
    monkeypatch.setattr(workers, "estimate_scene", lambda *_: pytest.fail("the work started"))


def test_integers_are_the_rounded_and_clipped_floats():
    frames = burst(colour=True).frames
    exact, image = fastsr.super_resolve(frames, dtype="float32").image, fastsr.super_resolve(frames).image
    assert (exact.dtype, image.dtype) == (np.float32, np.uint8)
    assert image.flags.c_contiguous
    assert (exact % 1).any()
    np.testing.assert_array_equal(image, np.rint(exact).clip(0, 255))


@pytest.mark.parametrize("dtype", ["uint8", "int16", "uint32", "int64", "uint64", "float16"])
@pytest.mark.parametrize("exact", [np.float32, np.float64])
def test_values_past_a_type_stop_at_its_ends(dtype, exact):
    low, middle, high = cast(np.array([[[-1e30, 7.0, 1e30]]], exact), np.dtype(dtype))[0, 0].tolist()
    bounds = (np.finfo if dtype == "float16" else np.iinfo)(dtype)
    assert (low, middle, high) == (bounds.min, 7, pytest.approx(float(bounds.max), rel=1e-6))


@pytest.mark.parametrize(
    ("shape", "keywords", "expected"),
    [((), {}, (128, 128)), ((1,), {}, (128, 128, 1)), ((), {"cfa": "RGGB"}, (128, 128, 3))],
)
def test_the_output_has_a_channel_axis_if_the_input_has(shape, keywords, expected):
    frames = burst().frames
    assert fastsr.super_resolve(frames.reshape(*frames.shape, *shape), **keywords).image.shape == expected


def test_span_picks_frames_and_indices_count_from_its_start():
    frames = burst().frames
    picked = fastsr.super_resolve(frames, span=slice(2, 7), reference=0)
    np.testing.assert_array_equal(picked.image, fastsr.super_resolve(frames[2:7], reference=0).image)
    assert (picked.reference, len(picked.motion)) == (0, 5)


def test_raw_is_developed_before_it_is_rounded():
    frames = burst(colour=True, cfa="RGGB").frames.astype(np.uint16)
    development = Development(0, 255, (2, 1, 1.5), ((1, 0, 0), (0, 1, 0), (0, 0, 1)))
    meta = Metadata(levels=(0, 255), cfa="RGGB", development=development)
    result = fastsr.super_resolve(ListedFrames([Frame(frame[..., None], meta) for frame in frames]))
    linear = fastsr.super_resolve(frames, cfa="RGGB", levels=(0, 255), dtype="float32").image
    np.testing.assert_allclose(result.image, development(linear), atol=0.51)
    assert result.metadata.levels == (0, 65535)


def test_a_call_prints_nothing_unless_a_bar_is_asked_for(capfd):
    fastsr.super_resolve(burst().frames)
    assert capfd.readouterr() == ("", "")
    fastsr.super_resolve(burst().frames, progress=True)
    assert "0/1" in capfd.readouterr().err


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"dtype": "colour"}, "dtype: 'colour' is not a type"),
        ({"dtype": complex}, "is not a type of pixel"),
        ({"dtype": bool}, "is not a type of pixel"),
        ({"dtype": "uint8"}, "would clip the frames' uint16"),
        ({"progress": "yes"}, "progress: got a str"),
        ({"client": "tcp://127.0.0.1:1"}, "client: got a str"),
        ({"span": (2, 5)}, "frame range: got a tuple"),
        ({"span": slice(0.5, 5)}, "frame range"),
        ({"out": "sharp.png"}, "cannot stream into '.png'"),
        ({"out": "missing/sharp.tif"}, "does not exist"),
        ({"out": np.empty((5, 5), np.uint16)}, "out: its shape"),
        ({"out": np.empty((128, 128), np.uint8)}, "cannot hold"),
    ],
)
def test_refusals_come_before_the_work(keywords, message, no_estimation, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(fastsr.InputError, match=message):
        fastsr.super_resolve(burst().frames.astype(np.uint16), **keywords)
    assert not list(tmp_path.iterdir())


def test_a_result_too_large_for_memory_is_refused_at_once(no_estimation):
    with pytest.raises(fastsr.InputError, match=r"GiB.*roi.*out"):
        fastsr.super_resolve(np.broadcast_to(np.float64(1), (2, 140_000, 140_000)), 8)


def test_out_replaces_a_file_only_if_told_to_and_never_an_input(tmp_path):
    np.save(tmp_path / "in.npy", burst().frames)
    (tmp_path / "out.npy").write_text("mine")
    with pytest.raises(fastsr.InputError, match="already exists"):
        fastsr.super_resolve(tmp_path / "in.npy", out=tmp_path / "out.npy")
    assert (tmp_path / "out.npy").read_text() == "mine"
    with pytest.raises(fastsr.InputError, match="overwrite an input"):
        fastsr.super_resolve(tmp_path / "in.npy", out=tmp_path / "in.npy", overwrite=True)
    fastsr.super_resolve(tmp_path / "in.npy", out=tmp_path / "out.npy", overwrite=True)
    assert np.load(tmp_path / "out.npy").shape == (128, 128)


@pytest.mark.parametrize("given", [np.asarray, list])
def test_out_may_not_be_one_of_the_frames(given, no_estimation):
    frames = burst().frames.copy()
    with pytest.raises(fastsr.InputError, match="shares memory"):
        fastsr.super_resolve(given(frames), 1, out=frames[3])


def test_register_gives_motion_that_can_be_passed_back():
    simulation = burst(roll=1)
    motion = fastsr.register(simulation.frames)
    corners = np.array([[0, 0, 1], [0, 63, 1], [63, 0, 1], [63, 63, 1]]).T
    np.testing.assert_allclose(motion @ corners, simulation.motion @ corners, atol=0.15)
    given, estimated = (fastsr.super_resolve(simulation.frames, motion=each) for each in (motion, "auto"))
    assert given.model == "given"
    assert psnr(given.image, simulation.truth) > psnr(estimated.image, simulation.truth) - 0.5


def test_register_follows_flow():
    simulation = burst(turbulence=0.5)
    error = fastsr.register(simulation.frames, motion="flow") - simulation.motion
    assert np.median(np.abs(error)) < 0.15


def test_a_plain_call_imports_no_library_that_it_does_not_need():
    code = (
        "import fastsr.api, sys; print(*{'av', 'dask', 'distributed', 'tifffile', 'tqdm', 'zarr'} & set(sys.modules))"
    )
    assert not subprocess.check_output([sys.executable, "-c", code]).strip()
