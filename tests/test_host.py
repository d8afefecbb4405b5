"""What fastsr does to the process that calls it."""

import os
import subprocess
import sys
import threading

import numba
import pytest

from fastsr.threads import mapped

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
    def threads():
        return set(mapped(lambda _: threading.current_thread(), range(8), threaded=True))

    assert threading.main_thread() not in threads()
    numba.set_num_threads(1)
    try:
        assert threads() == {threading.main_thread()}
    finally:
        numba.set_num_threads(numba.config.NUMBA_NUM_THREADS)
