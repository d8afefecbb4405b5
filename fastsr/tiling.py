"""The same solve over space: a large output is solved in overlapping tiles."""

from collections.abc import Iterator
from dataclasses import dataclass

from fastsr.model.geometry import Grid, Shape
from fastsr.model.operator import margin_for
from fastsr.scene import Scene

_SIDE = 576  # output pixels, at most
_HALO = 12


@dataclass(frozen=True)
class Tile:
    top: int
    left: int
    height: int
    width: int

    def margin(self, scene: Scene) -> int:
        """How far beyond its own pixels the tile is solved."""
        return margin_for(scene.psfs) + (0 if (self.height, self.width) == scene.request.grid.shape else _HALO)

    def grid(self, scene: Scene) -> Grid:
        return scene.request.grid.window(self.top, self.left, self.height, self.width)


@dataclass(frozen=True)
class Tiling:
    """A regular lattice, so that each tile is one chunk of a stored output."""

    shape: Shape
    chunk: Shape

    @classmethod
    def of(cls, shape: Shape) -> "Tiling":
        rows, cols = (-(-size // -(-size // _SIDE)) for size in shape)
        return cls(shape, (rows, cols))

    def __len__(self) -> int:
        return -(-self.shape[0] // self.chunk[0]) * -(-self.shape[1] // self.chunk[1])

    def __iter__(self) -> Iterator[Tile]:
        (height, width), (rows, cols) = self.shape, self.chunk
        for top in range(0, height, rows):
            for left in range(0, width, cols):
                yield Tile(top, left, min(rows, height - top), min(cols, width - left))
