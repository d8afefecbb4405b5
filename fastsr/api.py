"""What users call."""

import time
from collections.abc import Iterable, Iterator, Sized
from contextlib import closing
from inspect import signature
from typing import Any

from numpy import ndarray

from fastsr.errors import InputError
from fastsr.io import Source, open_frames
from fastsr.methods.registry import method_for
from fastsr.pipeline.georeferenced import with_stated_placement
from fastsr.pipeline.many import each_burst
from fastsr.pipeline.placement import place_frames
from fastsr.pipeline.stated import solved_as_stated
from fastsr.pipeline.tiles.canvas import Canvas, check_apart, output_dtype
from fastsr.pipeline.tiles.progress import Progress, reporting
from fastsr.pipeline.tiles.workers import check_client, prepared_job
from fastsr.result import Result
from fastsr.scene.request import Request


def super_resolve(
    frames: Source,
    scale: float | tuple[float, float] = 2,
    *,
    method: Any = "auto",
    reference: int | None = None,
    motion: Any = "auto",
    psf: Any = None,
    noise: float | None = None,
    levels: tuple[float, float] | None = None,
    transfer: str = "auto",
    transients: str = "auto",
    strength: float = 1,
    mask: Any = None,
    cfa: str | None = None,
    roi: tuple[int, int, int, int] | None = None,
    span: slice | None = None,
    channel_axis: int | None = None,
    dark: Source = None,
    flat: Source = None,
    best: float | None = None,
    develop: bool = True,
    dtype: Any = None,
    out: Any = None,
    overwrite: bool = False,
    client: Any = None,
    progress: Progress = False,
) -> Result:
    """Merge many low-res frames of one scene into one sharper, larger image.

    What is left at its default is estimated from the frames. Coordinates are (row, col), in low-res pixels.

    Args:
        frames: An (N, h, w) or (N, h, w, C) array (a memmap, zarr or dask array too), a sequence of arrays or
            paths, a folder, a glob, a stack or a video file.
        scale: Any number from 1 to 8, or a (rows, cols) pair. 1 deblurs and denoises.
        method: "auto", "em", "mdl", "lbmap", "hmrf", "gmrf", "btv", "fuse", or the dataclass that holds one
            method's own parameters; or `PlugAndPlay(denoiser)`.
        reference: The frame whose view the output shows. Default: a typical, clear and whole one near the middle.
        motion: "auto", "translation", "affine", "homography" or "flow"; or known motion from each frame to the
            reference, as (N, 2) shifts, (N, 3, 3) matrices or (N, h, w, 2) displacements.
        psf: The camera's whole blur on the high-res grid, as a Gaussian sigma or a 2-D kernel; shake is estimated
            on top of it. (N, k, k) kernels give each frame's whole blur.
        noise: Its standard deviation, in the input's units.
        levels: (black, white), where the sensor clips. Default: the file's metadata, or a pile-up of values.
        transfer: "srgb" if the blur came before an sRGB curve, "linear" if the values are proportional to light, or
            "auto".
        transients: What only the reference shows, where the other frames agree on something else: a trail, a cosmic
            ray, a cloud. "keep", "remove" or "auto", which removes it from a scene that otherwise holds still,
            unless `reference` is given or the method is "fuse". What moves through the frames always stays.
        strength: Multiplies the prior's weight. 0 is maximum likelihood.
        mask: (N, h, w) or (h, w) booleans, true where a pixel is valid. NaN is invalid by itself.
        cfa: "RGGB", "BGGR", "GRBG" or "GBRG": the frames are Bayer mosaics and the output is RGB.
        roi: (top, left, height, width) in the reference frame. The cost follows its area.
        span: The frames to use, such as `slice(100, 130)`. Every other index counts from its start.
        channel_axis: Where an array's channels are, as in scikit-image. An xarray's dimension names say the same.
        dark: An array, a file or a folder, whose mean is subtracted from each frame.
        flat: The same, and already free of its own dark. Each frame is divided by it over its mean, colour by colour.
        best: Use only the sharpest frames: a share under 1, or a count.
        develop: False leaves merged camera RAW linear, in the camera's colours and counts.
        dtype: Of the output, which stays in the input's units. Default: the input's, but floats for calibrated
            frames or a few photons a pixel. "float32" keeps the precision that stacking gains; integers are rounded
            and clipped.
        out: An array-like, or a .npy, .tif or .zarr path, to stream the result into. An interrupted .zarr resumes.
        overwrite: Whether `out` may replace a file that exists.
        client: A `distributed.Client` whose workers solve the tiles.
        progress: True for a bar with the time left, or a function of (tiles done, tiles in all).

    Raises:
        InputError: If an argument makes no sense, or the result cannot be held or written.
    """
    started = time.perf_counter()
    settings = {
        "reference": reference,
        "motion": motion,
        "psf": psf,
        "noise": noise,
        "levels": levels,
        "transfer": transfer,
        "transients": transients,
        "strength": strength,
        "mask": mask,
        "cfa": cfa,
        "roi": roi,
        "dark": dark,
        "flat": flat,
        "best": best,
        "develop": develop,
    }
    solver = method_for(method)
    check_client(client)
    request = Request.checked(open_frames(frames, span, channel_axis), scale, **settings)
    check_apart(frames, out)
    canvas = Canvas(request, output_dtype(request, dtype, out), out, overwrite)
    with reporting(progress, canvas.tile_count, "tile") as advance:
        request = with_stated_placement(request)
        stated = solved_as_stated(request, solver, canvas.dtype)
        job, solution = stated or (prepared_job(request, solver, canvas.dtype), None)
        image, diagnostics = canvas.fill(job, client, advance, solution)
    settings = {
        "scale": scale,
        "method": method,
        **settings,
        "span": span,
        "channel_axis": channel_axis,
        "dtype": dtype,
    }
    return Result(image, job, diagnostics, settings, time.perf_counter() - started, canvas.path)


