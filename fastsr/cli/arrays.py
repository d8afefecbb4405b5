"""Options whose values lie in files."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from numpy import ndarray

from fastsr import limits
from fastsr.errors import InputError
from fastsr.io import Frames, open_frames
from fastsr.io.formats import NUMPY, format_of
from fastsr.io.listing import list_files
from fastsr.io.npy import open_array
from fastsr.scene import checks


def loaded(options: dict[str, Any]) -> tuple[dict[str, Any], list[Path]]:
    """The options that were given, as the library's keywords, and the files that they name."""
    keywords, files = {name: value for name, value in options.items() if value is not None}, []
    for name, read in (("motion", _motion), ("psf", _psf), ("mask", _mask)):
        if name in keywords:
            keywords[name] = read(options[name])
            files += list_files(options[name]) if isinstance(keywords[name], ndarray) else []
    return keywords, files


def _motion(text: str) -> str | ndarray:
    if _is_npy(text):
        return _npy(text)
    if text not in checks.MOTION_MODELS:
        raise InputError(f"motion: {text!r} is unknown; give a .npy file, or one of {', '.join(checks.MOTION_MODELS)}")
    return text


def _psf(text: str) -> float | ndarray:
    try:
        return float(text)
    except ValueError:
        if _is_npy(text):
            return _npy(text)
    return _unstacked(np.array([picture.mean(2) for picture in _pictures(open_frames(text))]))


def _mask(text: str) -> ndarray:
    """A picture is cut halfway to its brightest value, since a brush or JPEG leaves greys."""
    if _is_npy(text):
        return _npy(text)
    frames = open_frames(text)
    limits.check_memory(np.prod(frames.shape[:3], dtype=float), f"{text}: the mask", "save it as .npy")
    half = max(picture.max() for picture in _pictures(frames)) / 2
    return _unstacked(np.array([picture.max(2) > half for picture in _pictures(frames)]))


def _is_npy(text: str) -> bool:
    return format_of(Path(text)) is NUMPY and len(list_files(text)) == 1


def _npy(text: str) -> ndarray:
    (path,) = list_files(text)
    return open_array(path)


def _pictures(frames: Frames) -> Iterator[ndarray]:
    """Transparent and NaN pixels are black."""
    return (np.nan_to_num(np.ma.filled(frames.read(k), 0)) for k in range(len(frames)))


def _unstacked(stack: ndarray) -> ndarray:
    return stack[0] if len(stack) == 1 else stack
