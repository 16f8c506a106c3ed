"""Sixteen float32 numbers that numba treats as one.

Arithmetic on `Lanes` becomes vector instructions on any processor, so a kernel reads like scalar code and runs
sixteen replicas, or sixteen pairs of nodes, at a time. Plain numbers mix in freely. Everything here but `zeros` and
`padded` can be called from compiled code only, and no index is checked.
"""

import math
import operator
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np
from llvmlite import ir
from numba import extending, types
from numba.core import cgutils
from numba.extending import models, overload, register_model
from numpy.typing import NDArray

from bayesembed.numerics.compiling import inline

WIDTH = 16
Lanes: TypeAlias = Any

_FLOATS = ir.VectorType(ir.FloatType(), WIDTH)
_INTS = ir.VectorType(ir.IntType(32), WIDTH)
_WORDS = ir.VectorType(ir.IntType(64), WIDTH // 2)
_MANTISSA_BITS, _EXPONENT_BIAS = 23, 127
_LOG2_E = 1 / math.log(2)
_ROUNDER = 1.5 * 2**_MANTISSA_BITS  # adding this leaves the nearest whole number in the lowest bits

_intrinsic: Any = extending.intrinsic


def zeros(*shape: int) -> NDArray[np.float32]:
    """An array that starts on a cache line, so that no load of whole lanes straddles two."""
    size = math.prod(shape)
    memory = np.zeros(size + WIDTH, np.float32)
    start = -memory.ctypes.data % (WIDTH * memory.itemsize) // memory.itemsize
    return memory[start : start + size].reshape(shape)


def padded(size: int) -> int:
    """Round up to whole lanes."""
    return size + -size % WIDTH


class _LanesType(types.Type):
    def __init__(self) -> None:
        super().__init__("Lanes")


@register_model(_LanesType)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, lanes_type: _LanesType) -> None:
        super().__init__(manager, lanes_type, _FLOATS)


_LANES = _LanesType()


def _repeat(builder: Any, value: Any, vector: Any) -> Any:
    first = builder.insert_element(vector(ir.Undefined), value, ir.IntType(32)(0))
    return builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), vector.count)(None))


def _as_lanes(context: Any, builder: Any, value: Any, kind: Any) -> Any:
    if isinstance(kind, _LanesType):
        return value
    return _repeat(builder, context.cast(builder, value, kind, types.float32), _FLOATS)


