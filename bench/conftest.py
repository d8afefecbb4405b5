"""The pytest-benchmark suites race fastsr against the SciPy reference: pytest bench -s"""

import pytest

from bench.speed.measure import fastest, figure, megapixels


@pytest.fixture
def race(benchmark):
    """Times both sides and records the ratio. Each gives an image; `compare` checks and describes the two."""

    def run(name, ours, theirs, compare, charted=True):
        image, expected = benchmark.pedantic(ours, rounds=15, warmup_rounds=1), []
        seconds, (scipy_seconds,) = benchmark.stats["min"], fastest(lambda: expected.append(theirs()), rounds=1)
        quality = compare(image, expected[0])
        ratio, rate = scipy_seconds / seconds, megapixels(image) / seconds
        benchmark.extra_info.update(name=name, seconds=seconds, scipy_seconds=scipy_seconds, ratio=ratio)
        benchmark.extra_info.update(megapixels_per_second=rate, quality=quality, charted=charted)
        print(f"\n{name}: {figure(ratio)} times SciPy's speed, {figure(rate)} MP/s; {quality}")

    return run
