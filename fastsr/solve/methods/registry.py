"""The methods by name."""

from typing import Any

from fastsr.scene import checks
from fastsr.solve.methods.auto import Auto
from fastsr.solve.methods.convex import BTV, GMRF, HMRF
from fastsr.solve.methods.em import EM
from fastsr.solve.methods.fuse import Fuse
from fastsr.solve.methods.lorentzian import LBMAP, MDL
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
