"""A vector of 16 float32 lanes for use inside kernels.

Numba's own vectoriser cannot keep a sum over taps in registers, nor read scattered spline taps.
Kernels therefore step through a row `LANES` pixels at a time, and LLVM maps each vector onto the
machine's registers (AVX-512, AVX2 or NEON). Vectors mix with scalars in `+ - * /`, and a
comparison gives a vector of 0 and 1. No access here can leave its array: `load` sees zeros
beyond the edges, `store` drops what falls beyond them, and gathered indices are clamped.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import extending, types
from numba.core import cgutils
from numba.extending import lower_builtin, models, register_model, type_callable

LANES = 16
HUGE = 1e18  # larger values are as unusable as infinity, since their squares overflow

intrinsic: Callable[..., Any] = extending.intrinsic  # what it returns is callable, inside kernels

_FLOATS = ir.VectorType(ir.FloatType(), LANES)
_INT = ir.IntType(32)
_LONG = ir.IntType(64)
_INTS = ir.VectorType(_INT, LANES)
_QUAD = ir.VectorType(ir.FloatType(), 4)
_ZERO = ir.Constant(_FLOATS, None)
_SUFFIX = f"v{LANES}f32"

Vector = Any  # annotates a vector, or a scalar that stands for one


class _VectorType(types.Type):
    pass


_vector = _VectorType("Vector")


@register_model(_VectorType)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, numba_type: Any) -> None:
        super().__init__(manager, numba_type, _FLOATS)


def _shuffle(builder: Any, first: Any, second: Any, lanes: list[int]) -> Any:
    return builder.shuffle_vector(first, second, ir.Constant(ir.VectorType(_INT, len(lanes)), lanes))


def _broadcast(builder: Any, scalar: Any) -> Any:
    single = builder.insert_element(ir.Constant(ir.VectorType(scalar.type, 1), None), scalar, _INT(0))
    return _shuffle(builder, single, single, [0] * LANES)


def _as_vector(context: Any, builder: Any, value: Any, kind: Any) -> Any:
    return value if kind == _vector else _broadcast(builder, context.cast(builder, value, kind, types.float32))


def _call(builder: Any, name: str, returns: Any, *arguments: Any, flags: tuple[str, ...] = ()) -> Any:
    kind = ir.FunctionType(returns, [argument.type for argument in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), arguments, fastmath=flags)


def _lowering(emit: Callable[..., Any]) -> Callable[..., Any]:
    return lambda context, builder, signature, args: emit(
        builder, *(_as_vector(context, builder, *pair) for pair in zip(args, signature.args, strict=True))
    )


def _unary(emit: Callable[..., Any], returns: Any = _vector) -> Any:
    return intrinsic(lambda _, a: (returns(a), _lowering(emit)))


def _binary(emit: Callable[..., Any]) -> Any:
    return intrinsic(lambda _, a, b: (_vector(a, b), _lowering(emit)))


def _define(symbols: tuple[Any, ...], emit: Callable[..., Any]) -> None:
    for symbol in symbols:
        type_callable(symbol)(lambda _: lambda a, b: _vector if _vector in (a, b) else None)
        for kinds in ((_VectorType, _VectorType), (_VectorType, types.Any), (types.Any, _VectorType)):
            lower_builtin(symbol, *kinds)(_lowering(emit))


def _arithmetic(instruction: str) -> Callable[..., Any]:
    return lambda builder, a, b: getattr(builder, instruction)(a, b, flags=("contract",))


def _comparison(sign: str) -> Callable[..., Any]:
    return lambda builder, a, b: builder.uitofp(builder.fcmp_ordered(sign, a, b), _FLOATS)


_define((operator.add, operator.iadd), _arithmetic("fadd"))
_define((operator.sub, operator.isub), _arithmetic("fsub"))
_define((operator.mul, operator.imul), _arithmetic("fmul"))
_define((operator.truediv, operator.itruediv), _arithmetic("fdiv"))
_define((operator.lt,), _comparison("<"))
_define((operator.gt,), _comparison(">"))

splat = _unary(lambda builder, a: a)
sqrt = _unary(lambda builder, a: _call(builder, f"llvm.sqrt.{_SUFFIX}", _FLOATS, a))
floor = _unary(lambda builder, a: _call(builder, f"llvm.floor.{_SUFFIX}", _FLOATS, a))
absolute = _unary(lambda builder, a: _call(builder, f"llvm.fabs.{_SUFFIX}", _FLOATS, a))
# Both give their second argument where the first is NaN.
maximum = _binary(lambda builder, a, b: builder.select(builder.fcmp_ordered(">", a, b), a, b))
minimum = _binary(lambda builder, a, b: builder.select(builder.fcmp_ordered("<", a, b), a, b))
# ramp(j) is j, j + 1, j + 2, ...
ramp = _unary(lambda builder, a: builder.fadd(a, ir.Constant(_FLOATS, [float(n) for n in range(LANES)])))
lane_sum = _unary(
    lambda builder, a: _call(
        builder, f"llvm.vector.reduce.fadd.{_SUFFIX}", ir.FloatType(), ir.FloatType()(0), a, flags=("reassoc",)
    ),
    types.float32,
)
lane_max = _unary(
    lambda builder, a: _call(builder, f"llvm.vector.reduce.fmax.{_SUFFIX}", ir.FloatType(), a, flags=("nnan",)),
    types.float32,
)


# A float's bits, read as an integer, follow its logarithm to within 4%, which is all that weights need.
_OCTAVE, _BIAS = 2.0**23, 126.943


def _affine(builder: Any, a: Any, factor: float, offset: float) -> Any:
    product = builder.fmul(a, ir.Constant(_FLOATS, [factor] * LANES), flags=("contract",))
    return builder.fadd(product, ir.Constant(_FLOATS, [offset] * LANES), flags=("contract",))


rough_log2 = _unary(lambda b, a: _affine(b, b.sitofp(b.bitcast(a, _INTS), _FLOATS), 1 / _OCTAVE, -_BIAS))
rough_exp2 = _unary(lambda b, a: b.bitcast(b.fptosi(_affine(b, a, _OCTAVE, _BIAS * _OCTAVE), _INTS), _FLOATS))


@intrinsic(prefer_literal=True)
def slide(_: Any, first: Any, second: Any, by: Any) -> Any:
    """The vector that starts a constant number of lanes into `first` and runs on into `second`."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return _shuffle(builder, args[0], args[1], list(range(by.literal_value, by.literal_value + LANES)))

    return (_vector(first, second, by), generate) if isinstance(by, types.IntegerLiteral) else None


