"""Default calls on every method, motion and kind of data, and at every size, on one thread and on all."""

import tempfile
import tracemalloc
from functools import partial
from pathlib import Path

import numpy as np

import fastsr
from bench.large import table, write_burst
from bench.speed.measure import MOTIONS, burst, fastest, figure, in_new_process, megapixels
from fastsr.methods.registry import METHODS
from fastsr_kernels.jit import thread_count

SIDE = 512  # of the output


def wide():
    """Every method, motion, kind of data and size"""
    steady = burst(SIDE).frames
    cases = {f"Method {name}": (steady, {"method": name}) for name in METHODS if name != "auto"}
    cases |= {f"Motion: {kind}": (burst(SIDE, **camera).frames, {}) for kind, camera in MOTIONS.items()}
    cases |= {
        "Colour": (burst(SIDE, colour=True).frames, {}),
        "Bayer": (burst(SIDE, colour=True, cfa="RGGB").frames, {"cfa": "RGGB"}),
        "Masked": (steady, {"mask": np.random.default_rng(0).random(steady.shape) > 0.2}),
        "Shaky": (burst(SIDE, shake=5).frames, {}),
        "x4": (burst(SIDE, 4).frames, {"scale": 4}),
        "Tiny frames": (burst(64).frames, {}),
        "Few frames": (burst(SIDE, count=4).frames, {}),
        "Many frames": (_patchwork(500, SIDE // 2, SIDE // 2, False), {}),
        "1 MP": (_patchwork(16, 866, 1155, False), {}),
    }
    taken = _tabulate(cases)

    row = table("At equal size, on all threads", "Cost")
    row("Shaky over steady", f"{taken['Shaky'] / taken['Motion: translation']:.1f}x")
    row("Flow over a homography", f"{taken['Motion: flow'] / taken['Motion: homography']:.1f}x")


def huge():
    """A camera's burst"""
    _tabulate({"12 MP": (_patchwork(16, 3000, 4000, True), {})})


def _patchwork(*shape):
    with tempfile.TemporaryDirectory() as folder:
        return np.load(write_burst(Path(folder, "burst.npy"), *shape))


def _tabulate(cases):
    """Prints the table, and returns each case's seconds on all threads."""
    work = partial(_measure_all, [*cases.values()])
    measured = {threads: in_new_process(work, threads) for threads in {1, thread_count()}}
    alone, together = measured[1], measured[thread_count()]
    headings = "1 thread, ms", "All, ms", "All, MP/s", "Gain", "Peak, MiB"
    row, taken = table("Case", "Frames", "Found", *headings), {}
    for name, (one, *_), (many, size, peak, found) in zip(cases, alone, together, strict=True):
        numbers = 1e3 * one, 1e3 * many, size / many, one / many, peak / 2**20
        row(name, " x ".join(map(str, cases[name][0].shape)), found, *map(figure, numbers))
        taken[name] = many
    print("\nThe peak is of the memory that the call allocates on all threads, its output included.")
    return taken


def _measure_all(cases):
    return [_measure(partial(fastsr.super_resolve, frames, **options)) for frames, options in cases]


def _measure(call):
    (taken,) = fastest(call, rounds=3)  # the first may load kernels
    tracemalloc.start()
    result = call()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    used = f", {len(result.names) - len(result.dropped)} frames used" * bool(result.dropped)
    return taken, megapixels(result.image), peak, result.model + ", shake" * result.scene.blur.varies + used
