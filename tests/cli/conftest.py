import shlex
from pathlib import Path
from typing import NamedTuple

import pytest
from PIL import Image

import fastsr
from fastsr import cli
from fastsr.demo import sample


class Outcome(NamedTuple):
    status: int
    out: str
    err: str


@pytest.fixture(scope="session")
def burst():
    return fastsr.simulate(sample()[120:216, :112, 1], 2, 12, noise=2, margin=8)


@pytest.fixture
def run(burst, tmp_path, monkeypatch, capsys):
    """Runs a command line in a folder that holds burst/0.png to burst/11.png."""
    monkeypatch.chdir(tmp_path)
    Path("burst").mkdir()
    for k, frame in enumerate(burst.frames):
        Image.fromarray(frame).save(f"burst/{k}.png")

    def command(line, *more):
        status = cli.run([*shlex.split(line), *more])
        out, err = capsys.readouterr()
        return Outcome(status, out, "".join(text for text in err.splitlines(True) if "Compiling" not in text))

    return command
