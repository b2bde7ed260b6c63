"""CUDA's mathematical library, which Clang leaves as calls of `__nv_*`.

A function of floats is worked out in doubles, so it is nearer to the truth than NVIDIA's need be.
"""

from collections.abc import Callable, Sequence
from functools import partial, reduce
from math import nan

from crosswarp.engine import ir, reals
from crosswarp.engine.ir import F16, F32, F64, I32, I64, Rounding
from crosswarp.engine.number import Number
from crosswarp.engine.ptx import bits, close_functions, floats, integers, special_functions
from crosswarp.engine.ptx.context import Call, Context
from crosswarp.engine.ptx.conversions import to_integer
from crosswarp.engine.ptx.formulas import saturated
from crosswarp.engine.ptx.tables import external

_Formula = Callable[..., Number]
_ROUNDINGS = {"rn": Rounding.NEAREST_EVEN, "rz": Rounding.TOWARD_ZERO, "ru": Rounding.UP, "rd": Rounding.DOWN}
_REALS = {"f": F32, "": F64}
_WHOLES = {"int": (I32, True), "uint": (I32, False), "ll": (I64, True), "ull": (I64, False)}
_OF_C = {
    1: "acos acosh asin asinh atan atanh cbrt cos cosh erf erfc exp exp2 expm1 j0 j1 lgamma log log10 log1p log2 logb "
    "sin sinh tan tanh tgamma y0 y1",
    2: "atan2 fdim fmod hypot pow",
}
_OF_LLVM = {
    1: {name: name for name in ("ceil", "fabs", "floor", "rint", "round", "sqrt", "trunc")} | {"nearbyint": "rint"},
    2: {"copysign": "copysign", "fmin": "least", "fmax": "greatest"},
    3: {"fma": "fma"},
}


FUNCTIONS: dict[str, _Formula] = {}
"""Those that take no pointer, without the `__nv_`."""


def apply(c: Context, name: str, *operands: Number) -> Number:
    return c.call(name, FUNCTIONS[name], operands)


def _define(names: str, parameters: Sequence[ir.Type], function: _Formula) -> None:
    FUNCTIONS.update(dict.fromkeys(names.split(), function))

    @external(" ".join(f"__nv_{name}" for name in names.split()))
    def _(c: Context, call: Call) -> None:
        call.give(apply(c, call.name.removeprefix("__nv_"), *_arguments(c, call, parameters)).value)


def _arguments(c: Context, call: Call, types: Sequence[ir.Type]) -> list[Number]:
    return [Number(c.builder, call.argument(position, type)) for position, type in enumerate(types)]


def _widened(numbers: Sequence[Number]) -> list[Number]:
    return [each.to(F64) if each.type is F32 else each for each in numbers]


def _narrowed(x: Number, type: ir.Type) -> Number:
    return x.to(type) if x.type.is_float else x


def _in_doubles(function: _Formula, type: ir.Type) -> _Formula:
    return lambda *numbers: _narrowed(function(*_widened(numbers)), type)


def _of_c(name: str, x: Number, *others: Number) -> Number:
    return x.library(name, *others)


def _of_llvm(name: str, x: Number, *others: Number) -> Number:
    return x.op(name, *others)


def _norm(*sides: Number) -> Number:
    return reduce(partial(_of_c, "hypot"), sides)


def _exp10(x: Number) -> Number:
    return x.like(10).library("pow", x)


# --- Functions of both sizes of float. In a signature, `x` is that float and `n` an `int` ---

