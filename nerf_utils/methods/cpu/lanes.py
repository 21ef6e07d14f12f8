"""Sixteen floats as one Numba value, with which a kernel calculates as it would with one float.

LLVM maps them onto the vectors that the processor has: one of AVX-512, two of AVX2, or four of
Arm's NEON. Nothing here names an instruction of any of those. Each `intrinsic` gives Numba a
function's types, and a `lower` function that writes its LLVM code.
"""

import operator
from collections.abc import Callable, Iterator
from typing import Any

from llvmlite import ir
from numba import njit, types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

WIDTH = 16
FLOAT = ir.FloatType()
INT = ir.IntType(32)
FLOATS = ir.VectorType(FLOAT, WIDTH)
INTS = ir.VectorType(INT, WIDTH)

Lanes = Any  # in annotations: sixteen floats, or a number that stands for sixteen of itself
inlined = njit(
    forceinline=True, error_model="numpy", no_cpython_wrapper=True, no_cfunc_wrapper=True
)


class LanesType(types.Type):
    pass


lanes = LanesType("lanes")


@register_model(LanesType)
class LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Any) -> None:
        super().__init__(manager, kind, FLOATS)


def shuffled(builder: Any, a: Any, b: Any, places: Any) -> Any:
    """The lanes of `a` and `b`, numbered one after the other, that are at these places."""
    places = list(places)
    return builder.shuffle_vector(a, b, ir.VectorType(INT, len(places))(places))


def widened(context: Any, builder: Any, signature: Any, values: Any) -> Iterator[Any]:
    """The arguments, with each plain number repeated in every lane."""
    for value, kind in zip(values, signature.args, strict=True):
        if kind != lanes:
            number = context.cast(builder, value, kind, types.float32)
            first = builder.insert_element(FLOATS(None), number, INT(0))
            value = shuffled(builder, first, first, [0] * WIDTH)
        yield value


# Arithmetic


def define(function: Callable, instruction: str) -> None:
    def lower(context: Any, builder: Any, *call: Any) -> Any:
        # "contract" lets a product and a sum be one instruction. NaN and infinity keep their rules.
        return getattr(builder, instruction)(*widened(context, builder, *call), flags=["contract"])

    type_callable(function)(lambda _: lambda a, b: lanes if lanes in (a, b) else None)
    for pair in (LanesType, LanesType), (LanesType, types.Number), (types.Number, LanesType):
        lower_builtin(function, *pair)(lower)


for name, instruction in {"add": "fadd", "sub": "fsub", "mul": "fmul", "truediv": "fdiv"}.items():
    define(getattr(operator, name), instruction)
    define(getattr(operator, f"i{name}"), instruction)


@intrinsic
def repeat(_: Any, number: Any) -> Any:
    return lanes(number), lambda *call: next(widened(*call))


@intrinsic
def if_less(_: Any, a: Any, b: Any, then: Any, otherwise: Any) -> Any:
    """`where(a < b, then, otherwise)`."""

    def lower(context: Any, builder: Any, *call: Any) -> Any:
        a, b, then, otherwise = widened(context, builder, *call)
        return builder.select(builder.fcmp_ordered("<", a, b), then, otherwise)

    return lanes(a, b, then, otherwise), lower


@intrinsic
def less_bits(_: Any, a: Any, b: Any) -> Any:
    """An integer whose bit i says whether a < b in lane i."""

    def lower(context: Any, builder: Any, *call: Any) -> Any:
        is_less = builder.fcmp_ordered("<", *widened(context, builder, *call))
        return builder.zext(builder.bitcast(is_less, ir.IntType(WIDTH)), ir.IntType(64))

    return types.int64(a, b), lower


@intrinsic
def lowest_bit(_: Any, bits: Any) -> Any:
    """The place of the lowest bit that is set."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.cttz(values[0], cgutils.false_bit)

    return types.int64(types.int64), lower


@intrinsic
def sqrt(_: Any, x: Any) -> Any:
    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        kind = ir.FunctionType(FLOATS, [FLOATS])
        root = cgutils.get_or_insert_function(builder.module, kind, "llvm.sqrt.v16f32")
        return builder.call(root, values)

    return lanes(lanes), lower


@intrinsic
def split_power(_: Any, x: Any) -> Any:
    """2 to the whole part of x, which is written straight into a float's exponent, and the rest."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        whole = builder.fptosi(values[0], INTS)
        bits = builder.shl(builder.add(whole, INTS([127] * WIDTH)), INTS([23] * WIDTH))
        rest = builder.fsub(values[0], builder.sitofp(whole, FLOATS))
        parts = [builder.bitcast(bits, FLOATS), rest]
        return context.make_tuple(builder, signature.return_type, parts)

    return types.UniTuple(lanes, 2)(lanes), lower


