"""Carrying a video's sound, subtitles, chapters and tags over to the output."""

from collections import deque
from collections.abc import Iterator
from contextlib import ExitStack
from fractions import Fraction
from heapq import merge
from pathlib import Path
from typing import Any, NamedTuple

import av

from fastsr.io.formats import reading
from fastsr.io.video.packets import Clock, can_be_joined, demux, open_local


class _Container(NamedTuple):
    copied: tuple[str, ...]  # the codecs that it takes as they are
    sound: str  # the encoder for other sound
    text: str | None  # and for other text subtitles


_COMMON = ("aac", "mp3", "ac3", "eac3", "alac")
_PCM = ("pcm_s16le", "pcm_s24le", "pcm_s32le", "pcm_f32le")
_BIG_PCM = ("pcm_s16be", "pcm_s24be")
_SUBTITLES = ("subrip", "ass", "webvtt", "dvd_subtitle", "dvb_subtitle", "hdmv_pgs_subtitle")
_MATROSKA = (*_COMMON, *_PCM, *_BIG_PCM, *_SUBTITLES, "mp2", "flac", "opus", "vorbis", "dts", "truehd")
_CONTAINERS = {
    **dict.fromkeys((".mp4", ".m4v"), _Container((*_COMMON, "mov_text"), "aac", "mov_text")),
    ".mov": _Container((*_COMMON, *_PCM, *_BIG_PCM, "mov_text"), "aac", "mov_text"),
    ".mkv": _Container(_MATROSKA, "flac", "ass"),
    ".webm": _Container(("opus", "vorbis", "webvtt"), "libopus", "webvtt"),
    ".avi": _Container(("mp3", "ac3", *_PCM), "pcm_s16le", None),
}
_LAYOUTS = ("mono", "stereo", "3.0", "quad", "5.0", "5.1", "6.1", "7.1")  # that every sound encoder takes
_PRE_ROLL = 0.1  # seconds that prime a decoder; any more before the start was trimmed off by an editor
_LOWEST_MP3_RATE = 16_000  # in MP4
_FILE_TAGS = ("title", "artist", "comment", "copyright", "description", "date", "creation_time", "location")
# A .mov knows only one of these languages' two codes.
_QUICKTIME_LANGUAGES = {"fre": "fra", "deu": "ger", "nld": "dut", "zho": "chi", "ell": "gre", "isl": "ice"}
_LATIN_1 = {0xDC00 + byte: byte for byte in range(128, 256)}


