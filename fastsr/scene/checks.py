"""Turning users' arguments into the engine's types, or into an `InputError` that says what is wrong."""

from collections.abc import Sized
from numbers import Integral
from typing import Any

import numpy as np
from numpy import ndarray

from fastsr import limits
from fastsr.errors import InputError
from fastsr.io.metadata import BAYER_PATTERNS
from fastsr.model.convolution import gaussian_psf
from fastsr.model.geometry import Shape, Warp, project, shifting

MOTION_MODELS = ("auto", "translation", "affine", "homography", "flow")
TRANSFERS = ("auto", "srgb", "linear")
TRANSIENTS = ("auto", "keep", "remove")
MAX_PSF_SIDE = 257
MAX_DISPLACEMENT = 1e7


def numbers(name: str, value: Any, expected: str) -> ndarray:
    """`value` as an array of finite floats."""
    try:
        array = np.asarray(value)
    except ValueError:
        array = np.array(None)
    if array.dtype.kind not in "buif":
        raise InputError(f"{name}: got {_brief(value)}; give {expected}")
    if not np.isfinite(array).all():
        raise InputError(f"{name}: it holds NaN or infinity; give {expected}")
    return array.astype(float)


def _brief(value: Any) -> str:
    return repr(value)[:40] if isinstance(value, str | None) else f"a {type(value).__name__}"


def amount(name: str, value: Any) -> float:
    expected = "one number, zero or more"
    array = numbers(name, value, expected)
    if array.ndim or array < 0:
        raise InputError(f"{name}: {array.tolist()} makes no sense; give {expected}")
    return float(array)


def choice(name: str, value: Any, choices: tuple[str, ...]) -> str:
    if not isinstance(value, str) or value not in choices:
        raise InputError(f"{name}: {_brief(value)} is unknown; choose from {', '.join(choices)}")
    return value


def switch(name: str, value: Any) -> bool:
    if not isinstance(value, bool | np.bool_):
        raise InputError(f"{name}: got {_brief(value)}; give True or False")
    return bool(value)


def best(value: Any, count: int) -> int:
    expected = "a share of the frames under 1, or a whole number of them"
    array = numbers("best", value, expected)
    if array.ndim or array <= 0 or (array > 1 and array % 1) or isinstance(value, bool):
        raise InputError(f"best: {np.asarray(value).tolist()} makes no sense; give {expected}")
    return max(round(float(array) * count), 1) if array < 1 else int(array)


def mosaic(value: Any) -> str:
    return choice("cfa", value.upper() if isinstance(value, str) else value, BAYER_PATTERNS)


def scale(value: Any) -> tuple[float, float]:
    expected = "a number or a (rows, cols) pair"
    array = numbers("scale", value, expected)
    if array.shape not in ((), (2,)):
        raise InputError(f"scale: got shape {array.shape}; give {expected}")
    rows, cols = np.broadcast_to(array, 2).tolist()
    limits.check_scale(rows)
    limits.check_scale(cols)
    return rows, cols


def _whole_numbers(name: str, value: Any, count: int, expected: str) -> list[int]:
    array = numbers(name, value, expected)
    if array.shape != (count,) or (array % 1).any():
        raise InputError(f"{name}: {array.tolist()} makes no sense; give {expected}")
    return [int(number) for number in array]


def frame_shape(value: Any) -> tuple[int, ...]:
    count = 3 if isinstance(value, Sized) and len(value) == 3 else 2
    shape = _whole_numbers("frame_shape", value, count, "(height, width) or (height, width, channels) in whole numbers")
    limits.check_frame_size("frame_shape", *shape)
    return tuple(shape)


def region(value: Any, shape: Shape) -> tuple[int, int, int, int]:
    if value is None:
        return 0, 0, *shape
    top, left, height, width = _whole_numbers("roi", value, 4, "(top, left, height, width) in whole pixels")
    if min(top, left, height - 1, width - 1) < 0 or top + height > shape[0] or left + width > shape[1]:
        raise InputError(
            f"roi: {top, left, height, width} is empty or leaves the {shape[0]} x {shape[1]} frame; "
            "give (top, left, height, width) inside it"
        )
    return top, left, height, width


def reference(value: Any, count: int) -> int:
    if not isinstance(value, Integral) or not -count <= int(value) < count:
        raise InputError(f"reference: {value!r} is not one of the {count} frames; give an index from 0 to {count - 1}")
    return int(value) % count


def levels(value: Any) -> tuple[float, float]:
    array = numbers("levels", value, "(black, white)")
    if array.shape != (2,) or array[0] >= array[1]:
        raise InputError(f"levels: {array.tolist()} makes no sense; give (black, white) with black below white")
    return float(array[0]), float(array[1])


