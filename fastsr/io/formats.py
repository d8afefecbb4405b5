"""The one table that says which module, and so which library, handles which file."""

import importlib
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from types import ModuleType
from typing import NamedTuple

from fastsr import limits
from fastsr.errors import InputError


class Format(NamedTuple):
    """A kind of file. Its module has `read(path, span, alone)` and, if it can be written, `write(path, image, meta)`.

    `alone` is false for one file among several, where a third axis is more likely channels than frames.
    """

    name: str
    module: str
    suffixes: str
    extra: str | None = None
    dtypes: tuple[str, ...] | None = ()  # that it writes, shallowest first; None for any
    channels: tuple[int, ...] | None = None  # that it writes; None for any
    max_side: int = limits.MAX_SIDE * limits.MAX_SCALE

    def load(self, path: Path) -> ModuleType:
        try:
            return importlib.import_module(f"fastsr.io.{self.module}")
        except ModuleNotFoundError as error:
            if not self.extra:
                raise
            raise InputError(
                f'{path}: {self.name} needs {error.name}; in the fastsr clone, run: pip install ".[{self.extra}]"'
            ) from error


VIDEO = Format(
    "video", "video", ".mp4 .m4v .mov .mkv .webm .avi .mpg .mpeg .ts .mts .m2ts .wmv .flv .3gp .ogv .mxf .dv .y4m .h264"
)
ZARR = Format("zarr", "zarrs", ".zarr", "dask", dtypes=None)
FITS = Format("FITS", "fits", ".fits .fit .fts .fz .fits.gz .fit.gz", "astro", dtypes=None)
TIFF = Format("TIFF", "tiff", ".tif .tiff .btf .tf8 .lsm .stk", dtypes=None)
NUMPY = Format("NumPy", "npy", ".npy", dtypes=None)

# Best first: of the files in a folder that share a stem, such as RAW + JPEG, only the best is used.
FORMATS = (
    Format("camera RAW", "raw", ".dng .cr2 .cr3 .nef .nrw .arw .raf .orf .rw2 .pef .srw .3fr .iiq", "raw"),
    FITS,
    TIFF,
    NUMPY,
    ZARR,
    Format("PNG", "pictures", ".png .apng", dtypes=("uint8", "uint16"), channels=(1, 3, 4)),
    Format("JPEG 2000", "jpeg2000", ".jp2 .j2k .j2c .jpf .jpx"),
    Format("Netpbm", "netpbm", ".pgm .ppm .pnm"),
    Format("BMP", "plain", ".bmp .dib"),
    Format("a plain picture", "plain", ".tga .pcx .qoi .ras .pbm .pfm .xbm"),
    Format("HEIC", "heif", ".heic .heif .hif", "heif"),
    Format("AVIF", "pictures", ".avif"),
    Format("JPEG", "pictures", ".jpg .jpeg .jpe .jfif", dtypes=("uint8",), channels=(1, 3), max_side=65500),
    Format("WebP", "pictures", ".webp", dtypes=("uint8",), channels=(1, 3, 4), max_side=16383),
    Format("GIF", "pictures", ".gif", dtypes=("uint8",), channels=(1, 3), max_side=65535),
    Format("SER", "ser", ".ser"),
    VIDEO,
)
_SIGNATURES = {
    "TIFF": rb"II[*+]\0|MM\0[*+]",
    "PNG": rb"\x89PNG",
    "JPEG 2000": rb"\0\0\0\x0cjP  |\xff\x4f\xff\x51",
    "BMP": rb"BM",
    "AVIF": rb"(?s)....ftypavi[fs]",
    "GIF": rb"GIF8",
    "HEIC": rb"(?s)....ftyphei[cx]",
    "JPEG": rb"\xff\xd8\xff",
    "WebP": rb"(?s)RIFF....WEBP",
}


def format_of(path: Path) -> Format | None:
    name = path.name.lower()
    return next((entry for entry in FORMATS if name.endswith(tuple(entry.suffixes.split()))), None)


def true_format(path: Path, named: Format) -> Format:
    """Photographs often keep their name when a phone or a website converts them, so their first bytes decide."""
    if named.name not in _SIGNATURES:
        return named
    with reading(path), path.open("rb") as file:
        start = file.read(12)
    return format_in(start) or named


def format_in(data: bytes) -> Format | None:
    """The format that a file's first bytes announce."""
    known = (entry for entry in FORMATS if entry.name in _SIGNATURES)
    return next((entry for entry in known if re.match(_SIGNATURES[entry.name], data)), None)


def check_tail(data: bytes, pixels: int) -> None:
    """For lossy codecs, which would decode the zeros of an unfinished copy. A flat sky ends in only a few."""
    if data.endswith(bytes(64 + pixels // 2000 + min(len(data) // 20, 1 << 16))):
        raise EOFError("it ends in zeros, as an unfinished copy does")


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Decoders raise all sorts of errors on a damaged file: make each a refusal that names the file."""
    try:
        yield
    except (InputError, ImportError, MemoryError):
        raise
    except Exception as error:
        raise InputError(f"{path}: cannot be read ({one_line(error)}); replace the file or leave it out") from error


def one_line(error: Exception) -> str:
    return " ".join(str(getattr(error, "strerror", None) or error).split()) or type(error).__name__
