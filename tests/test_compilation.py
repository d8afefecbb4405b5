"""A second process compiles nothing, and the input's dtype and layout never call for another build of a kernel."""

import json
import subprocess
import sys
from pathlib import Path


def findings_of_a_new_process():
    command = [sys.executable, "-m", "bench.speed.compilation"]
    return json.loads(subprocess.check_output(command, cwd=Path(__file__).parents[1]))


def test_a_second_process_compiles_nothing_whatever_the_dtype_or_layout():
    findings_of_a_new_process()
    second = findings_of_a_new_process()
    assert second["compiled"] == []
    # The first call must load its kernels, which shows that loading is noticed. Colour brings kernels of its own.
    assert second["needed new code"][0] == "grey uint8"
    assert set(second["needed new code"]) <= {"grey uint8", "colour uint8"}
