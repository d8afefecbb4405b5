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
class Flaws:
    transients: Transients | None = None


NO_FLAWS = Flaws()
