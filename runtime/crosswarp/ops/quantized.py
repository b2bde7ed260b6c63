"""Matrix products with weights of four bits, as a view over `dense`, whose implementations they inherit."""

from numbers import Integral

from crosswarp import te
from crosswarp.errors import ArgumentError
from crosswarp.ops.contraction import dense
from crosswarp.ops.elementwise import astype
from crosswarp.ops.schedules.planner import UNPACKS
from crosswarp.ops.shapes import (
    FLOATS,
    INTEGERS,
    NUMBERS,
    Position,
    check_one_type,
    check_tensor,
    define,
    same_shape,
    size_of,
    widened,
    working_type,
)
from crosswarp.tir.construct import ceildiv
from crosswarp.tir.expr import Expr


def dense_int4(
    x: te.Tensor, packed: te.Tensor, scales: te.Tensor, zero_points: te.Tensor | None = None, block: int = 32
) -> te.Tensor:
    """`x @ w.T`, where `w[j, k]` is `(q[j, k] - zero_points[j, k // block]) * scales[j, k // block]`, in `x`'s type.

    A row of `packed` holds a row of `q`, numbers from 0 to 15, in integers of any width, from the lowest bits up. The
    zero points are 8 by default. The last integer and the last block of a row need not be full.
    """
    check_tensor("dense_int4", x, FLOATS, 2)
    check_tensor("dense_int4", packed, INTEGERS, 2)
    check_tensor("dense_int4", scales, FLOATS)
    check_one_type("dense_int4", x, scales)
    if zero_points is not None:
        check_tensor("dense_int4", zero_points, NUMBERS)
    if not isinstance(block, Integral) or block < 1:
        raise ArgumentError(f"the block of dense_int4 is a whole number from 1 up, not {block!r}")
    rows, depth, in_word = packed.shape[0], x.shape[-1], packed.dtype.bits // 4
    for operand, share in ((packed, in_word), (scales, int(block)), (zero_points, int(block))):
        wanted = rows, size_of(ceildiv(depth, share))
        if operand is not None and not same_shape(operand.shape, wanted):
            raise ArgumentError(
                f"dense_int4 needs `{operand!r}` to have the shape {wanted}: an element for each {share} of the "
                f"{depth} features of `{x!r}`"
            )

    def weight(at: Position) -> Expr:
        j, k = at
        word = packed(j, k // in_word)
        level = (word >> (k % in_word * 4).astype(word.dtype) & 15).astype(working_type(x.dtype))
        zero = 8 if zero_points is None else zero_points(j, k // block).astype(level.dtype)
        return ((level - zero) * widened(scales(j, k // block))).astype(x.dtype)

    weights = define("weights", (rows, depth), weight)
    weights.op.attrs[UNPACKS] = True
    product = dense(x, weights, out_dtype=working_type(x.dtype))
    return product if product.dtype is x.dtype else astype(product, x.dtype)
