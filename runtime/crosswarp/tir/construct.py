"""Build expressions from Python values and other expressions, with coercion, type checks and constant folding."""

from __future__ import annotations

import operator
from collections.abc import Iterable, Sequence
from functools import reduce
from typing import Any

import numpy as np

from crosswarp.errors import ScheduleError
from crosswarp.tir.dtype import BOOL, FLOAT32, INT32, INT64, DType
from crosswarp.tir.expr import (
    FALSE,
    TRUE,
    Binary,
    Broadcast,
    Call,
    Cast,
    Choice,
    Compare,
    Const,
    Expr,
    IfThenElse,
    Lane,
    Pack,
    Ramp,
    Reinterpret,
    Select,
)
from crosswarp.tir.float_formats import NARROW_FLOATS
from crosswarp.tir.operand import ExprLike, Operand
from crosswarp.tir.operations import BINARY, COMPARISONS, FUNCTIONS, PREDICATES, Operation


def const(value: Any, dtype: object = None) -> Expr:
    """A constant, rounded to `dtype`. Without one it is a bool, an int32 (int64 if it must be) or a float32."""
    if type(value) is int and (dtype is INT32 or dtype is None) and -(2**31) <= value < 2**31:
        return Const(value, INT32)
    if isinstance(value, np.generic):
        value, dtype = value.item(), value.dtype if dtype is None else dtype
    if not isinstance(value, int | float):
        raise ScheduleError(f"{value!r} is neither a number nor an expression")
    wanted = _default_dtype(value) if dtype is None else DType(dtype)
    if wanted.lanes > 1:
        return Broadcast(const(value, wanted.element), wanted.lanes)
    if wanted.is_float:
        with np.errstate(over="ignore"):
            return Const(float(wanted.numpy.type(value)), wanted)
    low, high = wanted.limits
    if not low <= value <= high or value != int(value):
        raise ScheduleError(f"the constant {value} does not fit in {wanted}")
    return Const(bool(value) if wanted.is_bool else int(value), wanted)


def _default_dtype(value: int | float) -> DType:
    if isinstance(value, bool):
        return BOOL
    if isinstance(value, float):
        return FLOAT32
    return INT32 if -(2**31) <= value < 2**31 else INT64


def as_expr(value: ExprLike) -> Expr:
    return value.as_expr() if isinstance(value, Operand) else const(value)


def as_index(value: ExprLike, what: str) -> Expr:
    """An integer expression, at least 32 bits wide and signed. `what` names it if it is something else."""
    index = as_expr(int(value) if isinstance(value, int | np.integer) else value)
    if not index.dtype.is_integer:
        raise ScheduleError(f"{what} must be an integer, but `{index}` is {index.dtype}")
    if index.dtype.element in (INT32, INT64):
        return index
    return cast(index, INT64 if index.dtype.bits == 64 else INT32)


def min_value(dtype: object) -> Expr:
    """The identity of `max`: for floats, minus infinity if the type has it."""
    wanted = DType(dtype)
    return const(-_greatest_float(wanted) if wanted.is_float else wanted.limits[0], wanted)


def max_value(dtype: object) -> Expr:
    """The identity of `min`: for floats, infinity if the type has it."""
    wanted = DType(dtype)
    return const(_greatest_float(wanted) if wanted.is_float else wanted.limits[1], wanted)


def _greatest_float(dtype: DType) -> float:
    layout = NARROW_FLOATS.get(dtype.element)
    return np.inf if layout is None or layout.has_infinity else float(np.uint8(layout.largest).view(dtype.numpy))


def broadcast(value: Expr, lanes: int) -> Expr:
    if value.dtype.lanes == lanes:
        return value
    if value.dtype.lanes > 1:
        raise ScheduleError(f"`{value}` has {value.dtype.lanes} lanes where {lanes} are needed")
    return Broadcast(value, lanes)


def lane(vector: Expr, index: int) -> Expr:
    match vector:
        case Broadcast(value):
            return value
        case Pack(elements):
            return elements[index]
        case Ramp(base, stride):
            return base + stride * index
    return Lane(vector, index)


def offset_by(index: Expr, offset: Expr) -> Expr:
    """Adds a scalar to every lane, and keeps a `Ramp` one."""
    if not isinstance(index, Ramp):
        return offset + index
    base = offset + index.base
    return Ramp(base, cast(index.stride, base.dtype), index.lanes)


