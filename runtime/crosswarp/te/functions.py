"""The functions that an expression can use. Each means what it means in NumPy."""

from collections.abc import Callable
from inspect import Parameter, Signature

from crosswarp.tir.construct import all_of, any_of, binary, call
from crosswarp.tir.expr import Expr
from crosswarp.tir.operand import ExprLike
from crosswarp.tir.operations import FUNCTIONS

_MEANINGS = {
    "erf": "The error function.",
    "floordiv": "`a // b`.",
    "floormod": "`a % b`, which has the sign of `b`.",
    "fma": "`a * b + c`.",
    "popcount": "The number of bits that are set.",
    "rsqrt": "`1 / sqrt(a)`.",
    "sigmoid": "`1 / (1 + exp(-a))`.",
    "truncdiv": "The quotient of integers, rounded toward zero.",
    "truncmod": "The remainder that has the sign of `a`.",
}


def _described(function: Callable[..., Expr], name: str, arity: int) -> Callable[..., Expr]:
    function.__name__ = function.__qualname__ = name
    function.__doc__ = _MEANINGS.get(name, "As NumPy's function of this name.")
    vars(function)["__signature__"] = Signature([Parameter(x, Parameter.POSITIONAL_ONLY) for x in "abc"[:arity]])
    return function


def _function(name: str) -> Callable[..., Expr]:
    return _described(lambda *args: call(name, *args), name, FUNCTIONS[name].arity)


def _binary(op: str) -> Callable[[ExprLike, ExprLike], Expr]:
    return _described(lambda a, b: binary(op, a, b), op, 2)


abs, floor, ceil, trunc, round = map(_function, ("abs", "floor", "ceil", "trunc", "round"))
isnan, isinf, copysign, popcount = map(_function, ("isnan", "isinf", "copysign", "popcount"))
sqrt, rsqrt, power, hypot, fma = map(_function, ("sqrt", "rsqrt", "pow", "hypot", "fma"))
exp, exp2, expm1, erf, sigmoid = map(_function, ("exp", "exp2", "expm1", "erf", "sigmoid"))
log, log2, log10, log1p = map(_function, ("log", "log2", "log10", "log1p"))
sin, cos, tan, asin, acos, atan, atan2 = map(_function, ("sin", "cos", "tan", "asin", "acos", "atan", "atan2"))
sinh, cosh, tanh, asinh, acosh, atanh = map(_function, ("sinh", "cosh", "tanh", "asinh", "acosh", "atanh"))

floordiv, floormod, truncdiv, truncmod = map(_binary, ("floordiv", "floormod", "truncdiv", "truncmod"))
indexdiv, indexmod, fmod = floordiv, floormod, truncmod


def isfinite(a: ExprLike, /) -> Expr:
    """As NumPy's function of this name."""
    return ~(isnan(a) | isinf(a))


def all(*conditions: ExprLike) -> Expr:
    """Whether all hold. Each is evaluated, so none can guard a load in another: nest `if_then_else` for that."""
    return all_of(conditions)


def any(*conditions: ExprLike) -> Expr:
    """Whether one holds. Each is evaluated."""
    return any_of(conditions)
