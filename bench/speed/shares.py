"""How a default call's time divides among its stages, and among its kernels."""

import inspect
import sys
import time
from collections import Counter
from contextlib import ExitStack
from functools import partial
from unittest import mock

import fastsr
from bench.large import seconds, table
from bench.speed.measure import burst, in_new_process
from fastsr.pipeline import estimation
from fastsr_kernels.cg import advance

_LEAST = 0.015  # of the call, for a row of its own


def shares():
    """Where the time goes"""
    by_kernel, by_stage = in_new_process(_profiles, 1)
    print("\nA blind call on 16 x 512 x 512 grey frames with roll, at x2, on one thread.")
    _tabulate("Stage", by_stage, "The tiles' solve, and smaller stages")
    _tabulate("Kernel", by_kernel, "Smaller kernels, NumPy and Python")


def _tabulate(heading, spent, rest):
    row, large = table(heading, "Share"), {name: share for name, share in spent.most_common() if share >= _LEAST}
    for name, share in large.items():
        row(f"`{name}`", f"{share:.0%}")
    row(rest, f"{1 - sum(large.values()):.0%}")


def _profiles():
    call = partial(fastsr.super_resolve, burst(1024, roll=1).frames)
    call()
    modules = [module for name, module in sys.modules.items() if name.startswith("fastsr")]
    return _profile(call, modules, _is_kernel), _profile(call, [estimation], _is_stage)


def _is_kernel(value):
    """Every kernel is the same wrapper around a different function."""
    return getattr(value, "__code__", None) is advance.__code__


def _is_stage(value):
    return inspect.isfunction(value) and value.__module__.startswith("fastsr.estimate.")


def _profile(call, modules, is_wanted, repeats=3):
    """The share of the call in each wanted function, by standing in for it wherever these modules hold it."""
    spent = Counter()

    def stand_in(function):
        name = f"{function.__module__.rpartition('.')[2]}.{function.__name__}"

        def timed(*arguments, **keywords):
            start = time.perf_counter()
            result = function(*arguments, **keywords)
            spent[name] += time.perf_counter() - start
            return result

        return timed

    with ExitStack() as patches:
        for module in modules:
            for name, value in [*vars(module).items()]:
                if is_wanted(value):
                    patches.enter_context(mock.patch.object(module, name, stand_in(value)))
        whole = sum(seconds(call, 1) for _ in range(repeats))
    return Counter({name: taken / whole for name, taken in spent.items()})
