import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import fastsr
from tests.pictures import psnr


def test_each_input_is_a_burst_and_one_that_fails_stops_no_other(run, burst):
    np.save("flipped.npy", burst.frames[:, ::-1])
    Path("empty").mkdir()
    status, out, err = run("batch burst/ empty flipped.npy 'burst/1*.png' -o out/new --scale 3 --json")
    assert status == 1
    assert err.startswith("fastsr: empty: no image") and err.count("\n") == 1
    assert [facts.get("frames") for facts in json.loads(out)] == [12, None, 12, 3]
    assert sorted(path.name for path in Path("out/new").iterdir()) == ["1.png", "burst.png", "flipped.tif"]
    assert psnr(Image.open("out/new/burst.png"), fastsr.super_resolve(burst.frames, 3).image) > 60


def test_it_replaces_images_only_when_told_to(run):
    command = "batch burst -o out --format .npy --span :3"
    assert run(command).out.startswith(f"output  {Path('out/burst.npy')} (3 of 3 frames)")
    assert (run(command).status, run(command, "--overwrite").status) == (2, 0)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("burst other/burst -o out", "take the name"),
        ("burst -o burst/", "both an input and the output"),
        ("burst -o out --format doc", "cannot write"),
        ("burst -o burst/0.png", "is a file"),
    ],
)
def test_what_would_spoil_the_whole_batch_is_refused_at_once(run, arguments, cause):
    shutil.copytree("burst", "other/burst")
    status, _, err = run(f"batch {arguments}")
    assert (status, cause in err, Path("out").exists()) == (2, True, False)
