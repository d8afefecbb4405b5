"""The FITS cards that say how much light a value is, on the output's grid.

The output keeps the input's values, so a star's sum grows with the number of pixels that it covers.
"""

import math
import re
from typing import Any

from fastsr.io.coordinates import FitsCards

# Not PHOTZPT, which defines a magnitude system and holds for any pixel.
_ZERO_POINT = re.compile(
    r"(?!PHOTZPT$)(FPA\.|MAG|ABMAG|AB|PHOT)?_?(ZPT?|ZERO_?P(T|NT|OINT)?|(?<=MAG)ZERO)_?(MAG|AB|VEGA|[UBVRIGZYJHK])?"
    r"|ZMAG|PHOT_C"
)
_PER_VALUE = {"PHOTFLAM", "PHOTFNU", "PHTFLAM1", "PHTFLAM2", "FLXSCALE", "NMGY", "PIXAR_SR", "PIXAR_A2"}
_FLUX = re.compile(r"Jy|JY|magg|mgy|erg|\bW\b|(?i:pix|electron|photon|count)|\b(ct|ph)\b")
_PER_SOLID_ANGLE = re.compile(r"(?i)sr\b|beam|arcsec|arcmin|deg|mag\b")
_FACTOR = re.compile(r"(\d\.?\d*(?:[eE][-+]?\d+)?)\s+(.*)")


def rescale_flux(cards: FitsCards, area: float) -> FitsCards:
    """For an output with `area` pixels to each of the input's."""

    def rescale(key: str, value: Any) -> Any:
        if key == "BUNIT" and isinstance(value, str) and _FLUX.search(value) and not _PER_SOLID_ANGLE.search(value):
            factor, unit = match.groups() if (match := _FACTOR.fullmatch(value)) else (1, value)
            # astropy knows Hubble's spellings only when they stand alone.
            unit = re.sub(r"^(ELECTRON|COUNT)S(/S)?$", lambda word: (word[1] + (word[2] or "")).lower(), unit)
            return f"{float(factor) / area:.9g} {unit}"
        if type(value) not in (int, float):
            return value
        if _ZERO_POINT.fullmatch(key):
            return value + 2.5 * math.log10(area)
        return value / area if key in _PER_VALUE else value * area if key == "FLUXMAG0" else value

    return cards if area == 1 else tuple((key, rescale(key, value), note) for key, value, note in cards)
