"""The options that commands share. They are only parsed here: the library checks what they mean."""

import re
from collections.abc import Callable
from datetime import timedelta
from functools import reduce
from typing import Any

import click

Decorator = Callable[[Callable[..., Any]], Callable[..., Any]]

_UNITS = {"h": "hours", "m": "minutes", "s": "seconds"}
_END = r"-?(?:\d+|(?=[\d.]+[hms])(?:\d{1,6}h)?(?:\d{1,6}m)?(?:(?:\d{0,9}\.)?\d{1,9}s)?)"


class Numbers(click.ParamType):
    name = "numbers"

    def __init__(self, example: str) -> None:
        self._example = example

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        try:
            numbers = tuple(float(part) for part in value.split(","))
        except ValueError:
            self.fail(f"got {value!r}; write it like {self._example}.", param, ctx)
        return numbers[0] if len(numbers) == 1 else numbers


class Span(click.ParamType):
    name = "span"

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> slice:
        match = re.fullmatch(rf"({_END})?:({_END})?(?::(-?\d+)?)?", value)
        if not match:
            self.fail(f"got {value!r}; write it like 100:130, which is frames 100 to 129, or 4s:1m2.5s.", param, ctx)
        return slice(*(part and _frame_or_time(part) for part in match.groups()))


def _frame_or_time(text: str) -> int | timedelta:
    if text[-1].isdigit():
        return int(text)
    time = timedelta(**{_UNITS[unit]: float(number) for number, unit in re.findall(r"([\d.]+)(\w)", text)})
    return -time if text.startswith("-") else time


def _together(*decorators: Decorator) -> Decorator:
    return lambda command: reduce(lambda decorated, decorator: decorator(decorated), reversed(decorators), command)


solving = _together(
    click.option(
        "-s", "--scale", type=Numbers("3 or 2,1.5"), default="2", metavar="S", help="1 to 8, or ROWS,COLS. [default: 2]"
    ),
    click.option(
        "--span",
        "--frames",
        type=Span(),
        metavar="START:STOP[:STEP]",
        help="The frames to use, from 0, without STOP; or times, as in 4s:1m2.5s.",
    ),
    click.option(
        "--roi", type=Numbers("20,30,24,48"), metavar="TOP,LEFT,HEIGHT,WIDTH", help="Solve only this part of the view."
    ),
    click.option("--method", metavar="NAME", help="auto (the best), em, mdl, lbmap, hmrf, gmrf, btv or fuse."),
    click.option(
        "--motion", metavar="MODEL|FILE", help="auto, translation, affine, homography, flow, or known motion in a .npy."
    ),
    click.option(
        "--psf", metavar="SIGMA|FILE", help="The camera's blur in output pixels: a Gaussian's sigma, or a kernel."
    ),
    click.option("--noise", type=float, metavar="SIGMA", help="In the input's units."),
    click.option("--levels", type=Numbers("0,4095"), metavar="BLACK,WHITE", help="Where the sensor clips."),
    click.option("--transfer", metavar="CURVE", help="auto, srgb (the blur came before an sRGB curve) or linear."),
    click.option("--strength", type=float, metavar="X", help="More is smoother, less is sharper. [default: 1]"),
    click.option("--mask", metavar="FILE", help="White where pixels are valid: one picture, or one for each frame."),
    click.option("--cfa", metavar="PATTERN", help="The frames are Bayer mosaics: RGGB, BGGR, GRBG or GBRG."),
)

merging = _together(
    click.option("--reference", type=int, metavar="N", help="The frame whose view is shown, from 0."),
    click.option(
        "--transients",
        metavar="WHAT",
        help="auto, keep or remove what only the reference shows: trails, cosmic rays, clouds.",
    ),
    click.option("--best", type=float, metavar="N", help="Use only the sharpest frames: a share under 1, or a count."),
    click.option("--dark", metavar="FILE", help="A dark frame, or a stack or folder of them, to subtract."),
    click.option(
        "--flat", metavar="FILE", help="A flat field less its dark, or a stack or folder of them, to divide by."
    ),
    click.option("--develop/--no-develop", default=None, help="Turn merged camera RAW into sRGB, or leave it linear."),
    click.option("--channel-axis", type=int, metavar="N", help="Where the channels of a .npy or .zarr array are."),
    click.option(
        "--dtype", metavar="TYPE", help="float32 keeps the precision that stacking gains. [default: the input's]"
    ),
)

behaviour = _together(
    click.option("--overwrite", is_flag=True, help="Replace outputs that exist."),
    click.option("--json", "as_json", is_flag=True, help="Print the summary as JSON."),
    click.option("-q", "--quiet", is_flag=True, help="Print no progress and no summary."),
)
