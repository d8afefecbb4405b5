"""The command line. The engine is imported only once a command runs, so that `--help` answers at once."""

import atexit
import gc
import shlex
import signal
import sys
from collections.abc import Sequence
from importlib import import_module
from typing import Any

import click

from fastsr.cli import options
from fastsr.cli.console import complain
from fastsr.errors import InputError

_IN_PART, _REFUSED, _INTERRUPTED = 1, 2, 130


@click.group(invoke_without_command=True, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="fastsr", message="fastsr %(version)s")
@click.pass_context
def fastsr(context: click.Context) -> None:
    """Merge many low-res frames of one scene into a sharper, larger image.

    \b
    Examples:
      fastsr demo
      fastsr image burst/ -o sharp.png --scale 3
      fastsr video clip.mp4 -o sharp.mp4
    """
    if context.invoked_subcommand is None:
        click.echo(context.get_help())


@fastsr.command()
@click.option("-o", "--output", default="fastsr-demo.png", show_default=True, metavar="FILE", help="The picture.")
@options.behaviour
def demo(**arguments: Any) -> None:
    """Show what fastsr does; needs no input.

    Simulates a hand-held burst of a built-in photograph, and writes one frame, bicubic and the result side by side.

    \b
    Example:
      fastsr demo -o demo.png
    """
    _commands().demo(**arguments)


@fastsr.command()
@click.argument("inputs", nargs=-1, required=True, metavar="INPUT...")
@click.option("-o", "--output", required=True, metavar="FILE", help="Its suffix picks the format: .png, .tif, ...")
@options.solving
@options.merging
@click.option("--scheduler", metavar="ADDRESS", help="Solve the tiles on this Dask cluster.")
@click.option("--report", metavar="FILE.html", help="Also write a page that shows what was done.")
@click.option("--coverage", metavar="FILE", help="Also write how many frames lie behind each pixel: .tif, .fits, .npy.")
@click.option("--uncertainty", metavar="FILE", help="Also write the noise that is left in each pixel.")
@click.option("--aligned", metavar="FOLDER", help="Also write each used frame, warped to the reference's view.")
@options.behaviour
@click.pass_obj
def image(command: str | None, /, **arguments: Any) -> None:
    """Merge a burst, a stack or a video into one image.

    INPUT is a folder, a glob, several files, a stack or a video. What you leave out is estimated from the frames.

    \b
    Examples:
      fastsr image burst/ -o sharp.png --scale 3
      fastsr image clip.mp4 -o plate.png --scale 4 --span 0:12 --roi 20,30,24,48
      fastsr image stack.tif -o sharp.tif --dtype float32 --report sharp.html
    """
    _commands().image(command=command, **arguments)


@fastsr.command()
@click.argument("inputs", nargs=-1, required=True, metavar="INPUT...")
@click.option("-o", "--output", required=True, metavar="FOLDER", help="Each image is named after its input.")
@click.option("--format", "suffix", metavar="SUFFIX", help="png, tif, fits, ... [default: one that suits the input]")
@options.solving
@options.merging
@options.behaviour
def batch(**arguments: Any) -> int:
    """Merge each of many bursts into an image of its own.

    Each INPUT is one burst: a folder, a quoted glob, a stack or a video. If one fails, the rest go on.

    \b
    Example:
      fastsr batch burst/ stack.tif -o sharp/ --scale 3
    """
    failed = _commands().batch(**arguments)
    return _REFUSED if failed == len(arguments["inputs"]) else _IN_PART if failed else 0


@fastsr.command()
@click.argument("inputs", nargs=-1, required=True, metavar="INPUT...")
@click.option("-o", "--output", required=True, metavar="FILE", help="A .mp4, .mov, .mkv, .webm or .avi, or a folder/.")
@options.solving
@click.option("--window", type=int, metavar="N", help="How many frames around each one are merged. [default: 13 or 17]")
@click.option(
    "--codec", metavar="NAME", help="h264, hevc, av1, vp9, prores or ffv1; for a folder, png, tif, jpg or webp."
)
@click.option("--crf", type=int, metavar="N", help="More is smaller and coarser. [default: 14 for h264]")
@options.behaviour
def video(**arguments: Any) -> None:
    """Enlarge every frame of a clip, using its neighbours.

    INPUT is a video, a stack or a sequence of pictures. A video's timing, sound and subtitles are kept.

    \b
    Examples:
      fastsr video clip.mp4 -o sharp.mp4 --scale 2
      fastsr video clip.mp4 -o part.mkv --span 0:8 --roi 20,30,24,48
      fastsr video clip.mp4 -o frames/ --span 0.1s:0.3s
    """
    _commands().video(**arguments)


def _commands() -> Any:
    return import_module("fastsr.cli.commands")


def main() -> int:
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that half-written files are cleared away
    # Importing Numba makes many objects and no garbage. Searching them all costs a fifth of a small job's time.
    gc.set_threshold(2000, 10, 100)
    atexit.register(gc.freeze)
    return run()


def run(arguments: Sequence[str] | None = None) -> int:
    """Run a command, and return its exit status."""
    command_line = shlex.join(["fastsr", *(sys.argv[1:] if arguments is None else arguments)])
    try:
        return fastsr.main(arguments, "fastsr", standalone_mode=False, obj=command_line) or 0
    except click.UsageError as error:
        command = error.ctx.command_path if error.ctx else "fastsr"
        complain(f"{error.format_message()} See '{command} --help'.")
    except InputError as error:
        complain(error)
    except MemoryError:
        complain("out of memory; pick a region with --roi, or write a .tif, .npy or .zarr, which is streamed")
    except click.Abort:
        complain("interrupted")
        return _INTERRUPTED
    return _REFUSED
