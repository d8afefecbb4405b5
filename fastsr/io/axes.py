"""What an array's axes mean, as letters: frames (N), rows (Y), columns (X), channels (C), and _ for one of size 1."""

from collections.abc import Sequence
from numbers import Integral
from typing import Any

from fastsr.errors import InputError

_NAMES = {
    "N": "t time times frame frames date exposure n z",
    "Y": "y row rows line lat latitude northing height",
    "X": "x col cols column columns lon longitude easting width",
    "C": "c channel channels band bands color colour rgb rgba wavelength variable",
}
_LETTERS = {name: letter for letter, names in _NAMES.items() for name in names.split()}


def is_one_picture(shape: tuple[int, ...]) -> bool:
    """Whether a 3-D shape is more likely (h, w, C) than a stack of very narrow frames."""
    return len(shape) == 3 and shape[2] in (1, 3, 4) and min(shape[:2]) > 4


def _are_channels_first(shape: tuple[int, ...]) -> bool:
    """Whether a picture's shape is more likely (C, h, w) than (h, w, C)."""
    return shape[2] > 4 and 2 * shape[0] <= min(shape[1:])


def stack_axes(name: object, shape: tuple[int, ...]) -> str:
    """Those of a stack of frames that says nothing of them, unless they are ambiguous."""
    if is_one_picture(shape):
        problem = "looks like one (h, w, C) picture; pass a list of pictures, or (N, h, w, C)"
    elif len(shape) == 4 and _are_channels_first(shape[1:]):
        problem = "looks like (N, C, h, w); give channel_axis=1, or put the channels last"
    elif len(shape) not in (3, 4):
        problem = "is not a stack of frames; pass (N, h, w) or (N, h, w, C)"
    else:
        return "NYXC"[: len(shape)]
    raise InputError(f"{name}: an array of shape {tuple(shape)} {problem}")


def picture_axes(name: object, picture: Any, channel_axis: int | None) -> str:
    """Of one picture in a list. Its channels are first or last, so their axis may count with the list's or without."""
    shape = tuple(picture.shape)
    if len(shape) == 3 and channel_axis is not None:
        channel_axis = {1: 0, 3: 2}.get(channel_axis, channel_axis)
    axes = stated_axes(name, picture, channel_axis)
    if axes is None and (len(shape) == 2 or (len(shape) == 3 and not _are_channels_first(shape))):
        return "YXC"[: len(shape)]
    if axes is None or ("N" in axes and shape[axes.index("N")] > 1):
        raise InputError(f"{name}: shape {shape} is not a picture; give (h, w) or (h, w, C), or name the channel_axis")
    return axes


def check_channel_axis(channel_axis: object) -> None:
    if not isinstance(channel_axis, Integral | None):
        raise InputError(f"channel_axis: got a {type(channel_axis).__name__}; give an axis's number, such as 1 or -1")


def stated_axes(name: object, array: Any, channel_axis: int | None = None) -> str | None:
    """From an xarray's dimension names and the caller's `channel_axis`; None if they say nothing."""
    return named_axes(name, array.shape, getattr(array, "dims", ()), channel_axis)


def named_axes(name: object, shape: Sequence[int], names: Sequence[Any], channel_axis: int | None = None) -> str | None:
    """Axes of unknown names take the meanings that are left, in the order of (N, h, w, C)."""
    letters = [_LETTERS.get(str(each).lower(), "") for each in names or [""] * len(shape)]
    if channel_axis is not None:
        if len(shape) < 3 or not -len(shape) <= channel_axis < len(shape):
            raise InputError(
                f"channel_axis: {name} of shape {tuple(shape)} has no channels at {channel_axis}; check it"
            )
        letters[channel_axis] = "C"
    if not any(letters):
        return None
    # Of time and depth, the longer counts the frames.
    counting = sorted((a for a, letter in enumerate(letters) if letter == "N"), key=lambda a: shape[a])
    letters = ["_" if a in counting[:-1] and shape[a] == 1 else letter for a, letter in enumerate(letters)]
    needed = [letter for letter in "YX" if letter not in letters]
    spare = [letter for letter in "NC" if letter not in letters][: max(letters.count("") - len(needed), 0)]
    left = iter(sorted(needed + spare, key="NYXC".index))
    axes = "".join(letter or next(left, "?") for letter in letters)
    if "".join(sorted(axes.replace("_", ""))) not in ("XY", "CXY", "NXY", "CNXY"):
        raise InputError(
            f"{name}: axes {tuple(names) or ''} of {tuple(shape)} are not one stack of frames; "
            "keep one axis each for time, y, x and channel"
        )
    return axes
