"""What a file says about its pixels, and how that changes on the output's grid."""

from dataclasses import dataclass, replace

import numpy as np

from fastsr.io.coordinates import FitsCards, GeoTags, rescale_fits, rescale_geotiff
from fastsr.io.development import DEVELOPED_WHITE, Development

BAYER_PATTERNS = ("RGGB", "BGGR", "GRBG", "GBRG")


@dataclass(frozen=True)
class Metadata:
    """What survives from the input to the output. Pairs are (rows, cols)."""

    levels: tuple[float, float] | None = None
    cfa: str | None = None
    icc: bytes | None = None
    exif: bytes | None = None
    pixel_size: tuple[float, float] | None = None  # in micrometres
    tiff_flavour: str | None = None  # "imagej" or "ome": who has to find the pixel size again
    fits: FitsCards = ()
    geotiff: GeoTags = ()
    nodata: float | None = None
    development: Development | None = None

    def rescaled(self, scale: tuple[float, float], origin: tuple[int, int] = (0, 0)) -> "Metadata":
        """The metadata of an output that enlarges the region starting at `origin` by `scale`."""
        return replace(
            self,
            levels=(0, DEVELOPED_WHITE) if self.development else self.levels,
            cfa=None,
            pixel_size=self.pixel_size and (self.pixel_size[0] / scale[0], self.pixel_size[1] / scale[1]),
            fits=rescale_fits(self.fits, scale, origin),
            geotiff=rescale_geotiff(self.geotiff, scale, origin),
        )

    def finish(self, image: np.ndarray) -> np.ndarray:
        """Develop a float (..., C) image that came from camera RAW; leave any other as it is."""
        return self.development(image) if self.development else image

    def pixels_per(self, micrometres: float) -> tuple[float, float] | None:
        """The resolution as (x, y), the way files state it."""
        return self.pixel_size and (micrometres / self.pixel_size[1], micrometres / self.pixel_size[0])


def shifted_cfa(cfa: str, rows: int, cols: int) -> str:
    """The Bayer pattern as seen from the pixel at (rows, cols)."""
    return "".join(cfa[(row + rows) % 2 * 2 + (col + cols) % 2] for row in (0, 1) for col in (0, 1))
