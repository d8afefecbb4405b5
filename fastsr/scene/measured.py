"""Motion as users get it back."""

from typing import Any, Self

from numpy import ndarray


class MeasuredMotion(ndarray):
    """Remembers the frames that were dropped. They are at rest in it, and must stay out when it is passed back in."""

    dropped: dict[int, str]  # slices and sums of it are plain motion, and have none

    @classmethod
    def of(cls, values: ndarray, dropped: dict[int, str]) -> Self:
        motion = values.view(cls)
        motion.dropped = dropped
        return motion

    def __reduce__(self) -> tuple[Any, ...]:
        return self.of, (self.view(ndarray), dropped_from(self))


def dropped_from(motion: object) -> dict[int, str]:
    return getattr(motion, "dropped", {})
