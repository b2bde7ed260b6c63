"""Rotary position embedding."""

from crosswarp import te
from crosswarp.errors import ArgumentError
from crosswarp.ops.shapes import (
    FLOATS,
    Position,
    broadcast_read,
    check_broadcasts_to,
    check_one_type,
    check_tensor,
    define,
    same_size,
    size_of,
    widened,
)
from crosswarp.tir.bounds import Facts
from crosswarp.tir.construct import select
from crosswarp.tir.expr import Expr
from crosswarp.tir.simplify import prove


def rotary_embedding(x: te.Tensor, cos: te.Tensor, sin: te.Tensor, interleaved: bool = False) -> te.Tensor:
    """Turns pairs of features: `(a, b)` becomes `(a * cos - b * sin, a * sin + b * cos)`.

    The last axis of `cos` and `sin` has an angle for each of `h` pairs, and their other axes broadcast to those of `x`.
    Pair `i` is features `i` and `i + h`, or if `interleaved`, `2 * i` and `2 * i + 1`. Further features are copied.
    """
    for operand in (x, cos, sin):
        check_tensor("rotary_embedding", operand, FLOATS, 1)
    check_one_type("rotary_embedding", x, cos, sin)
    pairs = cos.shape[-1]
    spare = size_of(x.shape[-1] - 2 * pairs)
    if not same_size(sin.shape[-1], pairs) or not prove(spare >= 0, Facts(spare.variables)):
        raise ArgumentError(
            f"rotary_embedding needs as many angles in `{cos!r}` as in `{sin!r}`, and two features of `{x!r}` for each"
        )
    for table in (cos, sin):
        check_broadcasts_to("rotary_embedding", table, (*x.shape[:-1], pairs))

    def element(at: Position) -> Expr:
        *row, feature = at
        is_first = feature % 2 < 1 if interleaved else feature < pairs
        apart = 1 if interleaved else pairs
        pair = feature // 2 if interleaved else select(is_first, feature, feature - pairs)
        other = widened(x(*row, select(is_first, feature + apart, feature - apart)))
        c, s = (widened(broadcast_read(table, (*row, pair))) for table in (cos, sin))
        turned = widened(x(*at)) * c + select(is_first, -other, other) * s
        return te.if_then_else(feature < 2 * pairs, turned.astype(x.dtype), x(*at))

    return define("rotary_embedding", x.shape, element)
