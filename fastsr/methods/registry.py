"""The methods by name."""

from typing import Any

from fastsr.methods.auto import Auto
from fastsr.methods.convex import BTV, GMRF, HMRF
from fastsr.methods.em import EM
from fastsr.methods.fuse import Fuse
from fastsr.methods.lorentzian import LBMAP, MDL
from fastsr.methods.plug_and_play import PlugAndPlay
from fastsr.methods.problem import Method
from fastsr.scene import checks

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
    if type(value) in (*METHODS.values(), PlugAndPlay):
        return value
    return METHODS[checks.choice("method", value, tuple(METHODS))]()
