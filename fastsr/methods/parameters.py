"""What the published methods' parameters share: their checks, their units, and how `None` follows the noise."""

from collections.abc import Callable
from dataclasses import dataclass, field, fields, replace
from numbers import Integral, Real
from typing import Any, ClassVar, Self

import numpy as np

from fastsr.errors import InputError
from fastsr.scene.scene import Scene


def parameter(default: Any, expected: str, accepts: Callable[[Any], bool]) -> Any:
    return field(default=default, metadata={"expected": expected, "accepts": accepts})


def positive(default: float | None = None, most: float = np.inf) -> Any:
    expected = "a number above 0" + (f", at most {most:g}" if most < np.inf else "")
    return parameter(default, expected, lambda value: _is_number(value) and 0 < value <= most)


def amount(default: float | None = None, below: float = np.inf) -> Any:
    expected = "a number, 0 or more" + (f" and below {below:g}" if below < np.inf else "")
    return parameter(default, expected, lambda value: _is_number(value) and 0 <= value < below)


def count(default: int, least: int = 1) -> Any:
    expected = f"a whole number, {least} or more"
    return parameter(default, expected, lambda value: isinstance(value, Integral) and int(value) >= least)


def one_of(default: Any, *others: Any) -> Any:
    choices = (default, *others)
    expected = f"one of {', '.join(map(repr, choices))}"
    return parameter(default, expected, lambda value: np.isscalar(value) and value in choices)


def _is_number(value: Any) -> bool:
    return isinstance(value, Real) and bool(np.isfinite(float(value)))


@dataclass(frozen=True, kw_only=True)
class Parameters:
    deblurs: ClassVar = True

    def __post_init__(self) -> None:
        for each in fields(self):
            value = getattr(self, each.name)
            if not ((value is None and each.default is None) or each.metadata["accepts"](value)):
                raise InputError(
                    f"{type(self).__name__}: {each.name}={value!r:.40} makes no sense; give {each.metadata['expected']}"
                )

    def _filled(self, **defaults: float) -> Self:
        """With `defaults` in place of the parameters that are `None`."""
        return replace(self, **{name: float(value) for name, value in defaults.items() if getattr(self, name) is None})


def internal(value: float | None, scene: Scene, power: int = 0) -> float:
    """A prepared parameter in scene values. Its unit is this `power` of the input's."""
    assert value is not None, "the method was not prepared"
    return float(value / scene.sensor.unit**power)


def input_noise(scene: Scene) -> float:
    return scene.noise.sigma * scene.sensor.unit


def power_law(scene: Scene, factor: float, noise: float, scale: float, density: float) -> float:
    """A default without units, whose constants were fitted on the bursts of `bench/scenes.py`.

    It is `factor` times these powers of the noise over the scene's rms slope, of the scale, and of the samples per
    output pixel.
    """
    detail = (
        scene.colour.energies[0] / len(scene.colour.energies) - 2 * scene.noise.sigma**2
    )  # a slope holds two pixels' noise
    noisiness = scene.noise.sigma / np.sqrt(max(detail, scene.noise.sigma**2 / 4))
    return float(factor * noisiness**noise * scene.request.grid.zoom**scale * scene.density**density)
