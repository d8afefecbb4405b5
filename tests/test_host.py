"""What fastsr does to the process that calls it."""

import os
import subprocess
import sys
import threading

import numba
import numpy as np
import pytest

import fastsr
from fastsr import threads
from fastsr.threads import mapped
from fastsr_kernels.jit import serially
from tests.bursts import burst

IMPORTING = """
import os, tracemalloc, numba, numpy, threadpoolctl
before = dict(os.environ)
tracemalloc.start()
import fastsr.model.arrays
assert tracemalloc.get_traced_memory()[1] < 20 << 20
tracemalloc.stop()
import fastsr.api
from fastsr_kernels.pixels import mix
assert dict(os.environ) == before
mix(*(numpy.ones(shape, "f") for shape in ((1, 1), (1, 4, 4), (1, 4, 4))))
assert dict(os.environ) == before
print(numba.threading_layer())
"""


@pytest.mark.parametrize("spin", [None, "77"])
def test_the_environment_and_the_allocator_are_left_alone_and_threads_spin_briefly(spin):
    environment = {name: value for name, value in os.environ.items() if name != "GOMP_SPINCOUNT"}
    environment |= {"NUMBA_NUM_THREADS": "2", "OMP_DISPLAY_ENV": "verbose"} | ({"GOMP_SPINCOUNT": spin} if spin else {})
    run = subprocess.run([sys.executable, "-c", IMPORTING], env=environment, capture_output=True, text=True)
    assert run.returncode == 0, run.stderr
    if sys.platform == "linux" and run.stdout.strip() == "omp":
        assert f"GOMP_SPINCOUNT = '{spin or 1000}'" in run.stderr


@pytest.mark.skipif(numba.config.NUMBA_NUM_THREADS < 2, reason="there is only one thread")
def test_tile_threads_obey_set_num_threads():
    def workers():
        return set(mapped(lambda _: threading.current_thread(), range(8), threaded=True))

    assert threading.main_thread() not in workers()
    numba.set_num_threads(1)
    try:
        assert workers() == {threading.main_thread()}
    finally:
        numba.set_num_threads(numba.config.NUMBA_NUM_THREADS)


@pytest.mark.skipif(numba.config.NUMBA_NUM_THREADS < 2, reason="there is only one thread")
@pytest.mark.parametrize("turbulence", [0, 0.5])
def test_frames_that_are_shared_among_threads_are_registered_alike(monkeypatch, turbulence):
    frames = burst(side=64, turbulence=turbulence).frames
    with serially():
        alone = fastsr.register(frames)
        monkeypatch.setattr(threads, "_WORTH_SHARING", 1)
        assert len(threads.shares(len(frames), 1)) > 1
        np.testing.assert_allclose(fastsr.register(frames), alone, atol=1e-5)
