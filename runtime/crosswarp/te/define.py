"""Say what to compute."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from crosswarp.argument_types import checked
from crosswarp.errors import ScheduleError
from crosswarp.te.axis import IterVar, new_axis
from crosswarp.te.callbacks import parameter_names
from crosswarp.te.reduction import Reduce
from crosswarp.te.tensor import ComputeOp, ExternOp, Operation, PlaceholderOp, Tensor, as_tensors
from crosswarp.tir.construct import as_expr
from crosswarp.tir.dtype import DType
from crosswarp.tir.expr import Expr, Index, Scalar, Var
from crosswarp.tir.ir_builder import BufferView, Indices, as_shape, as_tuple
from crosswarp.tir.recursion import deep_recursion
from crosswarp.tir.stmt import Stmt
from crosswarp.tir.visit import check_depth, in_order, loads, own_exprs, walk_exprs, walk_stmts


@checked
def var(name: str = "n", dtype: object = "int32") -> Var:
    """A symbolic size, bound from the shape of an array at each call, or a number that is an argument itself."""
    return Scalar(name, DType(dtype))


size_var = var


@checked
def placeholder(shape: Indices, dtype: object = None, name: str = "placeholder") -> Tensor:
    """An input. It is float32 unless `dtype` says otherwise."""
    return PlaceholderOp(name, as_shape(shape, name), DType("float32" if dtype is None else dtype)).output(0)


def outputs_of(op: Operation) -> Any:
    """The tensor, or a tuple if there are several."""
    return op.outputs[0] if op.num_outputs == 1 else op.outputs


@deep_recursion()
@checked
def compute(
    shape: Indices,
    fcompute: Callable[..., Any],
    name: str = "compute",
    tag: str = "",
    attrs: Mapping[str, Any] | None = None,
) -> Any:
    """The tensor whose element at each position is `fcompute(*position)`, or a tuple of tensors if that is a tuple."""
    extents = as_shape(shape, name)
    names = parameter_names(fcompute, len(extents), f"`{name}` has {len(extents)} axes")
    names += [f"i{position}" for position in range(len(names), len(extents))]
    axes = [new_axis(axis, extent) for axis, extent in zip(names, extents, strict=True)]
    body = [as_expr(value) for value in as_tuple(fcompute(*(axis.var for axis in axes)))]
    check_depth(body, f"`{name}`")
    _check_reductions(name, body)
    op = ComputeOp(name, axes, body, tag, attrs)
    _check_axes(op, axes)
    return outputs_of(op)


def _check_reductions(name: str, body: list[Expr]) -> None:
    if not body:
        raise ScheduleError(f"the function of `{name}` gives no value")
    if any(isinstance(inner, Reduce) for inner in walk_exprs(*(child for value in body for child in value.children))):
        raise ScheduleError(f"a reduction must be the whole body of `{name}`; compute it in a tensor of its own first")
    first = body[0]
    members = [(value.combiner, value.value_index) for value in body if isinstance(value, Reduce)]
    whole = [(first.combiner, i) for i in range(len(first.source))] if isinstance(first, Reduce) else []
    if members != whole or (members and len(members) != len(body)):
        raise ScheduleError(f"the outputs of `{name}` must be all the members of one reduction, in order, or none")


def _check_axes(op: ComputeOp, axes: list[IterVar]) -> None:
    for axis in op.reduce_axis:
        used = axis.range.min.variables | axis.range.extent.variables
        for other in (other for other in op.reduce_axis if other.var in used):
            raise ScheduleError(
                f"in `{op.name}`, the bounds of `{axis.name}` use `{other.name}`, another axis of the same reduction; "
                f"give `{axis.name}` its widest range, and the condition as `where=`"
            )
    own = {axis.var for axis in (*axes, *op.reduce_axis)}
    for stray in in_order(frozenset().union(*(expr.variables for expr in op.exprs)) - own):
        if isinstance(stray, Index):
            raise ScheduleError(f"`{op.name}` uses the axis `{stray.name}`, but neither has it nor reduces over it")


@checked
def extern(
    shape: Indices | Sequence[Indices],
    inputs: Tensor | Sequence[Tensor],
    fcompute: Callable[[list[BufferView], list[BufferView]], Stmt],
    name: str = "extern",
    dtype: object = None,
    tag: str = "",
) -> Any:
    """Tensors that the statement `fcompute(ins, outs)` writes. A list of shapes and of dtypes gives several."""
    inputs = as_tensors(inputs, f"the inputs of `{name}`")
    parameter_names(fcompute, 2, f"`{name}` is computed from `ins` and `outs`")
    several = isinstance(shape, Sequence) and len(shape) > 0 and isinstance(shape[0], Sequence)
    shapes = [as_shape(each, name) for each in (as_tuple(shape) if several else [shape])]  # type: ignore[arg-type]
    if dtype is None and len({tensor.dtype for tensor in inputs}) != 1:
        raise ScheduleError(f"give `{name}` a dtype; it cannot be told from the inputs")
    dtypes = dtype if isinstance(dtype, list | tuple) else [inputs[0].dtype if dtype is None else dtype] * len(shapes)
    if len(dtypes) != len(shapes):
        raise ScheduleError(f"`{name}` has {len(shapes)} shapes, but {len(dtypes)} dtypes")
    op = ExternOp(name, tag, inputs, [(DType(each), extents) for each, extents in zip(dtypes, shapes, strict=True)])
    op.body = fcompute([BufferView(tensor) for tensor in inputs], [BufferView(tensor) for tensor in op.outputs])
    if not isinstance(op.body, Stmt):
        raise ScheduleError(f"the function of `{name}` must give a statement, such as a builder's get()")
    check_depth((expr for stmt in walk_stmts(op.body) for expr in own_exprs(stmt)), f"`{name}`")
    for read in (load.buffer for load in loads(op.body)):
        if isinstance(read, Tensor) and not isinstance(read.op, PlaceholderOp) and read not in {*inputs, *op.outputs}:
            raise ScheduleError(f"`{name}` reads `{read.name}`, which is not among its inputs; add it to them")
    return outputs_of(op)
