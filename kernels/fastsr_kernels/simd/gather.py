"""Reading and adding at a different address in each lane.

Addresses are clamped, so none can leave its array. An array that has no room for even one access reads as zeros, and
drops what is added to it.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils

from fastsr_kernels.simd.vector import (
    FLOATS,
    INT,
    INTS,
    LANES,
    LINE,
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
def scatter_records(_: Any, array: Any, start: Any, rows: Any, pitch: Any, columns: Any, step: Any, record: Any) -> Any:
    """Add each lane's bundle of 16 values to the floats from `array.flat[start + rows * pitch + columns * step]`."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        values = members(context, builder, args[6], record)
        stride = context.cast(builder, args[5], step, types.int64)
        lanes = _Lanes(context, builder, signature, args, LONG(LINE), stride)
        with builder.if_then(lanes.have_room, likely=True):
            for n in range(0, LINE, LANES):
                for address, addend in zip(lanes.addresses, _transpose(builder, values[n : n + LANES]), strict=True):
                    at = builder.bitcast(builder.gep(address, [LONG(n)]), FLOATS.as_pointer())
                    builder.store(builder.fadd(builder.load(at, align=4), addend), at, align=4)

    return (types.none(array, start, rows, pitch, columns, step, record), generate) if is_plain(array) else None


def _transpose(builder: Any, vectors: list[Any]) -> list[Any]:
    """Swap the lane's number with the vector's."""

    def swapped(parts: list[Any]) -> list[Any]:
        """The same for groups of four lanes: each pass moves one bit of their number."""
        picks = [[lane for lane in range(2 * LANES) if lane // 4 % 2 == odd] for odd in (0, 1)]
        for _ in range(len(parts).bit_length() - 1):
            parts = [
                shuffle(builder, a, b, lanes) for lanes in picks for a, b in zip(parts[::2], parts[1::2], strict=True)
            ]
        return parts

    quads = [_transpose_quads(builder, vectors[n : n + 4]) for n in range(0, LANES, 4)]
    records = [swapped(list(parts)) for parts in zip(*quads, strict=True)]
    return [records[lane % 4][lane // 4] for lane in range(LANES)]
