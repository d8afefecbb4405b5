"""The image, and what was estimated on the way, as users see them."""

import math
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from numpy import ndarray

from fastsr.explain.advice import Advice, advise
from fastsr.explain.preview import Preview
from fastsr.pipeline.error_bars import coverage
from fastsr.pipeline.tiles.diagnostics import Diagnostics, convergence, public_motion, public_weights, weight_step
from fastsr.pipeline.tiles.job import Job
from fastsr.scene.scene import Scene


class Record:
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
        diagnostics: Sequence[Diagnostics],
        keywords: dict[str, Any],
        seconds: float,
        path: Path | None = None,
    ) -> None:
        self.image, self.seconds, self.path = image, seconds, path
        self.method, self.metadata = job.method, job.metadata
        self._job, self._diagnostics, self._keywords = job, diagnostics, keywords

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
        return self.scene.selection.dropped

    @property
    def names(self) -> tuple[str, ...]:
        return self.scene.request.frames.names

    @property
    def paths(self) -> tuple[Path, ...]:
        """The files that the frames came from, then those of `dark` and `flat`."""
        return self.scene.request.frames.paths

    @property
    def scale(self) -> tuple[float, float]:
        """Output size over input size, as (rows, cols)."""
        return self.scene.request.grid.scale

    @property
    def model(self) -> str:
        """Of the motion: "translation", "affine", "homography", "flow", "given" or "placed"."""
        return "placed" if self.scene.request.is_placed else self.scene.motion.model

    @cached_property
    def motion(self) -> ndarray:
        """(N, 3, 3) matrices to the reference, or (N, h, w, 2) displacements under flow. Dropped frames are NaN."""
        return public_motion(self.scene, self._diagnostics)

    @property
    def psf(self) -> ndarray:
        """The camera's blur on the output's grid."""
        return self.scene.psf

    @cached_property
    def kernels(self) -> ndarray:
        """(N, k, k): each frame's shake on the output's grid; a single point where there is none."""
        found = self.scene.blur.kernels
        rows, cols = found.shape[1:]
        kernels = np.zeros((len(self.names), rows, cols), np.float32)
        kernels[:, rows // 2, cols // 2] = 1
        kernels[self.scene.used] = found
        return kernels

    @property
    def transfer(self) -> str:
        """Whether the blur was undone under an "srgb" curve, or in "linear" values."""
        return "srgb" if self.scene.transfer else "linear"

    @property
    def noise(self) -> float:
        """Its standard deviation in one frame, in the input's units."""
        return float(self.scene.noise.sigma * self.scene.sensor.unit)

    @cached_property
    def weights(self) -> ndarray:
        """(N, h, w): how likely each pixel is to show the reference's scene; 0 where it is invalid or was not read.

        Past 8 million pixels in all, only every `weight_step`-th row and column is kept.
        """
        return public_weights(self.scene, self._diagnostics)

    @cached_property
    def coverage(self) -> ndarray:
        """(H, W): the weight of the samples behind each output pixel, in frames."""
        return self.coverage_of((0, 0, *self.scene.request.grid.shape))

    def coverage_of(self, window: tuple[int, int, int, int]) -> ndarray:
        """In a (top, left, height, width) window of the image."""
        return coverage(self._job, self.weights, window)

    @property
    def weight_step(self) -> int:
        return weight_step(self.scene)

    @property
    def gains(self) -> ndarray:
        """(N,): each frame's exposure over the reference's; NaN if it was dropped."""
        return self._per_frame(self.scene.photometry.gains, np.nan)

    @property
    def trust(self) -> ndarray:
        """(N,): each frame's weight in the fit, about 1 for a typical one; 0 if it was dropped."""
        weights, samples = np.sum([each.totals for each in self._diagnostics], 0)
        means = weights / np.maximum(samples, 1)
        return self._per_frame(means / (np.median(means) or 1), 0)

    @property
    def fallback(self) -> float:
        """The share of the image that is a plain enlargement of the reference, which predicted the frames better."""
        return sum(each.fallback for each in self._diagnostics) / math.prod(self.scene.request.grid.shape)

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
        return tuple(change / self.scene.noise.sigma for change in convergence(self._diagnostics))

    @cached_property
    def advice(self) -> Advice | None:
        """Why the frames cannot support the scale, and which they can; None if they can."""
        agreeing = [each.agreeing for each in self._diagnostics]
        return advise(self.scene, float(np.mean(agreeing)))

    @property
    def settings(self) -> dict[str, Any]:
        """The call's keywords as plain values. A large array is only described."""
        return {name: plain(value) for name, value in self._keywords.items()}

    def _per_frame(self, values: ndarray, dropped: float) -> ndarray:
        every = np.full(len(self.names), dropped, float)
        every[self.scene.used] = values
        return every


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
