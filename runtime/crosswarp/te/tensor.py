"""Tensors, and the operations that produce them."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from crosswarp.errors import ScheduleError
from crosswarp.members import extensible
from crosswarp.te.axis import IterVar
from crosswarp.te.reduction import Reduce
from crosswarp.tir.buffer import Buffer
from crosswarp.tir.construct import as_index
from crosswarp.tir.dtype import DType
from crosswarp.tir.expr import Expr, Load
from crosswarp.tir.ir_builder import Indices, as_tuple
from crosswarp.tir.operand import ExprLike, Operand
from crosswarp.tir.stmt import Stmt
from crosswarp.tir.visit import loads, substitute


@extensible("__neg__", *(f"__{side}{sign}__" for sign in ("add", "sub", "mul", "truediv") for side in ("", "r")))
@dataclass(frozen=True, eq=False, repr=False)
class Tensor(Buffer):
    """Output `value_index` of `op`. No schedule changes what it means."""

    op: Operation = field(kw_only=True)
    value_index: int = field(kw_only=True, default=0)

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def is_partitioned(self) -> bool:
        # Lowering gives each element of a te.compute one writer, and its readers are other kernels.
        return isinstance(self.op, ComputeOp)

    def __call__(self, *indices: ExprLike) -> Expr:
        if len(indices) != self.ndim:
            raise ScheduleError(f"`{self.name}` has {self.ndim} axes, but is given {len(indices)} indices")
        return Load(self, tuple(as_index(index, f"an index of `{self.name}`") for index in indices))

    def __getitem__(self, where: Indices) -> Operand:
        indices = as_tuple(where)
        return _Row(self, indices) if len(indices) < self.ndim else self(*indices)

    __iter__ = None  # Indexing never runs out, so Python must not iterate by it.
    __array_ufunc__ = None  # Makes `np.float32(2) * tensor` come to an extension's operator.


@dataclass(frozen=True, eq=False)
class _Row(Operand):
    """The `A[i]` of `A[i][j]`."""

    tensor: Tensor
    indices: tuple[ExprLike, ...]

    def __getitem__(self, where: Indices) -> Operand:
        return self.tensor[self.indices + as_tuple(where)]

    def as_expr(self) -> Expr:
        return self.tensor(*self.indices)


class Operation:
    """What produces tensors: `tensor.op`."""

    outputs: tuple[Tensor, ...] = ()
    input_tensors: tuple[Tensor, ...] = ()
    # Declared here so that `B.op.axis` passes a type checker.
    axis: tuple[IterVar, ...]
    """Of a `ComputeOp` only."""
    reduce_axis: tuple[IterVar, ...]
    """Of a `ComputeOp` only."""

    def __init__(self, name: str, tag: str = "", attrs: Mapping[str, Any] | None = None) -> None:
        self.name, self.tag, self.attrs = name, tag, dict(attrs or {})

    def _produce(self, layouts: Sequence[tuple[DType, tuple[Expr, ...]]]) -> None:
        self.outputs = tuple(
            Tensor(self.name if len(layouts) == 1 else f"{self.name}.v{i}", dtype, shape, op=self, value_index=i)
            for i, (dtype, shape) in enumerate(layouts)
        )

    @property
    def num_outputs(self) -> int:
        return len(self.outputs)

    def output(self, index: int) -> Tensor:
        """One of its tensors."""
        if index not in range(-self.num_outputs, self.num_outputs):
            raise ScheduleError(f"`{self.name}` has {self.num_outputs} outputs, and none is number {index!r}")
        return self.outputs[index]

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.name}>"


class PlaceholderOp(Operation):
    """An input, from `te.placeholder`."""

    def __init__(self, name: str, shape: tuple[Expr, ...], dtype: DType) -> None:
        super().__init__(name)
        self._produce([(dtype, shape)])


class ComputeOp(Operation):
    """Output `i` is `body[i]` at each position of `axis`."""

    def __init__(
        self,
        name: str,
        axis: Sequence[IterVar],
        body: Sequence[Expr],
        tag: str = "",
        attrs: Mapping[str, Any] | None = None,
    ) -> None:
        super().__init__(name, tag, attrs)
        self.axis, self.body = tuple(axis), tuple(body)
        self.reduction = self.body[0] if isinstance(self.body[0], Reduce) else None
        self.reduce_axis = () if self.reduction is None else self.reduction.axis
        self.input_tensors = tensors_read(*self.exprs)
        self._produce([(value.dtype, tuple(each.range.extent for each in axis)) for value in body])

    @property
    def exprs(self) -> list[Expr]:
        """All that it evaluates."""
        bounds = [bound for axis in self.reduce_axis for bound in (axis.range.min, axis.range.extent)]
        combiner = (
            [] if self.reduction is None else [*self.reduction.combiner.results, *self.reduction.combiner.identity]
        )
        return [*self.body, *bounds, *combiner]

    def element(self, value_index: int, indices: Sequence[Expr]) -> Expr:
        """The body of one output at a position."""
        position = {axis.var: at.astype(axis.var.dtype) for axis, at in zip(self.axis, indices, strict=True)}
        return substitute(self.body[value_index], position)

    def computed_as(self, body: Sequence[Expr]) -> ComputeOp:
        """Another way to compute the same tensors, for one schedule's use."""
        other = ComputeOp(self.name, self.axis, body, self.tag, self.attrs)
        other.outputs = self.outputs
        return other


