"""The same solve over space: a large output is solved in overlapping tiles."""

from collections.abc import Iterator
from dataclasses import dataclass

from fastsr.model.geometry import Grid, Shape
from fastsr.model.operator import margin_for
from fastsr.scene import Scene

SIDE = 576  # output pixels, at most
HALO = 12


@dataclass(frozen=True)
class Tile:
    """In output pixels. It is solved with a halo, which is then cut off, so that it meets its neighbours."""

    top: int
    left: int
    height: int
    width: int
    halo: int = 0  # none if it is the only tile

    def margin(self, scene: Scene) -> int:
        return margin_for(scene.psfs) + self.halo

    def grid(self, scene: Scene) -> Grid:
        return scene.request.grid.window(self.top, self.left, self.height, self.width)

    def slices(self, offset: int = 0) -> tuple[slice, slice]:
        top, left = self.top + offset, self.left + offset
        return slice(top, top + self.height), slice(left, left + self.width)


class Tiling:
    """A regular lattice, so that each tile is one chunk of a stored output. It may reach `beyond` the output."""

    def __init__(self, shape: Shape, beyond: int = 0) -> None:
        self._rows, self._cols = (_starts(-beyond, size + beyond) for size in shape)
        self.chunk = self._rows.step, self._cols.step

    def __len__(self) -> int:
        return len(self._rows) * len(self._cols)

    def __iter__(self) -> Iterator[Tile]:
        rows, cols, halo = self._rows, self._cols, HALO if len(self) > 1 else 0
        for top in rows:
            for left in cols:
                yield Tile(top, left, min(rows.step, rows.stop - top), min(cols.step, cols.stop - left), halo)


def _starts(first: int, stop: int) -> range:
    count = -(-(stop - first) // SIDE)
    return range(first, stop, -(-(stop - first) // count))
