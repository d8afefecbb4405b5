"""What the commands leave on disk."""

import json

import numpy as np
import pytest

from fastsr.io import open_frames


@pytest.mark.parametrize(("name", "gain"), [("out.png", 257), ("out.tif", 257), ("out.npy", 1), ("out.jpg", 1)])
def test_16_bits_of_8_bit_frames_look_the_same(run, burst, name, gain):
    facts = json.loads(run(f"image burst -o {name} --dtype uint16 --json").out)
    image = open_frames(name).read(0)
    assert image.mean() == pytest.approx(gain * burst.frames.mean(), rel=0.02)
    assert (facts["dtype"], facts["note"] is None) == ("uint16", name == "out.npy")
    assert (len(np.unique(image)) > 1000) == (gain > 1)