_FORMULAS: dict[str, tuple[str, _Formula]] = {
    "cospi": ("x", reals.cospi),
    "cyl_bessel_i0": ("x", partial(special_functions.modified_bessel, 0)),
    "cyl_bessel_i1": ("x", partial(special_functions.modified_bessel, 1)),
    "erfcinv": ("x", special_functions.erfcinv),
    "erfcx": ("x", special_functions.erfcx),
    "erfinv": ("x", special_functions.erfinv),
    "exp10": ("x", _exp10),
    "ilogb": ("x", lambda x: x.is_nan.choose(-(2**31), reals.ilogb(x))),
    "jn": ("nx", partial(special_functions.bessel, "jn")),
    "ldexp": ("xn", reals.ldexp),
    "llrint": ("x", lambda x: to_integer(x, I64, True, Rounding.NEAREST_EVEN)),
    "llround": ("x", lambda x: to_integer(x.op("round"), I64, True, Rounding.TOWARD_ZERO)),
    "norm3d": ("xxx", _norm),
    "norm4d": ("xxxx", _norm),
    "normcdf": ("x", special_functions.normcdf),
    "normcdfinv": ("x", special_functions.normcdfinv),
    "powi": ("xn", lambda x, n: x.library("pow", n.to(F64, signed=True))),
    "rcbrt": ("x", lambda x: 1 / x.library("cbrt")),
    "remainder": ("xx", reals.remainder),
    "rhypot": ("xx", lambda *sides: 1 / _norm(*sides)),
    "rnorm3d": ("xxx", lambda *sides: 1 / _norm(*sides)),
    "rnorm4d": ("xxxx", lambda *sides: 1 / _norm(*sides)),
    "rsqrt": ("x", reals.rsqrt),
    "scalbn": ("xn", reals.ldexp),
    "sinpi": ("x", reals.sinpi),
    "yn": ("nx", partial(special_functions.bessel, "yn")),
}
_WITH_POINTERS: dict[str, tuple[int, Callable[..., Sequence[Number]]]] = {
    "frexp": (1, reals.frexp),
    "modf": (1, reals.modf),
    "remquo": (2, reals.remquo),
}
"""How many floats each takes. It gives its result, and then what it stores through each pointer."""


def _with_pointers(name: str, type: ir.Type, c: Context, call: Call) -> None:
    count, function = _WITH_POINTERS[name]
    result, *stored = function(*_widened(_arguments(c, call, [type] * count)))
    for position, each in enumerate(stored, count):
        c.store(call.argument(position, I64), [_narrowed(each, type).value])
    call.give(result.to(type).value)


def _sine_and_cosine(type: ir.Type, c: Context, call: Call) -> None:
    [x] = _arguments(c, call, [type])
    for position, part in enumerate(("sin", "cos"), 1):
        name = call.name.removeprefix("__nv_").replace("sincos", part)
        c.store(call.argument(position, I64), [apply(c, name, x).value])


def _norm_of_array(type: ir.Type, c: Context, call: Call) -> None:
    b, (count, start) = c.builder, _arguments(c, call, (I32, I64))
    total = Number(b, variable := b.variable(b.constant(F64, 0)))
    with b.loop(0, count.op("smax", 0).to(I64).value) as position:
        [side] = c.load((start + Number(b, position) * type.size).value, type)
        b.assign(variable, _norm(total, Number(b, side).to(F64)).value)
    call.give((1 / total if "rnorm" in call.name else total).to(type).value)


def _define_reals(suffix: str, type: ir.Type) -> None:
    for count, names in _OF_C.items():
        for name in names.split():
            closer = close_functions.FUNCTIONS.get(name) if type is F64 else None
            _define(name + suffix, [type] * count, closer or partial(_of_c, name))
    for count, table in _OF_LLVM.items():
        for name, op in table.items():
            _define(name + suffix, [type] * count, partial(_of_llvm, op))
    for name, (signature, function) in _FORMULAS.items():
        _define(name + suffix, [type if each == "x" else I32 for each in signature], _in_doubles(function, type))
    for name in _WITH_POINTERS:
        external(f"__nv_{name}{suffix}")(partial(_with_pointers, name, type))
    for name in ("sincos", "sincospi", "fast_sincos")[: 2 + (type is F32)]:
        external(f"__nv_{name}{suffix}")(partial(_sine_and_cosine, type))
    external(f"__nv_norm{suffix} __nv_rnorm{suffix}")(partial(_norm_of_array, type))
    _define(f"nextafter{suffix}", [type] * 2, reals.nextafter)
    _define(f"nan{suffix}", [I64], lambda tag: Number(tag.builder, tag.builder.constant(type, nan)))
    letter = suffix or "d"
    _define(f"isnan{letter}", [type], lambda x: x.is_nan.to(I32))
    _define(f"isinf{letter}", [type], lambda x: x.is_infinite.to(I32))
    _define("finitef" if suffix else "isfinited", [type], lambda x: (~(x.is_nan | x.is_infinite)).to(I32))
    _define(f"signbit{letter}", [type], lambda x: (x.as_type(ir.INTEGERS[type.bits]) < 0).to(I32))


# --- Those that name a direction to round in ---


def _rounded(op: str, rounding: Rounding, x: Number, *others: Number) -> Number:
    return x.rounded(op, rounding, *others)


