"""Reading and adding at a different address in each lane.

Addresses are clamped, so none can leave its array. An array that has no room for even one access reads as zeros, and
drops what is added to it.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils

from fastsr_kernels.simd.vector import (
    INT,
    INTS,
    LANES,
    LONG,
    VECTOR,
    broadcast,
    call,
    intrinsic,
    is_plain,
    members,
    shuffle,
)

_QUAD = ir.VectorType(ir.FloatType(), 4)
_ONE, _FARTHEST = LONG(1), LONG(2**32 - 1)


class _Lanes:
    """Where each lane lies, from the arguments `(array, start, rows, pitch, columns)` of a call.

    That is `start + rows * pitch + columns * step` in the flattened array, clamped to leave room for `reach` floats.
    """

    def __init__(self, context: Any, builder: Any, signature: Any, args: Any, reach: Any, step: Any = _ONE) -> None:
        array = context.make_array(signature.args[0])(context, builder, args[0])
        start, pitch = (context.cast(builder, args[n], signature.args[n], types.int64) for n in (1, 3))
        rows, columns = (
            builder.mul(builder.fptosi(index, INTS), broadcast(builder, builder.trunc(stride, INT)))
            for index, stride in ((args[2], pitch), (args[4], step))
        )
        room = call(builder, "llvm.usub.sat.i64", LONG, array.nitems, start)  # none if `start` is negative
        self.have_room = builder.icmp_unsigned("<=", reach, room)
        last = call(builder, "llvm.umin.i64", LONG, call(builder, "llvm.usub.sat.i64", LONG, room, reach), _FARTHEST)
        last = broadcast(builder, builder.trunc(last, INT))
        offsets = call(builder, f"llvm.umin.v{LANES}i32", INTS, builder.add(rows, columns), last)
        # Extracting a lane is slow, so they come out two at a time.
        pairs = builder.bitcast(offsets, ir.VectorType(LONG, LANES // 2))
        pairs = [builder.extract_element(pairs, INT(n)) for n in range(LANES // 2)]
        each = [half for pair in pairs for half in (builder.and_(pair, _FARTHEST), builder.lshr(pair, LONG(32)))]
        zeros = cgutils.global_constant(builder, "zeros", ir.Constant(ir.ArrayType(ir.FloatType(), 4), None))
        base = builder.select(self.have_room, builder.gep(array.data, [start]), builder.bitcast(zeros, array.data.type))
        self.addresses = [builder.gep(base, [offset]) for offset in each]


def _quad_at(builder: Any, address: Any, offset: Any) -> Any:
    return builder.bitcast(builder.gep(address, [offset]), _QUAD.as_pointer())


def _transpose_quads(builder: Any, vectors: list[Any]) -> list[Any]:
    """Within each group of four lanes, swap the lane's number with the vector's."""

    def mix(a: Any, b: Any, pattern: tuple[int, ...]) -> Any:
        return shuffle(builder, a, b, [group + lane for group in range(0, LANES, 4) for lane in pattern])

    n, (a, b, c, d) = LANES, vectors
    pairs = [(mix(a, b, half), mix(c, d, half)) for half in ((0, n, 1, n + 1), (2, n + 2, 3, n + 3))]
    return [mix(*pair, half) for pair in pairs for half in ((0, 1, n, n + 1), (2, 3, n + 2, n + 3))]


def _gather(builder: Any, addresses: list[Any], offset: Any) -> list[Any]:
    quads, joined = [builder.load(_quad_at(builder, address, offset), align=4) for address in addresses], []
    for first in range(4):
        parts = quads[first::4]
        while len(parts) > 1:
            lanes = list(range(2 * parts[0].type.count))
            parts = [shuffle(builder, a, b, lanes) for a, b in zip(parts[::2], parts[1::2], strict=True)]
        joined.append(parts[0])
    return _transpose_quads(builder, joined)


@intrinsic
def gather_quads(_: Any, array: Any, start: Any, rows: Any, pitch: Any, columns: Any) -> Any:
    """Four vectors: each lane's `array.flat[start + rows * pitch + columns]` and the three values after it."""
    returns = types.UniTuple(VECTOR, 4)

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        addresses = _Lanes(context, builder, signature, args, LONG(4)).addresses
        return context.make_tuple(builder, returns, _gather(builder, addresses, LONG(0)))

    return (returns(array, start, rows, pitch, columns), generate) if is_plain(array) else None


