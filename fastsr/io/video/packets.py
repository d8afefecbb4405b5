"""A file's packets: all of them or an error, on a clock that runs on where recordings were joined."""

from collections import deque
from collections.abc import Iterable, Iterator
from fractions import Fraction
from pathlib import Path
from typing import Any

import av
from av.stream import Discard

from fastsr.io.video import matroska

# PyAV 19 reads tags that are not UTF-8 this way unasked. Python 3.11 stops at PyAV 18.
_TAGS: dict[str, Any] = {"metadata_errors": "surrogateescape"} if av.__version__.startswith("18.") else {}
_JITTER, _LONGEST_PAUSE = 0.1, 10  # seconds; as in FFmpeg, a longer step back or forward is a join
_BLANK_TAIL = 256  # bytes
_CHECKED = ("matroska,webm", "yuv4mpegpipe")  # these may end in black pixels, and show their damage otherwise


def open_local(path: Path) -> Any:
    """Open a video so that nothing in it, such as a playlist entry, can reach the network."""
    container = av.open(f"file:{path}", container_options={"protocol_whitelist": "file"}, **_TAGS)
    if not container.streams.video:
        container.close()
        raise ValueError("it holds no video")
    return container


def demux(stream: Any) -> Iterator[Any]:
    return (packet for packet in stream.container.demux(stream) if packet.size)


def complete(path: Path, stream: Any) -> Iterator[Any]:
    """The video's packets. Damage raises once it is reached, so what lies before it can still be read."""
    kind, size = stream.container.format.name, path.stat().st_size
    ends = matroska.element_ends(path) if kind.startswith("matroska") else iter(())
    stream.discard = Discard.none  # an AVI's length counts the empty packets of dropped frames too
    found, last, is_torn, has_losses = 0, -1, False, False
    for packet in stream.container.demux():
        is_torn = packet.is_corrupt if packet.size else is_torn
        has_losses |= is_torn
        if packet.stream.index != stream.index:
            continue
        if packet.dts is not None:
            # A join looks like a loss too, but goes on with a key frame.
            if has_losses and found and not packet.is_keyframe and 0 < 1.6 * (packet.duration or 0) < packet.dts - last:
                raise EOFError("some of it is missing")
            last = packet.dts
        if packet.size:
            any(end > packet.pos for end in ends)  # checks the file this far
            found += 1
            yield packet
    deque(ends, maxlen=0)
    # An AVI that was written to a pipe states a length that no file of its size could have.
    is_short = found < len(stream.index_entries) or (kind == "avi" and last + 1 < stream.frames < size)
    if is_torn or is_short or (not stream.frames and kind not in _CHECKED and _ends_blank(path)):
        raise EOFError("it is cut short or damaged")


def _ends_blank(path: Path) -> bool:
    """As an unfinished copy does."""
    with path.open("rb") as file:
        file.seek(max(path.stat().st_size - _BLANK_TAIL, 0))
        return not any(file.read())


class Clock:
    """Shifts the times of one stream's packets so that they run on across joins.

    The video's clock finds the `shifts`, in seconds. Given those, another stream takes the one that fits best at each
    join, and so stays in step.
    """

    def __init__(self, shifts: Iterable[Fraction] = ()) -> None:
        self._given = tuple(shifts)
        self.shifts = [Fraction(0)]

    def mended(self, packets: Iterable[Any]) -> Iterator[Any]:
        last, end, delay = None, Fraction(0), 0
        for packet in packets:
            if None not in (packet.pts, packet.dts) and can_be_joined(packet.stream.container):
                tick = packet.time_base
                is_join = last is not None and not -_JITTER <= (packet.dts - last) * tick <= _LONGEST_PAUSE
                if not 0 <= (packet.pts - packet.dts) * tick <= _LONGEST_PAUSE:
                    packet.pts = packet.dts + delay  # FFmpeg guessed it from across a join
                if is_join or last is None:
                    delay = packet.pts - packet.dts
                if is_join:
                    shift = end - packet.pts * tick
                    self.shifts.append(min(self._given or [shift], key=lambda given: abs(given - shift)))
                last, ticks = packet.dts, round(self.shifts[-1] / tick)
                packet.pts, packet.dts = packet.pts + ticks, packet.dts + ticks
                end = max(end, (packet.pts + (packet.duration or 0)) * tick)
            yield packet


def can_be_joined(container: Any) -> bool:
    """Whether two files of this format, end to end, are one."""
    return bool(container.format.flags & av.format.Flags.ts_discont.value)
