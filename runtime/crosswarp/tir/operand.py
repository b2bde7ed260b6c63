"""Python's operators, for everything that can stand in an expression."""

from __future__ import annotations

from collections.abc import Callable
from functools import cache
from types import ModuleType
from typing import TYPE_CHECKING, Any, TypeAlias, cast

import numpy as np

if TYPE_CHECKING:
    from crosswarp.tir.expr import Expr


@cache
def _construct() -> ModuleType:
    # Late, because the nodes that it builds derive from Operand.
    from crosswarp.tir import construct

    return construct


def _operator(builder: str, op: str, *, swapped: bool = False) -> Callable[[Operand, ExprLike], Expr]:
    def method(self: Operand, other: ExprLike) -> Expr:
        if not isinstance(other, Operand | int | float | np.generic):
            return cast("Expr", NotImplemented)
        a, b = (other, self) if swapped else (self, other)
        return cast("Expr", getattr(_construct(), builder)(op, a, b))

    return method


def _both_ways(op: str, builder: str = "binary") -> tuple[Callable[[Operand, ExprLike], Expr], ...]:
    return _operator(builder, op), _operator(builder, op, swapped=True)


class Operand:
    """`a == b` builds a comparison, like every other operator. To ask for the same expression, use `a is b`."""

    __array_ufunc__ = None  # Makes `np.float32(2) * x` come to us.

    def as_expr(self) -> Expr:
        raise NotImplementedError

    __add__, __radd__ = _both_ways("add")
    __sub__, __rsub__ = _both_ways("sub")
    __mul__, __rmul__ = _both_ways("mul")
    __truediv__, __rtruediv__ = _both_ways("div")
    __floordiv__, __rfloordiv__ = _both_ways("floordiv")
    __mod__, __rmod__ = _both_ways("floormod")
    __and__, __rand__ = _both_ways("and")
    __or__, __ror__ = _both_ways("or")
    __xor__, __rxor__ = _both_ways("xor")
    __lshift__, __rlshift__ = _both_ways("shl")
    __rshift__, __rrshift__ = _both_ways("shr")
    __pow__, __rpow__ = _both_ways("pow", "call")
    __lt__, __gt__ = _both_ways("<", "compare")
    __le__, __ge__ = _both_ways("<=", "compare")
    equal = _operator("compare", "==")
    not_equal = _operator("compare", "!=")

    def __eq__(self, other: Any) -> Expr:  # type: ignore[override]
        return self.equal(other)

    def __ne__(self, other: Any) -> Expr:  # type: ignore[override]
        return self.not_equal(other)

    __hash__ = object.__hash__

    def __neg__(self) -> Expr:
        return cast("Expr", _construct().call("neg", self))

    def __invert__(self) -> Expr:
        return cast("Expr", _construct().call("not", self))

    def __abs__(self) -> Expr:
        return cast("Expr", _construct().call("abs", self))

    def astype(self, dtype: object) -> Expr:
        """Converts every lane."""
        return cast("Expr", _construct().cast(self, dtype))


ExprLike: TypeAlias = Operand | int | float | np.generic
