"""One self-contained HTML page that shows what was done, and how to do it again."""

import hashlib
import html
from collections.abc import Iterable, Iterator
from importlib.metadata import version
from importlib.resources import files as resources
from pathlib import Path
from string import Template
from typing import Any

import numpy as np
from numpy import ndarray

from fastsr.errors import InputError, printable
from fastsr.explain import figures, summary
from fastsr.explain.advice import coverage, sample_phases
from fastsr.explain.provenance import decoders
from fastsr.explain.record import Record, plain
from fastsr.io import Frames, replacing
from fastsr.io.depth import display_range, to_depth
from fastsr.io.output import PathLike, as_path, check_target, writing
from fastsr.model.geometry import pixel_positions, project

_MAP_SIDE = 256
_HASHED_ROWS = 256


def check_report(path: PathLike, overwrite: bool) -> None:
    path = as_path(path)
    if path.suffix.lower() not in (".html", ".htm"):
        raise InputError(f"{path}: a report is a web page; give it a name that ends in .html")
    check_target(path, (), overwrite)


def write_report(
    result: Record,
    path: PathLike,
    overwrite: bool = False,
    given: dict[str, Any] | None = None,
    files: Iterable[Path] = (),
    output: Path | None = None,
) -> None:
    """`given` are settings as the command line took them, `files` are those that they name, and `output` is its own."""
    check_report(path, overwrite)
    page = Template((resources("fastsr.explain") / "page.html").read_text("utf-8")).substitute(
        _views(result),
        title=_text(result.names[result.reference]),
        summary=_rows([*summary.lines(summary.facts(result)), ("time", f"{result.seconds:.2f} s")]),
        settings=_rows(_settings(result, given or {})),
        hashes=_hash_rows(_hashes(result, files)),
        output=_hash_rows(_output_hashes(result, output or result.path)),
        video_columns="<th>Time, s</th><th>Type</th>" * _is_video(result),
    )
    with replacing(path, overwrite) as draft, writing(as_path(path)):
        draft.write_text(page, "utf-8")


def _text(value: object) -> str:
    return html.escape(printable(value))


def _rows(pairs: Iterable[tuple[str, object]]) -> str:
    return "".join(f'<tr class="{label}"><th>{label}</th><td>{_text(value)}</td></tr>' for label, value in pairs)


def _hash_rows(pairs: Iterable[tuple[object, str]]) -> str:
    return "".join(f"<tr><td>{_text(name)}</td><td><code>{digest}</code></td></tr>" for name, digest in pairs)


def _is_video(result: Record) -> bool:
    return result.scene.request.frames.meta.time is not None


