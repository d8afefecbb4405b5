"""The stated limits, checked before anything large is allocated."""

from contextlib import suppress
from pathlib import Path

from fastsr.errors import InputError

MIN_SCALE = 1
MAX_SCALE = 8
MAX_FRAMES = 100_000
MAX_CHANNELS = 512
MAX_SIDE = 1_000_000
MAX_PIXELS = 20_000_000_000
MAX_DECODED_PIXELS = 1_000_000_000  # for formats that cannot be read a window at a time

_NEGLIGIBLE_BYTES = 64 << 20
_DECODER_COPIES = 3
_CONTAINER_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")  # cgroup 2 and 1


def check_scale(scale: float) -> None:
    if not MIN_SCALE <= scale <= MAX_SCALE:
        raise InputError(f"scale: {scale:g} is out of range; use a number from {MIN_SCALE} to {MAX_SCALE}")


def check_frame_count(name: object, count: int) -> None:
    if count == 0:
        raise InputError(f"{name}: there are no frames in it, or in the range picked; give at least one frame")
    if count > MAX_FRAMES:
        raise InputError(f"{name}: it has more frames than the limit of {MAX_FRAMES:,}; pick a range of them")


def check_frame_size(name: object, height: int, width: int, channels: int = 1) -> None:
    if min(height, width, channels) < 1:
        raise InputError(f"{name}: frames of {height} x {width} x {channels} are empty; give frames with pixels")
    if max(height, width) > MAX_SIDE or height * width > MAX_PIXELS:
        raise InputError(
            f"{name}: {height:,} x {width:,} pixels is past the limit of {MAX_SIDE:,} a side and {MAX_PIXELS:,} "
            "in all; crop it, or check that it is not damaged"
        )
    if channels > MAX_CHANNELS:
        raise InputError(f"{name}: {channels} channels is past the limit of {MAX_CHANNELS}; pick some of them")


def check_decodable(name: object, height: int, width: int, bytes_per_pixel: int) -> None:
    """Refuse, from its header alone, a frame that is too large to decode in one piece."""
    fix = "convert it to tiled TIFF or zarr, or check that it is not damaged"
    check_frame_size(name, height, width)
    if height * width > MAX_DECODED_PIXELS:
        raise InputError(
            f"{name}: {height:,} x {width:,} pixels is past the limit of {MAX_DECODED_PIXELS:,} for this format; {fix}"
        )
    check_memory(height * width * bytes_per_pixel * _DECODER_COPIES, f"{name}: decoding it", fix)


def check_memory(
    needed_bytes: float, what: str = "the result", fix: str = "pick a region with roi, or stream it to disk with out"
) -> None:
    """Refuse an allocation that is larger than the memory at hand."""
    if needed_bytes < _NEGLIGIBLE_BYTES:
        return
    available = _free_memory()
    if needed_bytes > available:
        raise InputError(
            f"{what} needs {needed_bytes / 2**30:,.1f} GiB of memory and {available / 2**30:,.1f} GiB is free; {fix}"
        )


def _free_memory() -> int:
    import psutil

    free = psutil.virtual_memory().available
    for limit in map(Path, _CONTAINER_LIMITS):
        with suppress(OSError, ValueError):  # there is no such file, or it says "max"
            free = min(free, int(limit.read_text()) - psutil.Process().memory_info().rss)
    return max(free, 0)
