"""What a file says about its pixels, and how that changes on the output's grid."""

from dataclasses import dataclass, field, replace
from fractions import Fraction
from typing import Any

import numpy as np

from fastsr.io.colour import ColourTags, profile
from fastsr.io.coordinates import FitsCards, GeoTags, rescale_fits, rescale_geotiff
from fastsr.io.development import DEVELOPED_WHITE, Development
from fastsr.io.flux import rescale_flux

BAYER_PATTERNS = ("RGGB", "BGGR", "GRBG", "GBRG")
INCH = 25_400  # micrometres
OPAQUE = 255

_STRIP = 1 << 22  # pixels read at once


class Opacity:
    """(h, w, 1) `values` from 0 to `OPAQUE`, maybe read lazily: those of an alpha band, or else of a mask."""

    def __init__(self, values: Any, is_band: bool) -> None:
        self.values, self.is_band = values, is_band

    def is_opaque(self) -> bool:
        height, width, _ = self.values.shape
        step = max(_STRIP // width, 1)
        return all(self.values[top : top + step].min() == OPAQUE for top in range(0, height, step))

    def __reduce__(self) -> tuple[Any, ...]:
        """As its values, since it cannot read them elsewhere, or as None if they say nothing."""
        return (type(None), ()) if self.is_opaque() else (Opacity, (np.asarray(self.values), self.is_band))

    def __repr__(self) -> str:
        return f"<Opacity {self.values.shape[:2]}>"


@dataclass(frozen=True)
class Metadata:
    """What survives from the input to the output. Pairs are (rows, cols)."""

    levels: tuple[float, float] | None = None
    cfa: str | None = None
    icc: bytes | None = None
    colour: ColourTags = ()
    exif: bytes | None = None
    pixel_size: tuple[float, float] | None = None  # in micrometres
    aspect: float | None = None  # a pixel's width over its height, where its size is unknown
    tiff_flavour: str | None = None  # "imagej" or "ome": who has to find the pixel size again
    fits: FitsCards = ()
    geotiff: GeoTags = ()
    gdal: bytes | None = None  # GDAL's XML, with each band's scale, offset, unit and name
    nodata: float | None = None
    opacity: Opacity | None = None
    development: Development | None = None
    orientation: int = 1  # the EXIF one that put the pixels upright
    time: float | None = field(default=None, compare=False)  # of a video's frame, in seconds
    picture_type: str = field(default="", compare=False)  # how its codec made it: "I", "P" or "B"

    def rescaled(self, scale: tuple[float, float], origin: tuple[int, int] = (0, 0)) -> "Metadata":
        """The metadata of an output that enlarges the region starting at `origin` by `scale`."""
        return replace(
            self,
            levels=(0, DEVELOPED_WHITE) if self.development else self.levels,
            cfa=None,
            pixel_size=self.pixel_size and (self.pixel_size[0] / scale[0], self.pixel_size[1] / scale[1]),
            aspect=self.aspect and self.aspect * scale[0] / scale[1],
            fits=rescale_flux(rescale_fits(self.fits, scale, origin), scale[0] * scale[1]),
            geotiff=rescale_geotiff(self.geotiff, scale, origin),
            opacity=None,  # it takes all the frames to tell
        )

    def finish(self, image: np.ndarray) -> np.ndarray:
        """Develop a float (..., C) image that came from camera RAW; leave any other as it is."""
        return self.development(image) if self.development else image

    def pixels_per(self, micrometres: float) -> tuple[float, float] | None:
        """The resolution as (x, y), the way files state it."""
        return self.pixel_size and (micrometres / self.pixel_size[1], micrometres / self.pixel_size[0])

    def aspect_ratio(self) -> tuple[int, int] | None:
        """A pixel's (width, height) in small whole numbers, unless it is square."""
        aspect = self.pixel_size[1] / self.pixel_size[0] if self.pixel_size else self.aspect or 1
        ratio = Fraction(aspect).limit_denominator(1000)
        return ratio.as_integer_ratio() if ratio not in (0, 1) else None

    def profile(self, channels: int) -> bytes | None:
        """The ICC profile, or one that says what the colour tags do."""
        return self.icc or (profile(self.colour, channels == 1) if channels in (1, 3, 4) else None)


def pixel_size(resolution: Any, micrometres: float) -> tuple[float, float] | None:
    """From the (x, y) pixels that a file counts in that length. Writers put 0 or 1 for unknown."""
    x, y = map(float, resolution or (0, 0))
    return (micrometres / y, micrometres / x) if x > 1 and y > 1 else None


def pixel_aspect(width: float, height: float) -> float | None:
    return width / height if width > 0 and height > 0 and width != height else None


def shifted_cfa(cfa: str, rows: int, cols: int) -> str:
    """The Bayer pattern as seen from the pixel at (rows, cols)."""
    return "".join(cfa[(row + rows) % 2 * 2 + (col + cols) % 2] for row in (0, 1) for col in (0, 1))
