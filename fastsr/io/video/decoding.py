"""Numbered frames of a video, decoded from the nearest key frame that is sure to give the same ones."""

from collections import deque
from collections.abc import Callable, Generator, Iterator
from contextlib import closing
from fractions import Fraction
from itertools import dropwhile, islice, takewhile
from pathlib import Path
from typing import Any, NamedTuple

import av
from av.video.frame import PictureType

from fastsr import limits
from fastsr.errors import InputError
from fastsr.io.formats import one_line
from fastsr.io.video.packets import Clock, complete, demux, open_local

DEFAULT_RATE = Fraction(25)

# Besides the intra-only codecs. Others have packets that show nothing, so counting packets does not count frames.
_A_FRAME_A_PACKET = ("h264", "hevc", "vp9", "av1", "mpeg2video", "ffv1", "png")
_PROGRESSIVE = 1  # FFmpeg's field orders past this one are interlaced
_ALPHA_DECODERS = {"vp8": "libvpx", "vp9": "libvpx-vp9"}  # FFmpeg's own ignore WebM's alpha


class Decoded(NamedTuple):
    number: int
    time: Fraction  # in seconds, like the duration
    duration: Fraction
    frame: Any
    stream: Any

    @property
    def is_interlaced(self) -> bool:
        """Many capture codecs leave it to the container to say."""
        context = self.stream.codec_context
        return bool(self.frame.interlaced_frame or (context.codec.intra_only and context.field_order > _PROGRESSIVE))


class _Key(NamedTuple):
    packet: int
    number: int
    time: Fraction


def decode(path: Path, span: slice) -> Generator[Decoded, None, None]:
    if min(span.start or 0, span.stop or 0) < 0:
        span = slice(*span.indices(sum(last.number + 1 for last in _last(path))))
    start = span.start or 0
    key = _last_key(path, lambda key: key.number <= start) if start else None
    skipped = key.number if key else 0
    with closing(_decode_from(path, key)) as frames:
        for decoded in islice(frames, start - skipped, span.stop and max(span.stop - skipped, 0), span.step):
            if decoded.frame.is_corrupt:
                raise _unreadable(path, decoded.number, "it is damaged")
            yield decoded


def count(path: Path, span: slice) -> int:
    """How many frames or fields there are likely to be, without decoding them."""
    fields = sum(1 + first.is_interlaced for first in decode(path, slice(span.start, (span.start or 0) + 1 or None)))
    with open_local(path) as container:
        packets = _from_first_key(demux(container.streams.best("video")))
        return fields * len(range(sum(not packet.is_discard for packet in packets))[span])


def frame_at(path: Path, seconds: Fraction) -> int:
    """The first frame at or after a time on a player's clock. A negative time counts back from the end."""
    if seconds < 0:
        time = seconds + sum(last.time + last.duration for last in _last(path))
    else:
        with open_local(path) as container:
            time = seconds + Fraction(container.start_time or 0, av.time_base)
    number = 0
    with closing(_decode_from(path, _last_key(path, lambda key: key.time <= time))) as frames:
        for decoded in frames:
            if decoded.time >= time - decoded.duration / 20:  # containers round their times
                return decoded.number
            number = decoded.number + 1
    return number


def _last(path: Path) -> deque[Decoded]:
    return deque(_decode_from(path, _last_key(path, lambda key: True)), maxlen=1)


def _decode_from(path: Path, key: _Key | None) -> Generator[Decoded, None, None]:
    with open_local(path) as container:
        stream = container.streams.best("video")
        decoder = stream.codec_context
        limits.check_decodable(path, decoder.height, decoder.width, 6)
        if decoder.name in _ALPHA_DECODERS and "alpha_mode" in map(str.lower, stream.metadata):
            decoder = av.CodecContext.create(_ALPHA_DECODERS[decoder.name], "r")
        skipped, number, time = key or _Key(0, 0, Fraction(0))
        packets = islice(Clock().mended(_from_first_key(complete(path, stream))), skipped, None)
        frames = _frames(decoder, packets)
        if key:  # an open group of pictures begins with some that need the group before
            frames = dropwhile(lambda frame: frame.pts * stream.time_base < key.time, frames)
        try:
            for frame in frames:
                if frame.best_effort_timestamp is not None:
                    time = frame.best_effort_timestamp * stream.time_base
                duration = (frame.duration or 0) * stream.time_base or 1 / (stream.guessed_rate or DEFAULT_RATE)
                yield Decoded(number, time, duration, frame, stream)
                number, time = number + 1, time + duration
        except (av.FFmpegError, EOFError) as error:
            raise _unreadable(path, number, one_line(error)) from error


def _frames(decoder: Any, packets: Iterator[Any]) -> Iterator[Any]:
    for packet in packets:
        yield from decoder.decode(packet)
    yield from decoder.decode(None)


def _unreadable(path: Path, number: int, cause: str) -> InputError:
    fix = f"pick the frames before it with --span :{number}" if number else "leave it out"
    return InputError(f"{path}: frame {number} cannot be read ({cause}); replace the file, or {fix}")


def _from_first_key(packets: Iterator[Any]) -> Iterator[Any]:
    return dropwhile(lambda packet: not packet.is_keyframe, packets)


def _last_key(path: Path, is_early: Callable[[_Key], bool]) -> _Key | None:
    """Where to start decoding; None for the beginning."""
    with open_local(path) as container:
        stream = container.streams.best("video")
        context = stream.codec_context
        is_h264 = context.codec.canonical_name == "h264"
        if not (context.codec.intra_only or context.codec.canonical_name in _A_FRAME_A_PACKET):
            return None
        if is_h264 and context.field_order > _PROGRESSIVE:  # each field may be a packet
            return None
        keys = takewhile(is_early, _keys(stream))
        first, later = next(keys, None), deque(keys, maxlen=1)
    if first is None or not later or (is_h264 and not (_is_whole(path, first) and _is_whole(path, later[0]))):
        return None
    return later[0]


def _keys(stream: Any) -> Iterator[_Key]:
    """Without decoding, and only as far as times can be trusted: up to the first jump."""
    clock, key, shown, last = Clock(), None, 0, None
    for index, packet in enumerate(clock.mended(_from_first_key(demux(stream)))):
        if packet.pts is None or len(clock.shifts) > 1 or (None not in (last, packet.dts) and packet.dts < last):
            break
        time, last = packet.pts * stream.time_base, packet.dts
        if packet.is_discard:
            continue
        if packet.is_keyframe:
            if key and time <= key.time:
                break
            yield from filter(None, [key])
            key = _Key(index, shown, time)
        elif key and time < key.time:  # shown before its key
            if not key.packet:
                continue  # and never decoded, since the group before is not in the file
            key = key._replace(number=key.number + 1)
        shown += 1
    yield from filter(None, [key])


def _is_whole(path: Path, key: _Key) -> bool:
    """With intra refresh, H.264 marks as keys frames from which the picture only starts to recover."""
    with closing(_decode_from(path, key)) as frames:
        return any(first.time == key.time and first.frame.pict_type == PictureType.I for first in islice(frames, 1))
