"""Operators that take positions from a tensor.

A negative index counts from the end. A kernel cannot raise an error, so an index beyond either end reads that end.
"""

from crosswarp import te
from crosswarp.errors import ArgumentError
from crosswarp.ops.layout import reshape
from crosswarp.ops.shapes import (
    INTEGERS,
    Extent,
    Position,
    axis_of,
    broadcast_read,
    broadcast_shape,
    check_tensor,
    define,
    is_negative,
    replaced,
    same_shape,
    same_size,
    size_of,
)
from crosswarp.tir.construct import all_of, select
from crosswarp.tir.dtype import DType
from crosswarp.tir.expr import ZERO, Expr


def from_start(index: Expr, extent: Expr) -> Expr:
    """In a signed type that holds both. What lies beyond the end stays there."""
    if index.dtype.kind == "uint":
        return (te.min(index, extent.astype(index.dtype)) if index.dtype.bits >= 32 else index).astype(extent.dtype)
    return select(index < 0, index + extent, index)


def _gathered(x: te.Tensor, at: Position, chosen: range) -> Expr:
    """The indices on the chosen axes come from data."""
    safe = [
        te.max(te.min(from_start(i, extent), extent - 1), 0).astype(extent.dtype) if axis in chosen else i
        for axis, (i, extent) in enumerate(zip(at, x.shape, strict=True))
    ]
    return te.if_then_else(all_of(x.shape[axis] > 0 for axis in chosen), x(*safe), te.const(0, x.dtype))


def _check(who: str, x: te.Tensor, indices: te.Tensor) -> None:
    check_tensor(who, x)
    check_tensor(who, indices, INTEGERS)


def take(x: te.Tensor, indices: te.Tensor, axis: int | None = None) -> te.Tensor:
    """Whole slices of `x`: the axes of `indices` stand in the place of `axis`."""
    _check("take", x, indices)
    source, along = (reshape(x, -1), 0) if axis is None else (x, axis_of("take", axis, x.ndim))
    stop = along + indices.ndim

    def element(at: Position) -> Expr:
        return _gathered(source, (*at[:along], indices(*at[along:stop]), *at[stop:]), range(along, along + 1))

    return define("take", replaced(source.shape, along, *indices.shape), element)


def take_along_axis(x: te.Tensor, indices: te.Tensor, axis: int = -1) -> te.Tensor:
    """One element of `x` for each index. Along the other axes the two broadcast."""
    _check("take_along_axis", x, indices)
    along = axis_of("take_along_axis", axis, x.ndim)
    if indices.ndim != x.ndim:
        raise ArgumentError(f"take_along_axis takes indices with as many axes as `{x!r}`, not `{indices!r}`")
    shape = broadcast_shape("take_along_axis", [replaced(x.shape, along, indices.shape[along]), indices.shape])

    def element(at: Position) -> Expr:
        own = [i if same_size(a, b) else ZERO for i, a, b in zip(at, x.shape, shape, strict=True)]
        return _gathered(x, replaced(own, along, broadcast_read(indices, at)), range(along, along + 1))

    return define("take_along_axis", shape, element)


def gather_nd(x: te.Tensor, indices: te.Tensor, batch_dims: int = 0) -> te.Tensor:
    """The last axis of `indices` holds positions in the axes of `x` that follow the `batch_dims` they share."""
    _check("gather_nd", x, indices)
    depth = indices.shape[-1] if indices.ndim > batch_dims >= 0 else None
    stop = next((stop for stop in range(batch_dims, x.ndim + 1) if te.const(stop - batch_dims) is depth), None)
    if stop is None or not same_shape(x.shape[:batch_dims], indices.shape[:batch_dims]):
        raise ArgumentError(f"`{indices!r}` does not hold positions in `{x!r}` after {batch_dims} shared axes")
    outer = indices.ndim - 1

    def element(at: Position) -> Expr:
        named = [indices(*at[:outer], i) for i in range(stop - batch_dims)]
        return _gathered(x, (*at[:batch_dims], *named, *at[outer:]), range(batch_dims, stop))

    return define("gather_nd", (*indices.shape[:-1], *x.shape[stop:]), element)


def one_hot(indices: te.Tensor, depth: Extent, axis: int = -1, dtype: object = "float32") -> te.Tensor:
    """A new axis of `depth` elements, with 1 at each index and 0 elsewhere. An index beyond it gives only zeros."""
    check_tensor("one_hot", indices, INTEGERS)
    along, extent = axis_of("one_hot", axis, indices.ndim + 1), size_of(depth)
    if is_negative(extent):
        raise ArgumentError(f"the depth of one_hot cannot be {depth}")

    def element(at: Position) -> Expr:
        return from_start(indices(*replaced(at, along)), extent).equal(at[along]).astype(DType(dtype))

    return define("one_hot", (*indices.shape[:along], extent, *indices.shape[along:]), element)
