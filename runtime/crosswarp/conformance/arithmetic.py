"""One operation of the IR, on intervals."""

import itertools
import math
from collections.abc import Callable, Sequence
from functools import reduce
from typing import Any

import numpy as np

from crosswarp.conformance.built_ins import built_in
from crosswarp.conformance.floats import finfo, is_float, width
from crosswarp.conformance.interval import Array, Interval, choose, has_wider, hull, outward_sum, require_wider, wider
from crosswarp.conformance.rounding import Float, Rounding, ulp
from crosswarp.tir import evaluate
from crosswarp.tir.expr import Binary, Call, Cast, Choice, Compare, Const, Expr, Reinterpret
from crosswarp.tir.operations import BINARY, FUNCTIONS

# Between its ends, an operand of these has one more place where the result can be largest, smallest or undefined.
_TURNING_AT_ZERO = frozenset({"abs", "cosh", "hypot", "pow", "asin", "acos", "atanh"})
_NEVER_ROUNDED = frozenset({"neg", "abs", "floor", "ceil", "trunc", "round", "copysign", "min", "max"})
_EXPONENTIAL = frozenset({"exp", "exp2", "expm1", "sinh", "cosh", "pow", "sigmoid"})
_MONOTONE_ON_INTEGERS = frozenset({"add", "sub", "mul", "neg", "min", "max"})


def apply(node: Expr, args: Sequence[Interval], rounding: Rounding) -> Interval:
    dtype = node.dtype.numpy
    match node:
        case Const(value):
            return rounding.constant(value, dtype)
        case Choice():
            return choose(*args)
        case Compare(op):
            return _compare(op, *args)
        case Cast():
            return _cast(args[0], dtype, rounding)
        case Reinterpret(source):
            recast = rounding.given(args[0].low.astype(source.dtype.numpy).view(dtype), dtype)
            return recast.or_anything(args[0].uncertain | np.isnan(args[0].low) | _either_zero(args[0]))
        case Call("isnan"):
            return Interval(np.isnan(args[0].low), np.isnan(args[0].low) | args[0].unbounded).collapsed()
        case Call("isinf"):
            return Interval(np.isinf(args[0].low) & ~args[0].uncertain, np.isinf(args[0].magnitude)).collapsed()
    assert isinstance(node, Binary | Call)
    name = node.op if isinstance(node, Binary) else node.name
    if is_float(dtype):
        result = on_floats(name, args, dtype, rounding)
        if name in ("min", "max") and width(dtype) in rounding.flushing:
            # Denormals that count as zero tie, and the one that is picked need not be flushed on its way out.
            tied = np.maximum(args[0].magnitude, args[1].magnitude) < finfo(dtype).tiny
            if tied.any():
                return result.replaced(tied, hull(*result.ends, *args[0].ends, *args[1].ends))
        return result
    return _on_integers(name, lambda *values: evaluate.apply(node, list(values)), args)


def _corners(function: Callable[..., Any], places: Sequence[Sequence[Array]]) -> Interval:
    return hull(*(np.asarray(function(*corner)) for corner in itertools.product(*places)))


def _any(masks: Sequence[Array]) -> Array:
    return np.asarray(reduce(np.logical_or, masks))


def _either_zero(value: Interval) -> Array:
    """Whether it holds both -0.0 and 0.0."""
    return np.asarray(np.signbit(value.low) & ~np.signbit(value.high))


def _on_integers(name: str, function: Callable[..., Any], args: Sequence[Interval]) -> Interval:
    result = _corners(function, [arg.ends for arg in args])
    if result.is_point or result.low.dtype.kind == "b":
        return result
    uncertain = _any([arg.uncertain for arg in args])
    if name not in _MONOTONE_ON_INTEGERS:
        return result.or_anything(uncertain)
    # Wrapping moves a result by the type's whole range, which float64 cannot miss.
    half_range = 2.0 ** (8 * result.low.dtype.itemsize - 1)
    wraps = [
        abs(function(*(end.astype(np.float64) for end in corner)) - function(*corner)) > half_range
        for corner in itertools.product(*(arg.ends for arg in args))
    ]
    return result.or_anything(uncertain & _any(wraps))


def _compare(op: str, a: Interval, b: Interval) -> Interval:
    if op in ("<", "<="):
        order = np.less if op == "<" else np.less_equal
        if a.is_point and b.is_point:
            return Interval.point(order(a.low, b.low))
        surely, maybe = order(a.high, b.low), order(a.low, b.high)
        if a.low.dtype.kind == "f":
            surely = surely & ~(a.unbounded | b.unbounded)
    else:
        surely, maybe = (a.low == b.high) & (a.high == b.low), (a.low <= b.high) & (b.low <= a.high)
        if op == "!=":
            surely, maybe = ~maybe, ~surely
    return Interval(np.asarray(surely), np.asarray(maybe)).collapsed()


