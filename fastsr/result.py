"""What a call gives back: the image, and what was estimated on the way."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from numpy import ndarray

from fastsr import limits
from fastsr.explain.advice import Advice, advise
from fastsr.explain.preview import Preview
from fastsr.io import Frames, Metadata, check_output, save_image, view_output
from fastsr.io.depth import display_range, to_depth
from fastsr.io.output import WIDENED, PathLike, is_widened
from fastsr.scene.scene import Scene
from fastsr.tiles.findings import Findings, convergence, public_motion, public_weights, weight_step
from fastsr.tiles.job import Job


class Result:
    """Per-frame values have one entry for each frame given, dropped ones included.

    Attributes:
        image: In the input's units. With `out`, a lazy view of it.
        method: The method that ran, with the parameters that it chose.
        metadata: The reference frame's, rescaled to the output.
        seconds: How long the call took.
        path: Where `out` streamed the image, if into a file.
    """

    def __init__(
        self,
        image: Any,
        job: Job,
        findings: Sequence[Findings],
        keywords: dict[str, Any],
        seconds: float,
        path: Path | None = None,
    ) -> None:
        self.image, self.seconds, self.path = image, seconds, path
        self.method, self.metadata = job.method, job.metadata
        self._job, self._findings, self._keywords = job, findings, keywords

    @property
    def scene(self) -> Scene:
        """The engine's own record of the estimates."""
        return self._job.scene

    @property
    def reference(self) -> int:
        """The frame whose view the image shows."""
        return int(self.scene.used[self.scene.reference])

    @property
    def dropped(self) -> dict[int, str]:
        """The frames that were left out, each with the reason."""
        return self.scene.dropped

    @property
    def names(self) -> tuple[str, ...]:
        return self.scene.request.frames.names

    @property
    def paths(self) -> tuple[Path, ...]:
        """The files that the frames came from."""
        return self.scene.request.frames.paths

    @property
    def scale(self) -> tuple[float, float]:
        """Output size over input size, as (rows, cols)."""
        return self.scene.request.grid.scale

    @property
    def model(self) -> str:
        """Of the motion: "translation", "affine", "homography", "flow" or "given"."""
        return "flow" if self.scene.flow and self.scene.model != "given" else self.scene.model

    @cached_property
    def motion(self) -> ndarray:
        """(N, 3, 3) matrices to the reference, or (N, h, w, 2) displacements under flow. Dropped frames are at rest."""
        return public_motion(self.scene, self._findings)

    @property
    def psf(self) -> ndarray:
        """The camera's blur on the output's grid."""
        return self.scene.psf

    @cached_property
    def kernels(self) -> ndarray:
        """(N, k, k): each frame's shake on the output's grid; a single point where there is none."""
        found = self.scene.kernels
        rows, cols = (1, 1) if found is None else found.shape[1:]
        kernels = np.zeros((len(self.names), rows, cols), np.float32)
        kernels[:, rows // 2, cols // 2] = 1
        if found is not None:
            kernels[self.scene.used] = found
        return kernels

    @property
    def noise(self) -> float:
        """Its standard deviation in one frame, in the input's units."""
        return float(self.scene.noise * self.scene.exposure.unit)

    @cached_property
    def weights(self) -> ndarray:
        """(N, h, w): how likely each pixel is to show the reference's scene; 0 where it is invalid or was not read.

        Past 8 million pixels in all, only every `weight_step`-th row and column is kept.
        """
        return public_weights(self.scene, self._findings)

    @property
    def weight_step(self) -> int:
        return weight_step(self.scene)

    @property
    def gains(self) -> ndarray:
        """(N,): each frame's exposure over the reference's; NaN if it was dropped."""
        return self._per_frame(self.scene.exposure.gains, np.nan)

    @property
    def trust(self) -> ndarray:
        """(N,): each frame's weight in the fit, about 1 for a typical one; 0 if it was dropped."""
        return self._per_frame(self.scene.exposure.trust, 0)

    @property
    def sharpness(self) -> ndarray:
        """(N,): each frame's rms slope over the reference's; NaN if it was dropped."""
        return self.preview.sharpness

    @cached_property
    def preview(self) -> Preview:
        """The reference frame beside the image, whole or in the middle."""
        return Preview.of(self._job, self.image)

    @property
    def convergence(self) -> tuple[float, ...]:
        """The rms change of the image in each round, in noise levels."""
        return convergence(self._findings)

    @cached_property
    def advice(self) -> Advice | None:
        """Why the frames cannot support the scale, and which they can; None if they can."""
        return advise(self.scene)

    @property
    def settings(self) -> dict[str, Any]:
        """The call's keywords as plain values. A large array is only described."""
        return {name: plain(value) for name, value in self._keywords.items()}

    def save(self, path: PathLike, overwrite: bool = False) -> str | None:
        """Write the image in the format that the suffix names. Returns a note if its values are scaled to suit that."""
        note = check_output(path, self.image.shape, self.image.dtype, inputs=self.paths, overwrite=overwrite)
        widen = is_widened(path, self.scene.request.frames, self._job.dtype)
        save_image(path, np.asarray(self), self.metadata, overwrite, widen)
        return note or (WIDENED if widen else None)

    def report(self, path: PathLike, overwrite: bool = False) -> None:
        """Write one self-contained HTML page that shows what was done."""
        from fastsr.explain.report import write_report

        write_report(self, path, overwrite)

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
        kept = {name: value for name, value in vars(self).items() if name not in ("weights", "motion")}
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

    def _per_frame(self, values: ndarray, dropped: float) -> ndarray:
        every = np.full(len(self.names), dropped, float)
        every[self.scene.used] = values
        return every


class _Absent(Frames):
    """All that a pickled result keeps of its frames."""

    def __init__(self, frames: Frames) -> None:
        super().__init__(frames.shape, frames.dtype, frames.has_channel_axis, "frames")
        self.names, self.paths, self._metadata = frames.names, frames.paths, frames.meta

    def metadata(self, k: int) -> Metadata:
        return self._metadata


def plain(value: Any) -> Any:
    if value is None or isinstance(value, str | int | float):
        return value
    if isinstance(value, slice):
        return ":".join("" if part is None else str(part) for part in (value.start, value.stop, value.step))
    if isinstance(value, type | np.dtype):
        return np.dtype(value).name
    if isinstance(value, list | tuple) or hasattr(value, "shape"):
        shape = tuple(np.shape(value))
        return np.asarray(value).tolist() if np.prod(shape) <= 4 else f"array of shape {shape}"
    return repr(value)
