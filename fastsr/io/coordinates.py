"""Sky and map coordinates, moved to the output's grid."""

import re
from typing import Any

import numpy as np

FitsCards = tuple[tuple[str, Any, str], ...]  # keyword, value, comment
GeoTags = tuple[tuple[int, Any], ...]  # tag code, value

PIXEL_SCALE, TIEPOINTS, TRANSFORMATION, GEO_KEYS, GEO_DOUBLES, GEO_TEXT, RPC = (
    33550, 33922, 34264, 34735, 34736, 34737, 50844,
)  # fmt: skip
_RASTER_TYPE_KEY, _PIXEL_IS_POINT = 1025, 2


def rescale_fits(cards: FitsCards, scale: tuple[float, float], origin: tuple[int, int]) -> FitsCards:
    """Rescale each world coordinate system of a header, with its SIP distortion and the usual pixel size cards."""
    zoom = {"1": scale[1], "2": scale[0]}
    start = {"1": origin[1], "2": origin[0]}
    keys = {key for key, _, _ in cards}
    with_matrix = {match[1] for key in keys if (match := re.fullmatch(r"PC[12]_[12]([A-Z]?)", key))}
    diagonals = {f"PC{axis}_{axis}{system}" for axis in zoom for system in with_matrix}
    cards += tuple((key, 1.0, "") for key in sorted(diagonals - keys))

    def rescale(key: str, value: float) -> float:
        if match := re.fullmatch(r"CRPIX([12])[A-Z]?", key):
            return (value - 0.5 - start[match[1]]) * zoom[match[1]] + 0.5
        if match := re.fullmatch(r"(?:CD|PC)[12]_([12])[A-Z]?|(?:PIXSIZE|SECPIX|PIXSCAL)([12])", key):
            return value / zoom[match[1] or match[2]]
        if (match := re.fullmatch(r"CDELT([12])([A-Z]?)", key)) and match[2] not in with_matrix:
            return value / zoom[match[1]]
        if match := re.fullmatch(r"([AB])P?_(\d+)_(\d+)", key):
            along = zoom["1" if match[1] == "A" else "2"]
            return value * along / (zoom["1"] ** int(match[2]) * zoom["2"] ** int(match[3]))
        if key in ("XPIXSZ", "YPIXSZ", "PIXSCALE", "SECPIX", "IM_SCALE"):
            return value / zoom["2" if key == "YPIXSZ" else "1"]
        return value

    return tuple(
        (key, rescale(key, value) if type(value) in (int, float) else value, note) for key, value, note in cards
    )


def rescale_geotiff(tags: GeoTags, scale: tuple[float, float], origin: tuple[int, int]) -> GeoTags:
    """Rescale a GeoTIFF's pixel size, tie points, matrix and rational polynomial camera."""
    if not tags:
        return tags
    found = dict(tags)
    zoom, start = np.array(scale[::-1], float), np.array(origin[::-1], float)
    keys = {key: value for key, _, _, value in np.reshape(found.get(GEO_KEYS, ()), (-1, 4))}
    # Raster coordinates count from the first pixel's corner, or from its centre.
    to_corner = 0.5 if keys.get(_RASTER_TYPE_KEY) == _PIXEL_IS_POINT else 0.0
    shift = (to_corner - start) * zoom - to_corner

    def rescale(code: int, value: Any) -> Any:
        if code not in (PIXEL_SCALE, TIEPOINTS, TRANSFORMATION, RPC):
            return value
        numbers = np.array(value, float)
        if code == PIXEL_SCALE:
            numbers[:2] /= zoom
        elif code == TIEPOINTS:
            raster = numbers.reshape(-1, 6)[:, :2]
            raster[:] = raster * zoom + shift
        elif code == TRANSFORMATION:
            matrix = numbers.reshape(4, 4)
            matrix[:, :2] /= zoom
            matrix[:, 3] -= matrix[:, :2] @ shift
        else:  # line and sample offsets, which count from pixel centres, then their scales
            numbers[2:4] = (numbers[2:4] + 0.5 - origin) * scale - 0.5
            numbers[7:9] *= scale
        return tuple(numbers.tolist())

    return tuple((code, rescale(code, value)) for code, value in tags)
