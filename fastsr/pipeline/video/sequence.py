"""Which frames of a clip are keys, and what one key hands on to the next."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy import ndarray

from fastsr.errors import InputError
from fastsr.methods.problem import Method
from fastsr.pipeline.tiles.workers import prepared_job
from fastsr.pipeline.video.between import frame_between
from fastsr.pipeline.video.clip import Clip
from fastsr.pipeline.video.key import Key
from fastsr.scene.request import Request

_SPACING = 6  # frames from key to key, at most
_BLUR_LIFE = 48  # frames for which an estimate of the blur is kept, since focus may change within a shot


@dataclass(frozen=True)
class Sequence:
    clip: Clip
    method: Method
    window: int
    dtype: np.dtype
    shape: tuple[int, ...]  # of an output frame, with its channel axis

    @property
    def spacing(self) -> int:
        """Near enough that each key is in the window of the one before."""
        return min(_SPACING, max((self.window - 1) // 2, 1))

    def __iter__(self) -> Iterator[ndarray]:
        """One picture for each frame, copies included."""
        for position, pixels in enumerate(self._distinct()):
            for _ in self.clip.copies(position):
                yield pixels.copy()
            yield pixels

    def _distinct(self) -> Iterator[ndarray]:
        # The first key sees only one side of itself, so it takes the second's blur.
        later = self._key(self.clip.reaches(self.spacing), [])
        start, earlier = 0, self._key(0, later) if self.clip.reaches(1) else later
        yield self._pixels(earlier)
        while (stop := self.clip.reaches(start + self.spacing)) > start:
            self.clip.forget_before(start - self.window)
            later = later if later and later[0].position == stop else self._key(stop, earlier)
            for position in range(start + 1, stop):
                pixels = frame_between(earlier + later, position)
                if pixels is None:
                    extra = self._key(position, later + earlier)
                    earlier, pixels = earlier[:1] + extra, self._pixels(extra)
                yield pixels
            start, earlier = stop, later
            yield self._pixels(later)

    def _key(self, position: int, earlier: list[Key]) -> list[Key]:
        """None at all if the frame has no valid pixel."""
        stop = self.clip.reaches(max(position - self.window // 2, 0) + self.window - 1) + 1
        window = range(max(stop - self.window, 0), stop)
        request = self.clip.request(window, position, self._known_blur(position, earlier))
        if not _has_valid_pixels(request):
            return []
        try:
            job = prepared_job(request, self.method, self.dtype)
        except InputError:  # a blank frame cannot be the reference of others
            window = range(position, position + 1)
            job = prepared_job(self.clip.request(window, position), self.method, self.dtype)
        return [Key.solved(window, job, self.spacing)]

    def _known_blur(self, position: int, earlier: list[Key]) -> ndarray | None:
        """That of the same shot's last key. A new estimate for each key would make the sharpness pulse."""
        same_shot = [key for key in earlier if key.place_of(position) is not None]
        recent = [key for key in same_shot if key.position // _BLUR_LIFE == position // _BLUR_LIFE]
        return recent[-1].job.scene.psf if recent else None

    def _pixels(self, keys: list[Key]) -> ndarray:
        return keys[0].pixels if keys else np.zeros(self.shape, self.dtype)


def _has_valid_pixels(request: Request) -> bool:
    assert request.reference is not None
    valid = np.isfinite(np.ma.filled(request.frames.read(request.reference).astype(np.float32), np.nan)).all(2)
    if request.mask is not None:
        valid &= request.mask_of(request.reference) != 0
    return bool(valid.any())
