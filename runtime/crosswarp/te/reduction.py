"""Reductions, and the reducers that make them."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from typing import Any, overload

from crosswarp.argument_types import checked
from crosswarp.errors import ScheduleError
from crosswarp.te.axis import IterVar
from crosswarp.te.callbacks import parameter_names
from crosswarp.tir.construct import as_condition, as_expr, const, max_value, maximum, min_value, minimum
from crosswarp.tir.dtype import DType
from crosswarp.tir.expr import Expr, Var
from crosswarp.tir.ir_builder import as_tuple
from crosswarp.tir.operand import ExprLike, Operand
from crosswarp.tir.stmt import Reducer

Axes = IterVar | Sequence[IterVar]


@dataclass(frozen=True, eq=False, repr=False)
class Reduce(Expr):
    """Member `value_index` of the reduction of `source` over `axis`, where `condition` holds."""

    combiner: Reducer
    source: tuple[Expr, ...]
    axis: tuple[IterVar, ...]
    condition: Expr
    value_index: int
    init: tuple[Expr, ...] = ()
    """One more term for each member, whatever the axes and the condition."""

    @property
    def dtype(self) -> DType:
        return self.source[self.value_index].dtype

    @property
    def children(self) -> tuple[Expr, ...]:
        return *self.source, self.condition, *self.init

    def with_children(self, children: Sequence[Expr]) -> Reduce:
        count = len(self.source)
        source, (condition, *init) = children[:count], children[count:]
        return replace(self, source=tuple(source), condition=condition, init=tuple(init))

    @cached_property
    def members(self) -> tuple[Reduce, ...]:
        return tuple(replace(self, value_index=i) for i in range(len(self.source)))


class CommReducer:
    """Call it as `reducer(expr, axis=k)` to reduce, or as `reducer(a, b)` to combine a few values."""

    def __init__(self, fcombine: Callable[..., Any], fidentity: Callable[..., Any], name: str) -> None:
        self._combine, self._identity, self._name = fcombine, fidentity, name

    def for_types(self, dtypes: Sequence[DType]) -> Reducer:
        if not dtypes:
            raise ScheduleError(f"`{self._name}` is given nothing to reduce")
        names = [*parameter_names(self._combine, 2, f"`{self._name}` combines two values"), "x", "y"][:2]
        parameter_names(self._identity, len(dtypes), f"the identity of `{self._name}` is given {len(dtypes)} dtypes")
        left, right = (tuple(Var(name, dtype) for dtype in dtypes) for name in names)
        results = self._combine(left, right) if len(dtypes) > 1 else self._combine(*left, *right)
        identity = self._identity(*dtypes)
        return Reducer(left, right, self._typed("result", results, dtypes), self._typed("identity", identity, dtypes))

    def _typed(self, what: str, given: Any, dtypes: Sequence[DType]) -> tuple[Expr, ...]:
        values = as_tuple(given)
        if len(values) != len(dtypes):
            raise ScheduleError(f"`{self._name}` reduces {len(dtypes)} values, but its {what} has {len(values)}")
        exprs = tuple(
            as_expr(v) if isinstance(v, Operand) else const(v, t) for v, t in zip(values, dtypes, strict=True)
        )
        for expr, dtype in zip(exprs, dtypes, strict=True):
            if expr.dtype is not dtype:
                raise ScheduleError(f"`{self._name}` reduces {dtype}, but its {what} `{expr}` is {expr.dtype}")
        return exprs

    @overload
    def __call__(
        self, expr: ExprLike, axis: Axes | ExprLike, where: ExprLike | None = None, *more: ExprLike, init: Any = None
    ) -> Expr: ...

    @overload
    def __call__(
        self, expr: Sequence[ExprLike], axis: Axes, where: ExprLike | None = None, *, init: Any = None
    ) -> tuple[Expr, ...]: ...

    def __call__(self, expr: Any, *others: Any, **named: Any) -> Any:
        # What is given as `axis=` is never a value to combine, or `sum(A[i, j], axis=1)` would be `A[i, j] + 1`.
        if others and not named and not isinstance(others[0], Sequence | IterVar):
            return as_expr(reduce(self._combine, [expr, *others]))
        return self._over_axes(expr, *others, **named)

    def _over_axes(self, expr: Any, axis: Any, where: ExprLike | None = None, init: Any = None) -> Any:
        axes = as_tuple(axis)
        for each in axes:
            if not (isinstance(each, IterVar) and each.reduces):
                raise ScheduleError(f"`{self._name}` reduces over axes from te.reduce_axis, and `{each}` is not one")
        if len(set(axes)) < len(axes):
            raise ScheduleError(f"`{self._name}` is given an axis twice: {axes}")
        source = tuple(map(as_expr, as_tuple(expr)))
        dtypes = [value.dtype for value in source]
        combiner, start = self.for_types(dtypes), () if init is None else self._typed("init", init, dtypes)
        for each in (each for each in axes for value in start if each.var in value.variables):
            raise ScheduleError(f"the init of `{self._name}` cannot use `{each.name}`, which it reduces over")
        members = Reduce(combiner, source, axes, as_condition(True if where is None else where), 0, start).members
        return members if isinstance(expr, Sequence) else members[0]


@checked
def comm_reducer(fcombine: Callable[..., Any], fidentity: Callable[..., Any], name: str = "reduce") -> CommReducer:
    """`fcombine(x, y)` must be commutative and associative. For tuples, `fidentity` gets a dtype for each member."""
    return CommReducer(fcombine, fidentity, name)


sum = comm_reducer(lambda x, y: x + y, lambda dtype: const(0, dtype), "sum")
min = comm_reducer(lambda x, y: minimum(x, y), max_value, "min")
max = comm_reducer(lambda x, y: maximum(x, y), min_value, "max")
