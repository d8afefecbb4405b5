"""FITS through astropy. Rows stay in the file's order."""

import re
import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from astropy.io import fits
from astropy.utils.exceptions import AstropyWarning

from fastsr import limits
from fastsr.errors import InputError
from fastsr.io.alpha import mask_opacity, opacity_of
from fastsr.io.coordinates import FitsCards
from fastsr.io.metadata import BAYER_PATTERNS, OPAQUE, Metadata, shifted_cfa
from fastsr.io.pixels import Frame, Lazy, Mapped, Pixels, masked, plane, pointwise

# Cards about how the input was stored, which would be false of the output.
_STORAGE = re.compile(
    r"SIMPLE|XTENSION|EXTEND|BITPIX|NAXIS\d*|[PG]COUNT|BSCALE|BZERO|BLANK|CHECKSUM|DATASUM|DATAM(IN|AX)"
    r"|BAYERPAT|[XY]BAYROFF|EXT(NAME|VER)|INHERIT|NEXTEND|(DATA|TRIM|BIAS)SEC|"
)
# Distortions of the input's own pixels, nearly always in lookup tables, and the names of other extensions.
_LEFT_BEHIND = re.compile(r"(CPDIS|CPERR)\d[A-Z]?|DP\d[A-Z]?(\..*)?|D2IM.*|AXISCORR|NPOLEXT|(SCI|ERR|QUAL)DATA")
_NOT_FRAMES = re.compile(
    r"(.*[_. ])?(ERR(ORS?)?|DQ|QUAL(ITY)?|I?VAR(IANCE)?|INVVAR|STAT|UNC(ERT(AINTY)?)?|SIG(MA)?|STD(DEV)?|RMS|NOISE"
    r"|MASK|FLAGS?|BPM|WHT|WEIGHTS?|CTX|CON|EXP(OSURE|MAP)|WCSDVARR|D2IMARR)([_. ].*)?"
)
_FRAMES = ("", "SCI", "IMAGE", "FRAME", "DATA")
_CHIP = ("CCDCHIP", "CCDNAME", "CCDNUM", "DETSEC")
_COLOUR = "RGB"  # as CTYPE3
_CHANNELS = (_COLOUR, "STOKES", "FREQ", "ENER", "WAVN", "WAVE", "AWAV", "VRAD", "VOPT", "VELO", "FELO")
_warning_filters = threading.Lock()


@contextmanager
def quietly() -> Iterator[None]:
    """astropy warns of every nonstandard card. It also warns of truncation, which is an error further on."""
    with _warning_filters, warnings.catch_warnings(action="ignore", category=AstropyWarning):
        yield


def read(path: Path, span: slice, alone: bool) -> Iterator[Frame]:
    with quietly(), path.open("rb") as file, fits.open(file, do_not_scale_image_data=True, memmap=False) as hdus:
        images = _pictures(path, hdus, alone)
        masks = {hdu.ver: hdu for hdu in hdus if hdu.name == "MASK" and hdu.header["BITPIX"] == 8}  # as in CCDData
        frames: list[tuple[Any, Any, Any, str, int, Metadata]] = []
        for hdu in images:
            shape, axes = _layout(path, hdu, alone)
            stored, meta = _stored(path, hdu, shape), _metadata(hdus[0].header, hdu.header)
            mask = masks.get(hdu.ver)
            bad = _stored(path, mask, shape) if mask is not None and mask.shape == hdu.shape else None
            frames += [(hdu.header, stored, bad, axes, k, meta) for k in range(shape[0] if "N" in axes else 1)]
    for number in range(len(frames))[span]:
        header, stored, bad, axes, k, meta = frames[number]
        pixels = _physical(plane(stored, axes, k), header)
        frame = Frame(pixels if isinstance(stored, Mapped) else pixels[:, :], meta, str(number) if frames[1:] else "")
        yield _with_blanks(frame, header, None if bad is None else plane(bad, axes, k))


def _pictures(path: Path, hdus: Any, alone: bool) -> list[Any]:
    """The first image and, in a lone file, the extensions that are further frames of it."""
    images = [hdu for hdu in hdus if hdu.is_image and len(hdu.shape) >= 2]
    roles = ("EXTNAME", "EXTTYPE", "HDUCLAS2")
    images = [x for x in images if not any(_NOT_FRAMES.fullmatch(str(x.header.get(key)).upper()) for key in roles)]
    if not images:
        raise ValueError("it holds no image")
    first, *others = images
    if not alone:
        return [first]
    _check_complete(path, first.size)
    names = {hdu.name for hdu in others}
    is_lead = first is hdus[0] and len(names) == 1 and (len(others) > 1 or others[0].name in _FRAMES)
    others = [hdu for hdu in others if is_lead or hdu.name == first.name]
    if not others or others[0].shape != first.shape:
        return [first]
    if len({tuple(hdu.header.get(key) for key in _CHIP) for hdu in [first, *others]}) > 1:
        raise InputError(f"{path}: its extensions are different chips, not frames of one view; save just one of them")
    return [first, *others]