def _views(result: Record) -> dict[str, str]:
    scene, preview, phases = result.scene, result.preview, sample_phases(result.scene)
    before, after = _displayed(result)
    rejected = 1 - np.ma.filled(_kept(result).mean(0), 1)
    frames = result.coverage_of(preview.window)
    is_whole = preview.region == scene.request.region
    return {
        "before": figures.data_url(before, (after.shape[0], after.shape[1])),
        "after": figures.data_url(after),
        "aspect": f"{after.shape[1] / after.shape[0]:.4f}",
        "shown": "" if is_whole else f"It shows the middle: (top, left, height, width) = {preview.region}.",
        "pattern": figures.sample_pattern(phases[:, phases.shape[1] // 2], scene.reference, result.scale),
        "coverage": f"{coverage(phases, result.scale):.0%}",
        "coverage_map": figures.data_url(to_depth(frames, np.dtype(np.uint8), 0, max(frames.max(), 1))),
        "most_frames": f"{max(frames.max(), 1):.1f}",
        "usual_frames": f"{np.median(frames):.1f}",
        "psf": figures.kernel_url(result.psf),
        "psf_size": " x ".join(map(str, result.psf.shape[::-1])),
        "outliers": figures.overlay_url(before, rejected),
        "convergence": figures.convergence(result.convergence),
        "frames": "".join(_frame_rows(result)),
    }


def _displayed(result: Record) -> list[ndarray]:
    """Before and after as 8-bit grey or RGB, on one scale. Measurements are stretched, or stars would not show."""
    before, after = figures.grey_or_rgb(result.preview.before), figures.grey_or_rgb(result.preview.after)
    levels = display_range(after, result.metadata.levels)
    if after.ndim == 2 and after.dtype != np.uint8:
        low, high = np.quantile(after.astype(float), (0.001, 0.999))
        levels = (low, high) if low < high else levels
    return [to_depth(each, np.dtype(np.uint8), *levels) for each in (before, after)]


def _kept(result: Record) -> np.ma.MaskedArray:
    """Each used frame's weights, moved onto the preview; masked where the frame does not reach."""
    scene, weights, (corner, size) = result.scene, result.weights, np.reshape(result.preview.region, (2, 2))
    rows, cols = np.ceil(size * min(_MAP_SIDE / size.max(), 1)).astype(int).tolist()
    places = corner + (pixel_positions((rows, cols)) + 0.5) * size / (rows, cols) - 0.5
    kept = np.ma.masked_all((len(scene.used), rows * cols), np.float32)
    for n, k in enumerate(scene.used):
        pixels = np.rint(project(np.linalg.inv(scene.motion.maps[n]), places) / result.weight_step).astype(int)
        inside = ((pixels >= 0) & (pixels < weights.shape[1:])).all(1)
        kept[n, inside] = weights[k][tuple(pixels[inside].T)]
    return kept.reshape(-1, rows, cols)


def _frame_rows(result: Record) -> Iterator[str]:
    scene, shaken, gains = result.scene, summary.shaken(result), result.gains
    middle = scene.request.grid.corners.mean(0, keepdims=True)
    shifts = dict(zip(scene.used, (project(scene.motion.maps, middle) - middle)[:, 0].round(2) + 0.0, strict=True))
    weights = result.trust
    for k, name in enumerate(result.names):
        if k in result.dropped:
            cells = f'<td colspan="5">Dropped: {_text(result.dropped[k])}</td>'
        else:
            shake = f'<img src="{figures.kernel_url(result.kernels[k])}" alt="Its path">' if shaken[k] else "none"
            values = [_bar(weights, k), _bar(result.sharpness, k), f"{gains[k]:.2f}"]
            cells = "".join(f"<td>{cell}</td>" for cell in [*values, "{:+.2f}, {:+.2f}".format(*shifts[k]), shake])
        if _is_video(result):
            meta = scene.request.frames.metadata(k)
            cells = f"<td>{'' if meta.time is None else f'{meta.time:.3f}'}</td><td>{meta.picture_type}</td>{cells}"
        yield f"<tr><td>{k}</td><td>{_text(name)}{' (reference)' * (k == result.reference)}</td>{cells}</tr>"


def _bar(values: ndarray, k: int) -> str:
    return f'<meter value="{values[k]:.3g}" max="{np.nanmax(values):.3g}"></meter>{values[k]:.2f}'


def _settings(result: Record, given: dict[str, Any]) -> list[tuple[str, object]]:
    versions = ", ".join(f"{name} {version(name)}" for name in ("fastsr", "numba", "numpy", "scipy"))
    settings = {"decoders": ", ".join(decoders(result)) or None} | result.settings
    settings |= {name: plain(value) for name, value in given.items() if value is not None}
    return [("versions", versions), *((name, value) for name, value in settings.items() if value is not None)]


def _hashes(result: Record, files: Iterable[Path]) -> Iterator[tuple[object, str]]:
    """Of files where there are any, and otherwise of the pixels."""
    paths = [path for path in result.paths if path.is_file()]
    frames = result.scene.request.frames
    if len(result.paths) == len(frames.masters) or len(paths) < len(result.paths):
        yield f"The pixels, as {frames.shape} {frames.dtype}", _pixel_hash(frames)
    yield from map(_file_hash, [*paths, *filter(Path.is_file, files)])


def _output_hashes(result: Record, path: Path | None) -> Iterator[tuple[object, str]]:
    if path and path.is_file():
        yield _file_hash(path)
        return
    digest, image = hashlib.sha256(), result.image
    for top in range(0, image.shape[0], _HASHED_ROWS):
        digest.update(np.ascontiguousarray(image[top : top + _HASHED_ROWS]).data)
    yield f"The pixels, as {tuple(image.shape)} {image.dtype}", digest.hexdigest()


def _file_hash(path: Path) -> tuple[str, str]:
    with path.open("rb") as file:
        return path.name, hashlib.file_digest(file, "sha256").hexdigest()


def _pixel_hash(frames: Frames) -> str:
    digest = hashlib.sha256()
    try:
        for k, band in np.ndindex(len(frames), -(-frames.shape[1] // _HASHED_ROWS)):
            rows = slice(band * _HASHED_ROWS, (band + 1) * _HASHED_ROWS)
            digest.update(np.ascontiguousarray(frames.read(k, rows)).data)
    except NotImplementedError:
        return "unknown: a pickled result does not keep its frames"
    return digest.hexdigest()
