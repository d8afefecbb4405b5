"""Frames whose parts are out of register: colour channels apart, odd rows shifted by a scanner, or two fields woven.

Each is first looked for in a few lines of the frames, which costs next to nothing, and only then measured.
"""

import numpy as np
from numpy import ndarray

from fastsr.estimate.flaws.offset import measure_offset
from fastsr.estimate.noise.single_frame import spatial_noise
from fastsr.estimate.probing import probed_window, read_stored
from fastsr.scene.deinterlacing import moving
from fastsr.scene.flaws import NO_FLAWS, Combing, Flaws
from fastsr.scene.request import Request

_MOST = (1088, 2048)  # pixels that are looked at, around the middle of the region
_LINES, _LEAST_SIDE = 24, 16
_BATCH = 128  # frames whose lines are held at once
_PROBES = 5  # frames on which offsets are measured
_NEGLIGIBLE_COLOUR, _NEGLIGIBLE_ROWS = 0.3, 0.1  # pixels. The scene's own colours and the lens explain the former
_LOPSIDED = 0.25  # the correlation from which channels are measured
_NEGLIGIBLE_COMB = 0.03  # of the change between a frame's neighbours
_SURE = 3.5  # standard errors

# Of 8 rows: their level, the amplitude at which they alternate, and both phases of the band an octave below that.
_BANDS = np.cos(np.pi * (np.outer([0, 1, 0.5, 0.5], np.arange(8)) + np.array([[0], [0], [0], [0.5]])))
_BANDS = (_BANDS * np.sin(np.pi * (np.arange(8) + 0.5) / 8) ** 2).astype(np.float32)


def estimate_flaws(request: Request) -> Flaws:
    if request.cfa or min(request.frames.shape[1:3]) < _LEAST_SIDE:
        return NO_FLAWS
    return Flaws(channel_offsets(request), *_row_flaws(request, *probed_window(request, _MOST)))


