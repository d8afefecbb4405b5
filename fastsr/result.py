"""What a call gives back: the image, and what was estimated on the way."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy import ndarray

from fastsr import limits
from fastsr.errors import InputError
from fastsr.explain.provenance import saved_metadata
from fastsr.explain.record import Record
from fastsr.io import Frames, Metadata, check_output, save_image, view_output
from fastsr.io.depth import display_range, to_depth
from fastsr.io.output import WIDENED, PathLike, is_widened
from fastsr.pipeline.error_bars import uncertainty


class Result(Record):
    """A `Record` that can be saved, reported, shown and pickled. A pickle is for processes of one version."""

    def save(self, path: PathLike, overwrite: bool = False) -> str | None:
        """Write the image in the format that the suffix names. Returns a note if its values are scaled to suit that."""
        note = check_output(path, self.image.shape, self.image.dtype, inputs=self.paths, overwrite=overwrite)
        widen = is_widened(path, self.scene.request.frames, self._job.dtype)
        save_image(path, np.asarray(self), saved_metadata(self, path), overwrite, widen)
        return note or (WIDENED if widen else None)

    def report(self, path: PathLike, overwrite: bool = False) -> None:
        """Write one self-contained HTML page that shows what was done."""
        from fastsr.explain.report import write_report

        write_report(self, path, overwrite)

    def aligned(self) -> Iterator[ndarray]:
        """Yield each used frame, warped to the reference's view and exposure, as floats. What it lacks is NaN."""
        from fastsr.pipeline.aligned import aligned_frames

        self._check_frames("aligned")
        return (
            pixels[..., 0] if len(self.image.shape) == 2 else pixels
            for pixels in aligned_frames(self._job, self._diagnostics)
        )

    @cached_property
    def uncertainty(self) -> ndarray:
        """Like `image`, as floats: the standard deviation that the frames' noise leaves in it, in the input's units."""
        self._check_frames("uncertainty")
        return uncertainty(self._job, [each.tile for each in self._diagnostics]).reshape(self.image.shape)

    def _check_frames(self, name: str) -> None:
        if isinstance(self.scene.request.frames, _Absent):
            raise InputError(f"{name}: a pickled result does not keep its frames; ask for it before pickling")

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> ndarray:
        if not isinstance(self.image, ndarray):
            size = np.prod(self.image.shape, dtype=float) * self.image.dtype.itemsize
            limits.check_memory(size, "the whole image", "read parts of result.image")
        return np.array(self.image, dtype, copy=copy)

    def __repr__(self) -> str:
        size, used = " x ".join(map(str, self.image.shape)), f"{len(self.scene.used)} of {len(self.names)} frames"
        return f"<Result {size} {self.image.dtype}: {used}, {self.model} motion, noise {self.noise:.3g}>"

    def _repr_png_(self) -> bytes:
        from fastsr.explain.figures import grey_or_rgb, png

        shown = grey_or_rgb(self.preview.after)
        return png(to_depth(shown, np.dtype(np.uint8), *display_range(shown, self.metadata.levels)))

    def __getstate__(self) -> dict[str, Any]:
        """Without the frames, an image that lies in a file, or the large arrays that can be put together again."""
        request = self.scene.request
        hollow = replace(request, frames=_Absent(request.frames), mask=None, motion="auto")
        kept = {name: value for name, value in vars(self).items() if name not in ("weights", "motion", "coverage")}
        return kept | {
            "image": self.image if self.path is None else self.image.shape,
            "preview": self.preview,
            "_job": replace(self._job, scene=replace(self.scene, request=hollow)),
            "_keywords": self.settings,
        }

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        if self.path is not None:
            self.image = view_output(self.path, self.image)


class _Absent(Frames):
    """All that a pickled result keeps of its frames."""

    def __init__(self, frames: Frames) -> None:
        super().__init__(frames.shape, frames.dtype, frames.has_channel_axis, "frames")
        self.names, self.paths, self.masters, self._metadata = frames.names, frames.paths, frames.masters, frames.meta
        self._records = [
            Metadata(fits=meta.fits, time=meta.time, picture_type=meta.picture_type)
            for meta in map(frames.metadata, range(len(frames) if frames.paths else 0))
        ]

    def metadata(self, k: int) -> Metadata:
        return self._records[k] if k and self._records else self._metadata
