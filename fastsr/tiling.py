"""The same solve over space: a large output is solved in overlapping tiles."""

from dataclasses import dataclass
from itertools import product

import numpy as np
from numpy import ndarray

from fastsr.model.operator import margin_for
from fastsr.scene import Scene
from fastsr.solve.problem import Method, Problem, Solution

_SIDE = 512  # output pixels
_HALO = 12


@dataclass(frozen=True)
class Tile:
    top: int
    left: int
    height: int
    width: int


def tiles(scene: Scene) -> list[Tile]:
    rows, cols = (np.linspace(0, size, -(-size // (_SIDE + 64)) + 1).astype(int) for size in scene.request.grid.shape)
    spans = [list(zip(edges[:-1].tolist(), np.diff(edges).tolist(), strict=True)) for edges in (rows, cols)]
    return [Tile(top, left, height, width) for (top, height), (left, width) in product(*spans)]


def solve_tile(scene: Scene, method: Method, tile: Tile) -> tuple[ndarray, Solution]:
    """The tile as (H, W, C) floats in the input's units, and the solution that it was cropped from."""
    grid = scene.request.grid
    margin = margin_for(scene.psfs) + (0 if (tile.height, tile.width) == grid.shape else _HALO)
    solution = method.solve(
        Problem.cut(scene, grid.window(tile.top, tile.left, tile.height, tile.width).padded(margin))
    )
    return scene.to_input_units(solution.image[:, margin:-margin, margin:-margin]), solution
