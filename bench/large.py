"""Large images and video, as Markdown tables: python -m bench.large [memory scaling cores video]

The bursts are written to the temporary folder, which needs 4 GB free. `memory` takes several minutes.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from collections import deque
from functools import cache
from pathlib import Path

import numpy as np
import psutil
from scipy import ndimage

import fastsr
from bench.quality import psnr
from bench.scenes import SCENES, leaves

CELL, PHASES, NOISE = 72, 4, 2.0


@cache
def patches():
    """(row phase, col phase, patch, CELL, CELL, 3): low-res views of pictures that fade to grey at their edges."""
    fade = np.clip(np.minimum(np.arange(CELL * PHASES), np.arange(CELL * PHASES)[::-1]) / 12 - 1, 0, 1)
    pictures = np.array([np.rot90(leaves(seed), turn) for seed in range(4) for turn in range(4)], np.float32) - 128
    pictures = np.concatenate([0.6 * pictures + level for level in (-45, -15, 15, 45)])
    blurred = ndimage.gaussian_filter(pictures * np.outer(fade, fade)[..., None], 0.42 * PHASES, axes=(1, 2)) + 128
    views = [[blurred[:, a::PHASES, b::PHASES] for b in range(PHASES)] for a in range(PHASES)]
    return np.array(views, np.float32)


def write_burst(path, count, height, width, colour):
    """A hand-held burst of any size, quickly: a random patchwork, shifted by quarters of a pixel."""
    rng, channels = np.random.default_rng(0), slice(None) if colour else 1
    layout = rng.integers(patches().shape[2], size=(height // CELL + 2, width // CELL + 2))
    frames = np.lib.format.open_memmap(path, "w+", np.uint8, (count, height, width, 3)[: 3 + colour])
    noise = rng.normal(0.5, NOISE, (2 * CELL, *frames.shape[2:])).astype(np.float32)
    for frame in frames:
        (top, left), (a, b) = rng.integers(8, size=2), rng.integers(PHASES, size=2)
        for start, row in zip(range(-top, height, CELL), layout, strict=False):
            strip = np.hstack(patches()[a, b][..., channels][row])[max(-start, 0) : height - start, left : left + width]
            grain = np.roll(noise[rng.integers(CELL) :][: len(strip)], rng.integers(width), 1)
            frame[max(start, 0) : start + CELL] = (strip + grain).clip(0, 255)
    return path


def film(picture, scale=2, count=31, noise=NOISE, mover=True, side=240):
    """(frames, truths): a camera pans and rolls over the picture, while a disc crosses it the other way."""
    rng, picture = np.random.default_rng(0), np.atleast_3d(picture).astype(np.float32)
    places, truths = np.indices((side, side)) - side / 2, []

    def view(positions):
        planes = [ndimage.map_coordinates(plane, positions, mode="mirror") for plane in np.moveaxis(picture, 2, 0)]
        return np.stack(planes, -1)

    for t in np.arange(count) - count / 2:
        cos, sin = np.cos(0.002 * t), np.sin(0.002 * t)
        centre = np.array(picture.shape[:2]) / 2 + np.array([0.7, 1.9]) * t + rng.normal(0, 0.7, 2)
        truth = view(np.tensordot([[cos, -sin], [sin, cos]], places, 1) + centre[:, None, None])
        on_disc = places + np.array([1.3, -4.1])[:, None, None] * t
        cover = mover * np.clip(side / 6 - np.hypot(*on_disc), 0, 1)[..., None]
        truths.append(truth + cover * (view(on_disc[::-1] + side / 3) - truth))
    blurred = ndimage.gaussian_filter(np.array(truths), 0.3 * scale, axes=(1, 2))
    frames = blurred.reshape(count, side // scale, scale, side // scale, scale, -1).mean((2, 4))
    return np.rint(rng.normal(frames, noise)).clip(0, 255).astype(np.uint8), np.array(truths).clip(0, 255)


def seconds(work, repeats=3, clock=time.perf_counter):
    """The least of a few runs."""

    def once():
        start = clock()
        work()
        return clock() - start

    return min(once() for _ in range(repeats))


def table(*headings):
    print(f"\n| {' | '.join(headings)} |\n|{'---|' * len(headings)}")
    return lambda *cells: print(f"| {' | '.join(map(str, cells))} |", flush=True)


def watched(statement):
    """Run it in a new process: the seconds taken, and the peak of its resident memory less mapped files, in MiB."""
    start, peak = time.perf_counter(), 0
    with subprocess.Popen([sys.executable, "-c", f"import fastsr; {statement}"]) as child:
        process = psutil.Process(child.pid)
        while child.poll() is None:
            usage = process.memory_info()
            peak = max(peak, usage.rss - getattr(usage, "shared", 0))
            time.sleep(0.005)
    assert child.returncode == 0
    return time.perf_counter() - start, peak >> 20


def memory(folder):
    row = table("Input", "Output", "Seconds", "Peak memory, MiB")
    for count, height, width, colour in ((16, 3000, 4000, True), (8, 15812, 15812, False)):
        fastsr.super_resolve(write_burst(folder / "in.npy", count, 700, 700, colour))  # compiles
        source, out = write_burst(folder / "in.npy", count, height, width, colour), folder / "out.tif"
        taken, peak = watched(f"fastsr.super_resolve({str(source)!r}, out={str(out)!r}, overwrite=True)")
        burst = f"{count} x {height * width / 1e6:.0f} MP {'RGB' if colour else 'grey'}"
        row(burst, f"{4 * height * width / 1e6:,.0f} MP", f"{taken:.1f}", peak)


def scaling(folder):
    row = table("Frames", "Frame size", "CPU seconds", "ns per output pixel")
    for count, height, width in ((16, 866, 1155), (16, 2739, 3652), (16, 3000, 4000), (8, 866, 1155), (80, 866, 1155)):
        frames = np.load(write_burst(folder / "in.npy", count, height, width, True))
        taken = seconds(
            lambda frames=frames: fastsr.super_resolve(frames), 2 if height < 1000 else 1, time.process_time
        )
        row(count, f"{height * width / 1e6:.0f} MP", f"{taken:.2f}", f"{taken / (4 * height * width) * 1e9:.0f}")


def streamed(source, client=None):
    """The seconds taken, once every worker has loaded its kernels."""
    with tempfile.TemporaryDirectory() as folder:
        fastsr.super_resolve(source, roi=(0, 0, 600, 600), out=Path(folder, "first.zarr"), client=client)
        return seconds(lambda: fastsr.super_resolve(source, out=Path(folder, "out.zarr"), client=client), 1)


def cores(folder):
    import dask
    from distributed import Client

    source = write_burst(folder / "in.npy", 16, 2000, 2000, True)

    def with_threads(count):
        code = f"from bench.large import streamed; print(streamed({str(source)!r}))"
        environment = os.environ | {"NUMBA_NUM_THREADS": str(count)}
        return float(subprocess.check_output([sys.executable, "-c", code], env=environment))

    def with_workers(count):
        with (
            dask.config.set({"distributed.nanny.pre-spawn-environ.MALLOC_TRIM_THRESHOLD_": None}),
            Client(n_workers=count, threads_per_worker=1, host="127.0.0.1", dashboard_address=None) as client,
        ):
            return streamed(source, client)

    row = table("Cores", "One, s", "Two, s", "Gain")
    for name, run in {"Threads": with_threads, "Dask workers": with_workers}.items():
        one, two = np.min([(run(1), run(2)) for _ in range(3)], 0)  # turn about, since the machine's pace drifts
        row(name, f"{one:.1f}", f"{two:.1f}", f"{one / two:.2f}x")


def flicker(pictures, truths):
    """The rms change from frame to frame of the pictures' sharpness over the truth's, in per cent."""
    ours, theirs = (np.diff(np.array(each, float), axis=1).std((1, 2, 3)) for each in (pictures, truths))
    return 100 * np.sqrt(np.mean(np.diff(np.log(ours / theirs)) ** 2))


def video(folder):
    row = table("Clip", "Stills, dB", "Video, dB", "Stills' flicker, %", "Video's flicker, %", "Cost")
    for name, scale, noise, mover in (
        ("coffee", 2, 2, False),
        ("motorcycle", 2, 2, True),
        ("camera", 3, 2, True),
        ("cat", 2, 10, True),
        ("tissue", 4, 2, True),
    ):
        frames, truths = film(SCENES[name](), scale, 61, noise, mover)
        window, stills, clip = 13 if scale < 4 else 17, [], []
        starts = np.clip(np.arange(len(frames)) - window // 2, 0, len(frames) - window)

        def separately(frames=frames, scale=scale, window=window, starts=starts, stills=stills):
            for t, start in enumerate(starts):
                stills.append(fastsr.super_resolve(frames[start : start + window], scale, reference=t - start).image)

        deque(fastsr.super_resolve_video(frames[:3], scale), 0)  # compiles
        apart = seconds(separately, 1, time.process_time)
        together = seconds(
            lambda f=frames, s=scale, clip=clip: clip.extend(fastsr.super_resolve_video(f, s)), 1, time.process_time
        )
        scores = [np.array([psnr(a, b) for a, b in zip(each, truths, strict=True)]) for each in (stills, clip)]
        flickers = [flicker(each, truths) for each in (stills, clip)]
        label = f"{name}, x{scale}, noise {noise}{', moving disc' * mover}"
        row(label, *(f"{x:.2f}" for x in (*map(np.mean, scores), *flickers, together / apart)))

    row = table("Frames of 180 x 240 RGB", "Frames a second", "Peak memory, MiB")
    for count in (60, 600):
        source = write_burst(folder / "in.npy", count, 180, 240, True)
        taken, peak = watched(f"all(frame.size for frame in fastsr.super_resolve_video({str(source)!r}))")
        row(count, f"{count / taken:.1f}", peak)


SECTIONS = {section.__name__: section for section in (memory, scaling, cores, video)}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sections", nargs="*", help=", ".join(SECTIONS))
    for section in parser.parse_args().sections or SECTIONS:
        with tempfile.TemporaryDirectory() as scratch:
            SECTIONS[section](Path(scratch))