@inlined
def exp2(x: Lanes) -> Lanes:
    """2 to the power of x <= 0, to a relative error under 1e-5. NaN gives almost zero."""
    power, f = split_power(if_less(-30.0, x, x, -30.0))
    rest = 0.99999808 + f * (0.69304893 + f * (0.23943060 + f * (0.05321312 + f * 0.00683513)))
    return power * rest


@inlined
def clip(x: Lanes, low: Lanes, high: Lanes) -> Lanes:
    x = if_less(low, x, x, low)
    return if_less(x, high, x, high)


@intrinsic(prefer_literal=True)
def swapped(_: Any, x: Any, apart: Any) -> Any:
    """Each lane changes places with the one that is 1, 2, 4 or 8 `apart`, which is a constant."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        places = [lane ^ apart.literal_value for lane in range(WIDTH)]
        return shuffled(builder, values[0], values[0], places)

    return lanes(lanes, apart), lower


def summed(builder: Any, vectors: list) -> Any:
    """Each round adds neighbouring lanes, and packs two vectors into one."""
    for _ in range(4):
        vectors += [FLOATS(None)] * (len(vectors) % 2)
        pairs = list(zip(vectors[::2], vectors[1::2], strict=True))
        even = [shuffled(builder, *pair, range(0, 2 * WIDTH, 2)) for pair in pairs]
        odd = [shuffled(builder, *pair, range(1, 2 * WIDTH, 2)) for pair in pairs]
        vectors = list(map(builder.fadd, even, odd))
    return vectors[0]


@intrinsic
def total(_: Any, x: Any) -> Any:
    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.extract_element(summed(builder, list(values)), INT(0))

    return types.float32(lanes), lower


@intrinsic
def totals(_: Any, vectors: Any) -> Any:
    """Lane i of the result is the sum of the lanes of `vectors[i]`, or zero if there is none."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return summed(builder, cgutils.unpack_tuple(builder, values[0]))

    return lanes(vectors), lower


# Memory


def accessors(run: int) -> tuple[Any, Any]:
    """`load(array, row, column)` and `store(array, row, column, value)`, for a matrix of floats.

    The lanes are a rectangle of the matrix, `run` columns wide, with its first corner there.
    Like Numba's own indexing, these check their bounds only if NUMBA_BOUNDSCHECK is set.
    """
    piece = ir.VectorType(FLOAT, run)

    def pointers(context: Any, builder: Any, signature: Any, values: Any) -> Iterator[Any]:
        kind, *index_kinds = signature.args[:3]
        array = context.make_array(kind)(context, builder, values[0])
        given = zip(values[1:], index_kinds, strict=False)
        row, column = (context.cast(builder, *index, types.intp) for index in given)
        for down in range(WIDTH // run):
            for across in (run - 1, 0):  # the last of the row, only for the check, and the first
                index = builder.add(row, row.type(down)), builder.add(column, row.type(across))
                first = cgutils.get_item_pointer(
                    context, builder, kind, array, index, boundscheck=context.enable_boundscheck
                )
            yield builder.bitcast(first, piece.as_pointer())

    def lower_load(context: Any, builder: Any, *call: Any) -> Any:
        parts = [builder.load(at, align=4) for at in pointers(context, builder, *call)]
        while len(parts) > 1:
            both = range(2 * parts[0].type.count)
            pairs = zip(parts[::2], parts[1::2], strict=True)
            parts = [shuffled(builder, *pair, both) for pair in pairs]
        return parts[0]

    def lower_store(context: Any, builder: Any, signature: Any, values: Any) -> None:
        for i, at in enumerate(pointers(context, builder, signature, values)):
            part = shuffled(builder, values[3], values[3], range(i * run, (i + 1) * run))
            builder.store(part, at, align=4)

    def is_matrix(array: Any) -> bool:
        return (array.dtype, array.ndim, array.layout) == (types.float32, 2, "C")

    def load(_: Any, array: Any, row: Any, column: Any) -> Any:
        return (lanes(array, row, column), lower_load) if is_matrix(array) else None

    def store(_: Any, array: Any, row: Any, column: Any, value: Any) -> Any:
        return (types.void(array, row, column, lanes), lower_store) if is_matrix(array) else None

    return intrinsic(load), intrinsic(store)


load, store = accessors(WIDTH)  # along a row
load_square, store_square = accessors(4)
load_column, store_column = accessors(1)


@intrinsic
def prefetch(_: Any, array: Any, row: Any, column: Any) -> Any:
    """Start to bring an entry of a matrix into the cache. It only hints, so any index is safe."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> None:
        matrix = context.make_array(array)(context, builder, values[0])
        at = cgutils.get_item_pointer(context, builder, array, matrix, values[1:])
        kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, INT, INT, INT])
        hint = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch")
        builder.call(hint, [builder.bitcast(at, cgutils.voidptr_t), INT(0), INT(3), INT(1)])

    return types.void(array, types.intp, types.intp), lower
