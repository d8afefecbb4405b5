"""No input may crash the interpreter, and no way of calling may change the answer."""

import multiprocessing
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import fastsr
from tests.pictures import photograph, psnr


@st.composite
def odd_calls(draw):
    rng = np.random.default_rng(draw(st.integers(0, 999)))
    count, height, width = draw(st.integers(1, 5)), draw(st.integers(1, 40)), draw(st.integers(1, 40))
    channels = draw(st.sampled_from([1, 1, 3]))
    frames = rng.normal(size=(count, height, width, channels)) * draw(st.sampled_from([0.1, 1]))
    frames += rng.normal(size=frames.shape[1:]).cumsum(0).cumsum(1) * draw(st.sampled_from([0, 1]))
    frames[rng.random(frames.shape) < draw(st.sampled_from([0, 0.1, 0.9]))] = draw(st.sampled_from([np.nan, np.inf]))
    wild = draw(st.sampled_from([0.01, 1, 100, 1e6, np.nan]))
    motions = ["auto", "translation", "flow", wild * rng.normal(size=(count, 2))]
    motions += [np.eye(3) + wild * rng.normal(size=(count, 3, 3)), wild * rng.normal(size=(count, height, width, 2))]
    psfs = [None, 0, 6, rng.random((2, 5)), rng.random((61, 61)), rng.random((count, 4, 4))]
    return list(frames), {
        "scale": draw(st.sampled_from([1, 1.3, 2, (1, 8)])),
        "motion": motions[draw(st.integers(0, len(motions) - 1))],
        "psf": psfs[draw(st.integers(0, len(psfs) - 1))],
        "cfa": draw(st.sampled_from([None, "GRBG"])) if channels == 1 else None,
        "noise": draw(st.sampled_from([None, None, 0, 1e3])),
        "strength": draw(st.sampled_from([1, 1, 0, 1e4])),
    }


@settings(max_examples=150, deadline=None, derandomize=True, database=None)
@given(odd_calls())
def test_odd_input_gives_a_finite_image_or_an_input_error(call):
    frames, keywords = call
    try:
        result = fastsr.super_resolve(frames, **keywords)
    except fastsr.InputError:
        return
    assert np.isfinite(result.image).all()
    assert np.isfinite(result.weights).all()


CHECKED = """
import numpy as np, pytest, sys
from fastsr_kernels.pixels import mix
from fastsr_kernels.stencil import apply_stencil
with pytest.raises(IndexError):  # the canary: a matrix that is too small
    mix(np.ones((1, 1), "f"), np.ones((2, 4, 4), "f"), np.ones((1, 4, 4), "f"))
with pytest.raises(IndexError):  # and one for `peek`: a stencil that lacks planes
    plane = np.ones((1, 9, 40), "f")
    apply_stencil(plane, np.ones(1, "f"), plane, False, 1, plane.copy())
sys.exit(pytest.main(["-qx", "-p", "no:cacheprovider", sys.argv[1], "-k", "odd_input"]))
"""


def test_kernels_stay_in_bounds(tmp_path):
    """Bounds checks bite only in serial kernels that are compiled afresh."""
    checks = {"NUMBA_BOUNDSCHECK": "1", "NUMBA_CACHE_DIR": str(tmp_path), "NUMBA_NUM_THREADS": "1"}
    run = subprocess.run(
        [sys.executable, "-c", CHECKED, __file__], env=os.environ | checks, capture_output=True, text=True
    )
    assert run.returncode == 0, run.stdout + run.stderr


@pytest.fixture(scope="module")
def frames():
    return fastsr.simulate(photograph(), 2, 8, roll=1, noise=2).frames


@pytest.fixture(scope="module")
def expected(frames):
    return fastsr.super_resolve(frames).image


def test_python_threads_get_the_same_image(frames, expected):
    with ThreadPoolExecutor(3) as pool:
        assert min(psnr(result.image, expected) for result in pool.map(fastsr.super_resolve, [frames] * 6)) > 80


@pytest.mark.parametrize(
    "start", [name for name in ("fork", "spawn") if name in multiprocessing.get_all_start_methods()]
)
def test_workers_get_the_same_image_after_the_parent_has_solved(frames, expected, start):
    with multiprocessing.get_context(start).Pool(1) as pool:
        assert psnr(pool.apply_async(fastsr.super_resolve, [frames]).get(300).image, expected) > 80


def test_the_thread_count_does_not_change_the_image(frames, expected, tmp_path):
    np.save(tmp_path / "frames.npy", frames)
    script = "import fastsr; fastsr.super_resolve('frames.npy').save('image.npy')"
    subprocess.run(
        [sys.executable, "-c", script], cwd=tmp_path, env=os.environ | {"NUMBA_NUM_THREADS": "3"}, check=True
    )
    assert psnr(np.load(tmp_path / "image.npy"), expected) > 80
