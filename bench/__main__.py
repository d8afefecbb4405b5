"""Measure fastsr's speed on this machine, as Markdown tables and a chart."""

import argparse
import os
import time
from importlib.metadata import version
from pathlib import Path

import cpuinfo
import psutil

from bench.speed import limits, many, races, startup, wide
from bench.speed.chart import draw
from fastsr_kernels.jit import thread_count

USUAL = (races.opencv, races.scipy, wide.wide, many.many, startup.startup, limits.limits)
SLOW = (wide.huge, startup.cold)
SECTIONS = {section.__name__: section for section in USUAL + SLOW}


def hardware():
    memory = psutil.virtual_memory().total / 2**30
    return f"{cpuinfo.get_cpu_info()['brand_raw']}, {thread_count()} of {os.cpu_count()} threads, {memory:.0f} GiB"


def main():
    parser = argparse.ArgumentParser("python -m bench", description=__doc__)
    usual, slow = ([section.__name__ for section in group] for group in (USUAL, SLOW))
    sections_help = f"default: {' '.join(usual)}; slower, so only if named: {' '.join(slow)}"
    parser.add_argument("sections", nargs="*", default=usual, metavar="SECTION", help=sections_help)
    parser.add_argument("--chart", type=Path, default=".benchmarks/speed.png", help="of opencv and scipy: %(default)s")
    args = parser.parse_args()
    if unknown := set(args.sections) - set(SECTIONS):
        parser.error(f"there is no section {unknown.pop()}; choose from {' '.join(SECTIONS)}")

    machine, leads, start = hardware(), {}, time.perf_counter()
    versions = ", ".join(f"{name} {version(name)}" for name in ("fastsr", "numba", "scipy", "opencv-python-headless"))
    print(f"# Speed on {machine}\n\n{versions}. Times are the least of several runs; MP/s counts output pixels.")
    for name in args.sections:
        print(f"\n## {SECTIONS[name].__doc__}", flush=True)
        leads |= SECTIONS[name]() or {}
    if leads:
        draw(leads, machine, args.chart)
        print(f"\n![Speed]({args.chart})")
    print(f"\nMeasured in {time.perf_counter() - start:.0f} s.")


if __name__ == "__main__":
    main()
