"""The methods by name."""

from typing import Any

from fastsr import checks
from fastsr.solve.auto import Auto
from fastsr.solve.problem import Method

METHODS: dict[str, type[Method]] = {"auto": Auto}


def method_for(value: Any) -> Method:
    if isinstance(value, tuple(METHODS.values())):
        return value
    return METHODS[checks.choice("method", value, tuple(METHODS))]()
