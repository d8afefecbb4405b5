import json
from pathlib import Path

import numpy as np
import pytest
import tifffile
from PIL import Image

import fastsr
from fastsr.cli import commands
from fastsr.demo import PICTURE_SHAPE
from fastsr.io import open_frames, write_video


def picture(path):
    return np.asarray(Image.open(path))


def test_the_demo_beats_bicubic_and_writes_its_picture(run):
    facts = json.loads(run("demo --json").out)
    assert facts["fastsr_psnr"] > facts["bicubic_psnr"] + 3
    assert picture("fastsr-demo.png").shape == PICTURE_SHAPE


def test_it_ends_with_a_few_plain_lines(run):
    Image.new("L", Image.open("burst/2.png").size).save("burst/2.png")
    status, out, err = run("image burst -o out.png")
    lines = dict(line.split(None, 1) for line in out.splitlines())
    assert (status, err) == (0, "")
    assert list(lines) == ["frames", "dropped", "motion", "blur", "noise", "time", "output"]
    assert lines["frames"] == "11 of 12 used; the reference is 6.png"
    assert lines["dropped"] == "2.png (blank)"
    assert lines["output"] == "out.png (96 x 80 pixels, x2)"


def test_json_holds_the_estimates_and_the_advice(run):
    facts = json.loads(run("image burst -o out.png --scale 3 --span :2 --psf 1.25 --noise 3 --json").out)
    assert (facts["shape"], facts["used"], facts["output"]) == ([120, 144], 2, "out.png")
    assert (facts["blur"], facts["noise"]) == pytest.approx((1.25, 3), rel=0.02)
    assert facts["advice"]["cause"] == "frames"


def test_quiet_prints_nothing(run):
    assert run("image burst -o out.png --quiet") == (0, "", "")
    assert Path("out.png").exists()


@pytest.mark.parametrize(
    ("options", "keywords"),
    [
        ("", {}),
        ("--scale 2,1.5 --reference 0 --method fuse", {"scale": (2, 1.5), "reference": 0, "method": "fuse"}),
        ("--frames 2:10:2 --roi 4,6,20,30", {"span": slice(2, 10, 2), "roi": (4, 6, 20, 30)}),
        ("--motion affine --psf 0.9 --noise 5", {"motion": "affine", "psf": 0.9, "noise": 5}),
        ("--strength 0 --levels 20,200 --dtype float32", {"strength": 0, "levels": (20, 200), "dtype": "float32"}),
        ("--cfa RGGB", {"cfa": "RGGB"}),
    ],
)
def test_options_are_the_keywords(run, burst, options, keywords):
    assert run(f"image burst -o out.npy {options}").status == 0
    np.testing.assert_array_equal(np.load("out.npy"), fastsr.super_resolve(burst.frames, **keywords), strict=True)


def test_a_shells_glob_is_put_in_natural_order(run, burst):
    Path("burst/notes.txt").touch()
    run("image -o out.png", *sorted(map(str, Path("burst").iterdir())))
    np.testing.assert_array_equal(picture("out.png"), fastsr.super_resolve(burst.frames))


def test_motion_and_psf_come_from_files(run, burst):
    np.save("motion.npy", burst.motion)
    np.save("psf.npy", burst.psf)
    tifffile.imwrite("psf.tif", burst.psf)
    expected = fastsr.super_resolve(burst.frames, motion=burst.motion, psf=burst.psf)
    for name in ("psf.npy", "psf.tif"):
        run(f"image burst -o out.png --overwrite --motion motion.npy --psf {name}")
        np.testing.assert_array_equal(picture("out.png"), expected)


@pytest.mark.parametrize("name", ["mask.npy", "mask.png", "mask.jpg", "ones.tif", "bits.png", "erased.png", "masks"])
def test_a_mask_means_the_same_however_it_was_saved(run, burst, name):
    mask = np.ones(burst.frames.shape[1:], bool)
    mask[11:18, 13:22] = False
    white = Image.fromarray(mask).convert("L")
    np.save("mask.npy", mask)
    tifffile.imwrite("ones.tif", mask.astype(np.uint8))
    Image.fromarray(mask).save("bits.png")
    Image.merge("LA", [Image.new("L", white.size, 255), white]).save("erased.png")
    Path("masks").mkdir()
    for path in ["mask.png", "mask.jpg", *(f"masks/{k}.png" for k in range(12))]:
        white.convert("RGB").save(path)
    run(f"image burst -o out.png --mask {name}")
    np.testing.assert_array_equal(picture("out.png"), fastsr.super_resolve(burst.frames, mask=mask))


