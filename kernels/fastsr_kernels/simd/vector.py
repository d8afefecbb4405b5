"""The vector type and its arithmetic."""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import extending, types
from numba.core import cgutils, codegen, config
from numba.core.typeconv import Conversion
from numba.extending import lower_builtin, lower_cast, models, register_model, type_callable

LINE = 16  # floats in a cache line
# A vector that is wider than the machine's registers would take several of them, and they would run out.
LANES = 16 if "+avx512f" in (config.CPU_FEATURES or codegen.get_host_cpu_features()) else 8  # type: ignore[attr-defined]
HUGE = 1e18  # larger values are as unusable as infinity, since their squares overflow

intrinsic: Callable[..., Any] = extending.intrinsic  # what it returns is callable, inside kernels

FLOATS = ir.VectorType(ir.FloatType(), LANES)
INT = ir.IntType(32)
LONG = ir.IntType(64)
INTS = ir.VectorType(INT, LANES)
SUFFIX = f"v{LANES}f32"

Vector = Any  # annotates a vector, a bundle, or a scalar that stands for one


class VectorType(types.Type):
    """One vector, or a bundle of `count`. One vector widens to a bundle by repeating."""

    def __init__(self, count: int) -> None:
        super().__init__(f"Vector{count}")
        self.count = count

    def can_convert_to(self, context: Any, other: Any) -> Any:
        return Conversion.safe if self.count == 1 and isinstance(other, VectorType) else None


VECTOR = VectorType(1)


@register_model(VectorType)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Any) -> None:
        super().__init__(manager, kind, FLOATS if kind.count == 1 else ir.ArrayType(FLOATS, kind.count))


@lower_cast(VectorType, VectorType)
def _widen(context: Any, builder: Any, narrow: Any, wide: Any, value: Any) -> Any:
    return joined(builder, members(context, builder, value, narrow, wide.count))


def members(context: Any, builder: Any, value: Any, kind: Any, count: int = 1) -> list[Any]:
    """The machine vectors of a bundle, or `count` times that of a vector or a scalar."""
    if not isinstance(kind, VectorType):
        return [broadcast(builder, context.cast(builder, value, kind, types.float32))] * count
    return [value] * count if kind.count == 1 else cgutils.unpack_tuple(builder, value)


def joined(builder: Any, vectors: list[Any]) -> Any:
    return vectors[0] if len(vectors) == 1 else cgutils.pack_array(builder, vectors)


def is_plain(array: Any, *constants: Any) -> bool:
    is_floats = isinstance(array, types.Array) and array.dtype == types.float32 and array.layout == "C"
    return is_floats and all(isinstance(each, types.IntegerLiteral) for each in constants)


def shuffle(builder: Any, first: Any, second: Any, lanes: list[int]) -> Any:
    return builder.shuffle_vector(first, second, ir.Constant(ir.VectorType(INT, len(lanes)), lanes))


def broadcast(builder: Any, scalar: Any, lanes: int = LANES) -> Any:
    single = builder.insert_element(ir.Constant(ir.VectorType(scalar.type, 1), None), scalar, INT(0))
    return shuffle(builder, single, single, [0] * lanes)


def call(builder: Any, name: str, returns: Any, *arguments: Any, flags: tuple[str, ...] = ()) -> Any:
    kind = ir.FunctionType(returns, [argument.type for argument in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), arguments, fastmath=flags)


def _widest(*kinds: Any) -> VectorType:
    return VectorType(max(kind.count if isinstance(kind, VectorType) else 1 for kind in kinds))


def _lowering(emit: Callable[..., Any]) -> Callable[..., Any]:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        count = _widest(*signature.args).count
        operands = [members(context, builder, *pair, count) for pair in zip(args, signature.args, strict=True)]
        return joined(builder, [emit(builder, *each) for each in zip(*operands, strict=True)])

    return generate


def _unary(emit: Callable[..., Any], returns: Any = None) -> Any:
    return intrinsic(lambda _, a: ((returns or _widest(a))(a), _lowering(emit)))


def _binary(emit: Callable[..., Any]) -> Any:
    return intrinsic(lambda _, a, b: (_widest(a, b)(a, b), _lowering(emit)))


