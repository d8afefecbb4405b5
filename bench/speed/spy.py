"""Watches the engine from outside, by standing in for its functions wherever a module holds them."""

import sys
import time
from collections import Counter
from contextlib import ExitStack
from unittest import mock

from bench.large import seconds


def name_of(function):
    return f"{function.__module__.rpartition('.')[2]}.{function.__name__}"


def watch(work, is_wanted, observer):
    """Run `work()`, calling `observer(function, arguments, seconds)` after each call of a wanted function.

    Returns the seconds in all. Only modules that are already imported are watched.
    """

    def stand_in(function):
        def timed(*arguments, **keywords):
            start = time.perf_counter()
            result = function(*arguments, **keywords)
            observer(function, arguments, time.perf_counter() - start)
            return result

        return timed

    with ExitStack() as patches:
        for module in [module for name, module in sys.modules.items() if name.startswith("fastsr")]:
            for name, value in [*vars(module).items()]:
                if is_wanted(value):
                    patches.enter_context(mock.patch.object(module, name, stand_in(value)))
        return seconds(work, 1)


def profile(work, is_wanted, repeats=2):
    """Of the quickest run: its seconds, and a Counter of those spent in each wanted function."""

    def once():
        calls, spent = [], Counter()  # they are summed afterwards, or that would count as time outside them
        in_all = watch(work, is_wanted, lambda function, _, taken: calls.append((function, taken)))
        for function, taken in calls:
            spent[name_of(function)] += taken
        return in_all, spent

    return min((once() for _ in range(repeats)), key=lambda run: run[0])
