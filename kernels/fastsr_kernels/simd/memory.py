"""Moving vectors to and from arrays. A load sees zeros beyond the edges, and a store drops what falls beyond them.

A bundle moves for the price of one bounds check. A `stack` is the same place in consecutive planes, along the first
axis; it counts as beyond the edges unless all of those planes exist. A `span` is consecutive vectors of one row.

The checks can cost more than the arithmetic, so the hottest loops `peek` and `poke` at rows that are padded for it.
Like Numba's own indexing, those are checked only under `NUMBA_BOUNDSCHECK`, against the ends of the whole array.
"""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.np.arrayobj import populate_array

from fastsr_kernels.simd.vector import (
    FLOATS,
    INT,
    INTS,
    LANES,
    LINE,
    LONG,
    SUFFIX,
    VECTOR,
    VectorType,
    broadcast,
    call,
    intrinsic,
    is_plain,
    joined,
    members,
)

_VOID = ir.VoidType()


class _Place:
    """Where `count` vectors lie, from the arguments `(array, index)` of a call."""

    def __init__(self, count: int, is_stack: bool, context: Any, builder: Any, signature: Any, args: Any) -> None:
        array = context.make_array(signature.args[0])(context, builder, args[0])
        *sizes, width = cgutils.unpack_tuple(builder, array.shape)
        *leading, column = _integers(context, builder, args[1], signature.args[1])
        row, plane, exists = LONG(0), width, cgutils.true_bit
        for axis, (part, size) in enumerate(zip(leading, sizes, strict=True)):
            row, plane = builder.add(builder.mul(row, size), part), builder.mul(plane, size) if axis else plane
            exists = builder.and_(exists, _fits(builder, part, count if is_stack and not axis else 1, size))
        first, stride = builder.add(builder.mul(row, width), column), plane if is_stack else LONG(LANES)
        self._offsets = [builder.add(first, builder.mul(stride, LONG(n))) for n in range(count)]
        self.addresses = [builder.gep(array.data, [offset]) for offset in self._offsets]
        self._context, self._size = context, array.nitems
        self._builder, self._column, self._width = builder, column, builder.select(exists, width, LONG(0))
        self._step = 0 if is_stack else LANES
        self._is_inside = _fits(builder, column, LANES + self._step * (count - 1), self._width)

    # Masked access is slow on some processors, so only edges use it.

    def load(self) -> Any:
        builder, slots = self._builder, [cgutils.alloca_once(self._builder, FLOATS) for _ in self.addresses]
        with builder.if_else(self._is_inside, likely=True) as (inside, edge):
            with inside:
                for address, slot in zip(self._vectors(), slots, strict=True):
                    builder.store(builder.load(address, align=4), slot)
            with edge:
                for n, (address, slot) in enumerate(zip(self._vectors(), slots, strict=True)):
                    masked = address, INT(4), self._mask(n), ir.Constant(FLOATS, None)
                    builder.store(call(builder, f"llvm.masked.load.{SUFFIX}.p0", FLOATS, *masked), slot)
        return joined(builder, [builder.load(slot) for slot in slots])

    def store(self, values: list[Any]) -> None:
        builder = self._builder
        with builder.if_else(self._is_inside, likely=True) as (inside, edge):
            with inside:
                for address, value in zip(self._vectors(), values, strict=True):
                    builder.store(value, address, align=4)
            with edge:
                for n, (address, value) in enumerate(zip(self._vectors(), values, strict=True)):
                    call(builder, f"llvm.masked.store.{SUFFIX}.p0", _VOID, value, address, INT(4), self._mask(n))

    def peek(self) -> Any:
        return joined(self._builder, [self._builder.load(address, align=4) for address in self._trusted()])

    def poke(self, values: list[Any]) -> None:
        for address, value in zip(self._trusted(), values, strict=True):
            self._builder.store(value, address, align=4)

    def _trusted(self) -> list[Any]:
        if self._context.enable_boundscheck:
            for end in (self._offsets[0], self._builder.add(self._offsets[-1], LONG(LANES - 1))):
                cgutils.do_boundscheck(self._context, self._builder, end, self._size)
        return self._vectors()

    def _vectors(self) -> list[Any]:
        return [self._builder.bitcast(address, FLOATS.as_pointer()) for address in self.addresses]

    def _mask(self, n: int) -> Any:
        builder, lanes = self._builder, ir.Constant(INTS, [n * self._step + lane for lane in range(LANES)])
        column, width = (broadcast(builder, builder.trunc(each, INT)) for each in (self._column, self._width))
        return builder.icmp_unsigned("<", builder.add(column, lanes), width)


