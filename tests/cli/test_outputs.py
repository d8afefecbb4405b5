"""What the commands leave on disk."""

import json
from pathlib import Path

import numpy as np
import pytest

from fastsr.io import commit, open_frames, resumable


@pytest.mark.parametrize(("name", "gain"), [("out.png", 257), ("out.tif", 257), ("out.npy", 1), ("out.jpg", 1)])
def test_16_bits_of_8_bit_frames_look_the_same(run, burst, name, gain):
    facts = json.loads(run(f"image burst -o {name} --dtype uint16 --json").out)
    image = open_frames(name).read(0)
    assert image.mean() == pytest.approx(gain * burst.frames.mean(), rel=0.02)
    assert (facts["dtype"], facts["note"] is None) == ("uint16", name == "out.npy")
    assert (len(np.unique(image)) > 1000) == (gain > 1)


@pytest.mark.parametrize(
    ("line", "name"),
    [
        ("image burst -o out.png", "out.png"),
        ("image burst -o out.zarr", "out.zarr"),
        ("image burst -o out.png --report out.html", "out.html"),
        ("demo -o out.png", "out.png"),
    ],
)
def test_a_file_that_appears_at_the_last_moment_is_kept(run, monkeypatch, line, name):
    def racing(draft, path, overwrite, commit=commit.commit):
        if path.name == name:
            path.write_text("theirs")
        commit(draft, path, overwrite)

    for module in (commit, resumable):
        monkeypatch.setattr(module, "commit", racing)
    outcome = run(line)
    assert (outcome.status, name in outcome.err, Path(name).read_text()) == (2, True, "theirs")