def _check_complete(path: Path, frame_bytes: int) -> None:
    """astropy only warns of extensions that break off, or that are zeros as in an unfinished copy."""
    if _is_zipped(path):
        return
    with path.open("rb") as file, fits.open(file, disable_image_compression=True) as hdus:
        last = hdus[-1].fileinfo()
        end = file.seek(last["datLoc"] + last["datSpan"])
        is_cut = file.read(8) == b"XTENSION" or path.stat().st_size - end > frame_bytes
    if is_cut:
        raise EOFError("it ends before its last extension")


def _is_zipped(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(6) != b"SIMPLE"


def _with_blanks(frame: Frame, header: Any, bad: Pixels | None) -> Frame:
    """Note where a frame has no value in any channel, so that the output has none either."""
    pixels = frame.pixels
    if bad is not None:
        own = pixels
        pixels = Lazy(own.shape, own.dtype, lambda *window: masked(own[window], bad[window] != 0))
    elif pixels.dtype.kind != "f" and "BLANK" not in header:
        return frame
    valid = pointwise(pixels, lambda block: np.atleast_3d(np.ma.filled(np.isfinite(block), False).any(2)))
    return frame._replace(pixels=pixels, meta=replace(frame.meta, opacity=mask_opacity(valid)))


def _layout(path: Path, hdu: Any, alone: bool) -> tuple[tuple[int, ...], str]:
    shape = (*(size for size in hdu.shape[:-2] if size > 1), *hdu.shape[-2:])
    limits.check_frame_size(path, *shape[-2:])
    if len(shape) == 3:
        is_colour = _has_channels(hdu.header, hdu.shape) or (shape[0] == 3 and not alone)
        return shape, "CYX" if is_colour else "NYX"
    if len(shape) > 4:
        raise InputError(f"{path}: axes of {shape} hold more than one stack; save just one of them")
    return shape, "NCYX"[-len(shape) :]


def _has_channels(header: Any, shape: tuple[int, ...]) -> bool:
    """Whether a cube's planes are colours, a spectrum or polarisations, by the type of the axis that counts them."""
    axes = [axis for axis, size in enumerate(shape[::-1], 1) if axis > 2 and size > 1]
    return len(axes) == 1 and str(header.get(f"CTYPE{axes[0]}")).startswith(_CHANNELS)


def _stored(path: Path, hdu: Any, shape: tuple[int, ...]) -> Mapped | np.ndarray:
    bits = hdu.header["BITPIX"]
    if isinstance(hdu, fits.CompImageHDU) or _is_zipped(path):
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
    return _without_tables(tuple(kept))


def _without_tables(cards: FitsCards) -> FitsCards:
    """Without the cards that point at the input's other extensions, which would make the whole WCS unreadable."""
    stale = [_LEFT_BEHIND.pattern]
    for key, value, _ in cards:
        if (match := re.fullmatch(r"CQDIS(\d[A-Z]?)", key)) and str(value).lower() == "lookup":
            stale.append(rf"(CQDIS|CQERR|DQ){match[1]}(\..*)?")
        elif (match := re.fullmatch(r"CTYPE(\d)([A-Z]?)", key)) and str(value).endswith("-TAB"):
            stale.append(rf"(CTYPE|CUNIT){match[1]}{match[2]}|P[SV]{match[1]}_\d+{match[2]}")
    pattern = re.compile("|".join(stale))
    return tuple(card for card in cards if not pattern.fullmatch(card[0]))


def write(path: Path, image: np.ndarray, meta: Metadata) -> None:
    image = image[..., 0] if image.shape[2:] == (1,) else image
    image = image.astype(np.float32) if image.dtype == np.float16 else image
    with quietly():
        header = fits.Header(meta.fits)
        if opacity := opacity_of(image.shape, meta):
            image = _blanked(image, opacity.values[:, :][..., 0] <= OPAQUE // 2, header)
        if image.ndim == 3:
            image = np.moveaxis(image, 2, 0)
            if not _has_channels(header, image.shape):
                header["CTYPE3"] = _COLOUR
        hdu = (
            fits.CompImageHDU(image, header, compression_type="GZIP_2", quantize_level=0)
            if path.suffix.lower() == ".fz"
            else fits.PrimaryHDU(image, header)
        )
        hdu.writeto(path, output_verify="silentfix+ignore")


def _blanked(image: np.ndarray, blank: np.ndarray, header: Any) -> np.ndarray:
    """NaN where it is blank. Integers give up their least value to mark that."""
    if image.dtype.kind == "f":
        image = image.copy()
        image[blank] = np.nan
        return image
    least = np.iinfo(image.dtype).min
    image = np.maximum(image, least + 1)
    image[blank], header["BLANK"] = least, 0 if image.itemsize == 1 else -(1 << (8 * image.itemsize - 1))
    return image