def mask(value: Any, shape: tuple[int, int, int]) -> Any:
    """Left unconverted where it has a shape and a dtype, since it may be lazy and large."""
    array = value if hasattr(value, "shape") and hasattr(value, "dtype") else np.asarray(value)
    if tuple(array.shape) not in (shape, shape[1:]):
        raise InputError(f"mask: got shape {tuple(array.shape)}; give {shape} or {shape[1:]}, true where valid")
    if array.dtype.kind not in "bui":
        raise InputError(f"mask: got {array.dtype} values; give booleans, true where a pixel is valid")
    return array


def motion_array(value: Any, count: int | None, shape: Shape) -> ndarray:
    n = "N" if count is None else count
    expected = f"({n}, 2) shifts, ({n}, 3, 3) matrices or ({n}, {shape[0]}, {shape[1]}, 2) displacements"
    array = numbers("motion", value, expected)
    if array.shape[1:] not in ((2,), (3, 3), (*shape, 2)) or not len(array) or count not in (None, len(array)):
        raise InputError(f"motion: got shape {array.shape}; give {expected}")
    return array


def without_unknown_frames(motion: Any) -> tuple[Any, list[int]]:
    """Given motion, with each frame that is NaN throughout put at rest; and those frames."""
    if not isinstance(motion, ndarray) or motion.dtype.kind != "f" or motion.ndim < 2:
        return motion, []
    unknown = np.flatnonzero(np.isnan(motion).all(tuple(range(1, motion.ndim))))
    if unknown.size:
        motion = motion.copy()
        motion[unknown] = np.eye(3) if motion.shape[1:] == (3, 3) else 0
    return motion, unknown.tolist()


def known_motion(value: Any, count: int | None, shape: Shape) -> Warp:
    array = motion_array(value, count, shape)
    if array.ndim == 3:
        return Warp(_sound_matrices(array, shape))
    if np.abs(array).max() > MAX_DISPLACEMENT:
        raise InputError(f"motion: it moves a pixel by {np.abs(array).max():g}; give it in low-res pixels")
    if array.ndim == 2:
        return Warp(shifting(array))
    shifts = array.mean((1, 2))
    flow = np.moveaxis(array - shifts[:, None, None], -1, 1)
    return Warp(shifting(shifts), np.ascontiguousarray(flow, np.float32))


def _sound_matrices(matrices: ndarray, shape: Shape) -> ndarray:
    corners = np.array([[0, 0], [0, 1], [1, 0], [1, 1]]) * shape - 0.5
    with np.errstate(all="ignore"):
        matrices = matrices / matrices[:, 2:, 2:]
        depths = matrices[:, 2, :2] @ corners.T + 1
        sound = (depths > 1e-3).all(1) & (np.abs(project(matrices, corners)) < MAX_DISPLACEMENT).all((1, 2))
        sound &= np.abs(np.linalg.det(np.nan_to_num(matrices))) > 1e-6
    if not sound.all():
        raise InputError(
            f"motion: the matrix of frame {sound.argmin()} collapses the frame or sends part of it to infinity; "
            "give invertible maps from (row, col, 1) in the frame to the reference"
        )
    return matrices


def psfs(value: Any, count: int) -> list[ndarray]:
    """One kernel per frame; the same array where the frames share it."""
    expected = f"a sigma in high-res pixels, a 2-D kernel, or ({count}, k, k) kernels"
    array = numbers("psf", value, expected)
    if array.ndim == 0 and 0 <= array <= MAX_PSF_SIDE // 8:
        array = gaussian_psf(float(array))
    elif array.ndim == 0:
        raise InputError(f"psf: a sigma of {array:g} makes no sense; give one from 0 to {MAX_PSF_SIDE // 8}")
    if array.ndim not in (2, 3) or (array.ndim == 3 and len(array) != count):
        raise InputError(f"psf: got shape {array.shape}; give {expected}")
    if max(array.shape[-2:]) > MAX_PSF_SIDE:
        raise InputError(f"psf: a kernel of {array.shape[-2:]} is past the limit of {MAX_PSF_SIDE} a side; crop it")
    totals = array.sum((-2, -1), keepdims=True)
    if (totals <= 0.1 * np.abs(array).sum((-2, -1), keepdims=True)).any():
        raise InputError("psf: a kernel must sum to well above zero; give the image of a point of light")
    array = array / totals
    if array.ndim == 2:
        return [array] * count
    distinct: dict[bytes, ndarray] = {}
    return [distinct.setdefault(kernel.tobytes(), kernel) for kernel in array]
