"""Eight columns of a matrix product, summed in the processor's registers.

This is the one loop that is written for LLVM directly. From Python it keeps the sums in memory and checks at each row
whether the arrays overlap, which for a small network takes three times as long as the arithmetic.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import lower_builtin, type_callable

from edge_agent.kernels import Floats

LANES = 8


def add_lanes(total: Floats, matrix: Floats, x: Floats, start: int, skipped: int) -> None:
    """`add_product` for the eight columns from `start`, but for the first `skipped` of them."""
    for column in range(start + skipped, start + LANES):
        for row in range(len(x)):
            total[column] += x[row] * matrix[row * len(total) + column]


@type_callable(add_lanes)  # type: ignore[untyped-decorator]
def _type_add_lanes(context: Any) -> Any:
    def result(total: Any, matrix: Any, x: Any, start: Any, skipped: Any) -> Any:
        fit = all((array.dtype, array.ndim, array.layout) == (total.dtype, 1, "C") for array in (total, matrix, x))
        return types.none if fit else None

    return result


@lower_builtin(add_lanes, *[types.Array] * 3, types.intp, types.intp)  # type: ignore[untyped-decorator]
def _lower_add_lanes(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    total, matrix, x = (context.make_array(signature.args[n])(context, builder, arguments[n]) for n in range(3))
    start, skipped = arguments[3:]
    vector = ir.VectorType(context.get_data_type(signature.args[0].dtype), LANES)

    def lanes_at(array: Any, place: Any) -> Any:
        return builder.bitcast(builder.gep(array.data, [place]), vector.as_pointer())

    def in_each_lane(number: Any) -> Any:
        first = builder.insert_element(ir.VectorType(number.type, LANES)(ir.Undefined), number, cgutils.int32_t(0))
        return builder.shuffle_vector(first, first, ir.VectorType(cgutils.int32_t, LANES)([0] * LANES))

    before = builder.load(lanes_at(total, start), align=1)
    sums = cgutils.alloca_once_value(builder, before)
    with cgutils.for_range(builder, x.nitems) as row:
        weights = builder.load(lanes_at(matrix, builder.add(builder.mul(row.index, total.nitems), start)), align=1)
        product = builder.fmul(
            in_each_lane(builder.load(builder.gep(x.data, [row.index]))), weights, flags=["contract"]
        )
        builder.store(builder.fadd(builder.load(sums), product, flags=["contract"]), sums)
    kept = builder.icmp_signed("<", ir.VectorType(skipped.type, LANES)(list(range(LANES))), in_each_lane(skipped))
    builder.store(builder.select(kept, before, builder.load(sums)), lanes_at(total, start), align=1)
    return context.get_dummy_value()
