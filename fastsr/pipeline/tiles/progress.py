"""Telling the caller how far a job is."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import count

from fastsr.errors import InputError

Progress = bool | Callable[[int, int], object] | None
Advance = Callable[[], object]


@contextmanager
def reporting(progress: Progress, total: int, unit: str) -> Iterator[Advance]:
    """Yield a function to call, from this thread, after each of `total` steps."""
    if callable(progress):
        done = count(1)
        progress(0, total)
        yield lambda: progress(next(done), total)
    elif progress is True:
        from tqdm.auto import tqdm

        with tqdm(total=total, unit=unit, leave=False, smoothing=0.1) as bar:
            yield bar.update
    elif progress is None or progress is False:
        yield lambda: None
    else:
        raise InputError(f"progress: got a {type(progress).__name__}; give True, or a function of (done, total)")