@intrinsic
def gather_patches(_: Any, array: Any, start: Any, rows: Any, pitch: Any, columns: Any) -> Any:
    """Nine vectors: the 3 x 3 patch, row by row, whose corner `gather_quads` would read."""
    returns = types.UniTuple(VECTOR, 9)

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        down = call(builder, "llvm.smax.i64", LONG, context.cast(builder, args[3], pitch, types.int64), _ONE)
        # The last row is read from one earlier, so that its unused fourth value cannot lie past the array.
        last = builder.sub(builder.add(down, down), _ONE)
        lanes = _Lanes(context, builder, signature, args, builder.add(last, LONG(4)))
        offsets = [builder.select(lanes.have_room, offset, LONG(0)) for offset in (LONG(0), down, last)]
        upper, middle, lower = (_gather(builder, lanes.addresses, offset) for offset in offsets)
        return context.make_tuple(builder, returns, upper[:3] + middle[:3] + lower[1:])

    return (returns(array, start, rows, pitch, columns), generate) if is_plain(array) else None


@intrinsic
def scatter_products(
    _: Any, array: Any, offsets: Any, rows: Any, pitch: Any, columns: Any, step: Any, record: Any, factors: Any
) -> Any:
    """Add multiples of each lane's `record`, a bundle of 4, 8, 12 or 16 values, to consecutive floats.

    `factors[n, lane]` times it goes to `array.flat[offsets[n] + rows * pitch + columns * step]`, for each of the rising
    `offsets`. Like a `peek`, the reading of `factors` is not checked.
    """

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        values, places = members(context, builder, args[6], record), cgutils.unpack_tuple(builder, args[1])
        reach = builder.add(builder.sub(places[-1], places[0]), LONG(len(values)))
        placed = signature.replace(args=(array, types.int64, *signature.args[2:])), (args[0], places[0], *args[2:])
        lanes = _Lanes(context, builder, *placed, reach, context.cast(builder, args[5], step, types.int64))
        scalars = context.make_array(factors)(context, builder, args[7]).data
        quads = [_transpose_quads(builder, values[n : n + 4]) for n in range(0, len(values), 4)]
        with builder.if_then(lanes.have_room, likely=True):
            for lane, address in enumerate(lanes.addresses):
                own = list(range(lane // 4 * 4, lane // 4 * 4 + 4))
                for first in range(0, len(quads), 2):
                    pair = [each[lane % 4] for each in quads[first : first + 2]]
                    part = shuffle(builder, pair[0], pair[-1], own + [LANES + n for n in own] * (len(pair) - 1))
                    for n, place in enumerate(places):
                        at = builder.gep(address, [builder.add(builder.sub(place, places[0]), LONG(4 * first))])
                        _add_multiple(builder, at, builder.load(builder.gep(scalars, [LONG(n * LANES + lane)])), part)

    arguments = array, offsets, rows, pitch, columns, step, record, factors
    return (types.none(*arguments), generate) if is_plain(array) and is_plain(factors) else None


def _add_multiple(builder: Any, address: Any, factor: Any, part: Any) -> None:
    at, spread = builder.bitcast(address, part.type.as_pointer()), broadcast(builder, factor, part.type.count)
    product = builder.fmul(spread, part, flags=("contract",))
    builder.store(builder.fadd(builder.load(at, align=4), product, flags=("contract",)), at, align=4)