def _cast(value: Interval, dtype: Float, rounding: Rounding) -> Interval:
    source = value.low.dtype
    if dtype.kind == "b":
        return _compare("!=", value, Interval.point(np.zeros((), source)))
    if is_float(dtype):
        if not is_float(source) and source.itemsize == 8:
            return rounding.nearest(_as_floats(value), dtype)
        return rounding.nearest(value.map(lambda end: end.astype(np.result_type(source, wider(dtype)))), dtype)
    result = value.map(lambda end: end.astype(dtype))
    if result.is_point and not is_float(source):
        return result
    whole, info = value.map(np.trunc) if is_float(source) else value, np.iinfo(dtype)
    # These two are powers of two, which every float holds.
    fits = (whole.low >= info.min) & (whole.high < info.max + 1) if source.kind != "b" else np.asarray(True)
    return result.or_anything(~fits if is_float(source) else ~fits & value.uncertain).collapsed()


def _as_floats(value: Interval) -> Interval:
    """64-bit integers go by halves, since `longdouble` may be too short for them."""
    upper = value.map(lambda end: (end >> 32 << 32).astype(np.longdouble))
    lower = value.map(lambda end: (end & 0xFFFFFFFF).astype(np.longdouble))
    return outward_sum(upper, lower).collapsed()


def on_floats(name: str, args: Sequence[Interval], dtype: Float, rounding: Rounding) -> Interval:
    if name == "fma":
        return on_floats("add", [on_floats("mul", args[:2], dtype, rounding), args[2]], dtype, rounding)
    exact = _exact(name, args)
    if not has_wider(dtype) and rounding.rounds_either_way(dtype) and _leaves_the_range(name, exact, args):
        require_wider(dtype, "a result that overflows or underflows")
    if name in _NEVER_ROUNDED:
        result = exact
    elif name in ("add", "sub", "mul", "floormod", "truncmod"):
        if name == "mul" and dtype.itemsize == 8:
            exact = _with_lost_bits(exact, args)
        if rounding.rounds_either_way(dtype) or not has_wider(dtype):
            exact = _with_lost_term(name, exact, args)
        elif name in ("add", "sub") and (inexact := args[0].uncertain | args[1].uncertain).any():
            # A fused product may lie halfway between two floats, and then the least term decides.
            exact = exact.replaced(inexact, _with_lost_term(name, exact, args))
        result = rounding.nearest(exact, dtype)
        if name in ("add", "sub") and rounding.rounds_either_way(dtype):
            # Rounded down, x - x is -0.0.
            result = result.replaced(exact.holds(0) & (args[0].magnitude > 0), result.or_either_zero())
    elif name == "floordiv":
        error = (rounding.limit("div", dtype) + 2) * ulp(exact.magnitude, dtype)
        result = rounding.overflowing(exact.widened(np.where(error < 0.5, 0, error + 1)), dtype)
    else:
        # NumPy has no erf in a type that is wider than float64, so there both the ends and the reference are inexact.
        limit = rounding.limit(name, dtype) + (2 if name == "erf" and dtype.itemsize == 8 else 0)
        if name in _EXPONENTIAL and rounding.rounds_either_way(dtype):
            exact = _short_of_the_ends(exact, dtype)
        result = rounding.within(exact, limit, dtype)
    if rounding.unexpanded and (own := built_in(name, args, exact, dtype, rounding, on_floats)):
        result = hull(*result.ends, *own.ends)
    return result.or_anything(_any([rounding.unpromised(name, args, dtype), *(arg.unbounded for arg in args)]))


def _with_lost_term(name: str, rounded: Interval, args: Sequence[Interval]) -> Interval:
    """A term too small to show in the ends still decides whether a sum is exact, and to which side it may round."""
    a, b = args
    if name == "floormod":
        sums = [_remainder_and_divisor(x, y) for x in a.ends for y in b.ends]
    elif name in ("add", "sub"):
        sums = [outward_sum(a, b if name == "add" else Interval(-b.high, -b.low))]
    else:
        return rounded
    lost = _any([(each.low < rounded.low) | (each.high > rounded.high) for each in sums])
    return rounded.replaced(lost, hull(*rounded.ends, *(end for each in sums for end in each.ends)))


