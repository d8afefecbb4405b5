"""How near a large default call comes to what one core can do, and what precedes its tiles."""

import tempfile
from collections import defaultdict
from functools import partial
from pathlib import Path

import numpy as np

import fastsr
from bench.large import table, write_burst
from bench.speed.costs import COSTS, cost
from bench.speed.measure import fastest, figure, in_new_process
from bench.speed.spy import name_of, profile, watch
from fastsr.estimate import survey
from fastsr_kernels.jit import kernel, thread_count
from fastsr_kernels.simd import LANES, lane_sum, load, ramp, splat

BURST = (16, 1500, 2000, True)
SIZES = {"256 KiB, in the near cache": 1 << 18, "8 MiB, in the far cache": 1 << 23, "1 GiB, in memory": 1 << 30}
_CHAINS = 8


@kernel
def multiply_add(turns, factor):
    """Independent chains, so that latency does not hold them back."""
    a, b, c, d, e, f, g, h = ramp(0), ramp(1), ramp(2), ramp(3), ramp(4), ramp(5), ramp(6), ramp(7)
    x = splat(factor)
    for _ in range(turns):
        a, b, c, d, e, f, g, h = a * x + x, b * x + x, c * x + x, d * x + x, e * x + x, f * x + x, g * x + x, h * x + x
    return lane_sum(a + b + c + d + e + f + g + h)


@kernel
def read(rows, turns):
    """Four streams at once."""
    a = b = c = d = splat(0)
    for _ in range(turns):
        for j in range(0, rows.shape[1], LANES):
            a, b = a + load(rows, (0, j)), b + load(rows, (1, j))
            c, d = c + load(rows, (2, j)), d + load(rows, (3, j))
    return lane_sum(a + b + c + d)


def peak_operations(turns=2_000_000):
    """A second, on one core."""
    return 2 * _CHAINS * LANES * turns / fastest(partial(multiply_add, turns, 0.5))[0]


def bandwidth(size):
    """Bytes a second that one core reads from an array of that many bytes."""
    length = int(size / 16 / LANES) * LANES
    store = np.ones(4 * length + LANES, np.float32)
    rows, turns = store[-store.ctypes.data % 64 // 4 :][: 4 * length].reshape(4, length), 1 + int(2e8 / size)
    return rows.nbytes * turns / fastest(partial(read, rows, turns), budget=0.2)[0]


def is_kernel(value):
    """Every kernel is the same wrapper around a different function."""
    return getattr(value, "__code__", None) is read.__code__


def limits():
    """A large default call against the machine's limits"""
    with tempfile.TemporaryDirectory() as folder:
        source = write_burst(Path(folder, "burst.npy"), *BURST)
        alone, spent, costs = in_new_process(partial(_profile_kernels, source), 1)
        together, stages = in_new_process(partial(_profile_stages, source), thread_count())

    peak, row = peak_operations(), table("One core's limit", "Measured")
    row("Fused multiply-adds", f"{peak / 1e9:.0f} GFLOP/s")
    for name, size in SIZES.items():
        row(f"Reading {name}", f"{bandwidth(size) / 1e9:.0f} GB/s")

    print("\n{} RGB frames of {} x {}, x2, on one thread.".format(*BURST), end=" ")
    print("A kernel's bandwidth limit is measured on an array as large as its arguments.")
    headings = "Bytes a pixel", "Operations a pixel", "GB/s", "GFLOP/s", "Bound by", "Share of that limit"
    row = table("Kernel", "Share of the call", *headings)
    counted = [name for name, _ in spent.most_common() if name in costs]
    for name in counted:
        (pixels, operations, traffic, _), taken = costs[name].sum(0), spent[name]
        usual_size = np.average(costs[name][:, 3], weights=costs[name][:, 3])
        shares = {"arithmetic": operations / taken / peak, "bandwidth": traffic / taken / bandwidth(usual_size)}
        bound = max(shares, key=shares.get)
        numbers = traffic / pixels, operations / pixels, traffic / taken / 1e9, operations / taken / 1e9
        row(f"`{name}`", f"{taken / alone:.1%}", *map(figure, numbers), bound, f"{shares[bound]:.0%}")
    rest = {"Other kernels": spent.total() - sum(spent[name] for name in counted), "No kernel": alone - spent.total()}
    for name, taken in rest.items():
        row(name, f"{taken / alone:.1%}", *[""] * len(headings))

    row = table("Stage before the tiles", "Share of the call on all threads")
    for name, taken in stages.most_common():
        if taken > 0.002 * together:
            row(f"`{name}`", f"{taken / together:.1%}")


def _profile_kernels(source):
    call, costs = partial(fastsr.super_resolve, np.load(source)), defaultdict(list)

    def count(function, arguments, _):
        if name_of(function) in COSTS:
            costs[name_of(function)].append(cost(function, arguments))

    watch(call, is_kernel, count)
    return *profile(call, is_kernel), {name: np.array(calls, float) for name, calls in costs.items()}


def _profile_stages(source):
    """The survey, and each of the functions that it calls."""
    stages = [vars(survey).get(name) for name in ("survey", *survey._surveyed.__code__.co_names)]
    stages = [stage for stage in stages if getattr(stage, "__module__", "").startswith("fastsr.estimate")]
    return profile(partial(fastsr.super_resolve, np.load(source)), lambda value: any(value is s for s in stages), 3)
