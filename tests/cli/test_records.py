"""What outputs and reports record of how they were made."""

import hashlib
import html
import pickle
import re
from pathlib import Path

import av
import numpy as np
import pytest
import tifffile
from astropy.io import fits

import fastsr
from fastsr.io import write_video


def test_a_fits_header_describes_the_stack(run, burst):
    Path("night").mkdir()
    for k, minute in enumerate([30, 10, 20, 50]):
        cards = {"DATE-OBS": f"2020-01-01T01:{minute}:00+0100", "EXPTIME": 60, "MJD-OBS": 58849 + minute / 1440}
        cards |= {"BJD_TDB": 2458849.0 + minute, "NCOMBINE": 1}
        fits.writeto(f"night/é{k}.fits", burst.frames[k] * (k < 3), fits.Header(cards))
    assert run("image night -o out.fits").status == 0
    pickle.loads(pickle.dumps(fastsr.super_resolve("night"))).save("again.fits")
    for header in map(fits.getheader, ("out.fits", "again.fits")):
        assert [header[key] for key in ("NCOMBINE", "EXPTIME", "LIVETIME", "BJD_TDB")] == [3, 60, 180, 2458869]
        assert (header["DATE-OBS"], header["MJD-OBS"]) == (
            "2020-01-01T01:10:00+0100",
            pytest.approx(58849.006944, 1e-9),
        )
        assert (header["DATE-AVG"], header["DATE-END"]) == ("2020-01-01T00:20:30.000", "2020-01-01T00:31:00.000")
        assert header["MJD-AVG"] == pytest.approx(58849 + 20.5 / 1440, abs=1e-8)
        assert [line for line in header["HISTORY"] if line.startswith("used")] == [
            rf"used: \xe9{k}.fits" for k in range(3)
        ]


def test_a_cube_keeps_its_own_times(run, burst):
    fits.writeto("cube.fits", burst.frames, fits.Header({"DATE-OBS": "2020-01-01T01:00:00", "EXPTIME": 1}))
    run("image cube.fits -o out.fits")
    header = fits.getheader("out.fits")
    assert (header["NCOMBINE"], header["DATE-OBS"], "DATE-END" in header) == (12, "2020-01-01T01:00:00", False)
    assert header["HISTORY"][0].startswith("fastsr ")


def test_the_report_of_a_video(run, burst):
    write_video("a clip.mp4", burst.frames)
    command = "image 'a clip.mp4' -o 'a&b.png' --span 2:9 --report r.html"
    assert run(command).status == 0
    page = Path("r.html").read_text("utf-8")
    assert f"<td>{html.escape(f'fastsr {command}')}</td>" in page
    assert hashlib.sha256(Path("a&b.png").read_bytes()).hexdigest() in page
    assert f"av {av.__version__}, FFmpeg " in page
    with av.open("a clip.mp4") as file:
        frames = [(f"{frame.time:.3f}", " IPB"[frame.pict_type]) for frame in file.decode(video=0)]
    assert re.findall(r"<td>([\d.]+)</td><td>([IPB])</td>", page) == frames[2:9]


def test_a_report_without_an_output_file_hashes_the_pixels(burst, tmp_path):
    result = fastsr.super_resolve(burst.frames)
    result.report(tmp_path / "r.html")
    assert hashlib.sha256(np.array(result)).hexdigest() in (tmp_path / "r.html").read_text("utf-8")


def test_error_bars_and_aligned_frames_keep_their_place(run, burst):
    fits.writeto("cube.fits", burst.frames, fits.Header({"CRPIX1": 10.5, "CDELT1": 2.0, "BUNIT": "adu"}))
    outcome = run("image cube.fits -o out.fits --method fuse --coverage c.fits --uncertainty u.fits --aligned a")
    assert "\nuncertainty u.fits\n" in outcome.out
    result = fastsr.super_resolve("cube.fits", method="fuse")
    for name, expected in (("c.fits", result.coverage), ("u.fits", result.uncertainty)):
        np.testing.assert_array_equal(fastsr.io.open_frames(name).read(0)[..., 0], expected)
        assert (fits.getval(name, "CDELT1"), "BUNIT" in fits.getheader(name)) == (1, name == "u.fits")
    np.testing.assert_array_equal(tifffile.imread(sorted(Path("a").iterdir())), list(result.aligned()))


@pytest.mark.parametrize("option", ["--coverage c.png", "--uncertainty out.tif", "--aligned a.tif", "--aligned burst"])
def test_an_extra_that_cannot_be_written_is_refused_first(run, option):
    assert run(f"image burst -o out.tif --overwrite {option}").status == 2
    assert not Path("out.tif").exists()
