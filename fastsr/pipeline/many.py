"""The same work on many bursts, with a burst to a core."""

from collections.abc import Callable, Generator, Iterable, Sized
from typing import TypeVar

from fastsr.errors import InputError
from fastsr.io import Source
from fastsr.threads import mapped

T = TypeVar("T")


def each_burst(work: Callable[[Source], T], bursts: Iterable[Source]) -> Generator[T, None, None]:
    """The results in order. A refusal gives its burst's index."""
    if isinstance(bursts, str | bytes) or not isinstance(bursts, Iterable):
        raise InputError(f"bursts: got a {type(bursts).__name__}; give a list with an array or a path for each burst")

    def attempt(numbered: tuple[int, Source]) -> T:
        try:
            return work(numbered[1])
        except InputError as error:
            raise InputError(f"burst {numbered[0]}: {error}") from error

    return mapped(attempt, enumerate(bursts), threaded=not isinstance(bursts, Sized) or len(bursts) > 1)