def _define(symbols: tuple[Any, ...], emit: Callable[..., Any]) -> None:
    for symbol in symbols:
        type_callable(symbol)(lambda _: lambda a, b: _widest(a, b) if VectorType in (type(a), type(b)) else None)
        for kinds in ((VectorType, VectorType), (VectorType, types.Any), (types.Any, VectorType)):
            lower_builtin(symbol, *kinds)(_lowering(emit))


def _arithmetic(instruction: str) -> Callable[..., Any]:
    return lambda builder, a, b: getattr(builder, instruction)(a, b, flags=("contract",))


def _comparison(sign: str) -> Callable[..., Any]:
    return lambda builder, a, b: builder.uitofp(builder.fcmp_ordered(sign, a, b), FLOATS)


_define((operator.add, operator.iadd), _arithmetic("fadd"))
_define((operator.sub, operator.isub), _arithmetic("fsub"))
_define((operator.mul, operator.imul), _arithmetic("fmul"))
_define((operator.truediv, operator.itruediv), _arithmetic("fdiv"))
_define((operator.lt,), _comparison("<"))
_define((operator.gt,), _comparison(">"))

splat = _unary(lambda builder, a: a)
sqrt = _unary(lambda builder, a: call(builder, f"llvm.sqrt.{SUFFIX}", FLOATS, a))
floor = _unary(lambda builder, a: call(builder, f"llvm.floor.{SUFFIX}", FLOATS, a))
absolute = _unary(lambda builder, a: call(builder, f"llvm.fabs.{SUFFIX}", FLOATS, a))
# Both give their second argument where the first is NaN.
maximum = _binary(lambda builder, a, b: builder.select(builder.fcmp_ordered(">", a, b), a, b))
minimum = _binary(lambda builder, a, b: builder.select(builder.fcmp_ordered("<", a, b), a, b))
# ramp(j) is j, j + 1, j + 2, ...
ramp = _unary(lambda builder, a: builder.fadd(a, ir.Constant(FLOATS, [float(n) for n in range(LANES)])))
lane_sum = _unary(
    lambda builder, a: call(
        builder, f"llvm.vector.reduce.fadd.{SUFFIX}", ir.FloatType(), ir.FloatType()(0), a, flags=("reassoc",)
    ),
    types.float32,
)
lane_max = _unary(
    lambda builder, a: call(builder, f"llvm.vector.reduce.fmax.{SUFFIX}", ir.FloatType(), a, flags=("nnan",)),
    types.float32,
)


# A float's bits, read as an integer, follow its logarithm to within 4%, which is all that weights need.
_OCTAVE, _BIAS = 2.0**23, 126.943


def _affine(builder: Any, a: Any, factor: float, offset: float) -> Any:
    product = builder.fmul(a, ir.Constant(FLOATS, [factor] * LANES), flags=("contract",))
    return builder.fadd(product, ir.Constant(FLOATS, [offset] * LANES), flags=("contract",))


rough_log2 = _unary(lambda b, a: _affine(b, b.sitofp(b.bitcast(a, INTS), FLOATS), 1 / _OCTAVE, -_BIAS))
rough_exp2 = _unary(lambda b, a: b.bitcast(b.fptosi(_affine(b, a, _OCTAVE, _BIAS * _OCTAVE), INTS), FLOATS))


@intrinsic(prefer_literal=True)
def slide(_: Any, first: Any, second: Any, by: Any) -> Any:
    """The vector that starts a constant number of lanes into `first` and runs on into `second`.

    A negative number counts back from the start of `second`.
    """
    if not isinstance(by, types.IntegerLiteral):
        return None
    lanes = [by.literal_value % LANES + lane for lane in range(LANES)]
    return _widest(first, second)(first, second, by), _lowering(lambda builder, a, b, _: shuffle(builder, a, b, lanes))


@intrinsic
def bundle(_: Any, vectors: Any) -> Any:
    """A tuple of vectors, or of scalars, as a bundle."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        parts = zip(cgutils.unpack_tuple(builder, args[0]), vectors, strict=True)
        return joined(builder, [members(context, builder, *part)[0] for part in parts])

    return VectorType(len(vectors))(vectors), generate


@intrinsic
def unbundle(_: Any, vectors: Any) -> Any:
    """A bundle as a tuple of vectors."""
    return types.UniTuple(VECTOR, vectors.count)(vectors), lambda context, builder, signature, args: args[0]
