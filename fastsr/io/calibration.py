"""Frames less the sensor's dark signal, and over its flat field."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from fastsr import limits
from fastsr.errors import InputError
from fastsr.io.frames import DerivedFrames, Frames
from fastsr.io.metadata import Metadata
from fastsr.io.orientation import turned
from fastsr.io.sources import Source, open_frames


class CalibratedFrames(DerivedFrames):
    """(frame - dark) / (flat / mean(flat)) as floats, with the flat's mean taken over each colour."""

    def __init__(
        self, frames: Frames, dark: Source, flat: Source, cfa: str | None, levels: tuple[float, float] | None
    ) -> None:
        super().__init__(frames, np.result_type(frames.dtype, np.float32))
        whole = (*frames.shape[1:3], 1)
        # A RAW file's zero is its black level.
        black = frames.meta.levels[0] if frames.meta.development and frames.meta.levels else 0
        self._dark, self._gain = (np.broadcast_to(self.dtype.type(value), whole) for value in (black, 1))
        pedestal = float(black)
        if dark is not None:
            self._dark = self._master("dark", dark, keeps_black=True)
            pedestal = float(np.nanmean(self._dark))
        if flat is not None:
            self._gain = _normalised(self._master("flat", flat, keeps_black=False), cfa)
        self._white = levels and levels[1]
        self._levels = levels and (min(levels[0] - pedestal, 0), levels[1] - pedestal)

    def _master(self, name: str, source: Source, keeps_black: bool) -> np.ndarray:
        """(h, w, 1 or C): the mean of the source's valid values, turned as the frames were."""
        _, height, width, channels = self.shape
        shape = tuple(getattr(source, "shape", ()))
        if shape in ((height, width, channels), (channels, height, width)):
            source = [np.moveaxis(source, 0, 2) if shape[2] != channels else source]
        elif shape[1:] == (channels, height, width):
            source = open_frames(source, channel_axis=1)
        try:
            frames = open_frames(source)
        except InputError as error:
            raise InputError(f"{name}: {str(error).removeprefix('frames: ')}") from error
        limits.check_memory(24 * height * width * channels, f"{name}: its mean", "calibrate the frames beforehand")
        total = count = np.zeros(())
        for k in range(len(frames)):
            pixels = turned(frames.read(k), frames.metadata(k).orientation, self._frames.meta.orientation)
            if pixels.shape not in ((height, width, channels), (height, width, 1)):
                raise InputError(
                    f"{name}: it is {' x '.join(map(str, pixels.shape))} but the frames are {height} x {width} x "
                    f"{channels}; give one from the same camera and settings"
                )
            valid = np.ma.filled(np.isfinite(pixels), False)
            total, count = total + np.where(valid, pixels, 0), count + valid
        if not count.any():
            raise InputError(f"{name}: it has no valid pixel; give another")
        self.masters += tuple(map(Path.absolute, frames.paths))
        self.paths = (*self._frames.paths, *self.masters)
        black = frames.meta.development.black if frames.meta.development and not keeps_black else 0
        return (total / np.where(count, count, np.nan) - black).astype(self.dtype)

    def metadata(self, k: int) -> Metadata:
        meta = self._frames.metadata(k)
        development = meta.development and self._levels and replace(meta.development, black=0, white=self._levels[1])
        return replace(meta, levels=self._levels, development=development or None)

    def _window(self, k: int, rows: slice, cols: slice) -> np.ndarray:
        stored = self._frames.read(k, rows, cols)
        values = (np.asarray(stored) - self._dark[rows, cols]) / self._gain[rows, cols]
        if self._levels:  # what was clipped must still look so
            np.maximum(values, self._levels[1], out=values, where=np.asarray(stored) >= self._white)
        return np.ma.MaskedArray(values, stored.mask) if isinstance(stored, np.ma.MaskedArray) else values


def _normalised(flat: np.ndarray, cfa: str | None) -> np.ndarray:
    """In place. A pixel that the flat shows dead is NaN."""
    if cfa:
        colours = [[flat[n // 2 :: 2, n % 2 :: 2] for n in range(4) if cfa[n] == colour] for colour in "RGB"]
    else:
        colours = [[flat[..., c]] for c in range(flat.shape[2])]
    for parts in colours:
        mean = sum(np.nansum(part, dtype=float) for part in parts) / max(sum(np.isfinite(p).sum() for p in parts), 1)
        if not mean > 0:
            raise InputError(
                "flat: its mean is not above zero; give pictures of an evenly lit surface, less their dark"
            )
        for part in parts:
            part /= mean
    flat[flat <= 0] = np.nan
    return flat


class UndevelopedFrames(DerivedFrames):
    """Camera RAW whose merged image stays linear, in the sensor's colours and counts."""

    def metadata(self, k: int) -> Metadata:
        return replace(self._frames.metadata(k), development=None)
