"""What a call gives back."""

from dataclasses import dataclass

from numpy import ndarray

from fastsr.scene import Scene
from fastsr.solve.problem import Solution


@dataclass(frozen=True)
class Result:
    image: ndarray
    scene: Scene
    solution: Solution