def _access(context: Any, builder: Any, signature: Any, args: Any) -> tuple[Any, Any, Callable[[], Any]]:
    """The address of `array[index]`, whether all lanes from there are inside, and a maker of each lane's flag."""
    array = context.make_array(signature.args[0])(context, builder, args[0])
    shape = cgutils.unpack_tuple(builder, array.shape)
    parts = zip(cgutils.unpack_tuple(builder, args[1]), signature.args[1], strict=True)
    *leading, column = (context.cast(builder, part, kind, types.intp) for part, kind in parts)
    row, row_inside = column.type(0), cgutils.true_bit
    for part, size in zip(leading, shape[:-1], strict=True):
        row = builder.add(builder.mul(row, size), part)
        row_inside = builder.and_(row_inside, builder.icmp_unsigned("<", part, size))
    width = builder.select(row_inside, shape[-1], column.type(0))
    address = builder.gep(array.data, [builder.add(builder.mul(row, shape[-1]), column)])
    starts = builder.sub(width, column.type(LANES - 1))
    starts = builder.select(builder.icmp_signed(">", starts, column.type(0)), starts, column.type(0))

    def lanes_inside() -> Any:
        columns = builder.add(_broadcast(builder, builder.trunc(column, _INT)), ir.Constant(_INTS, list(range(LANES))))
        return builder.icmp_unsigned("<", columns, _broadcast(builder, builder.trunc(width, _INT)))

    address = builder.bitcast(address, _FLOATS.as_pointer())
    return address, builder.icmp_unsigned("<", column, starts), lanes_inside


