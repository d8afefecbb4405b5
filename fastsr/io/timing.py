"""When a clip's frames are shown: an animated picture's times, and spans that are given in seconds."""

from datetime import timedelta
from fractions import Fraction
from typing import Any

import numpy as np

from fastsr.errors import InputError
from fastsr.io.formats import reading
from fastsr.io.sources import Source, input_files, video_file

_ANIMATED = (".gif", ".png", ".apng", ".webp", ".avif")
_USUAL_DELAY = 100  # milliseconds; browsers show a frame this long if it states next to no time


def animation_times(source: Source, span: slice) -> np.ndarray | None:
    """In seconds: when each frame in the span is shown, then when the last one ends. None for any other source."""
    paths = input_files(source)
    if len(paths) != 1 or paths[0].suffix.lower() not in _ANIMATED:
        return None
    from PIL import Image, ImageSequence

    with reading(paths[0]), Image.open(paths[0]) as image:
        poster = int(bool(image.info.get("default_image")))  # an animated PNG's stand-in for old viewers
        delays = [_delay(frame) for frame in ImageSequence.Iterator(image)][poster:]
    times = np.cumsum([0, *delays]) / 1000
    picked = range(len(delays))[span]
    return times[[*picked, min(picked[-1] + picked.step, len(delays))]] if len(delays) > 1 and picked else None


def _delay(frame: Any) -> float:
    frame.load()  # WebP states it only then
    delay = frame.info.get("duration", 0)
    return delay if delay > 10 or (delay and frame.format == "PNG") else _USUAL_DELAY


def in_frames(source: Source, span: slice | None) -> slice | None:
    """A span whose ends may be times, with each time replaced by the first frame that is shown from then on."""
    if span is None:
        return None
    start, stop = (_frame_at(source, end) if isinstance(end, timedelta) else end for end in (span.start, span.stop))
    return slice(start, stop, span.step)


def _frame_at(source: Source, time: timedelta) -> int:
    seconds = time.total_seconds()
    if path := video_file(source):
        from fastsr.io.video.decoding import frame_at

        with reading(path):
            return frame_at(path, Fraction(seconds))
    times = animation_times(source, slice(None))
    if times is None:
        raise InputError("span: only a video or an animation has times; give frame numbers, such as 100:130")
    return int(np.searchsorted(times[:-1], seconds + (times[-1] if seconds < 0 else 0) - 1e-6))
