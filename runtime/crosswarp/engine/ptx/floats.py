"""Arithmetic on floats. An approximate instruction gives the nearest number that it can."""

from collections.abc import Callable
from functools import reduce

from crosswarp.engine import reals
from crosswarp.engine.ir import F32, F64, I64, INTEGERS, Rounding
from crosswarp.engine.number import Number
from crosswarp.engine.ptx.formulas import HALVES, REALS, ROUNDINGS, canonical_nan, flushed, formula, mode
from crosswarp.engine.ptx.syntax import Opcode

_ROUNDED = " ".join(ROUNDINGS)
APPROXIMATED: dict[str, Callable[[Number], Number]] = {
    "rcp": lambda x: 1 / x,
    "rsqrt": reals.rsqrt,
    "sin": lambda x: x.library("sin"),
    "cos": lambda x: x.library("cos"),
    "lg2": lambda x: x.library("log2"),
    "ex2": lambda x: x.library("exp2"),
    "tanh": lambda x: x.library("tanh"),
}
_UPPER_WORD = -1 << 32


def _rounding(op: Opcode) -> Rounding:
    return op.choose(ROUNDINGS, Rounding.NEAREST_EVEN)


@formula("add sub mul", HALVES, "rn ftz sat")
@formula("add sub mul", f"{REALS} f32x2", f"{_ROUNDED} ftz sat")
@formula("div", REALS, f"{_ROUNDED} full ftz")
def _arithmetic(op: Opcode, a: Number, b: Number) -> Number:
    return a.rounded(f"f{op.name}", _rounding(op), b)


@formula("fma", HALVES, "rn ftz sat relu")
@formula("fma", "f32x2", f"{_ROUNDED} ftz")
@formula("fma mad", REALS, f"{_ROUNDED} ftz sat")
def _fused(op: Opcode, a: Number, b: Number, c: Number) -> Number:
    return a.rounded("fma", _rounding(op), b, c)


def fast_quotient(a: Number, b: Number) -> Number:
    """It multiplies by a reciprocal, which is flushed if it is subnormal."""
    return (abs(b) > 2.0**126).choose(a * b.like(0).with_sign_of(b), a / b)


@formula("div", "f32", "approx ftz")
def _divide_fast(op: Opcode, a: Number, b: Number) -> Number:
    return fast_quotient(a, b)


@formula("sqrt", REALS, f"{_ROUNDED} approx ftz")
def _root(op: Opcode, a: Number) -> Number:
    return a.rounded("sqrt", _rounding(op))


@formula("rcp", REALS, f"{_ROUNDED} ftz")
def _reciprocal(op: Opcode, a: Number) -> Number:
    return a.like(1).rounded("fdiv", _rounding(op), a)


def of_upper_word(function: Callable[[Number], Number], a: Number) -> Number:
    """The lower words of the double and of the result count as zeros."""
    result = flushed(function((flushed(a).as_type(I64) & _UPPER_WORD).as_type(F64)))
    return (result.is_nan.choose(canonical_nan(a), result).as_type(I64) & _UPPER_WORD).as_type(F64)


@formula("tanh", f"f32 {HALVES}", "approx")
@formula("ex2", HALVES, "approx ftz")
@formula("rcp rsqrt", "f64", "approx ftz")
@formula("rcp rsqrt sin cos lg2 ex2", "f32", "approx ftz")
def _approximate(op: Opcode, a: Number) -> Number:
    function = APPROXIMATED[op.name]
    return of_upper_word(function, a) if a.type is F64 and op.has("ftz") else function(a.to(F64)).to(a.type)


def _bits(x: Number) -> Number:
    return x.as_type(INTEGERS[x.type.bits])


def _sign(x: Number) -> Number:
    return _bits(x) & 1 << x.type.bits - 1


def _magnitude(x: Number) -> Number:
    return abs(x) if x.type.bits >= 32 else (_bits(x) & 0x7FFF).as_type(x.type)


@formula("abs neg", f"{REALS} {HALVES}", "ftz")
def _negate(op: Opcode, a: Number) -> Number:
    if op.name == "abs":
        return _magnitude(a)
    return -a if a.type.bits >= 32 else (_bits(a) ^ 0x8000).as_type(a.type)


@formula("copysign", REALS)
def _copy_sign(op: Opcode, sign: Number, a: Number) -> Number:
    return a.with_sign_of(sign)


@formula("min max", f"{REALS} {HALVES}", "ftz NaN xorsign abs")
def _extreme(op: Opcode, a: Number, b: Number, c: Number | None = None) -> Number:
    given = [a, b] if c is None else [a, b, c]
    name = "least" if op.name == "min" else "greatest"
    result = reduce(lambda x, y: x.op(name, y), map(_magnitude, given) if op.has("abs") else given)
    if op.has("xorsign"):
        result = (_bits(result) | _sign(a) ^ _sign(b)).as_type(a.type)
    if op.has("NaN"):
        return reduce(Number.__or__, (each.is_nan for each in given)).choose(canonical_nan(a), result)
    return result


@formula("testp", REALS, "finite infinite number notanumber normal subnormal")
def _test(op: Opcode, a: Number) -> Number:
    is_finite = abs(a) < float("inf")
    is_subnormal = (abs(a) < 2.0 ** (-126 if a.type is F32 else -1022)) & ~a.equals(0)
    tests = {
        "finite": is_finite,
        "infinite": a.is_infinite,
        "number": ~a.is_nan,
        "notanumber": a.is_nan,
        "normal": is_finite & ~is_subnormal,
        "subnormal": is_subnormal,
    }
    return tests[mode(op, " ".join(tests))]