def _is_plain(array: Any) -> bool:
    return isinstance(array, types.Array) and array.dtype == types.float32 and array.layout == "C"


@intrinsic
def load(_: Any, array: Any, index: Any) -> Any:
    """`load(a, (i, j))` is `a[i, j : j + LANES]`, with zeros for whatever lies outside `a`."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        address, whole, lanes_inside = _access(context, builder, signature, args)
        value = cgutils.alloca_once(builder, _FLOATS)
        # Masked access is slow on some processors, so only edges use it.
        with builder.if_else(whole, likely=True) as (inside, edge):
            with inside:
                builder.store(builder.load(address, align=4), value)
            with edge:
                name = f"llvm.masked.load.{_SUFFIX}.p0"
                builder.store(_call(builder, name, _FLOATS, address, _INT(4), lanes_inside(), _ZERO), value)
        return builder.load(value)

    return (_vector(array, index), generate) if _is_plain(array) else None


@intrinsic
def store(_: Any, array: Any, index: Any, value: Any) -> Any:
    """`store(a, (i, j), v)` is `a[i, j : j + LANES] = v`, for the lanes that lie inside `a`."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        address, whole, lanes_inside = _access(context, builder, signature, args)
        lanes = _as_vector(context, builder, args[2], value)
        with builder.if_else(whole, likely=True) as (inside, edge):
            with inside:
                builder.store(lanes, address, align=4)
            with edge:
                _call(
                    builder, f"llvm.masked.store.{_SUFFIX}.p0", ir.VoidType(), lanes, address, _INT(4), lanes_inside()
                )

    return (types.none(array, index, value), generate) if _is_plain(array) else None


