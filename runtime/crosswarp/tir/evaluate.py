"""Compute the value of an expression on the host."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from crosswarp.errors import InternalError
from crosswarp.tir.expr import Binary, Call, Cast, Choice, Compare, Const, Expr, Load, Reinterpret, Var
from crosswarp.tir.operations import BINARY, COMPARISONS, FUNCTIONS
from crosswarp.tir.visit import walk_exprs


def evaluate(expr: Expr, values: Mapping[Var, Any], load: Callable[[Load, list[Any]], Any] | None = None) -> Any:
    """What NumPy gives for a scalar-typed expression. Arrays among `values` broadcast; both arms of a choice run."""
    known: dict[Expr, Any] = {}
    with np.errstate(all="ignore"):
        for node in walk_exprs(expr):
            args = [known[child] for child in node.children]
            if isinstance(node, Var):
                result = values[node]
            else:
                result = load(node, args) if load is not None and isinstance(node, Load) else apply(node, args)
            known[node] = np.asarray(result).astype(node.dtype.numpy, copy=False)
    return known[expr][()]


def apply(node: Expr, args: list[Any]) -> Any:
    """One node's meaning, given NumPy values for its children."""
    match node:
        case Const(value, dtype):
            return dtype.numpy.type(value)
        case Binary(op):
            return BINARY[op].meaning(*args)
        case Compare(op):
            return COMPARISONS[op].meaning(*args)
        case Call(name) if name in FUNCTIONS:
            return FUNCTIONS[name].meaning(*args)
        case Cast(_, dtype):
            return args[0].astype(dtype.numpy)
        case Reinterpret(_, dtype):
            return args[0].view(dtype.numpy)
        case Choice():
            return np.where(*args)
    raise InternalError(f"`{node}` cannot be evaluated on the host")


_EXACT: dict[str, Callable[[int, int], int]] = {
    "add": int.__add__,
    "sub": int.__sub__,
    "mul": int.__mul__,
    "floordiv": lambda a, b: a // b if b else 0,
    "floormod": lambda a, b: a % b if b else 0,
    "min": min,
    "max": max,
    "==": int.__eq__,
    "!=": int.__ne__,
    "<": int.__lt__,
    "<=": int.__le__,
}


def evaluate_size(expr: Expr, values: Mapping[Var, Any]) -> int:
    """The value of a size, a count or a condition on them, in integers that never wrap."""
    return _size(expr, values, {})


def _size(expr: Expr, values: Mapping[Var, Any], known: dict[Expr, int]) -> int:
    """Bounds on indices share most of their parts, so each part is worked out once."""
    if (result := known.get(expr)) is not None:
        return result
    match expr:
        case Binary(op=op, a=a, b=b) | Compare(op=op, a=a, b=b) if op in _EXACT and a.dtype.is_integer:
            result = _EXACT[op](_size(a, values, known), _size(b, values, known))
        case Const():
            result = int(expr.value)
        case Var():
            result = int(values[expr])
        case Binary("and" | "or" as op, a, b) if a.dtype.is_bool:
            result = (all if op == "and" else any)(_size(side, values, known) for side in (a, b))
        case Cast(inner, dtype) if inner.dtype.is_integer and dtype.bits >= max(32, inner.dtype.bits):
            result = _size(inner, values, known)
        case Choice(condition, then, otherwise):
            result = _size(then if _size(condition, values, known) else otherwise, values, known)
        case _:
            result = int(evaluate(expr, values))
    known[expr] = result
    return result
