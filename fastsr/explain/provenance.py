"""What an output records of how it was made."""

from collections.abc import Iterator
from dataclasses import replace
from importlib.metadata import version

from fastsr.explain import summary
from fastsr.explain.record import Record
from fastsr.io import Metadata
from fastsr.io.commit import PathLike, as_path
from fastsr.io.formats import FITS, VIDEO, format_of, true_format
from fastsr.io.times import stacked_times

# By the module that reads a format.
_DECODERS = {
    "raw": ("rawpy",),
    "fits": ("astropy",),
    "tiff": ("tifffile", "imagecodecs", "pillow"),
    "zarrs": ("zarr",),
    "pictures": ("pillow", "imagecodecs"),
    "jpeg2000": ("imagecodecs",),
    "plain": ("imageio", "pillow"),
    "heif": ("pillow-heif",),
    "video": ("av",),
}


def saved_metadata(result: Record, path: PathLike) -> Metadata:
    """A FITS header also describes the stack."""
    if format_of(as_path(path)) is not FITS:
        return result.metadata
    used, frames = result.scene.used.tolist(), result.scene.request.frames
    cards = stacked_times(result.metadata.fits, [frames.metadata(k).fits for k in used])
    history = [
        f"fastsr {version('fastsr')}: x{summary.factor(result.scale)}, {type(result.method).__name__.lower()} method",
        *(f"{label}: {text}" for label, text in summary.lines(summary.facts(result))),
        *(f"calibration: {path.name}" for path in frames.masters),
        *(f"used: {result.names[k]}" for k in used if len(frames.paths) > len(frames.masters) + 1),
    ]
    return replace(
        result.metadata,
        fits=(
            *(card for card in cards if card[0] != "NCOMBINE"),
            ("NCOMBINE", len(used), "frames merged"),
            *(("HISTORY", line.encode("unicode_escape").decode(), "") for line in history),  # printable ASCII only
        ),
    )


def decoders(result: Record) -> Iterator[str]:
    """The libraries that read the input files, each with its version."""
    kinds = {true_format(path, kind) if path.is_file() else kind for path in result.paths if (kind := format_of(path))}
    yield from sorted({f"{name} {version(name)}" for kind in kinds for name in _DECODERS.get(kind.module, ())})
    if VIDEO in kinds:
        import av

        yield f"FFmpeg {av.ffmpeg_version_info}"
