"""The operator in public form."""

from typing import TYPE_CHECKING, Any

import numpy as np
from numpy import ndarray
from numpy.typing import ArrayLike

from fastsr.errors import InputError
from fastsr.model.arrays import aligned
from fastsr.model.blur import Blur
from fastsr.model.geometry import Grid
from fastsr.model.operator import Operator
from fastsr.scene import checks
from fastsr_kernels.pixels import pad_with_edges

if TYPE_CHECKING:
    from scipy.sparse.linalg import LinearOperator


class ImagingModel:
    """Warp, blur and downsample one image into N frames, without ever forming the matrix.

    Frame k at pixel p is (psf_k * image)((motion_k(p) + 0.5) * scale - 0.5), read through a spline.
    `scale`, `motion` and `psf` mean what they do in `super_resolve`. Beyond its edge, the image is taken to
    repeat its edge pixels. The arithmetic is float32.

    Args:
        frame_shape: (h, w) for images with any channels on a last axis or none, or (h, w, C).
    """

    def __init__(self, frame_shape: tuple[int, ...], *, scale: Any = 2, motion: ArrayLike, psf: Any) -> None:
        self.frame_shape = checks.frame_shape(frame_shape)
        height, width, *channels = self.frame_shape
        grid = Grid.over((0, 0, height, width), checks.scale(scale))
        known = checks.known_motion(motion, None, (height, width))
        self.count, self.image_shape = len(known.maps), (*grid.shape, *channels)
        blur = Blur.steady(checks.psfs(psf, self.count))
        self._margin = 2 * blur.margin  # so that a clamped sample sees only repeated pixels
        self._operator = Operator(
            known, (height, width), grid.padded(self._margin).in_whole_vectors(), blur, clamp=True
        )

    def forward(self, image: ArrayLike) -> ndarray:
        """An image of the output's size to (N, h, w) or (N, h, w, C) frames."""
        planes = _planes(image, self.image_shape, 2, "image")
        padded = aligned((len(planes), *self._operator.grid.shape))
        for plane, into in zip(planes, padded, strict=True):
            pad_with_edges(plane, self._margin, into)
        frames = self._operator.forward(padded)
        return frames[0] if np.ndim(image) == 2 else np.moveaxis(frames, 0, -1)

    def adjoint(self, frames: ArrayLike) -> ndarray:
        """The exact transpose of `forward`."""
        planes, margin = _planes(frames, (self.count, *self.frame_shape), 3, "frames"), self._margin
        padded = np.moveaxis(self._operator.adjoint(planes), 0, -1)
        for side, size in zip((padded, padded.swapaxes(0, 1)), self.image_shape, strict=False):
            side[margin] += side[:margin].sum(0)
            side[margin + size - 1] += side[margin + size :].sum(0)
        image = padded[margin:, margin:][: self.image_shape[0], : self.image_shape[1]]
        return image[..., 0] if np.ndim(frames) == 3 else image

    def aslinearoperator(self) -> "LinearOperator":
        """The model on flattened arrays, for SciPy's and PyLops's solvers."""
        from scipy.sparse.linalg import LinearOperator

        return LinearOperator(
            (self.count * int(np.prod(self.frame_shape)), int(np.prod(self.image_shape))),
            matvec=lambda x: self.forward(x.reshape(self.image_shape)).ravel(),
            rmatvec=lambda y: self.adjoint(y.reshape(self.count, *self.frame_shape)).ravel(),
            dtype=np.float32,
        )


def _planes(array: ArrayLike, shape: tuple[int, ...], grey_axes: int, name: str) -> ndarray:
    """With its channels first."""
    found = tuple(np.shape(array))
    if found != shape and (found[:grey_axes] != shape or len(found) != grey_axes + 1):
        raise InputError(f"{name} has shape {found}, but this model takes {shape}")
    planes = np.moveaxis(np.asarray(array).reshape(*found[:grey_axes], -1), -1, 0)
    return np.require(planes, np.float32, ["C", "A", "W", "E"])