def _lane_addresses(context: Any, builder: Any, signature: Any, args: Any, reach: Any) -> list[Any]:
    """Each lane's `start + rows * pitch + columns` in the flattened array, clamped to leave room for `reach` floats."""
    array = context.make_array(signature.args[0])(context, builder, args[0])
    start, pitch = (context.cast(builder, args[n], signature.args[n], types.int64) for n in (1, 3))
    rows, columns = builder.fptosi(args[2], _INTS), builder.fptosi(args[4], _INTS)
    offsets = builder.add(builder.mul(rows, _broadcast(builder, builder.trunc(pitch, _INT))), columns)
    last = builder.trunc(builder.sub(builder.sub(array.nitems, start), reach), _INT)
    offsets = _call(builder, f"llvm.umin.v{LANES}i32", _INTS, offsets, _broadcast(builder, last))
    # Extracting a lane is slow, so they come out two at a time.
    pairs = builder.bitcast(offsets, ir.VectorType(_LONG, LANES // 2))
    pairs = [builder.extract_element(pairs, _INT(n)) for n in range(LANES // 2)]
    each = [half for pair in pairs for half in (builder.and_(pair, _LONG(2**32 - 1)), builder.lshr(pair, _LONG(32)))]
    base = builder.gep(array.data, [start])
    return [builder.gep(base, [offset]) for offset in each]


def _quad_at(builder: Any, address: Any, offset: Any) -> Any:
    return builder.bitcast(builder.gep(address, [offset]), _QUAD.as_pointer())


def _transpose_quads(builder: Any, vectors: list[Any]) -> list[Any]:
    """Within each group of four lanes, swap the lane's number with the vector's."""

    def mix(a: Any, b: Any, pattern: tuple[int, ...]) -> Any:
        return _shuffle(builder, a, b, [group + lane for group in range(0, LANES, 4) for lane in pattern])

    n, (a, b, c, d) = LANES, vectors
    pairs = [(mix(a, b, half), mix(c, d, half)) for half in ((0, n, 1, n + 1), (2, n + 2, 3, n + 3))]
    return [mix(*pair, half) for pair in pairs for half in ((0, 1, n, n + 1), (2, 3, n + 2, n + 3))]


def _gather(builder: Any, addresses: list[Any], offset: Any) -> list[Any]:
    quads, joined = [builder.load(_quad_at(builder, address, offset), align=4) for address in addresses], []
    for first in range(4):
        parts = quads[first::4]
        while len(parts) > 1:
            lanes = list(range(2 * parts[0].type.count))
            parts = [_shuffle(builder, a, b, lanes) for a, b in zip(parts[::2], parts[1::2], strict=True)]
        joined.append(parts[0])
    return _transpose_quads(builder, joined)


@intrinsic
def gather_quads(_: Any, array: Any, start: Any, rows: Any, pitch: Any, columns: Any) -> Any:
    """Four vectors: each lane's `array.flat[start + rows * pitch + columns]` and the three values after it."""
    returns = types.UniTuple(_vector, 4)

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        addresses = _lane_addresses(context, builder, signature, args, _LONG(4))
        return context.make_tuple(builder, returns, _gather(builder, addresses, _LONG(0)))

    return (returns(array, start, rows, pitch, columns), generate) if _is_plain(array) else None


@intrinsic
def gather_patches(_: Any, array: Any, start: Any, rows: Any, pitch: Any, columns: Any) -> Any:
    """Nine vectors: the 3 x 3 patch, row by row, whose corner `gather_quads` would read."""
    returns = types.UniTuple(_vector, 9)

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        down = context.cast(builder, args[3], pitch, types.int64)
        # The last row is read from one earlier, so that its unused fourth value cannot lie past the array.
        last = builder.sub(builder.add(down, down), _LONG(1))
        addresses = _lane_addresses(context, builder, signature, args, builder.add(last, _LONG(4)))
        upper, middle, lower = (_gather(builder, addresses, offset) for offset in (_LONG(0), down, last))
        return context.make_tuple(builder, returns, upper[:3] + middle[:3] + lower[1:])

    return (returns(array, start, rows, pitch, columns), generate) if _is_plain(array) else None


@intrinsic
def scatter_rows(_: Any, array: Any, start: Any, rows: Any, pitch: Any, columns: Any, records: Any) -> Any:
    """Add `records[n]`, of 4 or 16 vectors, to the floats from n rows under the address that `gather_quads` reads."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        down, lanes = context.cast(builder, args[3], pitch, types.int64), []
        for record in cgutils.unpack_tuple(builder, args[5]):
            values = cgutils.unpack_tuple(builder, record)
            quads = [_transpose_quads(builder, values[n : n + 4]) for n in range(0, len(values), 4)]
            lanes.append(_transpose_groups(builder, quads))
        reach = builder.add(builder.mul(down, _LONG(len(records) - 1)), _LONG(len(records[0])))
        for address, *addends in zip(_lane_addresses(context, builder, signature, args, reach), *lanes, strict=True):
            for n, addend in enumerate(addends):
                at = builder.bitcast(builder.gep(address, [builder.mul(down, _LONG(n))]), addend.type.as_pointer())
                builder.store(builder.fadd(builder.load(at, align=4), addend), at, align=4)

    return (types.none(array, start, rows, pitch, columns, records), generate) if _is_plain(array) else None


def _transpose_groups(builder: Any, quads: list[list[Any]]) -> list[Any]:
    """Each lane's record, from one or four results of `_transpose_quads`."""

    def groups(a: Any, b: Any, picks: tuple[int, ...]) -> Any:
        return _shuffle(builder, a, b, [4 * pick + lane for pick in picks for lane in range(4)])

    if len(quads) == 1:
        return [groups(quads[0][lane % 4], quads[0][lane % 4], (lane // 4,)) for lane in range(LANES)]
    records = []
    for a, b, c, d in zip(*quads, strict=True):
        halves = [(groups(a, b, picks), groups(c, d, picks)) for picks in ((0, 1, 4, 5), (2, 3, 6, 7))]
        records.append([groups(*half, picks) for half in halves for picks in ((0, 2, 4, 6), (1, 3, 5, 7))])
    return [records[lane % 4][lane // 4] for lane in range(LANES)]