def _define_rounded(suffix: str, rounding: Rounding) -> None:
    for letter, word, fma, type in (("f", "float", "fmaf", F32), ("d", "double", "fma", F64)):
        for op in ("add", "sub", "mul", "div"):
            _define(f"{letter}{op}_{suffix}", [type] * 2, partial(_rounded, f"f{op}", rounding))
        _define(f"{letter}sqrt_{suffix}", [type], partial(_rounded, "sqrt", rounding))
        _define(f"{letter}rcp_{suffix}", [type], lambda x: x.like(1).rounded("fdiv", rounding, x))
        _define(f"{fma}_{suffix}", [type] * 3, partial(_rounded, "fma", rounding))
        for name, (whole, signed) in _WHOLES.items():
            _define(
                f"{word}2{name}_{suffix}", [type], partial(to_integer, type=whole, signed=signed, rounding=rounding)
            )
            if whole is I64 or type is F32 or not rounding:
                _define(
                    f"{name}2{word}_{suffix}", [whole], partial(Number.to, type=type, signed=signed, rounding=rounding)
                )
    _define(f"fmaf_ieee_{suffix}", [F32] * 3, partial(_rounded, "fma", rounding))
    _define(f"double2float_{suffix}", [F64], lambda x: x.to(F32, rounding=rounding))


# --- Integers ---


def _mean(signed: bool, bias: int, a: Number, b: Number) -> Number:
    return (a.to(I64, signed) + b.to(I64, signed) + bias >> 1).to(I32)


def _define_integers(signed: bool) -> None:
    u, kind = ("", "s") if signed else ("u", "u")
    for name in ("min", "max"):
        _define(f"{u}{name}", [I32] * 2, partial(_of_llvm, kind + name))
        _define(f"{u}ll{name}", [I64] * 2, partial(_of_llvm, kind + name))
    _define(f"{u}hadd", [I32] * 2, partial(_mean, signed, 0))
    _define(f"{u}rhadd", [I32] * 2, partial(_mean, signed, 1))
    _define(f"{u}mulhi", [I32] * 2, partial(integers.high_product, signed=signed))
    _define(f"{u}mul64hi", [I64] * 2, partial(integers.high_product, signed=signed))
    _define(f"{u}mul24", [I32] * 2, lambda a, b: integers.product_of_24(a, b, signed).to(I32))
    _define(f"{u}sad", [I32] * 3, lambda a, b, c: a.op(f"{kind}max", b) - a.op(f"{kind}min", b) + c)


def _define_bits(size: str, type: ir.Type) -> None:
    _define(f"{size}abs", [type], abs)
    _define(f"brev{size}", [type], lambda a: a.op("bitreverse"))
    _define(f"clz{size}", [type], lambda a: a.op("ctlz").to(I32))
    _define(f"popc{size}", [type], lambda a: a.op("ctpop").to(I32))
    _define(f"ffs{size}", [type], lambda a: a.equals(0).choose(0, a.op("cttz") + 1).to(I32))


for _suffix, _type in _REALS.items():
    _define_reals(_suffix, _type)
for _suffix, _rounding in _ROUNDINGS.items():
    _define_rounded(_suffix, _rounding)
for _name in ("sin", "cos", "tan", "tanh", "exp", "log", "log2", "log10"):
    _define(f"fast_{_name}f", [F32], partial(_of_c, _name))
_define_integers(signed=True)
_define_integers(signed=False)
_define_bits("", I32)
_define_bits("ll", I64)
_define("byte_perm", [I32] * 3, lambda a, b, selector: bits.permuted(a, b, selector & 0x7777))
_define("fast_exp10f", [F32], _exp10)
_define("fast_fdividef", [F32] * 2, floats.fast_quotient)
_define("fast_powf", [F32] * 2, _in_doubles(lambda x, y: (y * x.library("log2")).library("exp2"), F32))
_define("frsqrt_rn", [F32], _in_doubles(reals.rsqrt, F32))
_define("saturatef", [F32], saturated)
_define("float2half_rn", [F32], lambda x: x.to(F16))
_define("half2float", [F16], lambda x: x.to(F32))
_define("float_as_int float_as_uint int_as_float uint_as_float", [I32], lambda x: x)
_define("double_as_longlong longlong_as_double", [I64], lambda x: x)
_define("double2hiint", [I64], lambda x: (x >> 32).to(I32))
_define("double2loint", [I64], lambda x: x.to(I32))
_define("hiloint2double", [I32] * 2, lambda high, low: bits.joined(low, high))
_define("rcp64h", [F64], partial(floats.of_upper_word, lambda x: 1 / x))
