"""What only shows in a process of its own."""

import signal
import subprocess
import sys
import time
from pathlib import Path

import numba
import numpy as np
import pytest

from fastsr.cli.console import Console


def python(*arguments):
    return subprocess.run([sys.executable, *arguments], capture_output=True, text=True, check=True)


@pytest.mark.parametrize("command", [[], ["image"], ["video"], ["demo"]])
def test_help_has_examples_and_imports_nothing_heavy(command):
    finished = python("-X", "importtime", "-m", "fastsr", *command, "--help")
    imported = {line.rpartition("|")[2].strip() for line in finished.stderr.splitlines()}
    assert "Example" in finished.stdout
    assert "click" in imported
    assert not imported & {"numba", "numpy", "scipy", "PIL", "av"}


@pytest.mark.parametrize(("quiet", "notices"), [(False, 1), (True, 0)])
def test_compiling_is_announced_once(capsys, quiet, notices):
    with Console(as_json=False, quiet=quiet).announcing_compilation():
        numba.njit(lambda: 1)()
        numba.njit(lambda: 2)()
    assert capsys.readouterr().err.count("Compiling") == notices


def test_a_second_run_compiles_nothing(run):
    run("image burst -o first.png")
    assert python("-m", "fastsr", "image", "burst", "-o", "second.png").stderr == ""


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupt_leaves_nothing_behind(run, burst, number):
    np.save("long.npy", np.tile(burst.frames, (200, 1, 1)))
    before = set(Path().iterdir())
    with subprocess.Popen(
        [sys.executable, "-m", "fastsr", "video", "long.npy", "-o", "out.mkv", "--quiet"],
        stderr=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # a background job inherits "ignore"
    ) as process:
        while set(Path().iterdir()) == before and process.poll() is None:
            time.sleep(0.05)
        time.sleep(0.1)
        process.send_signal(number)
        assert process.communicate()[1].strip() == "fastsr: interrupted"
    assert process.returncode == 130
    assert set(Path().iterdir()) == before
