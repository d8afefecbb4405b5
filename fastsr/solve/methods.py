"""The methods by name."""

from typing import Any

from fastsr import checks
from fastsr.solve.auto import Auto
from fastsr.solve.convex import BTV, GMRF, HMRF
from fastsr.solve.em import EM
from fastsr.solve.fuse import Fuse
from fastsr.solve.lorentzian import LBMAP, MDL
from fastsr.solve.problem import Method

METHODS: dict[str, type[Method]] = {
    "auto": Auto,
    "em": EM,
    "mdl": MDL,
    "lbmap": LBMAP,
    "hmrf": HMRF,
    "gmrf": GMRF,
    "btv": BTV,
    "fuse": Fuse,
}


def method_for(value: Any) -> Method:
    if type(value) in METHODS.values():
        return value
    return METHODS[checks.choice("method", value, tuple(METHODS))]()
