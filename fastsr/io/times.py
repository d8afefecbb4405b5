"""The FITS cards that say when a frame was taken, for a stack of frames."""

import re
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from typing import Any

from fastsr.io.coordinates import FitsCards

_START = re.compile(r"(DATE|TIME|MJD|JD|UT|UTC|LST)[-_]?(OBS|BEG|LOC|STR|START)|(EXP|T)START|UTC?|LST|M?JD")
_END = re.compile(r"(DATE|TIME|MJD|JD|UT|UTC|LST)[-_]?(END|STOP)|EXPEND|TSTOP")
_MEAN = re.compile(r"(MJD|JD)[-_]?(AVG|MID)|[BH]M?JD([-_]\w+)?|JD[-_](UTC|HELIO)|EXPMID|AIRMASS")
_STALE = re.compile(r"(DATE|TIME|UT)[-_]?MID|MIDPOINT|TELAPSE")
_MJD_ZERO = datetime(1858, 11, 17)


def stacked_times(cards: FitsCards, headers: Sequence[FitsCards]) -> FitsCards:
    """The reference's `cards`, with starts from the first frame, ends from the last, and middles as means.

    EXPTIME stays, since the values keep the reference's exposure. Frames of one cube share a header, which stays too.
    """
    frames = [{key: value for key, value, _ in header} for header in headers]
    starts = [start for frame in frames if (start := _start(frame))]
    if len(starts) < len(frames) or len(set(starts)) < 2:
        return cards
    exposures = [_number(frame.get("EXPTIME", frame.get("EXPOSURE"))) or 0 for frame in frames]
    first, last = (frames[starts.index(end(starts))] for end in (min, max))
    middles = [
        (start - _MJD_ZERO).total_seconds() + exposure / 2 for start, exposure in zip(starts, exposures, strict=True)
    ]
    middle = _MJD_ZERO + timedelta(seconds=sum(middles) / len(frames))
    end = max(starts) + timedelta(seconds=exposures[starts.index(max(starts))])

    def stacked(key: str, value: Any) -> Any:
        if _MEAN.fullmatch(key) and all(_number(frame.get(key)) is not None for frame in frames):
            return sum(frame[key] for frame in frames) / len(frames)
        return (first if _START.fullmatch(key) else last if _END.fullmatch(key) else {}).get(key, value)

    added: list[tuple[str, Any, str]] = [
        ("DATE-BEG", _iso(min(starts)), "start of the first frame"),
        ("DATE-AVG", _iso(middle), "mean of the frames' middles"),
        ("MJD-AVG", (middle - _MJD_ZERO) / timedelta(days=1), "the same, as a modified Julian date"),
        ("DATE-END", last.get("DATE-END") or _iso(end), "end of the last frame"),
    ]
    added += [("LIVETIME", sum(exposures), "[s] sum of the frames' exposures")] * any(exposures)
    new = {key for key, _, _ in added}
    kept = [card for card in cards if card[0] not in new and not _STALE.fullmatch(card[0])]
    return (*((key, stacked(key, value), note) for key, value, note in kept), *added)


def _start(header: dict[str, Any]) -> datetime | None:
    date = str(header.get("DATE-BEG") or header.get("DATE-OBS")).strip()
    try:
        start = datetime.fromisoformat(date if "T" in date else f"{date}T{header.get('TIME-OBS') or header.get('UT')}")
    except ValueError:
        days = _number(header.get("MJD-OBS"))
        return _MJD_ZERO + timedelta(days) if days and 0 < days < 1e6 else None
    return start.astimezone(UTC).replace(tzinfo=None) if start.tzinfo else start


def _number(value: Any) -> float | None:
    return value if type(value) in (int, float) and 0 <= value < 1e9 else None


def _iso(time: datetime) -> str:
    return time.isoformat(timespec="milliseconds")
