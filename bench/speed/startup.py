"""A new process on a small clip, against a process that only imports what any Numba program needs."""

import json
import tempfile
from functools import partial
from pathlib import Path

from bench.large import table
from bench.speed.measure import burst, fastest, figure, python
from fastsr.io import write_video

BASELINE = "import numba, scipy.fft"


def startup():
    """Start-up, with the kernels cached"""
    _tabulate(python, rounds=5)
    second = [json.loads(python("-m", "bench.speed.compilation")) for _ in range(2)][1]
    print(f"\nOver many dtypes and layouts, a second process compiled: {', '.join(second['compiled']) or 'nothing'}.")


def cold():
    """The first ever run, which compiles the kernels"""
    _tabulate(_without_cache, rounds=1)


def _without_cache(*arguments):
    with tempfile.TemporaryDirectory() as empty:
        python(*arguments, NUMBA_CACHE_DIR=empty)


def _tabulate(run, rounds):
    with tempfile.TemporaryDirectory() as folder:
        clip, out = str(Path(folder, "clip.mkv")), str(Path(folder, "out.png"))
        write_video(clip, burst(168, 3, 30).frames)
        save = f"import fastsr; fastsr.super_resolve({clip!r}, 3).save({out!r}, overwrite=True)"
        commands = {
            "`fastsr image`": ("-m", "fastsr", "image", clip, "-o", out, "--scale", 3, "--overwrite"),
            "`super_resolve(clip, 3).save(path)`": ("-c", save),
        }
        baseline = partial(python, "-c", BASELINE)
        times = fastest(baseline, *(partial(run, *command) for command in commands.values()), rounds=rounds)
    row = table("30 frames of 56 x 56, x3", "Seconds", "Over the imports")
    for name, taken in zip([f'`python -c "{BASELINE}"`', *commands], times, strict=True):
        row(name, figure(taken), f"{taken / times[0]:.1f}x")
