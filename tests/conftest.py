"""What keeps the suite's results the same on every machine, however busy."""

import os

from hypothesis import HealthCheck, settings

# The number of cores decides which build of the kernels runs, and the builds differ in the last bit.
os.environ.setdefault("NUMBA_NUM_THREADS", "2")

settings.register_profile(
    "steady", derandomize=True, database=None, deadline=None, suppress_health_check=[HealthCheck.too_slow]
)
settings.load_profile("steady")


def pytest_collection_modifyitems(items):
    """The longest test compiles every kernel afresh, so it starts while the other worker still has plenty to do."""
    items.sort(key=lambda item: item.name != "test_kernels_stay_in_bounds")
