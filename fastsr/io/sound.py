"""Carrying a video's sound over to the output."""

from fractions import Fraction
from typing import Any

import av

_COMMON = ("aac", "mp3", "ac3", "eac3", "alac")
_PCM = ("pcm_s16le", "pcm_s24le")
# For each container: the codecs that are copied as they are, and the encoder for any other.
_CODECS = {
    **dict.fromkeys((".mp4", ".m4v"), (_COMMON, "aac")),
    ".mov": ((*_COMMON, *_PCM), "aac"),
    ".mkv": ((*_COMMON, *_PCM, "mp2", "flac", "opus", "vorbis", "dts"), "flac"),
    ".webm": (("opus", "vorbis"), "libopus"),
    ".avi": (("mp3", "ac3", *_PCM), "pcm_s16le"),
}


class Sound:
    """Writes the source's sound tracks in step with the pictures, the first of which is shown at `start`."""

    def __init__(self, output: Any, suffix: str, source: Any, span: slice, start: Fraction) -> None:
        self._output, self._span = output, span
        # The time in the source that becomes 0 in the output.
        self.origin = start if span.start or not source else min(start, Fraction(source.start_time or 0, av.time_base))
        tracks = [track for track in source.streams.audio if track.codec_context] if source else []
        copied, encoder = _CODECS[suffix]
        self._encoded = {track.index for track in tracks if track.codec_context.codec.canonical_name not in copied}
        self._targets = {
            track.index: output.add_stream(encoder, 48000, layout="mono" if track.channels == 1 else "stereo")
            if track.index in self._encoded
            else output.add_stream_from_template(track)
            for track in tracks
        }
        packets = source.demux(tracks) if tracks else ()
        self._packets = (packet for packet in packets if packet.size and packet.pts is not None)
        self._next = next(self._packets, None)

    def copy_until(self, end: Fraction | float) -> None:
        while (packet := self._next) and packet.pts * packet.time_base < end:
            self._next = next(self._packets, None)
            shift = round(self.origin / packet.time_base)
            if self._span.start and packet.pts < shift:
                continue
            packet.pts = packet.dts = packet.pts - shift
            target = self._targets[packet.stream.index]
            if packet.stream.index in self._encoded:
                for samples in packet.decode():
                    self._output.mux(target.encode(samples))
            else:
                packet.stream = target
                self._output.mux(packet)

    def finish(self) -> None:
        if self._span.stop is None:
            self.copy_until(float("inf"))
        for index in self._encoded:
            self._output.mux(self._targets[index].encode(None))
