"""What a kernel cannot say in plain Python: vectors that stay in registers, and prefetching.

A vector can be added to another and multiplied by a number. Each of its lanes gets the very result
that the same sum gives for single numbers, on any processor.
"""

import operator
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

LANES = 32  # of float32, these fill 2 registers with AVX-512, 4 with AVX2 and 8 with NEON
_CACHE_LINE = 64  # bytes


class _Vector(types.Type):
    def __init__(self, dtype: Any) -> None:
        super().__init__(f"Vector({dtype})")
        self.dtype = dtype


@register_model(_Vector)
class _Model(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: _Vector) -> None:
        lane = manager.lookup(vector.dtype).get_value_type()
        super().__init__(manager, vector, ir.VectorType(lane, LANES))


def _address(context: Any, builder: Any, kind: Any, array: Any, *index: Any) -> Any:
    view = context.make_array(kind)(context, builder, array)
    first = cgutils.get_item_pointer(context, builder, kind, view, index)
    return builder.bitcast(first, context.get_value_type(_Vector(kind.dtype)).as_pointer())


@intrinsic  # type: ignore[untyped-decorator]
def load(_: Any, array: Any, row: Any, column: Any) -> Any:
    """`array[row, column : column + LANES]`, which must all exist, of an array in C order."""

    def generate(context: Any, builder: Any, _: Any, args: Any) -> Any:
        return builder.load(_address(context, builder, array, *args), align=1)

    return _Vector(array.dtype)(array, types.intp, types.intp), generate


@intrinsic  # type: ignore[untyped-decorator]
def store(_: Any, array: Any, row: Any, column: Any, vector: Any) -> Any:
    """The reverse of `load`."""

    def generate(context: Any, builder: Any, _: Any, args: Any) -> None:
        builder.store(args[3], _address(context, builder, array, *args[:3]), align=1)

    return types.void(array, types.intp, types.intp, _Vector(array.dtype)), generate


@type_callable(operator.add)  # type: ignore[untyped-decorator]
def _type_sum(_: Any) -> Any:
    return lambda a, b: b if isinstance(b, _Vector) and a == b else None


@type_callable(operator.mul)  # type: ignore[untyped-decorator]
def _type_product(_: Any) -> Any:
    return lambda a, b: b if isinstance(b, _Vector) and a == b.dtype else None


@lower_builtin(operator.add, _Vector, _Vector)  # type: ignore[untyped-decorator]
def _sum(_context: Any, builder: Any, _signature: Any, args: Any) -> Any:
    return builder.fadd(*args)


@lower_builtin(operator.mul, types.Float, _Vector)  # type: ignore[untyped-decorator]
def _product(_context: Any, builder: Any, _signature: Any, args: Any) -> Any:
    number, vector = args
    first = builder.insert_element(vector.type(ir.Undefined), number, cgutils.int32_t(0))
    everywhere = builder.shuffle_vector(first, first, ir.VectorType(cgutils.int32_t, LANES)(None))
    return builder.fmul(everywhere, vector)


@intrinsic  # type: ignore[untyped-decorator]
def prefetch(_: Any, record: Any) -> Any:
    """Start bringing a record into the cache, and go on without waiting for it."""

    def generate(_context: Any, builder: Any, _signature: Any, args: Any) -> None:
        options = [cgutils.int32_t(n) for n in (0, 3, 1)]  # to be read, to be kept, and not code
        kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, *[cgutils.int32_t] * 3])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0i8")
        start = builder.bitcast(args[0], cgutils.voidptr_t)
        for offset in range(0, record.size, _CACHE_LINE):
            builder.call(function, [builder.gep(start, [cgutils.intp_t(offset)]), *options])

    return types.void(record), generate
