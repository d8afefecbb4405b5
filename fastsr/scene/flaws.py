"""What was found wrong inside single frames, and is put right as they are read."""

from dataclasses import dataclass

from numpy import ndarray


@dataclass(frozen=True)
class Transients:
    """What only one frame shows. Its pixels there are read as missing."""

    frame: int
    count: int  # of separate things
    pixels: ndarray  # (D, 2), by row


@dataclass(frozen=True)
class Combing:
    """Frames woven from two fields of different times."""

    frames: tuple[int, ...]
    noise: float | None  # in the stored units, against which moving parts are found; None if the whole view moves


@dataclass(frozen=True)
class Flaws:
    """An offset says how far from its place a thing was recorded, in pixels."""

    channel_offsets: ndarray | None = None  # (C, 2)
    row_offset: float = 0.0  # of the odd rows, to the right
    combing: Combing | None = None
    transients: Transients | None = None


NO_FLAWS = Flaws()
