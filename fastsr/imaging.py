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
    """Warp, blur and downsample one grey image into N frames, without ever forming the matrix.

    Frame k at pixel p is (psf * image)((motion_k(p) + 0.5) * scale - 0.5), read through a spline.
    `scale`, `motion` and `psf` mean what they do in `super_resolve`. Beyond its edge, the image is taken to
    repeat its edge pixels. The arithmetic is float32.
    """

    def __init__(self, frame_shape: tuple[int, int], *, scale: Any = 2, motion: ArrayLike, psf: Any) -> None:
        self.frame_shape = checks.frame_shape(frame_shape)
        grid = Grid.over((0, 0, *self.frame_shape), checks.scale(scale))
        known = checks.known_motion(motion, None, self.frame_shape)
        self.count, self.image_shape = len(known.maps), grid.shape
        blur = Blur.steady(checks.psfs(psf, self.count))
        self._margin = 2 * blur.margin  # so that a clamped sample sees only repeated pixels
        self._operator = Operator(
            known, self.frame_shape, grid.padded(self._margin).in_whole_vectors(), blur, clamp=True
        )

    def forward(self, image: ArrayLike) -> ndarray:
        """An image of the output's size to (N, h, w) frames."""
        padded = aligned(self._operator.grid.shape)
        pad_with_edges(_checked(image, self.image_shape, "image"), self._margin, padded)
        return self._operator.forward(padded[None])[0]

    def adjoint(self, frames: ArrayLike) -> ndarray:
        """The exact transpose of `forward`."""
        frames = _checked(frames, (self.count, *self.frame_shape), "frames")
        padded, margin = self._operator.adjoint(frames[None])[0], self._margin
        for side, size in zip((padded, padded.T), self.image_shape, strict=True):
            side[margin] += side[:margin].sum(0)
            side[margin + size - 1] += side[margin + size :].sum(0)
        return padded[margin:, margin:][: self.image_shape[0], : self.image_shape[1]]

    def aslinearoperator(self) -> "LinearOperator":
        """The model on flattened arrays, for SciPy's and PyLops's solvers."""
        from scipy.sparse.linalg import LinearOperator

        return LinearOperator(
            (self.count * int(np.prod(self.frame_shape)), int(np.prod(self.image_shape))),
            matvec=lambda x: self.forward(x.reshape(self.image_shape)).ravel(),
            rmatvec=lambda y: self.adjoint(y.reshape(self.count, *self.frame_shape)).ravel(),
            dtype=np.float32,
        )


def _checked(array: ArrayLike, shape: tuple[int, ...], name: str) -> ndarray:
    if np.shape(array) != shape:
        raise InputError(f"{name} has shape {np.shape(array)}, but this model takes {shape}")
    return np.require(array, np.float32, ["C", "A", "W", "E"])
