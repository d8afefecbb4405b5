"""Measuring what Python and NumPy allocate, in a way that chance cannot raise."""

import gc
import tracemalloc
from typing import NamedTuple


class Usage(NamedTuple):
    held: int  # bytes, once the action is over and while its result is kept
    peak: int


def usage(action):
    """The lesser of two runs, since either may also pay for the growth of one of the interpreter's own tables."""
    action()  # imports and compiles
    return Usage(*map(min, _traced(action), _traced(action)))


def _traced(action):
    gc.collect()  # later collections then come at the same points, whichever tests ran before
    tracemalloc.start()
    try:
        _kept = action()
        gc.collect()
        return tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
