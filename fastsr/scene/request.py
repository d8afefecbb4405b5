"""One call's frames and keywords, checked."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy import ndarray

from fastsr.errors import InputError
from fastsr.io import Frames
from fastsr.io.calibration import CalibratedFrames, UndevelopedFrames
from fastsr.io.pixels import ALL
from fastsr.model.geometry import IDENTITY, Grid, Warp
from fastsr.scene import checks
from fastsr.scene.flaws import NO_FLAWS, Flaws


@dataclass(frozen=True)
class Request:
    """What the caller fixed. `None` is to be estimated."""

    frames: Frames
    region: tuple[int, int, int, int]
    grid: Grid
    reference: int | None
    motion: str | Warp
    psfs: list[ndarray] | None  # per frame
    psf_is_whole: bool  # each frame's whole blur was given, so there is no shake left to estimate
    noise: float | None
    levels: tuple[float, float] | None
    strength: float
    mask: Any
    cfa: str | None
    transfer: str
    transients: str
    dropped: dict[int, str]  # the frames whose given motion is NaN
    only: list[int] | None = None  # the frames to take, all of them, beside the reference; by default the best
    flaws: Flaws = NO_FLAWS  # not the caller's: every read of the frames depends on them
    best: int | None = None  # how many of the sharpest frames to use; the others join `dropped`
    is_placed: bool = False  # the motion is not the caller's, but the files' own coordinates, refined

    @classmethod
    def checked(
        cls,
        frames: Frames,
        scale: Any = 2,
        *,
        reference: Any = None,
        motion: Any = "auto",
        psf: Any = None,
        noise: Any = None,
        levels: Any = None,
        strength: Any = 1,
        mask: Any = None,
        cfa: Any = None,
        roi: Any = None,
        transfer: Any = "auto",
        transients: Any = "auto",
        dark: Any = None,
        flat: Any = None,
        develop: Any = True,
        best: Any = None,
    ) -> Self:
        count, height, width, channels = frames.shape
        reference = None if reference is None else checks.reference(reference, count)
        cfa = frames.meta.cfa if cfa is None else cfa
        if cfa is not None:
            cfa = checks.mosaic(cfa)
            if channels != 1 or min(height, width) < 2:
                raise InputError(
                    f"cfa: frames of {height} x {width} x {channels} are not mosaics; give one channel, or drop cfa"
                )
        levels = frames.meta.levels if levels is None else checks.levels(levels)
        if dark is not None or flat is not None:
            frames = CalibratedFrames(frames, dark, flat, cfa, levels)
            levels = frames.meta.levels
        if not checks.switch("develop", develop):
            frames = UndevelopedFrames(frames)
        unknown: list[int] = []
        if isinstance(motion, str):
            motion = checks.choice("motion", motion, checks.MOTION_MODELS)
        else:
            motion, unknown = checks.without_unknown_frames(motion)
            motion = checks.known_motion(motion, count, (height, width))
        region = checks.region(
            roi, frames.size_of(anchor(count, reference, motion)) if frames.sizes else (height, width)
        )
        return cls(
            frames,
            region,
            Grid.over(region, checks.scale(scale)),
            reference,
            motion,
            None if psf is None else checks.psfs(psf, count),
            psf is not None and np.ndim(psf) == 3,
            None if noise is None else checks.amount("noise", noise),
            levels,
            checks.amount("strength", strength),
            None if mask is None else checks.mask(mask, (count, height, width)),
            cfa,
            checks.choice("transfer", transfer, checks.TRANSFERS),
            checks.choice("transients", transients, checks.TRANSIENTS),
            dict.fromkeys(unknown, "without a known motion"),
            best=None if best is None else checks.best(best, count),
        )

    @property
    def channels(self) -> int:
        """Of the output."""
        return 3 if self.cfa else self.frames.shape[3]

    def mask_of(self, k: int, rows: slice = ALL, cols: slice = ALL) -> ndarray:
        """A window of frame k's mask, which is zero where a pixel is invalid. There must be a mask."""
        return np.asarray(self.mask[rows, cols] if len(self.mask.shape) == 2 else self.mask[k, rows, cols])


def anchor(count: int, reference: int | None, motion: str | Warp) -> int:
    """The frame on whose grid frames of different extents are merged: the one named, at rest, or in the middle."""
    if reference is not None:
        return reference
    if isinstance(motion, str):
        return count // 2
    still = np.flatnonzero(np.abs(motion.maps - IDENTITY).max((1, 2)) < 1e-8).tolist()
    return min(still, key=lambda k: abs(k - count // 2), default=count // 2)