def cast(value: ExprLike, dtype: object) -> Expr:
    """Converts every lane."""
    if isinstance(value, Expr) and value.dtype is dtype:
        return value
    wanted = DType(dtype)
    source = const(value, "float64") if isinstance(value, float) else as_expr(value)
    if source.dtype.element is not wanted.element:
        match source:
            case Const():
                with np.errstate(all="ignore"):
                    source = const(_to_numpy(source).astype(wanted.numpy))
            case Broadcast(scalar, lanes):
                source = Broadcast(cast(scalar, wanted.element), lanes)
            case _:
                source = Cast(source, wanted.with_lanes(source.dtype.lanes))
    return source if wanted.lanes == 1 else broadcast(source, wanted.lanes)


def reinterpret(value: ExprLike, dtype: object) -> Expr:
    """The same bits as another type of the same width."""
    source = as_expr(value)
    wanted = DType(dtype).with_lanes(source.dtype.lanes)
    if wanted is source.dtype:
        return source
    if wanted.bits != source.dtype.bits or wanted.is_bool or source.dtype.is_bool:
        raise ScheduleError(f"cannot reinterpret {source.dtype} as {wanted}: both must be numbers of one width")
    return reinterpret(source.value, wanted) if isinstance(source, Reinterpret) else Reinterpret(source, wanted)


def _promote(a: DType, b: DType) -> DType:
    if a is b:
        return a
    if a.is_float != b.is_float:
        # Unlike NumPy, which would bring in float64, a type that many devices lack.
        return a if a.is_float else b
    if a.is_narrow_float or b.is_narrow_float:
        return max(FLOAT32, a, b, key=lambda dtype: dtype.bits)
    common = DType(np.promote_types(a.numpy, b.numpy))
    if common.is_float and not a.is_float:
        raise ScheduleError(f"no integer type holds both {a} and {b}; convert one with astype")
    return common


def unify(*values: ExprLike) -> list[Expr]:
    """The values in one type. As in NumPy, a Python number takes the type of the expressions beside it."""
    if len(values) == 2 and isinstance(a := values[0], Expr):  # Nearly every call, so it has a short way.
        if isinstance(b := values[1], Expr) and a.dtype is b.dtype:
            return [a, b]
        if type(b) is int and a.dtype is INT32:
            return [a, const(b, INT32)]
    operands = [value if type(value) in (bool, int, float) else as_expr(value) for value in values]
    typed = [operand.dtype for operand in operands if isinstance(operand, Expr)]
    element = reduce(_promote, (dtype.element for dtype in typed), typed[0].element if typed else BOOL)
    for number in operands:
        if isinstance(number, float) and not element.is_float:
            element = FLOAT32
        elif type(number) is int and (element.is_bool or not typed):
            element = _promote(element, _default_dtype(number))
    common = element.with_lanes(max((dtype.lanes for dtype in typed), default=1))
    return [
        (x if x.dtype is common else cast(x, common)) if isinstance(x, Expr) else const(x, common) for x in operands
    ]


def _to_numpy(constant: Const) -> Any:
    return constant.dtype.numpy.type(constant.value)


def _fold(name: str, operation: Operation, args: Sequence[Expr]) -> Expr | None:
    dtype = args[0].dtype
    if dtype.kind not in operation.kinds:
        advice = "use // or convert with astype" if name == "div" else "convert it with astype"
        raise ScheduleError(f"`{name}` does not take {dtype}, the type of `{args[0]}`; {advice}")
    if dtype.is_float and dtype.bits == 8 and name not in COMPARISONS and name not in PREDICATES:
        raise ScheduleError(f"`{name}` does not take `{args[0]}`, since {dtype} is for storage; convert it with astype")
    constants = [arg for arg in args if type(arg) is Const]
    if len(constants) < len(args) or not operation.exact:
        return None
    with np.errstate(all="ignore"):
        return const(np.asarray(operation.meaning(*map(_to_numpy, constants)))[()])


def _is(expr: Expr, number: int) -> bool:
    return isinstance(expr, Const) and expr.value == number


def _identity(op: str, a: Expr, b: Expr) -> Expr | None:
    """The result where one operand decides it. Floats have no such rules: think of NaN and of -0.0."""
    if a.dtype.is_bool and op in ("and", "or"):
        neutral, absorbing = (TRUE, FALSE) if op == "and" else (FALSE, TRUE)
        if a is absorbing or b is neutral or a is b:
            return a
        return b if b is absorbing or a is neutral else None
    if a.dtype.is_integer:
        if (op in ("add", "sub") and _is(b, 0)) or (op in ("mul", "floordiv", "truncdiv") and _is(b, 1)):
            return a
        if (op == "add" and _is(a, 0)) or (op == "mul" and (_is(a, 1) or _is(b, 0))):
            return b
        if op == "mul" and _is(a, 0):
            return a
    return None


