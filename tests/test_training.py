"""`make weights`, in miniature. The fits need the `train` extra, which `make test-training` installs."""

import numpy as np
import pytest
from PIL import Image

from fastsr.demo import sample
from fastsr.estimate.optics.features import find_edges
from training.optics.examples import random_example


def test_an_example_depends_only_on_its_seed_and_number():
    first, again, other = (random_example([sample()], 0, number) for number in (1, 1, 2))
    assert np.array_equal(find_edges(first.fusion).of_blur().edges, find_edges(again.fusion).of_blur().edges)
    assert first.labels["width"] == again.labels["width"] != other.labels["width"]


def test_the_command_fits_the_shipped_networks_alike_each_time(tmp_path):
    pytest.importorskip("torch")
    from training.__main__ import PATHS, main

    Image.fromarray(sample()).save(tmp_path / "photo.png")
    for run in "ab":
        main([str(tmp_path), "--share", "0.0002", "--out", str(tmp_path / run)])
    main([str(tmp_path), "--share", "0.0002", "--only", "optics", "transfer", "--further", "--out", str(tmp_path)])
    for name in ("optics", "transfer"):
        shipped, further = np.load(PATHS[name]), np.load(tmp_path / PATHS[name].name)
        assert further["embedding"] == pytest.approx(shipped["embedding"], abs=0.01)
    for path in PATHS.values():
        shipped, first, second = (
            dict(np.load(each / path.name)) for each in (path.parent, tmp_path / "a", tmp_path / "b")
        )
        assert {name: each.shape for name, each in first.items()} == {
            name: each.shape for name, each in shipped.items()
        }
        assert all(np.isfinite(each).all() and np.array_equal(each, second[name]) for name, each in first.items())
