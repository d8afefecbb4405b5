"""Measure fastsr's speed on this machine, as Markdown tables and a chart."""

import argparse
import io
import os
import re
import time
from contextlib import redirect_stdout
from importlib.metadata import version
from pathlib import Path

import cpuinfo
import psutil

from bench.speed import many, races, shares, startup, wide
from bench.speed.chart import draw
from fastsr_kernels.jit import thread_count
from fastsr_kernels.simd import LANES

USUAL = (races.opencv, races.scipy, wide.wide, many.many, shares.shares, startup.startup)
SLOW = (wide.huge, startup.cold)
SECTIONS = {section.__name__: section for section in USUAL + SLOW}


def hardware():
    memory = psutil.virtual_memory().total / 2**30
    processor = f"{cpuinfo.get_cpu_info()['brand_raw']} ({32 * LANES}-bit vectors)"
    return f"{processor}, {thread_count()} of {os.cpu_count()} threads, {memory:.0f} GiB"


def main():
    parser = argparse.ArgumentParser("python -m bench", description=__doc__)
    usual, slow = ([section.__name__ for section in group] for group in (USUAL, SLOW))
    sections_help = f"default: {' '.join(usual)}; slower, so only if named: {' '.join(slow)}"
    parser.add_argument("sections", nargs="*", default=usual, metavar="SECTION", help=sections_help)
    parser.add_argument("--chart", type=Path, default=".benchmarks/speed.png", help="of opencv and scipy: %(default)s")
    parser.add_argument("--page", type=Path, help="a Markdown file whose sections are replaced by the new ones")
    args = parser.parse_args()
    if unknown := set(args.sections) - set(SECTIONS):
        parser.error(f"there is no section {unknown.pop()}; choose from {' '.join(SECTIONS)}")

    machine, leads, start = hardware(), {}, time.perf_counter()
    versions = ", ".join(f"{name} {version(name)}" for name in ("numba", "scipy", "opencv-python-headless"))
    print(setting := f"Measured on {machine}, with {versions}.")
    for name in args.sections:
        heading = f"## {SECTIONS[name].__doc__}"
        with redirect_stdout(io.StringIO()) as tables:
            leads |= SECTIONS[name]() or {}
        print(f"\n{heading}\n{tables.getvalue()}", end="", flush=True)
        if args.page:
            rewrite(args.page, setting, heading, tables.getvalue())
    if leads:
        draw(leads, machine, args.chart)
        print(f"\n![Speed]({args.chart})")
    print(f"\nThat took {time.perf_counter() - start:.0f} s.")


def rewrite(page, setting, heading, tables):
    """Replace what the page has under that heading, or add it at the end."""
    parts = re.split(r"(?m)^(?=## )", re.sub(r"(?m)^Measured on .*", lambda _: setting, page.read_text()))
    sections = {part.partition("\n")[0]: part for part in parts} | {heading: f"{heading}\n{tables}"}
    page.write_text("\n\n".join(part.strip() for part in sections.values()) + "\n")


if __name__ == "__main__":
    main()
