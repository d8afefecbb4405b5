"""Sharing the cores by pieces of work, where the kernels do not share them by rows."""

from collections import deque
from collections.abc import Callable, Generator, Iterable, Sized
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

from fastsr_kernels.jit import may_start_threads, owns_the_cores, thread_count

Piece = TypeVar("Piece")
T = TypeVar("T")

_AHEAD = 4  # pieces in hand for each thread, which bounds the memory that results hold
_WORTH_SHARING = 200_000  # pixels, whose work takes a few times as long as starting threads does


def mapped(work: Callable[[Piece], T], pieces: Iterable[Piece], *, threaded: bool = False) -> Generator[T, None, None]:
    """The results of `work`, in order. Pieces get a thread each if `threaded`, or if the kernels are serial anyway.

    Closing the iterator stops the work.
    """
    is_alone = isinstance(pieces, Sized) and len(pieces) < 2
    if is_alone or not may_start_threads() or (owns_the_cores() and not threaded):
        yield from map(work, pieces)
        return
    pool, running = ThreadPoolExecutor(thread_count(), "fastsr"), deque[Future[T]]()
    try:
        for piece in pieces:
            running.append(pool.submit(work, piece))
            if len(running) >= _AHEAD * thread_count():
                yield running.popleft().result()
        while running:
            yield running.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)


def shares(count: int, size: int) -> list[slice]:
    """Of `count` frames with `size` pixels each: one for each thread, if the kernels are serial and that pays."""
    is_shared = count * size >= _WORTH_SHARING and may_start_threads() and not owns_the_cores()
    parts = min(thread_count(), count, 2 * count * size // _WORTH_SHARING) if is_shared else 1
    return [slice(n * count // parts, (n + 1) * count // parts) for n in range(parts)]