def _remainder_and_divisor(a: Array, b: Array) -> Interval:
    rest = np.fmod(a, b)
    return outward_sum(Interval.point(rest), Interval.point(np.where((rest != 0) & ((rest < 0) != (b < 0)), b, 0)))


def _leaves_the_range(name: str, result: Interval, args: Sequence[Interval]) -> bool:
    """Whether ordinary operands may have given a result that overflowed or underflowed."""
    ordinary = ~_any([~np.isfinite(arg.magnitude) | (arg.magnitude == 0) for arg in args])
    underflows = (result.magnitude < np.finfo(result.low.dtype).tiny) & (name in ("mul", "div"))
    return bool((ordinary & (np.isinf(result.magnitude) | underflows)).any())


def _short_of_the_ends(exact: Interval, dtype: Float) -> Interval:
    """An exponential that is infinite or zero even in the wider type may round to the float next to that."""
    info, vanishes = finfo(dtype), exact.magnitude == 0
    least = np.where(vanishes, np.copysign(info.smallest_subnormal, exact.low), exact.low)
    return hull(*exact.ends, np.clip(least, -info.max, info.max))


def _with_lost_bits(product: Interval, factors: Sequence[Interval]) -> Interval:
    """A fused multiply-add keeps more of a product of float64 than any type here can."""
    short = [end == end.astype(np.float32) for factor in factors for end in factor.ends]
    scales = [~factor.uncertain & np.isin(abs(np.frexp(factor.low)[0]), (0, 0.5)) for factor in factors]
    error = np.finfo(product.low.dtype).eps * product.magnitude
    return product.widened(np.where(reduce(np.logical_and, short) | _any(scales) | ~np.isfinite(error), 0, error))


def _exact(name: str, args: Sequence[Interval]) -> Interval:
    """The range of the operation, before any rounding."""
    function = (BINARY.get(name) or FUNCTIONS[name]).meaning
    places: list[Sequence[Array]] = [arg.ends for arg in args]
    if name in _TURNING_AT_ZERO or name == "copysign":
        places = [arg.ends if arg.is_point else (*arg.ends, np.clip(0, arg.low, arg.high)) for arg in args]
    result = _corners(function, places)
    first, last = args[0], args[-1]
    if name in ("min", "max"):
        zeros = first.holds(0) & last.holds(0)
        return result.replaced(zeros, result.or_either_zero()) if zeros.any() else result
    if name == "copysign" and np.isnan(last.low).any():
        return result.replaced(np.isnan(last.low), hull(first.magnitude, -first.magnitude))
    if result.is_point:
        return result
    span = first.high - first.low
    match name:
        case "mul" if not np.isfinite(result.magnitude).all():
            pairs = ((first, last), (last, first))
            return result.or_anything(_any([a.uncertain & a.holds(0) & np.isinf(b.magnitude) for a, b in pairs]))
        case "div" | "floordiv":
            return result.or_anything(_either_zero(last) | (last.uncertain & last.holds(0)))
        case "floormod" | "truncmod":
            quotient = _corners(np.floor_divide if name == "floormod" else _whole_quotient, places)
            wrapped = result.replaced(
                quotient.uncertain & np.isfinite(result.magnitude), hull(-last.magnitude, last.magnitude)
            )
            infinite = (first.uncertain | last.uncertain) & (np.isinf(first.magnitude) | np.isinf(last.magnitude))
            return wrapped.or_anything(infinite | (last.uncertain & last.holds(0)))
        case "rsqrt":
            return result.or_anything(_either_zero(first))
        case "sin" | "cos":
            # A curve whose second derivative is at most 1 strays this far from its chord.
            return result.widened(np.minimum(span * span / 8, 2))
        case "tan":
            return result.or_anything((span > 3) | (np.tan(first.high) < np.tan(first.low)))
        case "atan2":
            circle = Interval(*(np.asarray(sign * np.nextafter(math.pi, 4), span.dtype) for sign in (-1, 1)))
            return result.replaced(_either_zero(first) & np.signbit(last.low) & ~np.isnan(result.low), circle)
        case "pow":
            at_pole, may_be_one = _either_zero(first) & (last.low < 0), first.uncertain & first.holds(1)
            return result.or_anything(((first.low < 0) & last.uncertain) | at_pole | (may_be_one & np.isnan(last.low)))
    return result


def _whole_quotient(a: Array, b: Array) -> Array:
    return np.asarray(np.floor_divide(abs(a), abs(b)) * np.sign(a) * np.sign(b))
