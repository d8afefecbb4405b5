"""The same solve over space: a large output is solved in overlapping tiles."""

from collections.abc import Iterator
from dataclasses import dataclass

from numpy import ndarray

from fastsr.estimate.selection.screening import most_used
from fastsr.model.geometry import Grid
from fastsr.scene.request import Request
from fastsr.scene.scene import Scene
from fastsr_kernels.simd import LINE

SIDE = 416  # output pixels, at most: the two stencils of a tile should stay in cache
_LEAST_SIDE = 96
_WORKING_FLOATS = 100_000_000  # that one tile's solve may hold


@dataclass(frozen=True)
class Tile:
    """In output pixels. It is solved with a halo, which is then cut off, so that it meets its neighbours."""

    top: int
    left: int
    height: int
    width: int
    halo: tuple[int, int, int, int]  # above, left, below and right

    def grid(self, scene: Scene) -> Grid:
        return scene.request.grid.window(self.top, self.left, self.height, self.width)

    def solved_grid(self, scene: Scene) -> Grid:
        """With its halo, and the margin that the blur needs."""
        above, left, below, right = self.halo
        with_halo = self.grid(scene).window(-above, -left, self.height + above + below, self.width + left + right)
        grid = with_halo.padded(scene.blur.margin).in_whole_vectors()
        # Planes that start in the same sets of the cache would make a stencil a third slower.
        height, width = grid.shape
        return grid.window(0, 0, height + (height * width % (32 * LINE) == 0), width)

    def cropped(self, planes: ndarray) -> ndarray:
        """Its own part of (C, H, W) planes on the solved grid."""
        above, left, below, _ = self.halo
        margin = (planes.shape[1] - self.height - above - below) // 2
        return planes[:, margin + above :, margin + left :][:, : self.height, : self.width]

    def slices(self, offset: int = 0) -> tuple[slice, slice]:
        top, left = self.top + offset, self.left + offset
        return slice(top, top + self.height), slice(left, left + self.width)


class Tiling:
    """A regular lattice, so that each tile is one chunk of a stored output. It may reach `beyond` the output."""

    def __init__(self, request: Request, beyond: int = 0) -> None:
        side = _side(request)
        height, width = (size + 2 * beyond for size in request.grid.shape)
        down, across = -(-height // side), -(-width // side)
        down += 4 < down * across < 30 and down * across % 2  # or every second thread idles through the last turn
        self._rows, self._cols = (
            range(-beyond, size - beyond, -(-size // count)) for size, count in ((height, down), (width, across))
        )
        self.chunk = self._rows.step, self._cols.step

    def __len__(self) -> int:
        return len(self._rows) * len(self._cols)

    def tiles(self, scene: Scene) -> list[Tile]:
        halo = halo_for(scene) if len(self) > 1 else 0
        margins = 2 * scene.blur.margin
        # Grids grow to whole vectors on the right. The last tile must end where one undivided grid would.
        columns = list(_spans(self._cols, halo))
        if len(columns) > 1:
            left, width, before, _ = columns[-1]
            after = -(self._cols.stop - self._cols.start + margins) % LINE
            columns[-1] = left, width, before + -(before + width + after + margins) % LINE, after
        return [
            Tile(top, left, height, width, (above, before, below, after))
            for top, height, above, below in _spans(self._rows, halo)
            for left, width, before, after in columns
        ]


def halo_for(scene: Scene) -> int:
    """In output pixels. The wider the blur, the farther a cut edge is felt; and a flow or a shake carries it too."""
    least = 12 if scene.motion.flow or scene.blur.varies else max(7.5 * scene.blur.width, 6)
    most = (
        scene.blur.margin if scene.blur.shaken.any() else 96
    )  # a path is thin, and is felt about as far as it reaches
    return round(max(min(3.75 * scene.blur.width**2, most), min(least, 96)))


def _side(request: Request) -> int:
    """Smaller for many frames or channels. It ignores the machine, so that every machine gives the same pixels."""
    count, _, _, channels = request.frames.shape
    used = min(count, most_used(request))
    floats = 40 + 12 * request.channels + used * (2 * channels + 8) / (request.grid.scale[0] * request.grid.scale[1])
    return min(max(int((_WORKING_FLOATS / floats) ** 0.5), _LEAST_SIDE), SIDE)


def _spans(starts: range, halo: int) -> Iterator[tuple[int, int, int, int]]:
    """Along one axis: each tile's start and size, and its halo before and after."""
    for start in starts:
        stop = min(start + starts.step, starts.stop)
        yield start, stop - start, min(halo, start - starts.start), min(halo, starts.stop - stop)
