"""What each command does. Every refusal comes before the work starts."""

import math
import time
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, closing, nullcontext
from typing import Any

import numpy as np

import fastsr
from fastsr import limits
from fastsr.cli.arrays import loaded
from fastsr.cli.batch import output_for, prepare_folder
from fastsr.cli.console import Console, complain
from fastsr.cli.extras import EXTRAS, check_extras, write_extras
from fastsr.errors import InputError
from fastsr.explain import summary
from fastsr.explain.provenance import saved_metadata
from fastsr.io import Source, check_output, check_video_output, from_shell, open_frames, save_image, write_video
from fastsr.io.commit import as_path
from fastsr.io.formats import NUMPY, TIFF, ZARR, format_of, one_line
from fastsr.io.output import WIDENED, is_widened
from fastsr.io.timing import in_frames
from fastsr.pipeline.tiles.canvas import output_dtype, output_shape
from fastsr.scene.request import Request
from fastsr.threads import mapped

_LARGE = 256 << 20  # bytes; a smaller TIFF is written whole, since not every viewer opens a tiled BigTIFF
_CONNECT_SECONDS = 10


def demo(output: str, overwrite: bool, as_json: bool, quiet: bool) -> None:
    from fastsr.demo import FRAMES, PICTURE_SHAPE, SCALE, compare

    console = Console(as_json, quiet)
    check_output(output, PICTURE_SHAPE, np.uint8, overwrite=overwrite)
    with console.announcing_compilation():
        picture, bicubic, ours, seconds = compare()
    save_image(output, picture, overwrite=overwrite)
    console.conclude(
        {"output": output, "bicubic_psnr": bicubic, "fastsr_psnr": ours, "seconds": seconds},
        [
            ("frames", f"{FRAMES} simulated, enlarged x{SCALE}"),
            ("bicubic", f"{bicubic:.1f} dB PSNR"),
            ("fastsr", f"{ours:.1f} dB PSNR"),
            ("time", f"{seconds:.3f} s"),
            ("output", output),
        ],
    )


def image(inputs: Sequence[str], output: str, as_json: bool, quiet: bool, **options: Any) -> None:
    console = Console(as_json, quiet)
    with console.announcing_compilation():
        facts = _merge(from_shell(inputs), output, progress=console.shows_progress, **options)
    height, width = facts["shape"][:2]
    console.conclude(
        facts,
        [
            *summary.lines(facts),
            ("time", f"{facts['seconds']:.2f} s"),
            ("output", f"{output} ({width} x {height} pixels, x{summary.factor(facts['scale'])})"),
            *((name, facts[name]) for name in (*EXTRAS, "report")),
            ("note", facts["note"]),
        ],
    )


def batch(inputs: Sequence[str], output: str, suffix: str | None, as_json: bool, quiet: bool, **options: Any) -> int:
    """Returns how many bursts failed."""
    console, outcomes = Console(as_json, quiet), []
    prepare_folder(inputs, output, suffix)

    def attempt(source: str) -> dict[str, Any]:
        try:
            return {"input": source, "error": None} | _merge(source, output_for(source, output, suffix), **options)
        except Exception as error:  # whatever befalls one burst, the rest go on
            return {"input": source, "error": str(error) if isinstance(error, InputError) else repr(error)}

    with console.announcing_compilation(), closing(mapped(attempt, inputs, threaded=True)) as attempts:
        for facts in attempts:
            outcomes.append(facts)
            if facts["error"]:
                complain(f"{facts['input']}: {facts['error'].removeprefix(facts['input'] + ': ')}")
            else:
                made = f"{facts['output']} ({facts['used']} of {facts['frames']} frames)"
                advice = facts["advice"] and facts["advice"]["message"]
                console.say([("output", made), ("advice", advice), ("note", facts["note"])])
    failed = sum(facts["error"] is not None for facts in outcomes)
    done = f"{len(inputs) - failed} of {len(inputs)} merged"
    console.conclude(outcomes, [("bursts", done), ("time", f"{console.seconds:.2f} s")])
    return failed


