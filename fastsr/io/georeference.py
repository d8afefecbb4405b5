"""Where frames lie on the map or the sky, as matrices from (row, col, 1) in each to the same in a reference."""

import shlex
from typing import Any

import numpy as np

from fastsr.errors import InputError
from fastsr.io import coordinates as geo
from fastsr.io.frames import Frames
from fastsr.io.metadata import Metadata

_MODEL_TYPE, _GEOGRAPHIC, _PROJECTED, _USER_DEFINED = 1024, 2048, 3072, 32767
_IS_GEOGRAPHIC = 2


def is_placed(meta: Metadata) -> bool:
    return _geotransform(meta.geotiff) is not None or {"CTYPE1", "CRVAL1"} <= {key for key, _, _ in meta.fits}


def stated_motion(frames: Frames, reference: int) -> np.ndarray | None:
    """(N, 3, 3), by the frames' geotransforms or WCS; None unless each has one that a homography can follow."""
    if not is_placed(frames.metadata(reference)):
        return None
    metas = [frames.metadata(k) for k in range(len(frames))]
    if not all(map(is_placed, metas)):
        return None
    if all(meta.fits for meta in metas):
        from fastsr.io.sky import sky_motion

        return sky_motion([meta.fits for meta in metas], reference, frames.size_of(reference))
    transforms = [each for meta in metas if (each := _geotransform(meta.geotiff)) is not None]
    if len(transforms) < len(metas):
        return None
    _check_one_projection([_projection(meta.geotiff) for meta in metas], frames.names, reference)
    return np.linalg.inv(transforms[reference]) @ transforms


def _geotransform(tags: geo.GeoTags) -> np.ndarray | None:
    """From (row, col, 1) to the map's (x, y, 1)."""
    found = dict(tags)
    if len(found.get(geo.TRANSFORMATION, ())) == 16:
        matrix = np.reshape(found[geo.TRANSFORMATION], (4, 4))[np.ix_([0, 1, 3], [1, 0, 3])].astype(float)
    elif len(found.get(geo.TIEPOINTS, ())) == 6 and len(found.get(geo.PIXEL_SCALE, ())) >= 2:
        (col, row, _, x, y, _), (width, height) = found[geo.TIEPOINTS], found[geo.PIXEL_SCALE][:2]
        matrix = np.array([[0, width, x - col * width], [-height, 0, y + row * height], [0, 0, 1]], float)
    else:
        return None
    matrix[:, 2] += matrix[:, :2].sum(1) * (0.5 - geo.raster_origin(tags))
    return matrix if np.isfinite(matrix).all() and np.linalg.det(matrix) else None


def _projection(tags: geo.GeoTags) -> Any:
    """An EPSG code where there is one, else the numbers that define it. Empty if the file states none."""
    found = dict(tags)
    keys = {}
    for key, place, count, value in np.reshape(found.get(geo.GEO_KEYS, ()), (-1, 4))[1:].tolist():
        if place != geo.GEO_TEXT and (key >= _GEOGRAPHIC or key == _MODEL_TYPE):
            keys[key] = tuple(np.round(found.get(place, ())[value : value + count], 6)) if place else value
    code = keys.get(_GEOGRAPHIC if keys.get(_MODEL_TYPE) == _IS_GEOGRAPHIC else _PROJECTED)
    return f"EPSG:{code}" if code not in (None, 0, _USER_DEFINED) else keys


def _check_one_projection(projections: list[Any], names: tuple[str, ...], reference: int) -> None:
    wanted = projections[reference]
    for name, own in zip(names, projections, strict=True):
        if own and wanted and own != wanted:
            target = wanted if isinstance(wanted, str) else f'"$(gdalsrsinfo -o wkt1 {shlex.quote(names[reference])})"'
            raise InputError(
                f"{name} is in another projection than {names[reference]}; "
                f"run: gdalwarp -t_srs {target} -r cubic {shlex.quote(name)} {shlex.quote(f'warped-{name}')}"
            )
