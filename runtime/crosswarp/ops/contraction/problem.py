"""What every implementation of dense computes."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from crosswarp import te
from crosswarp.errors import ArgumentError
from crosswarp.ops.fusion import Template
from crosswarp.ops.layout import swapaxes
from crosswarp.ops.schedules.machine import known
from crosswarp.ops.shapes import same_shape, same_size
from crosswarp.tir.dtype import DType
from crosswarp.tir.expr import Cast, Expr, Load
from crosswarp.tir.operand import ExprLike
from crosswarp.tir.visit import substitute

OVERLAPS = "overlaps"
"""The attribute of an operand whose rows share elements, so that a packed copy would be several times larger.

It holds the sizes of the window that a row runs through.
"""


@dataclass(frozen=True, eq=False)
class Dense:
    """`y[..., i, j] = sum_k x[..., i, k] * w[..., j, k] + bias[j]`. Either operand may lack the leading axes."""

    x: te.Tensor
    w: te.Tensor
    bias: te.Tensor | None
    dtype: DType

    @property
    def batch(self) -> tuple[Expr, ...]:
        return max(self.x.shape[:-2], self.w.shape[:-2], key=len)

    @property
    def rows(self) -> Expr:
        return self.x.shape[-2]

    @property
    def columns(self) -> Expr:
        return self.w.shape[-2]

    @property
    def depth(self) -> Expr:
        return self.x.shape[-1]

    def element(self, operand: te.Tensor, batch: list[Expr], row: ExprLike, k: ExprLike) -> Expr:
        """Of either operand, in the type of the result."""
        return operand(*batch[: operand.ndim - 2], row, k).astype(self.dtype)

    def with_operands_apart(self) -> "Dense":
        """The same, with two tensors even for `x @ x.T`, so that each can be cached for its own tile."""
        return replace(self, w=te.compute(self.w.shape, self.w, name=self.w.name)) if self.x is self.w else self

    def product(self) -> te.Tensor:
        """The sums, as the definition has them."""
        k = te.reduce_axis((0, self.depth), name="k")

        def total(*position: Expr) -> Expr:
            *batch, i, j = position
            return te.sum(self.element(self.x, batch, i, k) * self.element(self.w, batch, j, k), axis=k)

        product: te.Tensor = te.compute((*self.batch, self.rows, self.columns), total, name="product")
        return product

    def result(self, total: Callable[..., Expr], template: Template | None = None) -> te.Tensor:
        """Adds the bias to `total(..., i, j)`."""

        def biased(*position: Expr) -> Expr:
            value = total(*position)
            if self.bias is not None:
                value += self.bias(position[-1]).astype(value.dtype)
            return value.astype(self.dtype)

        attrs = None if template is None else template.attrs
        y: te.Tensor = te.compute((*self.batch, self.rows, self.columns), biased, name="dense", attrs=attrs)
        return y


def is_transposed(operand: te.Tensor) -> bool:
    """Whether it is a view whose rows, rather than the elements of one row, are neighbours in memory."""
    if not isinstance(operand.op, te.ComputeOp):
        return False
    position: tuple[Expr, ...] = tuple(axis.var for axis in operand.op.axis)
    row, op = operand.op.axis[-2].var, operand.op
    while op.reduction is None and op.num_outputs == 1:
        (value,) = op.body
        value = value.value if isinstance(value, Cast) else value
        if not isinstance(value, Load) or not isinstance(value.buffer, te.Tensor):
            break
        moved = {axis.var: index.astype(axis.var.dtype) for axis, index in zip(op.axis, position, strict=True)}
        position = tuple(substitute(index, moved) for index in value.indices)
        if not isinstance(value.buffer.op, te.ComputeOp):
            break
        op = value.buffer.op
    return bool(position) and row in position[-1].variables


@dataclass(frozen=True)
class DenseWorkload:
    """The bias, and whatever is fused in, cost too little to set a problem apart."""

    shapes: tuple[tuple[int, ...], ...]
    transposed: tuple[bool, ...]
    dtype: str
    out_dtype: str

    def __str__(self) -> str:
        x, w = (f"{list(shape)}{'T' * flag}" for shape, flag in zip(self.shapes, self.transposed, strict=True))
        return f"{self.dtype} {x} by {w} into {self.out_dtype}".replace(", ", ",")

    def example(self) -> tuple[list[te.Tensor], Dense]:
        inputs, operands = [], []
        for name, (*batch, rows, depth), flag in zip("xw", self.shapes, self.transposed, strict=True):
            inputs.append(te.placeholder((*batch, *((depth, rows) if flag else (rows, depth))), self.dtype, name))
            operands.append(swapaxes(inputs[-1], -1, -2) if flag else inputs[-1])
        return inputs, Dense(operands[0], operands[1], None, DType(self.out_dtype))

    def reference(self, *inputs: Any) -> Any:
        pairs = zip(inputs, self.transposed, strict=True)
        x, w = ((each.swapaxes(-1, -2) if flag else each).astype(np.float64) for each, flag in pairs)
        return (x @ w.swapaxes(-1, -2)).astype(np.int64).astype(self.out_dtype)


def dense_workload(dense: Dense) -> DenseWorkload | None:
    shapes = tuple(tuple(known(extent, -1) for extent in operand.shape) for operand in (dense.x, dense.w))
    if min(map(min, shapes)) < 1:
        return None
    return DenseWorkload(shapes, (is_transposed(dense.x), is_transposed(dense.w)), str(dense.x.dtype), str(dense.dtype))


def dense_problem(x: te.Tensor, w: te.Tensor, bias: te.Tensor | None = None, out_dtype: object = None) -> Dense:
    for operand in (x, w):
        if not isinstance(operand, te.Tensor) or operand.ndim < 2:
            raise ArgumentError(f"dense takes tensors of at least two axes, not {operand!r}")
    batches = [operand.shape[:-2] for operand in (x, w) if operand.ndim > 2]
    if not same_size(x.shape[-1], w.shape[-1]) or not all(same_shape(batch, batches[0]) for batch in batches):
        raise ArgumentError(
            f"dense cannot multiply `{x!r}` by `{w!r}`: their last axes, and any leading ones, must agree"
        )
    if x.dtype is not w.dtype:
        raise ArgumentError(f"dense takes operands of one type, not `{x!r}` and `{w!r}`")
    if bias is not None and not (isinstance(bias, te.Tensor) and same_shape(bias.shape, w.shape[-2:-1])):
        raise ArgumentError(f"the bias of dense has an element for each row of `{w!r}`, unlike `{bias!r}`")
    return Dense(x, w, bias, x.dtype if out_dtype is None else DType(out_dtype))