def binary(op: str, left: ExprLike, right: ExprLike) -> Expr:
    a, b = unify(left, right)
    if isinstance(a, Const) and isinstance(b, Const) and a.dtype is INT32 and op in ("add", "sub", "mul"):
        # What overflows is left to the simplifier, so that an index never wraps because its loop was unrolled.
        exact = getattr(operator, op)(a.value, b.value)
        return Const(exact, INT32) if -(2**31) <= exact < 2**31 else Binary(op, a, b)
    result = _fold(op, BINARY[op], (a, b))
    if result is None:
        result = _identity(op, a, b)
    return Binary(op, a, b) if result is None else result


def compare(op: str, left: ExprLike, right: ExprLike) -> Expr:
    a, b = unify(left, right)
    folded = _fold(op, COMPARISONS[op], (a, b))
    return Compare(op, a, b) if folded is None else folded


def call(name: str, *values: ExprLike) -> Expr:
    """One of the functions of `te`, by name, or `dot4(a, b, total)` of two int8x4 and an int32."""
    operation = FUNCTIONS.get(name) if isinstance(name, str) else None
    if operation is None:
        raise ScheduleError(f"unknown function `{name}`; the functions are {', '.join(sorted(FUNCTIONS))}")
    if len(values) != operation.arity:
        raise ScheduleError(f"`{name}` takes {operation.arity} arguments, not {len(values)}")
    if name == "dot4":
        args = [as_expr(value) for value in values]
        if [arg.dtype for arg in args] != ["int8x4", "int8x4", "int32"]:
            raise ScheduleError(f"`dot4` takes int8x4, int8x4 and int32, not {', '.join(arg.dtype for arg in args)}")
    else:
        args = unify(*values)
    folded = _fold(name, operation, args)
    dtype = BOOL.with_lanes(args[0].dtype.lanes) if name in PREDICATES else args[-1].dtype
    return Call(name, tuple(args), dtype) if folded is None else folded


def as_condition(value: ExprLike) -> Expr:
    """Nonzero is true."""
    condition = as_expr(value)
    return condition if condition.dtype.is_bool else condition.not_equal(0)


def _choose(node: type[Choice], condition: Expr, then: ExprLike, otherwise: ExprLike) -> Expr:
    a, b = unify(then, otherwise)
    if isinstance(condition, Const):
        return a if condition.value else b
    if a is b:
        return a
    if node is IfThenElse:
        return IfThenElse(broadcast(condition, 1), a, b)
    lanes = max(condition.dtype.lanes, a.dtype.lanes)
    return Select(broadcast(condition, lanes), broadcast(a, lanes), broadcast(b, lanes))


def select(condition: ExprLike, then: ExprLike, otherwise: ExprLike) -> Expr:
    """Evaluates both arms, so neither may read out of bounds."""
    return _choose(Select, as_condition(condition), then, otherwise)


def if_then_else(condition: ExprLike, then: ExprLike, otherwise: ExprLike) -> Expr:
    """Evaluates only the chosen arm."""
    return _choose(IfThenElse, as_condition(condition), then, otherwise)


def all_of(conditions: Iterable[ExprLike]) -> Expr:
    result: Expr = TRUE
    for condition in conditions:
        result &= as_condition(condition)
    return result


def any_of(conditions: Iterable[ExprLike]) -> Expr:
    result: Expr = FALSE
    for condition in conditions:
        result |= as_condition(condition)
    return result


def conjuncts(condition: Expr) -> list[Expr]:
    """The inverse of `all_of`."""
    match condition:
        case Binary("and", a, b):
            return [*conjuncts(a), *conjuncts(b)]
    return [] if condition is TRUE else [condition]


def minimum(a: ExprLike, b: ExprLike) -> Expr:
    return binary("min", a, b)


def maximum(a: ExprLike, b: ExprLike) -> Expr:
    return binary("max", a, b)


def ceildiv(a: ExprLike, b: ExprLike) -> Expr:
    numerator, divisor = unify(a, b)
    return (numerator + (divisor - 1)) // divisor


def refold(expr: Expr, children: Sequence[Expr]) -> Expr:
    """`expr.with_children`, folded, with scalars broadcast where a sibling is a vector."""
    match expr:
        case Binary(op):
            return binary(op, *children)
        case Compare(op):
            return compare(op, *children)
        case Cast(_, dtype):
            return cast(children[0], dtype.element)
        case Choice():
            return _choose(type(expr), *children)
        case Call(name) if name in FUNCTIONS:
            return call(name, *children)
        case Lane(_, index):
            return lane(children[0], index)
    return expr.with_children(children)
