"""What only shows in a process of its own."""

import os
import subprocess
import sys
from pathlib import Path

import numba
import pytest

from fastsr.cli.console import Console


def python(*arguments, check=True, **variables):
    return subprocess.run(
        [sys.executable, *arguments], capture_output=True, text=True, check=check, env=os.environ | variables
    )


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


def test_a_name_that_the_terminal_cannot_encode_is_spelled_out(run):
    finished = python("-m", "fastsr", "image", "burst", "-o", "\u65e5.png", PYTHONIOENCODING="cp1252")
    assert r"output  \u65e5.png" in finished.stdout


SIGNALLED_WHILE_WRITING = """
import glob, signal, sys
import fastsr, fastsr.cli

def signalling(*arguments, pictures=fastsr.super_resolve_video, **keywords):
    yield from pictures(*arguments, **keywords)
    print(*glob.glob(".fastsr-*"))
    signal.raise_signal(signal.{})

fastsr.super_resolve_video = signalling
signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job inherits "ignore"
sys.exit(fastsr.cli.main())
"""


@pytest.mark.parametrize("name", ["SIGINT", "SIGTERM"])
def test_an_interrupt_leaves_nothing_behind(run, name):
    command = ["-c", SIGNALLED_WHILE_WRITING.format(name), "video", "burst", "-o", "out.mkv", "--quiet"]
    finished = python(*command, check=False)
    assert finished.stdout.startswith(".fastsr-")
    assert (finished.returncode, finished.stderr.strip()) == (130, "fastsr: interrupted")
    assert list(Path().iterdir()) == [Path("burst")]
