import socket
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from fastsr.cli import commands
from fastsr.io import write_video
from fastsr.pipeline.tiles import workers


def contents():
    return {path: path.is_file() and path.read_bytes() for path in Path().rglob("*")}


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("image burst", "--output"),
        ("imgae burst -o out.png", "No such command"),
        ("image missing -o out.png", "missing: no such file"),
        ("image empty -o out.png", "no image or video files"),
        ("image burst other.png -o out.png", "other.png has 9 x 9 pixels"),
        ("image burst cut.png -o out.png", "cut.png: cannot be read"),
        ("image burst -o other.png", "--overwrite"),
        ("image burst -o burst/3.png --overwrite", "would overwrite an input"),
        ("image burst -o mask.png --mask mask.png --overwrite", "would overwrite an input"),
        ("image burst -o nowhere/out.png", "does not exist"),
        ("image burst -o out.xyz", "cannot write an image"),
        ("image burst -o out.png --report old.html", "already exists"),
        ("image burst -o out.png --report out.png", ".html"),
        ("image burst -o out.png --scale 9", "scale: 9"),
        ("image burst -o out.png --scale two", "--scale"),
        ("image burst -o out.png --scale nan", "scale:"),
        ("image burst -o out.png --span 5", "--span"),
        ("image burst -o out.png --span 50:60", "no frames"),
        ("image burst -o out.png --roi 1,2,3", "roi:"),
        ("image burst -o out.png --roi 30,30,30,30", "roi:"),
        ("image burst -o out.png --reference 12", "reference:"),
        ("image burst -o out.png --method best", "method:"),
        ("image burst -o out.png --motion rigid", "motion:"),
        ("image burst -o out.png --motion wrong.npy", "motion: got shape"),
        ("image burst -o out.png --motion objects.npy", "objects.npy: cannot be read"),
        ("image burst -o out.png --psf -1", "psf:"),
        ("image burst -o out.png --psf missing.npy", "missing.npy: no such file"),
        ("image burst -o out.png --mask other.png", "mask: got shape"),
        ("image burst -o out.png --noise -1", "noise:"),
        ("image burst -o out.png --levels 5", "levels:"),
        ("image burst -o out.png --cfa RGB", "cfa:"),
        ("image burst -o out.png --dtype text", "dtype:"),
        ("video burst -o out.png", "cannot write a video"),
        ("video burst -o out.mp4 --span 1s:2s", "give frame numbers"),
        ("video burst -o out.mp4 --span 1.5:2", "--span"),
        ("video burst -o out.mp4 --codec vp9", "codec:"),
        ("video burst -o burst --overwrite", "would overwrite an input"),
        ("video burst -o out.mp4 --scale 0", "scale:"),
        ("video burst -o out.mp4 --window 0", "window:"),
        ("video burst -o mask.avi --mask mask.avi --overwrite", "would overwrite an input"),
        ("video missing.mp4 -o out.mp4", "no such file"),
        ("demo -o other.png", "--overwrite"),
    ],
)
def test_bad_input_gets_one_line_before_any_work(run, burst, monkeypatch, line, words):
    monkeypatch.setattr(workers, "estimate_scene", lambda _: pytest.fail("the work started"))
    Path("empty").mkdir()
    Path("old.html").touch()
    Path("cut.png").write_bytes(Path("burst/0.png").read_bytes()[:200])
    Image.new("L", (9, 9), 255).save("other.png")
    Image.new("L", burst.frames.shape[:0:-1], 255).save("mask.png")
    write_video("mask.avi", burst.frames[:1])
    np.save("wrong.npy", np.zeros((3, 2)))
    np.save("objects.npy", np.array([None]))
    before = contents()
    status, out, err = run(line)
    assert (status, out, err.count("\n")) == (2, "", 1)
    assert words in err
    assert contents() == before


def test_a_scheduler_that_does_not_answer(run, monkeypatch):
    monkeypatch.setattr(commands, "_CONNECT_SECONDS", 0.2)
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        status, _, err = run(f"image burst -o out.png --scheduler tcp://127.0.0.1:{deaf.getsockname()[1]}")
    assert (status, err.count("\n")) == (2, 1)
    assert "scheduler: cannot reach" in err
