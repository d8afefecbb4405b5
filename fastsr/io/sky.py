"""How FITS images lie to one another, by their celestial WCS."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from astropy.io import fits
from astropy.wcs import WCS
from astropy.wcs.utils import pixel_to_pixel

from fastsr.io.coordinates import FitsCards
from fastsr.io.fits import quietly

_MISFIT = 2  # pixels


def sky_motion(headers: Sequence[FitsCards], reference: int, size: tuple[int, int]) -> np.ndarray | None:
    """(N, 3, 3) homographies to the reference. They are exact for tangent projections, but for lens distortion."""
    points = np.indices((4, 4)).reshape(2, -1).T / 3 * size
    with quietly():
        try:
            systems = [_celestial(cards) for cards in headers]
            seen = [pixel_to_pixel(systems[reference], each, *points.T[::-1])[::-1] for each in systems]
        except (ValueError, KeyError):  # a WCS that cannot be read places nothing
            return None
    maps = np.array([_homography(np.transpose(each), points) for each in seen])
    return maps if np.isfinite(maps).all() else None


def _celestial(cards: FitsCards) -> Any:
    system = WCS(fits.Header(cards), naxis=2)
    if not system.is_celestial:
        raise ValueError("it is not of the sky")
    system.sip = None  # its inverse diverges outside the frame
    return system


def _homography(sources: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """By the direct linear transform, from (P, 2) points. NaN if none fits them."""
    if not np.isfinite(sources).all():
        return np.full((3, 3), np.nan)
    centre = sources.mean(0)
    own = np.c_[sources - centre, np.ones(len(sources))]
    rows = [np.c_[np.kron(np.eye(2)[axis], own), -targets[:, [axis]] * own[:, :2]] for axis in (0, 1)]
    matrix = np.append(np.linalg.lstsq(np.vstack(rows), targets.T.ravel())[0], 1).reshape(3, 3)
    moved = own @ matrix.T
    if np.abs(moved[:, :2] / moved[:, 2:] - targets).max() > _MISFIT:
        return np.full((3, 3), np.nan)
    matrix[:, 2] -= matrix[:, :2] @ centre
    return matrix / matrix[2, 2]
