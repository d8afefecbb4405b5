"""No checked access may leave its array. `NUMBA_BOUNDSCHECK` cannot see them, so sentinels lie around each array."""

import math
from itertools import product

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from fastsr_kernels import sampling
from fastsr_kernels.jit import kernel
from fastsr_kernels.simd import (
    LANES,
    LINE,
    bundle,
    gather_patches,
    gather_quads,
    load,
    load_span,
    load_stack,
    scatter_products,
    scratch,
    splat,
    store,
    store_stack,
)

SENTINEL, MOAT = -7e7, 512
SHAPES = list(product([0, 1, 3], [0, 1, 2, 3], [1, 2, 3, LANES - 1, LANES, LANES + 1, 49]))
WILD = np.float32([0, 1, 2, 3, 15, 16, 47, 48, 200, -1, -2, -200, 1e9, -1e9, 2**24, 0.5])


def fenced(shape):
    """An array of ones, and the memory just before and after it."""
    memory = np.full(math.prod(shape) + 2 * MOAT, SENTINEL, np.float32)
    memory[MOAT:-MOAT] = 1
    return memory[MOAT:-MOAT].reshape(shape), (memory[:MOAT], memory[-MOAT:])


def indices(shape):
    return product(*({-1, 0, size - 1, size} for size in shape[:2]), range(-50, 52, 3))


def places(shape):
    """(start, rows, pitch, columns)"""
    size = math.prod(shape)
    for start, pitch in product({-20, -1, 0, 1, size - 16, size - 4, size - 3, size, size + 20}, {-3, 0, shape[2]}):
        yield from ((start, np.roll(WILD, turn), pitch, WILD) for turn in range(0, len(WILD), 5))


@kernel
def loads(array, index, out):
    store(out, (0, 0), load(array, index))
    store(out, (1, 0), load_span(array, index, 3))
    store_stack(out, (2, 0), load_stack(array, index, 3))


@kernel
def stores(array, index):
    value = splat(2)
    store(array, index, value)
    store(array, index, bundle((value, value, value)))
    store_stack(array, index, bundle((value, value, value)))


@kernel
def gathers(array, start, rows, pitch, columns, out):
    down, across = load(rows, (0,)), load(columns, (0,))
    store_stack(out, (0, 0), bundle(gather_quads(array, start, down, pitch, across)))
    store_stack(out, (4, 0), bundle(gather_patches(array, start, down, pitch, across)))


@kernel
def scatters(array, start, rows, pitch, columns, step):
    four = splat(1e6), splat(1e6), splat(1e6), splat(1e6)
    record, factors = bundle(four + four), scratch((2, LANES))
    factors[:] = 1
    scatter_products(array, (start, start + 8), load(rows, (0,)), pitch, load(columns, (0,)), step, record, factors)


@pytest.mark.parametrize("shape", SHAPES, ids=str)
def test_nothing_is_read_around_an_array(shape):
    (array, _), out = fenced(shape), np.zeros((13, 3 * LANES), np.float32)
    for index in indices(shape):
        loads(array, index, out)
        assert out.min() >= 0, index
    for place in places(shape):
        gathers(array, *place, out)
        assert out.min() >= 0, place


@pytest.mark.parametrize("shape", SHAPES, ids=str)
def test_nothing_is_written_around_an_array(shape):
    array, moats = fenced(shape)
    for index in indices(shape):
        stores(array, index)
    for place in places(shape):
        scatters(array, *place, 4)
    assert_array_equal(moats, np.float32(SENTINEL))


def test_gathers_reach_an_arrays_last_value():
    array, out = np.arange(15, dtype=np.float32).reshape(1, 3, 5), np.zeros((13, 3 * LANES), np.float32)
    gathers(array, 0, 0 * WILD, 5, 0 * WILD + 2, out)
    assert_array_equal(out[4:, 0], array[0, :, 2:].ravel())
    gathers(array, 11, 0 * WILD, 5, 0 * WILD, out)
    assert_array_equal(out[:4, 0], [11, 12, 13, 14])


def test_a_cell_is_found_beyond_the_whole_numbers_of_float32():
    column, step = 2**20 + 1, 17
    cells = np.zeros((1, 1, column * step + 2 * LINE), np.float32)
    scatters(cells, 0, 0 * WILD, 0, 0 * WILD + column, step)
    assert_array_equal(np.flatnonzero(cells), column * step + np.arange(LINE))


@pytest.mark.parametrize(("height", "width"), [(1, 1), (1, 40), (2, 40), (40, 1), (40, 2)])
def test_a_thin_grid_is_sampled_within_itself(height, width):
    (grid, _), out = fenced((2, height, width)), np.empty((2, 1, 5, 50), np.float32)
    sampling.sample(grid, np.eye(3, dtype=np.float32)[None], np.empty((0, 2, 0, 0), np.float32), -0.5, out)
    assert out.min() >= 0
