"""The part of every frame that shows one grid, normalised and ready to solve."""

from dataclasses import dataclass, replace

import numpy as np
from numpy import ndarray

from fastsr.model.geometry import Motion, Shape
from fastsr_kernels import pixels


@dataclass(frozen=True)
class Mosaic:
    """How a Bayer sensor sees an image: its colour c is `to_camera[c] @ image`, at the pixels `sites[c]`."""

    sites: ndarray  # (3, h, w) of 0 and 1
    to_camera: ndarray  # (3, 3)


@dataclass(frozen=True)
class Burst:
    planes: ndarray  # (C, N, h, w) float32: luma, then chroma; or one plane of mosaics
    valid: ndarray  # (N, h, w) float32: inverse noise variance, about 1; 0 where invalid
    origins: ndarray  # (N, 2): each window's corner in its frame
    motion: Motion  # from the windows' pixels
    reference: int
    mosaic: Mosaic | None = None

    @property
    def frame_shape(self) -> Shape:
        return self.valid.shape[1], self.valid.shape[2]

    @property
    def luma(self) -> "Burst":
        """One channel to measure things on. Of mosaics, that is their green sites."""
        if self.mosaic:
            return replace(self, valid=self.valid * self.mosaic.sites[1], mosaic=None)
        return replace(self, planes=self.planes[:1])

    def luma_of(self, image: ndarray) -> ndarray:
        """The (1, H, W) plane of `image` that `luma` shows."""
        return mixed(self.mosaic.to_camera[1:2], image) if self.mosaic else image[:1]

    def only(self, frames: list[int]) -> "Burst":
        """Some of the frames. The reference is the first of them."""
        planes = np.ascontiguousarray(self.planes[:, frames])
        return Burst(planes, self.valid[frames], self.origins[frames], self.motion[frames], 0, self.mosaic)

    def as_recorded(self, colours: ndarray) -> ndarray:
        """What the sensor keeps of (C, N, h, w) full-colour frames."""
        if not self.mosaic:
            return colours
        return np.einsum("cnhw,chw->nhw", colours, self.mosaic.sites)[None]


def mosaic_sites(pattern: str, shape: Shape) -> ndarray:
    cell = np.array(list(pattern)).reshape(2, 2) == np.array(list("RGB"))[:, None, None]
    return np.tile(cell.astype(np.float32), (-(-shape[0] // 2), -(-shape[1] // 2)))[:, : shape[0], : shape[1]]


def mixed(matrix: ndarray, planes: ndarray) -> ndarray:
    """`matrix` applied along the first axis."""
    out = np.empty((len(matrix), *planes.shape[1:]), np.float32)
    lines = (-1, planes.shape[-1])
    pixels.mix(
        np.array(matrix, np.float32, order="C"), planes.reshape(len(planes), *lines), out.reshape(len(out), *lines)
    )
    return out
