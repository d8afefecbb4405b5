"""What every speed benchmark shares: a clock, fresh processes, and bursts of a photograph."""

import os
import pickle
import subprocess
import sys
import time
from functools import cache
from pathlib import Path

import numpy as np

import fastsr
from bench.large import seconds
from bench.scenes import MARGIN, SCENES

ROOT = Path(__file__).parents[2]
NOISE = 2.0
MOTIONS = {  # keywords of `simulate`
    "translation": {},
    "affine": {"roll": 1, "zoom": 0.01},
    "homography": {"roll": 1, "tilt": 1},
    "flow": {"turbulence": 0.5},
}
_THREAD_LIMITS = ("NUMBA_NUM_THREADS", "OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS")
_SERVE = "import pickle, sys; work = pickle.load(sys.stdin.buffer); pickle.dump(work(), sys.stdout.buffer)"


def fastest(*works, budget=0.5, rounds=2):
    """Each one's least time in seconds. They take turns, for at least `rounds` and until the budget is spent."""
    times, deadline = [], time.perf_counter() + budget
    while len(times) < rounds * len(works) or time.perf_counter() < deadline:
        for work in works:
            time.sleep(0.02 * (len(works) > 1))  # a rival's idle threads spin for a moment
            times.append(seconds(work, 1))
    return np.reshape(times, (-1, len(works))).min(0).tolist()


def python(*arguments, given=b"", **environment):
    """The standard output of a new interpreter. If it fails, all that it printed is the error."""
    done = subprocess.run(
        [sys.executable, *map(str, arguments)], input=given, capture_output=True, cwd=ROOT, env=os.environ | environment
    )
    if done.returncode:
        raise RuntimeError((done.stdout + done.stderr).decode())
    return done.stdout


def in_new_process(work, threads):
    """The result of `work()`, which must be picklable. Numba reads its thread count only at import."""
    limits = dict.fromkeys(_THREAD_LIMITS, str(threads))
    return pickle.loads(python("-c", _SERVE, given=pickle.dumps(work), **limits))


@cache
def burst(side, scale=2, count=16, colour=False, **camera):
    """Noisy 8-bit frames whose result is `side` pixels square. The photograph is mirrored to fill it."""
    photograph, size = SCENES["motorcycle"](), side + 2 * MARGIN
    picture = np.pad(photograph, [(size, size), (size, size), (0, 0)], "symmetric")
    top, left = (np.array(picture.shape[:2]) - size) // 2
    picture = picture[top : top + size, left : left + size, slice(None) if colour else 1]
    return fastsr.simulate(picture, scale, count, noise=NOISE, margin=MARGIN, **camera)


def megapixels(image):
    return image.shape[0] * image.shape[1] / 1e6


def figure(value):
    """Three significant digits, and never an exponent."""
    return np.format_float_positional(value, 3, unique=False, fractional=False, trim="-")