def _lanewise(build: Callable[..., Any], arity: int) -> Any:
    """An operation on one to three lanes or numbers, from a function that writes its instructions."""

    def codegen(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return build(
            builder, *(_as_lanes(context, builder, *pair) for pair in zip(values, signature.args, strict=True))
        )

    typings = (
        lambda _, x: (_LANES(x), codegen),
        lambda _, x, y: (_LANES(x, y), codegen),
        lambda _, x, y, z: (_LANES(x, y, z), codegen),
    )
    return _intrinsic(typings[arity - 1])


def _llvm(name: str, flags: tuple[str, ...] = ()) -> Callable[..., Any]:
    def build(builder: Any, x: Any) -> Any:
        kind = ir.FunctionType(_FLOATS, [_FLOATS])
        function = cgutils.get_or_insert_function(builder.module, kind, f"llvm.{name}.v{WIDTH}f32")
        return builder.call(function, [x], fastmath=flags)

    return build


def _define_operator(instruction: str, *operators: Any) -> None:
    apply = _lanewise(lambda builder, x, y: getattr(builder, instruction)(x, y, flags=("contract",)), 2)
    for symbol in operators:
        overload(symbol)(lambda x, y: (lambda x, y: apply(x, y)) if _LANES in (x, y) else None)


_define_operator("fadd", operator.add, operator.iadd)
_define_operator("fsub", operator.sub, operator.isub)
_define_operator("fmul", operator.mul, operator.imul)
_define_operator("fdiv", operator.truediv, operator.itruediv)
overload(operator.neg)(lambda x: (lambda x: -1 * x) if x == _LANES else None)


def _add_to_exponent(builder: Any, x: Any, rounded: Any) -> Any:
    shift = builder.shl(builder.bitcast(rounded, _INTS), _INTS(_MANTISSA_BITS))
    return builder.bitcast(builder.add(builder.bitcast(x, _INTS), shift), _FLOATS)


def _exponent(builder: Any, x: Any) -> Any:
    biased = builder.lshr(builder.bitcast(x, _INTS), _INTS(_MANTISSA_BITS))
    return builder.sitofp(builder.sub(biased, _INTS(_EXPONENT_BIAS)), _FLOATS)


def _larger(builder: Any, x: Any, y: Any) -> Any:
    return builder.select(builder.fcmp_ordered(">", x, y), x, y)


full = _lanewise(lambda _, x: x, 1)
sqrt = _lanewise(_llvm("sqrt"), 1)
# For positive, finite numbers. The flag lets the processor refine its quick estimate, to within a few roundings.
inverse_sqrt = _lanewise(
    lambda builder, x: builder.fdiv(_FLOATS(1.0), _llvm("sqrt", ("fast",))(builder, x), flags=("fast",)), 1
)
magnitude = _lanewise(_llvm("fabs"), 1)
maximum = _lanewise(_larger, 2)
minimum = _lanewise(lambda builder, x, y: builder.select(builder.fcmp_ordered("<", x, y), x, y), 2)
# if_positive(gate, x, y) is x where the gate is above zero, and y elsewhere, also where the gate is NaN.
if_positive = _lanewise(
    lambda builder, gate, x, y: builder.select(builder.fcmp_ordered(">", gate, _FLOATS(None)), x, y), 3
)
# These two are 1 where they hold, and 0 elsewhere.
equals = _lanewise(
    lambda builder, x, y: builder.select(builder.fcmp_ordered("==", x, y), _FLOATS(1.0), _FLOATS(None)), 2
)
exceeds = _lanewise(
    lambda builder, x, y: builder.select(builder.fcmp_ordered(">", x, y), _FLOATS(1.0), _FLOATS(None)), 2
)
_times_two_to = _lanewise(_add_to_exponent, 2)  # the power must come with _ROUNDER added
_floor_log2 = _lanewise(_exponent, 1)


def _pointer(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    array_type, index_type = signature.args[:2]
    array = context.make_array(array_type)(context, builder, values[0])
    parts = zip(cgutils.unpack_tuple(builder, values[1]), index_type, strict=True)
    index = [context.cast(builder, part, kind, types.intp) for part, kind in parts]
    index += [context.get_constant(types.intp, 0)] * (array_type.ndim - len(index))
    vector = ir.VectorType(context.get_data_type(array_type.dtype), WIDTH)
    return builder.bitcast(cgutils.get_item_pointer(context, builder, array_type, array, index), vector.as_pointer())


@_intrinsic
def load(_: Any, array: Any, index: Any) -> Any:
    """The lanes that start at an index tuple of a float32, int32 or uint8 array. Indices left out are zero."""

    def codegen(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        stored = builder.load(_pointer(context, builder, signature, values), align=1, typ=vector)
        if array.dtype == types.float32:
            return stored
        return (builder.sitofp if array.dtype.signed else builder.uitofp)(stored, _FLOATS)

    vector = {types.float32: _FLOATS, types.int32: _INTS, types.uint8: ir.VectorType(ir.IntType(8), WIDTH)}[array.dtype]
    return (_LANES(array, index), codegen) if array.layout == "C" else None


@_intrinsic
def store(_: Any, array: Any, index: Any, x: Any) -> Any:
    """Write lanes where `load` would read them."""

    def codegen(context: Any, builder: Any, signature: Any, values: Any) -> None:
        builder.store(values[2], _pointer(context, builder, signature, values), align=1)

    return (types.void(array, index, _LANES), codegen) if array.layout == "C" and array.dtype == types.float32 else None


@_intrinsic
def prefetch(_: Any, array: Any, index: Any) -> Any:
    """Start to bring into the cache the lanes that `load` would read."""

    def codegen(context: Any, builder: Any, signature: Any, values: Any) -> None:
        address = builder.bitcast(_pointer(context, builder, signature, values), cgutils.voidptr_t)
        kind = ir.FunctionType(ir.VoidType(), [address.type, *3 * [cgutils.int32_t]])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(function, [address, *map(cgutils.int32_t, (0, 3, 1))])  # to read, keeping it near, as data

    return types.void(array, index), codegen


@_intrinsic
def four_columns(_: Any, matrix: Any, rows: Any, first: Any) -> Any:
    """`matrix[rows, column]` for four columns from `first` on, given sixteen `rows` of a float32 matrix."""

    def codegen(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        table, numbers = (
            context.make_array(kind)(context, builder, x) for kind, x in zip((matrix, rows), values[:2], strict=True)
        )
        four, column = ir.VectorType(ir.FloatType(), 4), context.cast(builder, values[2], first, types.intp)

        def piece(place: int) -> Any:
            row = builder.load(builder.gep(numbers.data, [cgutils.intp_t(place)]))
            index = [context.cast(builder, row, rows.dtype, types.intp), column]
            address = cgutils.get_item_pointer(context, builder, matrix, table, index)
            return builder.load(builder.bitcast(address, four.as_pointer()), align=1, typ=four)

        def shuffle(x: Any, y: Any, places: list[int]) -> Any:
            return builder.shuffle_vector(x, y, ir.VectorType(ir.IntType(32), len(places))(places))

        def joined(x: Any, y: Any) -> Any:
            return shuffle(x, y, list(range(2 * x.type.count)))

        def woven(x: Any, y: Any, *pattern: int) -> Any:
            return shuffle(x, y, [quarter + place for quarter in range(0, WIDTH, 4) for place in pattern])

        # Each quarter of the lanes is transposed on its own, since shuffles within quarters are the cheap ones.
        a, b, c, d = (joined(joined(piece(i), piece(i + 4)), joined(piece(i + 8), piece(i + 12))) for i in range(4))
        pairs = [[woven(x, y, i, WIDTH + i, i + 1, WIDTH + i + 1) for x, y in ((a, b), (c, d))] for i in (0, 2)]
        columns = [woven(x, y, i, i + 1, WIDTH + i, WIDTH + i + 1) for x, y in pairs for i in (0, 2)]
        return context.make_tuple(builder, signature.return_type, columns)

    fits = matrix.layout == rows.layout == "C" and matrix.dtype == types.float32
    return (types.UniTuple(_LANES, 4)(matrix, rows, first), codegen) if fits else None


@_intrinsic
def lane(_: Any, x: Any, number: Any) -> Any:
    """One of the sixteen numbers."""
    return types.float32(_LANES, types.int32), lambda _, builder, __, values: builder.extract_element(*values)


def _across_lanes(combine: Callable[..., Any]) -> Any:
    """A function that reduces the sixteen numbers to one."""

    def codegen(_: Any, builder: Any, __: Any, values: Any) -> Any:
        x = values[0]
        for gap in (8, 4, 2, 1):
            x = combine(builder, x, builder.shuffle_vector(x, x, _INTS([i ^ gap for i in range(WIDTH)])))
        return builder.extract_element(x, ir.IntType(32)(0))

    return _intrinsic(lambda _, x: (types.float32(_LANES), codegen))


total = _across_lanes(lambda builder, x, y: builder.fadd(x, y))
largest = _across_lanes(_larger)


@_intrinsic
def running_total(_: Any, x: Any) -> Any:
    """In each lane, the sum of the lanes up to and including it."""

    def codegen(_: Any, builder: Any, __: Any, values: Any) -> Any:
        sums = values[0]
        for gap in (1, 2, 4, 8):
            earlier = _INTS([i - gap if i >= gap else WIDTH for i in range(WIDTH)])
            sums = builder.fadd(sums, builder.shuffle_vector(sums, _FLOATS(None), earlier))
        return sums

    return _LANES(_LANES), codegen


@_intrinsic
def count_at_most(_: Any, x: Any, limit: Any) -> Any:
    """The number of lanes in which `x` is at most `limit`."""

    def codegen(_: Any, builder: Any, __: Any, values: Any) -> Any:
        bits = builder.bitcast(builder.fcmp_ordered("<=", *values), ir.IntType(WIDTH))
        return builder.ctpop(builder.zext(bits, ir.IntType(64)))

    return types.int64(_LANES, _LANES), codegen


@_intrinsic
def positive_bits(_: Any, x: Any) -> Any:
    """A whole number with a bit set for each lane that is above zero, the first lane lowest."""

    def codegen(_: Any, builder: Any, __: Any, values: Any) -> Any:
        bits = builder.bitcast(builder.fcmp_ordered(">", values[0], _FLOATS(None)), ir.IntType(WIDTH))
        return builder.zext(bits, ir.IntType(64))

    return types.int64(_LANES), codegen


@_intrinsic
def _scatter_bits(_: Any, seed: Any) -> Any:
    """Sixteen whole numbers below 2**23, from eight outputs of the SplitMix64 generator."""

    def codegen(_: Any, builder: Any, __: Any, values: Any) -> Any:
        steps = _WORDS([0x9E3779B97F4A7C15 * i % 2**64 for i in range(1, _WORDS.count + 1)])
        words = builder.add(_repeat(builder, values[0], _WORDS), steps)
        for shift, multiplier in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB), (31, 1)):
            words = builder.mul(builder.xor(words, builder.lshr(words, _WORDS(shift))), _WORDS(multiplier))
        return builder.sitofp(builder.lshr(builder.bitcast(words, _INTS), _INTS(32 - _MANTISSA_BITS)), _FLOATS)

    return _LANES(types.int64), codegen


@inline
def aligned(rows: int, columns: int) -> NDArray[np.float32]:
    """`zeros`, for compiled code."""
    memory = np.zeros(rows * columns + WIDTH, np.float32)
    start = -np.int64(memory.ctypes.data) % (4 * WIDTH) // 4
    return memory[start : start + rows * columns].reshape(rows, columns)


@inline
def add(array: NDArray[np.float32], index: tuple[int, ...], x: Lanes) -> None:
    store(array, index, load(array, index) + x)


@inline
def clear(matrix: NDArray[np.float32]) -> None:
    for row in range(len(matrix)):
        for start in range(0, matrix.shape[1], WIDTH):
            store(matrix, (row, start), full(0))


@inline
def uniform(rng: np.random.Generator) -> Lanes:
    """Independent draws from the open interval (0, 1), for the price of one."""
    return (_scatter_bits(np.int64(rng.random() * 2.0**53)) + 0.5) * 2.0**-_MANTISSA_BITS


@inline
def _exp2(x: Lanes) -> Lanes:
    rounded = x + _ROUNDER
    r = x - (rounded - _ROUNDER)
    # A minimax fit of 2**r between -1/2 and 1/2.
    series = 1 + r * (0.69314698 + r * (0.24022242 + r * (0.055507337 + r * (0.0096715126 + r * 0.0013264733))))
    return _times_two_to(series, rounded)


@inline
def exp(x: Lanes) -> Lanes:
    """The exponential. It levels off at 2**-100 and 2**100, short of overflow and of slow subnormal numbers."""
    return _exp2(minimum(maximum(x * _LOG2_E, -100), 100))


@inline
def decay(x: Lanes) -> Lanes:
    """exp(-|x|)."""
    return _exp2(maximum(magnitude(x) * -_LOG2_E, -100))


@inline
def log1p(x: Lanes) -> Lanes:
    """log(1 + x) for x from 0 to 1, by the series of the inverse hyperbolic tangent."""
    t = x / (2 + x)
    s = t * t
    return t * (2 + s * (2 / 3 + s * (2 / 5 + s * (2 / 7 + s * (2 / 9 + s * (2 / 11 + s * (2 / 13)))))))


@inline
def log(x: Lanes) -> Lanes:
    """The logarithm of positive numbers."""
    whole = _floor_log2(x)
    return whole * math.log(2) + log1p(_times_two_to(x, _ROUNDER - whole) - 1)


@inline
def normal(rng: np.random.Generator) -> Lanes:
    """Independent standard normal draws, by Box and Muller's transform."""
    angle = (uniform(rng) - 0.5) * math.pi
    s = angle * angle
    sine = angle * (1 - s * (1 / 6 - s * (1 / 120 - s * (1 / 5040 - s * (1 / 362880 - s * (1 / 39916800))))))
    return sqrt(maximum(-2 * log(uniform(rng)), 0)) * sine


@inline
def softplus_and_sigmoid(x: Lanes) -> tuple[Lanes, Lanes]:
    """log(1 + exp(x)) and its derivative."""
    small = decay(x)
    return maximum(x, 0) + log1p(small), if_positive(x, 1, small) / (1 + small)
