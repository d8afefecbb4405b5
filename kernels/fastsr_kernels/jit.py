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
        if parallel:
            _load_threading_layer()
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


@cache
def _load_threading_layer() -> None:
    """GNU OpenMP's threads wait by spinning, for so long that one other busy process makes a call many times slower.

    A short spin costs nothing on an idle machine. It reads the setting as it loads, so the variable need not stay.
    """
    if "GOMP_SPINCOUNT" not in os.environ:
        os.environ["GOMP_SPINCOUNT"] = "1000"
        try:
            numba.get_num_threads()
        finally:
            del os.environ["GOMP_SPINCOUNT"]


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
        threading.current_thread() is threading.main_thread()
        and os.getpid() == _HOME_PROCESS
        and multiprocessing.parent_process() is None
        and thread_count() > 1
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
    """How many threads `NUMBA_NUM_THREADS` and `numba.set_num_threads` allow."""
    try:
        numba.threading_layer()
    except ValueError:  # not loaded, so no count was set; asking for it would load it
        return numba.config.NUMBA_NUM_THREADS  # type: ignore[attr-defined]
    return numba.get_num_threads()