def _merge(
    source: Source,
    output: str,
    span: slice | None,
    overwrite: bool,
    scheduler: str | None = None,
    report: str | None = None,
    command: str | None = None,
    progress: bool = False,
    **options: Any,
) -> dict[str, Any]:
    """Write one burst's image, and return the facts of its summary."""
    extras = {name: path for name in EXTRAS if (path := options.pop(name, None)) is not None}
    started, (keywords, files) = time.perf_counter(), loaded(options)
    span = in_frames(source, span)
    frames = open_frames(source, span, keywords.pop("channel_axis", None))
    # The frames are calibrated once, here, since that decides the output's type.
    calibration = {name: keywords.pop(name) for name in ("dark", "flat", "develop", "levels") if name in keywords}
    view = {name: keywords[name] for name in ("scale", "cfa", "roi", "reference", "motion") if name in keywords}
    request = Request.checked(frames, **view, **calibration)
    frames, keywords["levels"] = request.frames, request.levels if "levels" in calibration else None
    shape, dtype, sources = output_shape(request), output_dtype(request, options["dtype"]), (*frames.paths, *files)
    note = check_output(output, shape, dtype, inputs=sources, overwrite=overwrite)
    out = output if _streams(output, math.prod(shape) * dtype.itemsize) else None
    if widen := is_widened(output, frames, dtype):
        note = note or WIDENED
        keywords["dtype"] = dtype if out else np.float32  # rounding comes after widening
    if report:
        from fastsr.explain.report import check_report, write_report

        check_report(report, overwrite)
    check_extras(extras, output, shape, sources, overwrite)

    with _client(scheduler) as client:
        result = fastsr.super_resolve(
            frames, out=out, overwrite=overwrite, client=client, progress=progress, **keywords
        )
        if out is None:
            save_image(output, result.image, saved_metadata(result, output), overwrite, widen)
        write_extras(result, extras, overwrite)
        if report:
            write_report(
                result, report, overwrite, options | {"span": span, "command": command}, files, as_path(output)
            )

    facts = summary.facts(result) | {"dtype": dtype.name, "seconds": time.perf_counter() - started}
    return facts | {"output": output, "report": report, "note": note} | dict.fromkeys(EXTRAS) | extras


def video(
    inputs: Sequence[str],
    output: str,
    span: slice | None,
    codec: str | None,
    crf: int | None,
    overwrite: bool,
    as_json: bool,
    quiet: bool,
    **options: Any,
) -> None:
    console, source = Console(as_json, quiet), from_shell(inputs)
    keywords, files = loaded(options)
    writing: dict[str, Any] = {"codec": codec, "crf": crf, "overwrite": overwrite}
    check_video_output(output, source, inputs=files, **writing)
    span = in_frames(source, span)
    frames = fastsr.super_resolve_video(source, span=span, progress=console.shows_progress, **keywords)
    facts: dict[str, Any] = {}

    def counted() -> Iterator[np.ndarray]:
        for count, frame in enumerate(frames, 1):
            facts.update(shape=frame.shape, frames=count)
            yield frame

    with console.announcing_compilation():
        note = write_video(output, counted(), source, span, scale=options["scale"], roi=options["roi"], **writing)
    facts.update(seconds=console.seconds, output=output, note=note)
    console.conclude(
        facts,
        [
            ("frames", str(facts["frames"])),
            ("time", f"{facts['seconds']:.2f} s, {facts['frames'] / facts['seconds']:.3g} frames a second"),
            ("output", f"{output} ({facts['shape'][1]} x {facts['shape'][0]} pixels)"),
            ("note", note),
        ],
    )


def _streams(output: str, size: int) -> bool:
    kind = format_of(as_path(output))
    if kind is ZARR or (kind in (NUMPY, TIFF) and size > _LARGE):
        return True
    limits.check_memory(size, f"{output}: the image", "pick a region with --roi, or write a .tif, which is streamed")
    return False


def _client(address: str | None) -> AbstractContextManager[Any]:
    if address is None:
        return nullcontext()
    try:
        from distributed import Client
    except ModuleNotFoundError as error:
        raise InputError('scheduler: it needs Dask; in the fastsr clone, run: pip install ".[dask]"') from error
    try:
        return Client(address, timeout=_CONNECT_SECONDS)
    except (OSError, ValueError) as error:
        raise InputError(
            f"scheduler: cannot reach {address} ({one_line(error)}); give the address that `dask scheduler` prints"
        ) from error