class ScanOp(Operation):
    """Its outputs start as `init` and go on as `update`, which reads earlier steps through `state_placeholder`."""

    def __init__(
        self,
        name: str,
        tag: str,
        scan_axis: IterVar,
        init: Sequence[Tensor],
        update: Sequence[Tensor],
        states: Sequence[Tensor],
    ) -> None:
        super().__init__(name, tag)
        self.scan_axis = scan_axis
        self.init, self.update, self.state_placeholder = tuple(init), tuple(update), tuple(states)
        self.input_tensors = (*init, *update)
        self._produce([(state.dtype, state.shape) for state in states])


Enclosure = Callable[[Sequence[tuple[Any, Any]], tuple[int, ...]], tuple[Any, Any]]
"""From the least and the greatest values of each input, as arrays, gives those of an output of the given shape.

Its `repr` must tell it from those that mean something else.
"""


class ExternOp(Operation):
    """Its outputs are written by `body`, a statement built by hand."""

    body: Stmt
    enclosure: Enclosure | None = None
    """Stands for a definition where error bounds are derived."""

    def __init__(
        self, name: str, tag: str, inputs: Sequence[Tensor], layouts: Sequence[tuple[DType, tuple[Expr, ...]]]
    ) -> None:
        super().__init__(name, tag)
        self.input_tensors = tuple(inputs)
        self._produce(layouts)


def as_tensors(given: object, what: str) -> tuple[Tensor, ...]:
    """One tensor stands for a list of it. `what` names them if they are something else."""
    tensors = as_tuple(given)
    if not all(isinstance(each, Tensor) for each in tensors):
        raise ScheduleError(f"{what} must be a tensor or a list of them, not {given!r}")
    return tensors


def tensors_read(*exprs: Expr) -> tuple[Tensor, ...]:
    return tuple(dict.fromkeys(load.buffer for load in loads(*exprs) if isinstance(load.buffer, Tensor)))


def producers_first(ops: Iterable[Operation], current: Mapping[Operation, Operation] = {}) -> list[Operation]:
    """These operations and all that they read, each after its inputs. `current` says how some are computed now."""
    order: list[Operation] = []
    seen: set[Operation] = set()
    pending = [(op, False) for op in reversed(list(ops))]
    while pending:
        op, expanded = pending.pop()
        if expanded:
            order.append(op)
        elif op not in seen:
            seen.add(op)
            pending.append((op, True))
            pending.extend((tensor.op, False) for tensor in reversed(current.get(op, op).input_tensors))
    return order
