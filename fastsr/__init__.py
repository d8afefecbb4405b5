"""Multi-frame super-resolution for the CPU: many low-res frames in, one sharper image out."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from fastsr.errors import InputError

if TYPE_CHECKING:
    from fastsr.api import register, super_resolve, super_resolve_many
    from fastsr.bounds import cramer_rao_bound
    from fastsr.imaging import ImagingModel
    from fastsr.methods.registry import BTV, EM, GMRF, HMRF, LBMAP, MDL, Fuse, PlugAndPlay
    from fastsr.pipeline.video import super_resolve_video
    from fastsr.plan import Plan
    from fastsr.result import Result
    from fastsr.simulation import Simulation, simulate

__all__ = [
    "BTV",
    "EM",
    "GMRF",
    "HMRF",
    "LBMAP",
    "MDL",
    "Fuse",
    "ImagingModel",
    "InputError",
    "Plan",
    "PlugAndPlay",
    "Result",
    "Simulation",
    "cramer_rao_bound",
    "register",
    "simulate",
    "super_resolve",
    "super_resolve_many",
    "super_resolve_video",
]

# Imported on first use, so that `fastsr --help` need not wait for Numba.
_HOMES = {
    **dict.fromkeys(("BTV", "EM", "Fuse", "GMRF", "HMRF", "LBMAP", "MDL", "PlugAndPlay"), "methods.registry"),
    "cramer_rao_bound": "bounds",
    "ImagingModel": "imaging",
    "Plan": "plan",
    "Result": "result",
    "Simulation": "simulation",
    "register": "api",
    "simulate": "simulation",
    "super_resolve": "api",
    "super_resolve_many": "api",
    "super_resolve_video": "pipeline.video",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'fastsr' has no attribute {name!r}")
    return getattr(import_module(f"fastsr.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