@np.errstate(all="ignore")
def channel_offsets(request: Request) -> ndarray | None:
    """Of red and blue from green."""
    if request.frames.shape[3] != 3 or min(request.frames.shape[1:3]) < _LEAST_SIDE:
        return None
    rows, cols = probed_window(request, _MOST)
    down, across = (
        read_stored(request, [len(request.frames) // 2], *lines)[0]
        for lines in ((rows, _some(cols)), (_some(rows), cols))
    )
    if not any(_is_lopsided(lines) or _is_lopsided(_binned(lines)) for lines in (down, across.swapaxes(0, 1))):
        return None
    red, green, blue = np.moveaxis(read_stored(request, _probes(request)[::2], rows, cols), 3, 0)
    offsets = np.array([measure_offset(green, red), (0, 0), measure_offset(green, blue)])
    offsets *= _firm(np.hypot(*offsets.T) / _NEGLIGIBLE_COLOUR)[:, None]
    # Channels that show different things, such as stains, tell nothing by where they are.
    return offsets if np.isfinite(offsets).all() and offsets.any() else None


def _is_lopsided(lines: ndarray) -> bool:
    """Whether red or blue differs from green by green's own derivative, as under a shift, along (h, w, 3) columns."""
    planes = np.ascontiguousarray(np.moveaxis(lines, 2, 0), float)
    slopes = np.nan_to_num(planes[:, 2:] - planes[:, :-2], copy=False, posinf=0, neginf=0)
    others, green = slopes[::2, 2:-2].reshape(2, -1), slopes[1, 2:-2].ravel()
    chroma, bend = others - np.outer(others @ green / (green @ green), green), (slopes[1, 4:] - slopes[1, :-4]).ravel()
    return bool(((chroma @ bend) ** 2 > _LOPSIDED**2 * _dot(chroma, chroma) * (bend @ bend)).any())


def _binned(lines: ndarray) -> ndarray:
    """For a blurred picture, whose slopes from pixel to pixel are mostly noise."""
    return np.add.reduceat(lines[: len(lines) // 4 * 4], np.arange(0, len(lines) - 3, 4))


@np.errstate(all="ignore")
def _row_flaws(request: Request, rows: slice, cols: slice) -> tuple[float, Combing | None]:
    """Both make the rows alternate: in step with the slope along them, or with the change from frame to frame."""
    count, channel = len(request.frames), request.frames.shape[3] // 2
    first = rows.start + rows.start % 2
    rows = slice(first, first + (rows.stop - first) // 8 * 8)

    def with_change(start: int) -> ndarray:
        frames = np.arange(start - 1, min(start + _BATCH, count) + 1).clip(0, count - 1)
        bands = _bands(read_stored(request, frames.tolist(), rows, _some(cols), channel))
        level, change = bands[1:-1, 0], bands[2:, 0] - bands[:-2, 0]
        change -= level * (_dot(change, level) / (_dot(level, level) + 1e-300))[:, None]  # flicker is no motion
        return _moments(bands[1:-1], change)

    shares = _alternation(np.hstack([with_change(start) for start in range(0, count, _BATCH)]))
    combed = shares > _NEGLIGIBLE_COMB

    # In an interlaced pan the odd rows are shifted too, but by half a frame's motion: a share of 1 / 8.
    is_interlaced = np.mean(combed & (shares < 1 / 4)) > 0.7
    middle = read_stored(request, [count // 2], rows, cols, channel)
    bands = _bands(middle)
    slope = np.roll(bands[:, 0], 1) - np.roll(bands[:, 0], -1)
    if (
        not is_interlaced
        and _alternation(_moments(bands, slope))
        and (offset := _row_offset(request, rows, cols, channel))
    ):
        return offset, None
    return 0.0, _combing(request, np.flatnonzero(combed).tolist(), rows, cols, channel) if combed.any() else None


def _combing(request: Request, combed: list[int], rows: slice, cols: slice, channel: int) -> Combing:
    """The whole view moves if most of its detail does."""
    k = combed[len(combed) // 2]
    field = read_stored(request, [k], rows, cols, channel)[0, ::2]
    field -= np.nanmin(field)
    span = float(np.nanmax(field)) or 1.0
    noise = span * max(spatial_noise((field / span).astype(np.float32), np.isfinite(field)), 1e-3)
    detail, moves = np.nan_to_num(np.hypot(*np.gradient(field))), moving(request.frames, k, rows, cols, noise)[::2]
    return Combing(tuple(combed), noise if detail[moves].sum() < detail.sum() / 2 else None)


def _bands(frames: ndarray) -> ndarray:
    """(N, 4, blocks) from (N, h, w), and zero for a block with a hole."""
    count, _, width = frames.shape
    bands = (_BANDS @ frames.reshape(count, -1, 8, width)).swapaxes(1, 2).reshape(count, len(_BANDS), -1)
    return np.where(np.isfinite(bands), bands, 0).astype(float)


def _moments(bands: ndarray, cause: ndarray) -> ndarray:
    """(6, N): each frame's sums that `_alternation` needs."""
    cause, comb = cause - cause.mean(1, keepdims=True), bands[:, 1]
    squares = (_dot(each, each) for each in (comb * cause, comb, cause))
    return np.array([*np.einsum("nbp,np->bn", bands[:, 1:], cause), *squares])


def _alternation(moments: ndarray) -> ndarray:
    """Each frame's least-squares share of a cause in the alternation of its rows, or zeros if all that may be chance.

    A level edge gives the band below as much of a share, and a grating alternates by far more than any cause.
    """
    products, *below, terms, combs, causes = moments
    total, combs = products.sum(), combs.sum()
    chance = max(_SURE * np.sqrt(terms.sum()), 1.5 * np.hypot(*below).sum(), 0.1 * np.sqrt(combs * causes.sum()))
    if abs(total) > chance and 2 * causes.sum() > combs:
        return np.sign(total) * products / (causes + 1e-300)
    return np.zeros(len(causes))


def _row_offset(request: Request, rows: slice, cols: slice, channel: int) -> float:
    """A scanner's is the same in every frame. Odd rows are held against the mean of those above and below."""
    frames = read_stored(request, _probes(request), rows, cols, channel)[:, None]
    down, across = np.transpose([measure_offset(each[:, :-2:2] + each[:, 2::2], each[:, 1:-1:2]) for each in frames])
    offset = float(np.median(across))
    is_steady = np.ptp(across) < _NEGLIGIBLE_ROWS + abs(offset) / 2 and abs(down.mean()) < _NEGLIGIBLE_ROWS
    return offset * float(_firm(abs(offset) / _NEGLIGIBLE_ROWS)) if is_steady else 0.0


def _firm(lengths: ndarray | float) -> ndarray:
    """The share of an offset that is undone: none up to a negligible length of 1, and all of it from 1.5."""
    return np.clip(2 * (np.asarray(lengths) - 1), 0, 1)


def _dot(a: ndarray, b: ndarray) -> ndarray:
    return np.einsum("np,np->n", a, b)


def _some(lines: slice) -> slice:
    step = max((lines.stop - lines.start) // _LINES, 1)
    return slice(lines.start + step // 2, lines.stop, step)


def _probes(request: Request) -> list[int]:
    """Frames in a row, so that no cadence can hide between them."""
    first = max((len(request.frames) - _PROBES) // 2, 0)
    return list(range(len(request.frames))[first : first + _PROBES])