def _integers(context: Any, builder: Any, values: Any, kinds: Any) -> list[Any]:
    parts = zip(cgutils.unpack_tuple(builder, values), kinds, strict=True)
    return [context.cast(builder, part, kind, types.int64) for part, kind in parts]


def _fits(builder: Any, start: Any, length: int, size: Any) -> Any:
    return builder.icmp_unsigned("<", start, call(builder, "llvm.usub.sat.i64", LONG, size, LONG(length - 1)))


def _prefetch(builder: Any, address: Any) -> None:
    reading, nearest_cache, data = INT(0), INT(3), INT(1)
    call(builder, "llvm.prefetch.p0", _VOID, builder.bitcast(address, cgutils.voidptr_t), reading, nearest_cache, data)


def _loader(read: Callable[[_Place], Any], is_stack: bool) -> Callable[..., Any]:
    def typer(_: Any, array: Any, index: Any, count: Any) -> Any:
        if not is_plain(array, count):
            return None
        returns = VectorType(count.literal_value)
        return returns(array, index, count), lambda *site: read(_Place(returns.count, is_stack, *site))

    return intrinsic(prefer_literal=True)(typer)


def _storer(write: Callable[[_Place, list[Any]], None], is_stack: bool) -> Callable[..., Any]:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        values = members(context, builder, args[2], signature.args[2])
        write(_Place(len(values), is_stack, context, builder, signature, args), values)

    return intrinsic(
        lambda _, array, index, value: (types.none(array, index, value), generate) if is_plain(array) else None
    )


def _single_loader(read: Callable[[_Place], Any]) -> Callable[..., Any]:
    def typer(_: Any, array: Any, index: Any) -> Any:
        return (VECTOR(array, index), lambda *site: read(_Place(1, False, *site))) if is_plain(array) else None

    return intrinsic(typer)


load, peek = _single_loader(_Place.load), _single_loader(_Place.peek)  # `load(a, (i, j))` is `a[i, j : j + LANES]`
# Of (array, index, a constant count):
load_stack, load_span = _loader(_Place.load, is_stack=True), _loader(_Place.load, is_stack=False)
peek_stack, peek_span = _loader(_Place.peek, is_stack=True), _loader(_Place.peek, is_stack=False)
# Of (array, index, a vector or a bundle):
store_stack, store = _storer(_Place.store, is_stack=True), _storer(_Place.store, is_stack=False)
poke_stack, poke = _storer(_Place.poke, is_stack=True), _storer(_Place.poke, is_stack=False)


@intrinsic(prefer_literal=True)
def prefetch_stack(_: Any, array: Any, index: Any, count: Any) -> Any:
    """Start to fetch what `load_stack` will read. The processor cannot follow so many streams by itself."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        for address in _Place(count.literal_value, True, context, builder, signature, args).addresses:
            _prefetch(builder, address)

    return (types.none(array, index, count), generate) if is_plain(array, count) else None


@intrinsic
def scratch(_: Any, shape: Any) -> Any:
    """As `np.zeros(shape, np.float32)`, but starting on a cache line."""
    returns = types.Array(types.float32, len(shape), "C")

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        # LLVM aligns the vectors that it spills only if something else on the stack is aligned.
        _prefetch(builder, cgutils.alloca_once(builder, FLOATS))
        sizes, strides = _integers(context, builder, args[0], shape), [LONG(4)]
        for size in sizes[::-1]:
            strides.insert(0, builder.mul(strides[0], size))
        memory = context.nrt.meminfo_alloc_aligned(builder, strides[0], 4 * LINE)
        data = context.nrt.meminfo_data(builder, memory)
        cgutils.memset(builder, data, strides[0], 0)
        array = context.make_array(returns)(context, builder)
        floats = builder.bitcast(data, ir.FloatType().as_pointer())
        return populate_array(array, floats, sizes, strides[1:], LONG(4), memory)._getvalue()

    return returns(shape), generate
