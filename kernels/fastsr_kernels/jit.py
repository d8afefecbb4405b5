"""The JIT flags, the disk cache, and the choice between a kernel's parallel and serial builds."""

import multiprocessing
import os
import threading
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from functools import cache, wraps
from pathlib import Path
from types import FunctionType
from typing import Any

import numba

# Full fastmath would erase NaN checks.
FLAGS: dict[str, Any] = {
    "fastmath": {"contract", "reassoc", "nsz", "arcp"},
    "error_model": "numpy",
    "nogil": True,
    "no_cfunc_wrapper": True,
}

# Numba's cache watches only a kernel's own file, and as it is at the first call. So the name carries a stamp of
# that file as it was imported, and of the files that kernels call into.
_CALLEES = [path for name in ("jit.py", "simd/*.py", "spline.py") for path in sorted(Path(__file__).parent.glob(name))]
_CALLEES_STAMP = zlib.crc32(b"".join(path.read_bytes() for path in _CALLEES))
_HOME_PROCESS = os.getpid()
_HELD_BACK = ContextVar("held_back", default=False)

# GNU OpenMP's threads wait for one another by spinning, for so long that one other busy process makes a call
# fifty times slower. A short spin costs nothing on an idle machine.
os.environ.setdefault("GOMP_SPINCOUNT", "1000")

prange: Callable[..., range] = numba.prange


def helper(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile a function that only kernels call."""
    # Counting references to arrays costs an atomic operation a call, and only allocators need it.
    counted = not {"np", "scratch"}.isdisjoint(function.__code__.co_names)
    flags: dict[str, Any] = {**FLAGS, "_nrt": counted, "no_cpython_wrapper": True, "forceinline": True}
    return numba.njit(**flags)(function)


def kernel(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile on first use, running `prange` loops on all cores wherever that is safe."""

    stamp = zlib.crc32(Path(function.__code__.co_filename).read_bytes(), _CALLEES_STAMP)

    @cache
    def build(parallel: bool) -> Callable[..., Any]:
        variant = FunctionType(function.__code__, function.__globals__, function.__name__)
        variant.__qualname__ = f"{function.__name__}_{'parallel' if parallel else 'serial'}_{stamp:x}"
        compiled = numba.njit(**FLAGS, parallel=parallel)(variant)
        with suppress(RuntimeError):  # no folder is writable, so each process compiles
            compiled.enable_caching()
        return compiled

    has_parallel_loop = "prange" in function.__code__.co_names

    @wraps(function)
    def run(*arguments: Any) -> Any:
        return build(has_parallel_loop and owns_the_cores())(*arguments)

    return run


@helper
def total(partial_sums: Any) -> float:
    """Summed in a fixed order, unlike a `prange` reduction, so that results do not depend on the thread count."""
    result = 0.0
    for value in partial_sums:
        result += value
    return result


def owns_the_cores() -> bool:
    """False in threads and worker processes, where Numba's thread pools abort, hang or oversubscribe."""
    return not _HELD_BACK.get() and may_start_threads()


def sharers() -> int:
    """How many threads a kernel that is called here will run on."""
    return thread_count() if owns_the_cores() else 1


def may_start_threads() -> bool:
    """False where the caller is itself one of several workers."""
    return (
        thread_count() > 1
        and threading.current_thread() is threading.main_thread()
        and os.getpid() == _HOME_PROCESS
        and multiprocessing.parent_process() is None
    )


@contextmanager
def serially() -> Iterator[None]:
    """Use the serial builds here, as worker threads do, which spares compiling the parallel ones."""
    token = _HELD_BACK.set(True)
    try:
        yield
    finally:
        _HELD_BACK.reset(token)


def thread_count() -> int:
    """How many threads `NUMBA_NUM_THREADS` allows."""
    return numba.config.NUMBA_NUM_THREADS  # type: ignore[attr-defined]