def test_only_a_large_tiff_is_streamed(run, monkeypatch):
    run("image burst -o small.tif")
    monkeypatch.setattr(commands, "_LARGE", 1000)
    run("image burst -o large.tif")
    with tifffile.TiffFile("small.tif") as small, tifffile.TiffFile("large.tif") as large:
        assert (small.is_bigtiff, large.is_bigtiff) == (False, True)
        np.testing.assert_array_equal(small.asarray(), large.asarray())


def test_a_cluster_gives_the_local_result(run, burst):
    import zarr
    from distributed import LocalCluster

    with LocalCluster(
        n_workers=1, threads_per_worker=1, processes=False, protocol="tcp", host="127.0.0.1", dashboard_address=None
    ) as cluster:
        assert run(f"image burst -o out.zarr --scheduler {cluster.scheduler_address}").status == 0
        assert cluster.scheduler.n_tasks > 0
    np.testing.assert_allclose(zarr.open_array("out.zarr")[:], fastsr.super_resolve(burst.frames), atol=1)


def test_a_shallow_format_is_said(run):
    assert "JPEG holds 8-bit integers" in run("image burst -o out.jpg --dtype float32").out


def test_the_report_records_the_range_and_the_files_of_options(run, burst):
    np.save("kernel.npy", burst.psf)
    run("image burst -o out.png --span 2:9 --psf kernel.npy --report out.html")
    page = Path("out.html").read_text()
    assert "<th>span</th><td>2:9" in page
    assert "<th>psf</th><td>kernel.npy" in page
    assert "<td>kernel.npy</td><td><code>" in page


def test_a_video_keeps_its_frames(run, burst):
    write_video("clip.mkv", burst.frames)
    facts = json.loads(run("video clip.mkv -o out.mp4 --span 2:9 --window 5 --json").out)
    assert facts["frames"] == 7
    assert open_frames("out.mp4").shape[:3] == (7, 80, 96)


def test_a_video_takes_times_a_codec_and_a_folder(run, burst):
    write_video("clip.mkv", burst.frames)
    assert json.loads(run("image clip.mkv -o out.png --span 0m.08s:-0.12s --json").out)["frames"] == 7
    assert run("video clip.mkv -o out.mkv --span .2s:8 --codec vp9 --crf 40").status == 0
    assert b"V_VP9" in Path("out.mkv").read_bytes()
    assert run("video clip.mkv -o frames/ --span 0.2s:8").status == 0
    assert open_frames("frames").shape[:3] == open_frames("out.mkv").shape[:3] == (3, 80, 96)


def test_a_name_cannot_break_the_summary(run):
    Path("burst/6.png").rename("burst/6\x1b[2J\n\udcff.png")
    assert "the reference is 6\\x1b[2J\\n\\udcff.png\n" in run("image burst -o out.png").out


def test_calibration_axes_and_best_are_the_librarys(run, burst):
    frames, flat = burst.frames[:, None] + 20.0, np.linspace(1, 2, burst.frames[0].size).reshape(burst.frames[0].shape)
    for name, array in {"frames": frames, "dark": 10 * flat, "flat": flat}.items():
        np.save(f"{name}.npy", array)
    options = (
        "--channel-axis 1 --dark dark.npy --flat flat.npy --best 0.5 --levels 0,250 --transfer linear --no-develop"
    )
    assert run(f"image frames.npy -o out.npy {options}").status == 0
    keywords = {"dark": 10 * flat, "flat": flat, "best": 6, "levels": (0, 250), "transfer": "linear"}
    assert np.array_equal(np.load("out.npy"), fastsr.super_resolve(frames, channel_axis=1, **keywords).image)
    assert "input" in run(f"image frames.npy -o dark.npy --overwrite {options}").err