def super_resolve_many(
    bursts: Iterable[Source], scale: float | tuple[float, float] = 2, *, progress: Progress = False, **keywords: Any
) -> Iterator[Result]:
    """Yield a `Result` for each burst, in order, with a burst to a core.

    Args:
        bursts: Any iterable of what `super_resolve` takes as frames. It is read a few bursts ahead for each core.
        progress: True for a bar, or a function of (bursts done, bursts in all). An iterator's total is 0.
        keywords: Those of `super_resolve` but `out`, for every burst.

    Raises:
        InputError: When the turn of a burst that is refused comes. The message gives its index.
    """
    signature(super_resolve).bind(bursts, scale, **keywords)
    if keywords.get("out") is not None:
        raise InputError("out: every burst would be written to it; save each result instead")
    total = len(bursts) if isinstance(bursts, Sized) else 0
    solved = each_burst(lambda burst: super_resolve(burst, scale, **keywords), bursts)

    def results() -> Iterator[Result]:
        with reporting(progress, total, "burst") as advance, closing(solved):
            for result in solved:
                advance()
                yield result

    return results()


def register(
    frames: Source,
    *,
    reference: int | None = None,
    motion: str = "auto",
    levels: tuple[float, float] | None = None,
    mask: Any = None,
    cfa: str | None = None,
    roi: tuple[int, int, int, int] | None = None,
    span: slice | None = None,
    channel_axis: int | None = None,
) -> ndarray:
    """Measure how the frames moved, without merging them. The keywords are those of `super_resolve`.

    Returns (N, 3, 3) matrices from (row, col, 1) in each frame to the reference, or (N, h, w, 2) displacements
    if the scene needs flow. Either can be passed as `motion`. A frame that cannot be placed is NaN.
    """
    opened = open_frames(frames, span, channel_axis)
    request = Request.checked(opened, reference=reference, motion=motion, levels=levels, mask=mask, cfa=cfa, roi=roi)
    return place_frames(with_stated_placement(request))
