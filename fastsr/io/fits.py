"""FITS through astropy. Rows stay in the file's order."""

import re
import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import numpy as np
from astropy.io import fits
from astropy.utils.exceptions import AstropyWarning

from fastsr import limits
from fastsr.errors import InputError
from fastsr.io.coordinates import FitsCards
from fastsr.io.metadata import BAYER_PATTERNS, Metadata, shifted_cfa
from fastsr.io.pixels import Frame, Mapped, Pixels, masked, plane, pointwise

# Cards about how the input was stored, which would be false of the output.
_STORAGE = re.compile(
    r"SIMPLE|XTENSION|EXTEND|BITPIX|NAXIS\d*|[PG]COUNT|BSCALE|BZERO|BLANK|CHECKSUM|DATASUM|DATAM(IN|AX)"
    r"|BAYERPAT|[XY]BAYROFF|EXT(NAME|VER)|INHERIT|"
)
_NOT_FRAMES = {"ERR", "DQ", "VAR", "VARIANCE", "IVAR", "UNCERT", "MASK", "BPM", "WHT", "WEIGHT", "CTX"}
_COLOUR = "RGB"  # as CTYPE3
_warning_filters = threading.Lock()


@contextmanager
def _quietly() -> Iterator[None]:
    """astropy warns of every nonstandard card. It also warns of truncation, which is an error further on."""
    with _warning_filters, warnings.catch_warnings(action="ignore", category=AstropyWarning):
        yield


def read(path: Path, span: slice, alone: bool) -> Iterator[Frame]:
    with _quietly(), path.open("rb") as file, fits.open(file, do_not_scale_image_data=True, memmap=False) as hdus:
        images = [hdu for hdu in hdus if hdu.is_image and len(hdu.shape) >= 2 and hdu.name not in _NOT_FRAMES]
        if not images:
            raise ValueError("it holds no image")
        first = images[0]
        is_series = alone and len({hdu.name for hdu in images[1:]}) == 1 and images[1].shape == first.shape
        frames: list[tuple[Any, Any, str, int, Metadata]] = []
        for hdu in images if is_series else [first]:
            shape, axes = _layout(path, hdu, alone)
            stored, meta = _stored(path, hdu, shape), _metadata(hdus[0].header, hdu.header)
            frames += [(hdu.header, stored, axes, k, meta) for k in range(shape[0] if "N" in axes else 1)]
    for number in range(len(frames))[span]:
        header, stored, axes, k, meta = frames[number]
        pixels = _physical(plane(stored, axes, k), header)
        yield Frame(pixels if isinstance(stored, Mapped) else pixels[:, :], meta, str(number) if frames[1:] else "")


def _layout(path: Path, hdu: Any, alone: bool) -> tuple[tuple[int, ...], str]:
    shape = (*(size for size in hdu.shape[:-2] if size > 1), *hdu.shape[-2:])
    limits.check_frame_size(path, *shape[-2:])
    if len(shape) == 3:
        is_colour = hdu.header.get("CTYPE3") == _COLOUR or (shape[0] == 3 and not alone)
        return shape, "CYX" if is_colour else "NYX"
    if len(shape) > 4:
        raise InputError(f"{path}: axes of {shape} hold more than one stack; save just one of them")
    return shape, "NCYX"[-len(shape) :]


def _stored(path: Path, hdu: Any, shape: tuple[int, ...]) -> Mapped | np.ndarray:
    bits = hdu.header["BITPIX"]
    if isinstance(hdu, fits.CompImageHDU) or hdu.fileinfo()["file"].compression:
        limits.check_decodable(path, shape[-2], shape[-1], int(np.prod(shape[:-2])) * abs(bits) // 8)
        return hdu.data.reshape(shape)
    kind = "f" if bits < 0 else "u" if bits == 8 else "i"
    return Mapped(path, hdu.fileinfo()["datLoc"], shape, np.dtype(f">{kind}{abs(bits) // 8}"))


def _physical(pixels: Pixels, header: Any) -> Pixels:
    """Apply BSCALE, BZERO and BLANK a window at a time; astropy would load the whole file to do so."""
    scale, zero, blank = header.get("BSCALE", 1), header.get("BZERO", 0), header.get("BLANK")
    kind, size = pixels.dtype.kind, pixels.dtype.itemsize
    sign_bit = 1 << (8 * size - 1)

    def convert(stored: np.ndarray) -> np.ndarray:
        if (scale, zero) == (1, 0):
            values = stored
        elif (scale, zero, kind) in ((1, sign_bit, "i"), (1, -sign_bit, "u")):
            values = (stored.astype(f"u{size}") ^ sign_bit).view(f"{'u' if zero > 0 else 'i'}{size}")
        else:
            values = stored.astype(np.result_type(stored.dtype, np.float32)) * scale + zero
        return values if blank is None or kind == "f" else masked(values, stored == blank)

    return pointwise(pixels, convert)


def _metadata(primary: Any, header: Any) -> Metadata:
    inherited = [card for card in primary.cards if card.keyword not in header]
    cfa = str(header.get("BAYERPAT", "")).strip().upper()
    if cfa not in BAYER_PATTERNS:
        return Metadata(fits=_cards([*inherited, *header.cards]))
    # The pattern is stated from the top of the sensor, where a bottom-up file ends.
    top = header["NAXIS2"] - 1 if header.get("ROWORDER") == "BOTTOM-UP" else 0
    cfa = shifted_cfa(cfa, top + int(header.get("YBAYROFF", 0)), int(header.get("XBAYROFF", 0)))
    return Metadata(cfa=cfa, fits=_cards([*inherited, *header.cards]))


def _cards(cards: list[Any]) -> FitsCards:
    kept = []
    for card in cards:
        with suppress(fits.VerifyError, ValueError):  # a malformed card is no reason to refuse the picture
            card.verify("silentfix+ignore")
            if not _STORAGE.fullmatch(card.keyword):
                value = None if isinstance(card.value, fits.card.Undefined) else card.value
                fits.Card(card.keyword, value, card.comment)  # raises if it could not be written again
                kept.append((card.keyword, value, card.comment))
    return tuple(kept)


def write(path: Path, image: np.ndarray, meta: Metadata) -> None:
    image = image[..., 0] if image.shape[2:] == (1,) else image
    image = image.astype(np.float32) if image.dtype == np.float16 else image
    with _quietly():
        header = fits.Header(meta.fits)
        if image.ndim == 3:
            image, header["CTYPE3"] = np.moveaxis(image, 2, 0), _COLOUR
        hdu = (
            fits.CompImageHDU(image, header, compression_type="GZIP_2", quantize_level=0)
            if path.suffix.lower() == ".fz"
            else fits.PrimaryHDU(image, header)
        )
        hdu.writeto(path, output_verify="silentfix+ignore")