class Tracks:
    """Writes all that goes with the pictures shown from `start` to `end`, in step with them."""

    def __init__(
        self, output: Any, suffix: str, path: Path, span: slice, start: float, end: float, stack: ExitStack
    ) -> None:
        self._output, self._suffix, self._path = output, suffix, path
        self._left_out: list[str] = []
        self._languages: list[str] = []
        source = stack.enter_context(open_local(path))
        # The time in the source that becomes 0 in the output.
        self.origin = start if span.start else min(start, (source.start_time or 0) / av.time_base)
        # Sound that starts before the pictures, or ends after them, stays unless the span cuts there.
        self._start = start if span.start else self.origin - _PRE_ROLL
        self._end = float("inf") if span.stop is None else end
        self._clock = Clock()
        if can_be_joined(source):
            deque(self._clock.mended(demux(source.streams.best("video"))), maxlen=0)
        output.metadata.update(_tags(source.metadata, _FILE_TAGS))
        self._add_chapters(source.chapters(), end)
        tracks = []
        for stream in _others(source):
            if target := self._add(stream):
                # A reader for each, since a file may interleave its tracks seconds apart.
                tracks.append(self._packets(stack.enter_context(open_local(path)).streams[stream.index], target))
        self._timed = merge(*tracks, key=lambda timed: timed[0])
        self._next = next(self._timed, None)

    def copy_until(self, end: float) -> None:
        while self._next and self._next[0] < end:
            self._output.mux(self._next[1])
            self._next = next(self._timed, None)

    def left_out(self, written: Path) -> list[str]:
        """Names what the finished file lacks."""
        with open_local(written) as output:
            kept = [stream.language for stream in output.streams]
        return self._left_out + [f"the language tag '{name}'" for name in self._languages if name not in kept]

    def _add_chapters(self, chapters: list[Any], end: float) -> None:
        kept: list[dict[str, Any]] = []
        for chapter in chapters:
            start, stop = (min(chapter[side] * chapter["time_base"], end) - self.origin for side in ("start", "end"))
            if stop > 0 and start < end - self.origin:
                times = {
                    "start": round(1000 * max(start, 0)),
                    "end": round(1000 * stop),
                    "time_base": Fraction(1, 1000),
                }
                kept.append({"id": len(kept) + 1, **times, "metadata": _tags(chapter["metadata"], ("title",))})
        if kept and self._suffix == ".avi":
            self._left_out.append("chapters")
        else:
            self._output.set_chapters(kept)

    def _add(self, stream: Any) -> Any:
        """The output's stream for this one, if it has packets to take."""
        container, context = _CONTAINERS[self._suffix], stream.codec_context
        if stream.type == "attachment" and self._suffix == ".mkv":
            self._output.add_stream_from_template(stream)
            return None
        if context and self._is_copied(context):
            target = self._output.add_stream_from_template(stream)
        elif context and stream.type == "audio" and 0 < context.channels <= len(_LAYOUTS):
            is_own = context.channels in (3, 4) and container.sound != "libopus"  # a remix would lose a channel
            layout = _named(context.layout) if is_own else _LAYOUTS[context.channels - 1]
            target = self._output.add_stream(container.sound, 48000, layout=layout)
        elif context and stream.type == "subtitle" and context.codec.text_sub and container.text:
            context.open(strict=False)
            target = self._output.add_stream(container.text)
            target.codec_context.subtitle_header = context.subtitle_header
            target.codec_context.time_base = target.time_base = Fraction(1, 1000)
        else:
            self._left_out.append(_name(stream))
            return None
        tags = _tags(stream.metadata, ("language", "title"))
        if (language := tags.get("language", "und")) != "und":
            tags["language"] = _QUICKTIME_LANGUAGES.get(language, language) if self._suffix == ".mov" else language
            self._languages.append(tags["language"])
        target.metadata.update(tags)
        target.disposition = stream.disposition
        return target

    def _is_copied(self, context: Any) -> bool:
        name = context.codec.canonical_name
        if name == "mp3" and self._suffix in (".mp4", ".m4v") and context.sample_rate < _LOWEST_MP3_RATE:
            return False
        return name in _CONTAINERS[self._suffix].copied

    def _packets(self, stream: Any, target: Any) -> Iterator[tuple[float, Any]]:
        """The output's packets, each with its time in the source."""
        is_copied, is_sound = self._is_copied(stream.codec_context), stream.type == "audio"
        time = last = -float("inf")
        with reading(self._path):
            for packet in Clock(self._clock.shifts).mended(demux(stream)):
                if packet.pts is None:
                    continue
                tick = packet.time_base
                time, duration = float(packet.pts * tick), float((packet.duration or 0) * tick)
                if time >= self._end:
                    break
                if is_sound and time < self._start:
                    continue
                if not is_sound:  # a subtitle shows for its part in the span
                    if time < self._start and time + duration <= self._start:
                        continue
                    time, end = max(time, self._start), min(time + duration, self._end)
                    packet.duration = round((end - time) / tick)
                packet.pts = packet.dts = round((time - self.origin) / tick)
                for ready in [packet] if is_copied else _transcoded(packet, target):
                    if not is_sound or ready.pts > last:  # sound may overlap at a join
                        ready.stream, last = target, ready.pts
                        yield time, ready
            if is_sound and not is_copied:
                yield from ((time, packet) for packet in target.encode(None) if packet.pts > last)


def names(path: Path) -> list[str]:
    """Of all that a video holds besides its pictures."""
    with reading(path), open_local(path) as source:
        return [*["chapters"] * bool(source.chapters()), *map(_name, _others(source))]


def _others(source: Any) -> list[Any]:
    """All streams but the video, and the one in which MP4 keeps its chapters."""
    video, chapters = source.streams.best("video").index, len(source.chapters())
    return [s for s in source.streams if s.index != video and not (s.type == "data" and 0 < s.frames == chapters)]


def _name(stream: Any) -> str:
    language = f" ({stream.language})" if stream.language not in (None, "und") else ""
    return f"{'sound' if stream.type == 'audio' else stream.type} track {stream.index}{language}"


def _transcoded(packet: Any, target: Any) -> Iterator[Any]:
    if target.type == "audio":
        for samples in packet.decode():
            yield from target.encode(samples)
    elif cue := packet.stream.codec_context.decode2(packet):
        text = target.codec_context.encode_subtitle(cue)
        text.time_base, text.pts, text.dts, text.duration = packet.time_base, packet.pts, packet.pts, packet.duration
        yield text


def _named(layout: Any) -> str:
    """FFmpeg's usual layout for channels that have only been counted."""
    return f"{layout.nb_channels}c" if layout.name.endswith("channels") else str(layout.name)


def _tags(tags: dict[str, str], names: tuple[str, ...]) -> dict[str, str]:
    """Those that stay true. Bytes that are not UTF-8 are most likely Latin-1."""
    return {name.lower(): text.translate(_LATIN_1) for name, text in tags.items() if name.lower() in names}
