"""TIFF metadata: pixel size, colour profile, EXIF and GeoTIFF tags."""

import re
import struct
from pathlib import Path
from typing import Any

import numpy as np
import tifffile

from fastsr.io import coordinates as geo
from fastsr.io.colour import ColourTags
from fastsr.io.metadata import Metadata, pixel_aspect

_CENTIMETRE = 1e4
_MICROMETRES = {
    **dict.fromkeys(("um", "µm", "μm", "\\u00B5m", "micron", "microns"), 1.0),
    **{"pm": 1e-6, "Å": 1e-4, "nm": 1e-3, "mm": 1e3, "cm": _CENTIMETRE, "m": 1e6, "meter": 1e6, "inch": 25_400.0},
}
_RESOLUTION_UNITS = {2: "inch", 3: "cm", 4: "mm", 5: "um"}
_GEO_TYPES = {
    **dict.fromkeys((geo.PIXEL_SCALE, geo.TIEPOINTS, geo.TRANSFORMATION, geo.GEO_DOUBLES, geo.RPC), "d"),
    **{geo.GEO_KEYS: "H", geo.GEO_TEXT: "s"},
}
_GDAL, _NODATA = 42112, 42113
# Items of GDAL's that describe the input's own values or storage.
_STALE_ITEM = re.compile(rb'(?s)<Item (?:name="STATISTICS_|[^>]*domain="IMAGE_STRUCTURE").*?</Item>')
_EXIF_DIRECTORIES = {"ExifTag": 34665, "GPSTag": 34853}
_EXIF_MARKERS = (*_EXIF_DIRECTORIES, "Make", "Model", "DateTime", "Artist", "Copyright")


def read(tiff: tifffile.TiffFile, path: Path) -> Metadata:
    page = tiff.pages.first
    tags = page.tags
    is_packed = page.dtype is not None and page.dtype.kind == "u" and page.bitspersample % 8 != 0
    camera = implied = None
    if any(name in tags for name in _EXIF_MARKERS):
        from fastsr.io import exif

        camera, implied = exif.of_tiff(path)
    pixel_size, turn = _pixel_size(tiff), -1 if tags.valueof("Orientation", 1) > 4 else 1
    densities = [top / (bottom or 1) for top, bottom in (tags.valueof(f"{axis}Resolution", (0, 0)) for axis in "XY")]
    return Metadata(
        levels=(0, 2**page.bitspersample - 1) if is_packed else None,
        icc=page.iccprofile or implied,
        colour=_colour(tags),
        exif=camera,
        pixel_size=pixel_size and (pixel_size[::turn][0], pixel_size[::turn][1]),
        aspect=None if pixel_size else pixel_aspect(*densities[::-turn]),
        tiff_flavour="ome" if tiff.ome_metadata else "imagej" if tiff.is_imagej else None,
        geotiff=geotiff(tags),
        gdal=_STALE_ITEM.sub(b"", _plain(tags[_GDAL])) if _GDAL in tags else None,
        nodata=float(tags[_NODATA].value) if _NODATA in tags else None,
    )


def geotiff(tags: Any) -> geo.GeoTags:
    return tuple((code, _plain(tags[code])) for code in _GEO_TYPES if code in tags)


def _plain(tag: Any) -> Any:
    """Text stays in its own bytes: it may be in any encoding, and the GeoTIFF keys count bytes into it."""
    return (
        tag.astuple()[3].rstrip(b"\0") if tag.dtype == tifffile.DATATYPE.ASCII else tuple(np.ravel(tag.value).tolist())
    )


def _colour(tags: Any) -> ColourTags:
    ratios = np.array([*tags.valueof("WhitePoint", ()), *tags.valueof("PrimaryChromaticities", ())], float)
    if len(ratios) != 16 or not ratios.all():
        return ()
    return ((b"cHRM", struct.pack(">8I", *np.rint(1e5 * ratios[::2] / ratios[1::2]).astype(int))),)


