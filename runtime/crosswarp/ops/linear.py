"""Matrix products, as views over `dense`, whose implementations they inherit."""

import math

from crosswarp import te
from crosswarp.errors import ArgumentError
from crosswarp.ops.contraction import dense
from crosswarp.ops.elementwise import astype
from crosswarp.ops.layout import broadcast_to, expand_dims, squeeze, swapaxes
from crosswarp.ops.normalization import softmax
from crosswarp.ops.schedules.machine import known
from crosswarp.ops.shapes import (
    FLOATS,
    NUMBERS,
    Position,
    broadcast_read,
    broadcast_shape,
    check_broadcasts_to,
    check_one_type,
    check_tensor,
    define,
    same_shape,
    widened,
    working_type,
)
from crosswarp.tir.construct import select
from crosswarp.tir.dtype import DType
from crosswarp.tir.expr import Expr


def _rows_by_rows(who: str, a: te.Tensor, b: te.Tensor, dtype: DType) -> te.Tensor:
    """`a @ b.T` in the working type of `dtype`, with leading axes broadcast."""
    batch = broadcast_shape(who, [a.shape[:-2], b.shape[:-2]])
    x, w = (broadcast_to(t, (*(batch if t.ndim > 2 else ()), *t.shape[-2:])) for t in (a, b))
    return dense(x, w, out_dtype=working_type(dtype))


def matmul(a: te.Tensor, b: te.Tensor, out_dtype: object = None) -> te.Tensor:
    """`a @ b`, summed in `out_dtype`. Leading axes are batches and broadcast; a vector is a row or a column."""
    for operand in (a, b):
        check_tensor("matmul", operand, NUMBERS, 1)
    check_one_type("matmul", a, b)
    rows = a if a.ndim > 1 else expand_dims(a, 0)
    columns = swapaxes(b, -1, -2) if b.ndim > 1 else expand_dims(b, 0)
    if not same_shape(rows.shape[-1:], columns.shape[-1:]):
        raise ArgumentError(f"matmul cannot multiply `{a!r}` by `{b!r}`: {rows.shape[-1]} is not {columns.shape[-1]}")
    dtype = a.dtype if out_dtype is None else DType(out_dtype)
    product = _rows_by_rows("matmul", rows, columns, dtype)
    added = [axis for axis, operand in ((-2, a), (-1, b)) if operand.ndim == 1]
    product = product if product.dtype is dtype else astype(product, dtype)
    return squeeze(product, added) if added else product


def heads_a_group(x: te.Tensor, query: te.Tensor) -> int:
    """How many query heads share each head of these keys or values. It is 1 where broadcasting says it all."""
    if min(x.ndim, query.ndim) < 3 or x.shape[-3].variables or query.shape[-3].variables:
        return 1
    own, heads = (known(t.shape[-3], 0) for t in (x, query))
    return heads // own if 1 < own < heads and not heads % own else 1


def _for_each_head(x: te.Tensor, query: te.Tensor) -> te.Tensor:
    if (group := heads_a_group(x, query)) == 1:
        return x
    shape = (*x.shape[:-3], query.shape[-3], *x.shape[-2:])
    return define(f"{x.name}.shared", shape, lambda at: x(*at[:-3], at[-3] // group, *at[-2:]))


def check_attention(who: str, query: te.Tensor, key: te.Tensor, value: te.Tensor) -> None:
    for operand in (query, key, value):
        check_tensor(who, operand, FLOATS, 2)
    check_one_type(who, query, key, value)
    if not same_shape((query.shape[-1], key.shape[-2]), (key.shape[-1], value.shape[-2])):
        raise ArgumentError(f"{who} needs `{key!r}` to have the features of `{query!r}` and the rows of `{value!r}`")


def attention(
    query: te.Tensor,
    key: te.Tensor,
    value: te.Tensor,
    mask: te.Tensor | None = None,
    causal: bool = False,
    scale: float | None = None,
) -> te.Tensor:
    """`softmax(query @ key.T * scale + mask) @ value`, on `[..., heads, positions, features]`.

    A bool mask says which keys take part, and `causal` keeps those up to the query's own position. The scale is
    `1 / sqrt(features)` by default. There may be fewer heads of keys and values, each for a group of query heads.
    """
    check_attention("attention", query, key, value)
    scores = _rows_by_rows("attention", query, _for_each_head(key, query), query.dtype)
    if mask is not None:
        check_tensor("attention", mask, ("bool", "float"))
        check_broadcasts_to("attention", mask, scores.shape)

    def logit(at: Position) -> Expr:
        score = scores(*at) * (te.rsqrt(query.shape[-1].astype(scores.dtype)) if scale is None else scale)
        if mask is not None:
            entry = broadcast_read(mask, at)
            score = select(entry, score, -math.inf) if entry.dtype.is_bool else score + entry.astype(score.dtype)
        return select(at[-1] <= at[-2], score, -math.inf) if causal else score

    weights = softmax(define("logits", scores.shape, logit))
    rows = swapaxes(_for_each_head(value, query), -1, -2)
    columns = define("columns", rows.shape, lambda at: widened(rows(*at)))
    mixed = _rows_by_rows("attention", weights, columns, query.dtype)
    return define("attention", mixed.shape, lambda at: mixed(*at).astype(query.dtype))
