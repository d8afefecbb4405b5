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
    """Rescale each world coordinate system of a header, with its plate solution and the usual pixel size cards."""
    zoom = {"1": scale[1], "2": scale[0], "X": scale[1], "Y": scale[0]}
    start = {"1": origin[1], "2": origin[0]}
    keys = {key for key, _, _ in cards}

    def systems(pattern: str) -> set[str]:
        return {match[1] for key in keys if (match := re.fullmatch(pattern + "([A-Z]?)", key))}

    # A sequent distortion takes what the PC matrix gives, so there too the matrix must absorb the scale.
    with_matrix = systems(r"(?:PC[12]_[12]|PC00[12]00[12]|CQDIS[12])")
    with_cd, described = systems(r"(?:CD[12]_[12]|CD00[12]00[12])"), systems(r"(?:CTYPE|CRVAL|CDELT)[12]")
    defaults: dict[str, float] = {}  # what a header may leave out, and the output's grid changes
    for axis in start:
        defaults |= {f"PC{axis}_{axis}{each}": 1.0 for each in with_matrix if f"PC00{axis}00{axis}" not in keys}
        defaults |= {f"CDELT{axis}{each}": 1.0 for each in described - with_matrix - with_cd}
        defaults |= {f"CRPIX{axis}{each}": 0.0 for each in described}
        defaults |= {f"LTV{axis}": 0.0, f"LTM{axis}_{axis}": 1.0} if systems(r"LT(?:V[12]|M[12]_[12])") else {}
    cards += tuple((key, defaults[key], "") for key in sorted(defaults.keys() - keys))

    def rescale(key: str, value: float) -> float:
        if match := re.fullmatch(r"(?:CRPIX|LTV)([12])[A-Z]?", key):
            return (value - 0.5 - start[match[1]]) * zoom[match[1]] + 0.5
        if match := re.fullmatch(r"CNPIX([12])", key):  # the corner on a Digitized Sky Survey plate
            return (value + start[match[1]]) * zoom[match[1]]
        if match := re.fullmatch(r"(?:(?:CD|PC)(?:\d_|00\d00)|PIXSIZE|SECPIX|PIXSCAL)([12])[A-Z]?", key):
            return value / zoom[match[1]]
        if match := re.fullmatch(r"LTM([12])_[12]", key):
            return value * zoom[match[1]]
        if (match := re.fullmatch(r"CDELT([12])([A-Z]?)", key)) and match[2] not in with_matrix:
            return value / zoom[match[1]]
        if match := re.fullmatch(r"([AB])P?_(?:(\d+)_(\d+)|DMAX)", key):
            along = zoom["1" if match[1] == "A" else "2"]
            return value * along / (zoom["1"] ** int(match[2] or 0) * zoom["2"] ** int(match[3] or 0))
        if match := re.fullmatch(r"([XY])PIX(?:EL)?SZ|PIXSCALE|SECPIX|IM_SCALE", key):
            return value / zoom[match[1] or "X"]
        return value

    return tuple(
        (key, rescale(key, value) if type(value) in (int, float) else value, note) for key, value, note in cards
    )


def raster_origin(tags: GeoTags) -> float:
    """Raster coordinates count from the first pixel's corner, 0, or from its centre, 0.5."""
    keys = {key: value for key, _, _, value in np.reshape(dict(tags).get(GEO_KEYS, ()), (-1, 4))}
    return 0.5 if keys.get(_RASTER_TYPE_KEY) == _PIXEL_IS_POINT else 0.0


def rescale_geotiff(tags: GeoTags, scale: tuple[float, float], origin: tuple[int, int]) -> GeoTags:
    """Rescale a GeoTIFF's pixel size, tie points, matrix and rational polynomial camera."""
    if not tags:
        return tags
    zoom, start = np.array(scale[::-1], float), np.array(origin[::-1], float)
    to_corner = raster_origin(tags)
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