def _pixel_size(tiff: tifffile.TiffFile) -> tuple[float, float] | None:
    ome = dict(re.findall(r'PhysicalSize(\w+)="([^"]*)"', tiff.pages.first.description)[::-1])
    if "X" in ome and "Y" in ome:
        y, x = (float(ome[axis]) * _MICROMETRES.get(ome.get(f"{axis}Unit", "um"), 0) for axis in "YX")
        return (y, x) if x and y else None
    tags = tiff.pages.first.tags
    unit = (tiff.imagej_metadata or {}).get("unit") or _RESOLUTION_UNITS.get(tags.valueof("ResolutionUnit", 2), "")
    y, x = (tags.valueof(f"{axis}Resolution", (0, 0)) for axis in "YX")
    if unit not in _MICROMETRES or not all((*x, *y)):
        return None
    return _MICROMETRES[unit] * y[1] / y[0], _MICROMETRES[unit] * x[1] / x[0]


def flavour(shape: tuple[int, ...], dtype: np.dtype, meta: Metadata, has_alpha: bool) -> str | None:
    """The input's, if it has a pixel size to state and can hold this image."""
    holds = {
        "imagej": len(shape) == 2 and not has_alpha and dtype.name in ("uint8", "uint16", "float32"),
        "ome": dtype.name not in ("float16", "int64", "uint64"),
    }
    return meta.tiff_flavour if meta.pixel_size and holds.get(meta.tiff_flavour or "") else None


def options(tiff: tifffile.TiffWriter, shape: tuple[int, ...], meta: Metadata, has_alpha: bool) -> dict[str, Any]:
    """Keywords for `tiff.write`. The EXIF directories that they point to are written here. `shape` lacks alpha."""
    channels = shape[2] if len(shape) == 3 else 1
    is_colour = channels in (3, 4)
    extratags = [(code, _GEO_TYPES[code], len(value), value, True) for code, value in meta.geotiff]
    if meta.gdal:
        extratags.append((_GDAL, "s", 0, meta.gdal, True))
    if meta.nodata is not None:
        extratags.append((_NODATA, "s", 0, f"{meta.nodata:.17g}", True))
    found: dict[str, Any] = {
        "photometric": "rgb" if is_colour else "minisblack",
        "planarconfig": "contig" if channels + has_alpha > 1 else None,
        "extrasamples": ("unspecified",) * (channels - (3 if is_colour else 1)) + ("unassalpha",) * has_alpha or None,
        "iccprofile": meta.profile(channels),
        "extratags": extratags + _exif_tags(tiff, meta.exif),
        "software": "fastsr",
        "metadata": None,
    }
    if meta.pixel_size is None:
        ratio = meta.aspect_ratio()
        return found | {"resolution": ratio[::-1], "resolutionunit": "none"} if ratio else found
    if meta.tiff_flavour == "imagej":
        return found | {"resolution": meta.pixels_per(1), "metadata": {"unit": "um"}}
    if meta.tiff_flavour == "ome":
        size = dict(zip(("PhysicalSizeY", "PhysicalSizeX"), meta.pixel_size, strict=True))
        found["metadata"] = {"axes": "YXS"[: len(shape) + has_alpha], **size}
    return found | {"resolution": meta.pixels_per(_CENTIMETRE), "resolutionunit": "centimeter"}


def _exif_tags(tiff: tifffile.TiffWriter, data: bytes | None) -> list[Any]:
    """tifffile cannot write the directories of the shot and of its place, so they go ahead of the page."""
    if not data:
        return []
    from fastsr.io import exif

    tags, file, is_big = exif.parse(data), tiff.filehandle, tiff.tiff.is_bigtiff
    found: list[Any] = [(code, "s", 0, text, True) for code, text in exif.texts(tags, exif.TEXT_TAGS).items()]
    for name, code in _EXIF_DIRECTORIES.items():
        if entries := tags.get_ifd(code):
            file.write(bytes(8))  # tifffile takes an offset under 16 for a damaged tag
            found.append((name, "Q" if is_big else "I", 1, file.tell(), True))
            file.write(exif.encoded_directory(code, entries, file.tell(), tiff.tiff.byteorder, is_big))
    return found
