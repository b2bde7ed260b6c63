"""The instructions on floats, the comparisons and the conversions, as the PTX manual defines them."""

import math
from fractions import Fraction
from functools import partial
from math import copysign, inf, isfinite, isinf, isnan, nan

import numpy as np

from runtime.tests.instructions import exact
from runtime.tests.instructions.exact import FORMATS, clamp, sign_of
from runtime.tests.instructions.forms import Bits, Either, Near, form, lanes_of, lanewise, spellings, width_of
from runtime.tests.instructions.of_integers import BITS, JOINS, ORDERS, WHOLE

ROUNDINGS, HALVES, BFLOATS = "rn rz rm rp", "f16 f16x2", "bf16 bf16x2"
TO_WHOLE = {"rni": round, "rzi": math.trunc, "rmi": math.floor, "rpi": math.ceil}
EXACTLY = {
    "add": lambda mode, a, b: exact.total(a, b, mode),
    "sub": lambda mode, a, b: exact.total(a, -b, mode),
    "mul": lambda mode, a, b: exact.product(a, b),
    "fma": lambda mode, a, b, c: exact.total(exact.product(a, b), c, mode),
    "mad": lambda mode, a, b, c: exact.total(exact.product(a, b), c, mode),
    "div": lambda mode, a, b: exact.quotient(a, b),
    "rcp": lambda mode, a: exact.quotient(1.0, a),
    "sqrt": lambda mode, a: exact.root(a),
    "neg": lambda mode, a: -a,
    "abs": lambda mode, a: abs(a),
}
"""Before rounding, of which the direction decides only the sign of a zero."""


def _format(type):
    return FORMATS[lanes_of(type)[0]]


def _canonical(format):
    return Bits((1 << format.bits - 1) - 1)


def _finished(format, words, unrounded, flushes=True):
    x = format.round(unrounded, next((each for each in words if each in ("rz", "rm", "rp", "rna")), "rn"))
    if "satfinite" in words and isinf(x):
        x = copysign(format.largest, x)
    if "ftz" in words and flushes:
        if abs(x) == format.tiny > abs(unrounded):  # The manual does not say whether it flushes before it rounds.
            return Either(_finished(format, words, each) for each in (x, copysign(0, x)))
        x = format.flush(x)
    if "relu" in words:
        if isnan(x):
            return nan if format.padding else _canonical(format)
        return Either((0.0, x)) if x == 0 else max(x, 0.0)
    return (min(x, 1.0) if x > 0 else 0.0) if "sat" in words else x


def _flushed(format, words, operands):
    return [format.flush(each) for each in operands] if "ftz" in words else operands


def rounded(name, format, words, *operands):
    return _finished(format, words, EXACTLY[name]("rm" if "rm" in words else "", *_flushed(format, words, operands)))


def _of_one_type(words, count, reference, architecture):
    *_, type = words
    function = lanewise(type, partial(reference, words[0], _format(type), words))
    return form(".".join(words), type, f"{type} " * count, function, 100 if type == "f32x2" else architecture)


def extreme(name, format, words, *operands):
    given = _flushed(format, words, operands)
    numbers = [abs(each) if "abs" in words else each for each in given if not isnan(each)]
    if "NaN" in words and len(numbers) < len(given):
        return _canonical(format)
    if not numbers:
        return nan
    result = (min if name == "min" else max)(numbers, key=lambda each: (each, sign_of(each)))
    if "xorsign.abs" not in ".".join(words):
        return result
    # A NaN has lost its sign on the way here.
    return Either((result, -result)) if len(numbers) < 2 else result * sign_of(given[0]) * sign_of(given[1])


def in_doubles(function, *operands):
    with np.errstate(all="ignore"):
        return float(function(*map(np.float64, operands)))


def fast_quotient(a, b):
    return a * copysign(0, b) if 2.0**126 < abs(b) < inf else exact.quotient(a, b)


_APPROXIMATELY = {
    "rcp": (np.reciprocal, lambda x, y: abs(y) * 2**-23),
    "sqrt": (np.sqrt, lambda x, y: y * 2**-23),
    "rsqrt": (lambda x: 1 / np.sqrt(x), lambda x, y: abs(y) * 2**-22.9),
    "sin": (np.sin, lambda x, y: 2**-20.5 if abs(x) < 6.28 else 2**-14.7 if abs(x) < 314 else 2),
    "cos": (np.cos, lambda x, y: 2**-20.5 if abs(x) < 6.28 else 2**-14.7 if abs(x) < 314 else 2),
    "lg2": (np.log2, lambda x, y: max(1, abs(y)) * 2**-22),
    "ex2": (np.exp2, lambda x, y: y * 2**-22),
    "tanh": (np.tanh, lambda x, y: abs(y) * 2**-11),
}
"""Each with the error that the manual allows in a float."""


def _approximate(name, format, words, *operands):
    a, *others = _flushed(format, words, operands)
    if name == "div":
        value = (exact.quotient if "full" in words else fast_quotient)(a, *others)
        slack = abs(format.round(value)) * 2**-22
    else:
        function, allowed = _APPROXIMATELY[name]
        slack = allowed(a, value := in_doubles(function, a))
    value = format.round(value)
    return Near(format.flush(value) if "ftz" in words else value, slack + format.tiny * ("ftz" in words))


def of_upper_word(name, format, words, a):
    upper = format.decode(format.encode(format.flush(a)) & -1 << 32) if isfinite(a) else a
    value = format.flush(in_doubles(_APPROXIMATELY[name][0], upper))
    if isnan(a):  # One whose payload is all in the lower word is infinite by the manual's formula.
        return Either((Bits(0x7FFFFFFF00000000), 0.0, -0.0))
    return Near(value, abs(value) * 2**-18, places=2**32)


_TESTS = {
    "finite": lambda format, x: isfinite(x),
    "infinite": lambda format, x: isinf(x),
    "number": lambda format, x: not isnan(x),
    "notanumber": lambda format, x: isnan(x),
    "normal": lambda format, x: x == 0 or format.tiny <= abs(x) < inf,
    "subnormal": lambda format, x: 0 < abs(x) < format.tiny,
}


def arithmetic():
    for names, count in (("add sub mul", 2), ("fma mad", 3), ("div", 2), ("rcp sqrt", 1)):
        modes, sat = "- " * ("add" in names) + ROUNDINGS, "- sat" if names[:3] in ("add", "fma") else "-"
        for words in spellings(names, modes, "- ftz", sat, "f32") + spellings(names, modes, "f64"):
            yield _of_one_type(words, count, rounded, 75)
    for names, count, modes, clamps in (("add sub mul", 2, "- rn", "-"), ("fma", 3, "rn", "- relu")):
        for words in spellings(names, modes, "- ftz", f"{clamps} sat", HALVES):
            yield _of_one_type(words, count, rounded, 80 if "relu" in words else 75)
        for words in spellings(names, modes, clamps, BFLOATS) + spellings(names, ROUNDINGS, "- ftz", "f32x2"):
            yield _of_one_type(words, count, rounded, 80 if names == "fma" else 90)
    for words in spellings("abs neg", "- ftz", f"f32 {HALVES}") + spellings("abs neg", f"f64 {BFLOATS}"):
        yield _of_one_type(words, 1, rounded, 80 if "bf" in words[-1] else 75)
    options = "- NaN", "- xorsign.abs"
    for spelt in spellings("min max", "- ftz", *options, f"f32 {HALVES}") + spellings("min max", *options, BFLOATS):
        words = ".".join(spelt).split(".")
        yield _of_one_type(words, 2, extreme, 86 if "abs" in words else 80 if words[1:] != ["f32"] else 75)
    yield from (_of_one_type(words, 2, extreme, 75) for words in spellings("min max", "f64"))
    yield from (
        _of_one_type(words, 3, extreme, 100) for words in spellings("min max", "- ftz", "- NaN", "- abs", "f32")
    )
    for type in ("f32", "f64"):
        yield form(f"copysign.{type}", type, f"{type} {type}", lambda a, b: None if isnan(a) else copysign(b, a))
        for name, test in _TESTS.items():
            yield form(f"testp.{name}.{type}", "pred", type, partial(test, FORMATS[type]))
    yield from (_of_one_type(words, 2, _approximate, 75) for words in spellings("div", "approx full", "- ftz", "f32"))
    approximate = spellings("rcp sqrt rsqrt sin cos lg2 ex2", "approx", "- ftz", "f32")
    approximate.append(("rsqrt", "approx", "f64"))
    approximate += spellings("tanh", "approx", f"f32 {HALVES} {BFLOATS}") + spellings("ex2", "approx", HALVES)
    for words in approximate + spellings("ex2", "approx", "ftz", BFLOATS):
        yield _of_one_type(words, 1, _approximate, 90 if "bf" in words[-1] else 75)
    yield from (_of_one_type(words, 1, of_upper_word, 75) for words in spellings("rcp rsqrt", "approx", "ftz", "f64"))


_UNSIGNED = {"lo": "lt", "ls": "le", "hi": "gt", "hs": "ge"}


def _holds(words, a, b):
    """`words` start with the comparison, and end with the type."""
    name = _UNSIGNED.get(words[0], words[0])
    if isinstance(a, float):
        if isnan(a) or isnan(b):
            return name == "nan" or name.endswith("u")
        if name in ("nan", "num"):
            return name == "num"
        a, b = _flushed(_format(words[-1]), words, (a, b))
    return ORDERS[name[:2]](a, b)


def _truths(words, a, b, c=None):
    """For each lane, or else the answer and its opposite."""
    first = tuple(map(partial(_holds, words), a, b)) if isinstance(a, tuple) else (t := _holds(words, a, b), not t)
    return first if c is None else tuple(JOINS[words[1]](each, not c) for each in first)


def _set(words, result, *operands):
    truths = _truths(words, *operands)
    if lanes_of(result)[0] in FORMATS:
        return tuple(map(float, truths)) if "x2" in result else float(truths[0])
    return 0xFFFF * truths[0] + 0xFFFF0000 * truths[1] if "x2" in words[-1] else -truths[0]


def _comparisons_of(type):
    if lanes_of(type)[0] in FORMATS:
        return " ".join([*ORDERS, *(f"{each}u" for each in ORDERS), "num nan"])
    return "eq ne" if type[0] == "b" else " ".join([*ORDERS, *(_UNSIGNED if type[0] == "u" else ())])


def _results_of_set(type):
    if "x2" in type:
        return f"{type} u32 s32"
    return {"f16": "f16 bf16 u16 s16 u32 s32", "bf16": "u16 s16 u32 s32"}.get(type, "u32 s32 f32 f16 bf16")


def _comparing(opcode, results, words, reference):
    """The predicate that is joined in is negated."""
    operands = f"{words[-1]} {words[-1]}" + " pred" * (words[1] in JOINS)
    plain = form(opcode, results, operands, reference, 90 if "bf16" in opcode else 75)
    return plain._replace(code=plain.code.replace("a2", "!a2"))


def comparisons():
    scalars = f"{BITS} {WHOLE} f32 f64"
    for type in f"{scalars} {HALVES} {BFLOATS}".split():
        flushes = "- ftz" if type in ("f32", "f16", "f16x2") else "-"
        for words in spellings(_comparisons_of(type), "- and or xor", flushes, type):
            opcode = ".".join(("setp", *words))
            if type in ("f16", "bf16"):
                yield _comparing(opcode, "pred", words, lambda *operands, w=words: _truths(w, *operands)[0])
            else:
                yield _comparing(opcode, "pred pred", words, partial(_truths, words))
        for words in spellings(_comparisons_of(type), "- and", flushes, type):
            for result in _results_of_set(type).split():
                if not ("f16" in result and words[0] in _UNSIGNED) and not (result == "bf16" and "ftz" in words):
                    opcode = ".".join(("set", *words[:-1], result, type))
                    yield _comparing(opcode, result, words, partial(_set, words, result))
    yield _comparing("set.lt.or.u32.s32", "u32", words := ("lt", "or", "s32"), partial(_set, words, "u32"))
    yield _comparing("set.lt.xor.u32.s32", "u32", words := ("lt", "xor", "s32"), partial(_set, words, "u32"))
    for type in scalars.split():
        bits = f"b{width_of(type)}"
        yield form(f"selp.{type}", bits, f"{bits} {bits} pred", lambda a, b, c: a if c else b)
        for sign in ("s32", "f32"):
            yield form(f"slct.{type}.{sign}", bits, f"{bits} {bits} {sign}", lambda a, b, c: a if c >= 0 else b)
        yield form(f"slct.ftz.{type}.f32", bits, f"{bits} {bits} f32", lambda a, b, c: a if c > -(2.0**-126) else b)


def to_integer(rounding, target, source, x):
    if isnan(x):
        top = 1 << width_of(target) - 1
        return (-top if target[0] == "s" else top) if source == "f64" or width_of(target) == 64 else 0
    return clamp(x if isinf(x) else TO_WHOLE[rounding](x), target)


def _converted(words, target, source, x):
    if "ftz" in words and source == "f32":
        x = FORMATS["f32"].flush(x)
    rounding = next((each for each in words if each in TO_WHOLE), None)
    if target not in FORMATS:
        if source in FORMATS:
            return to_integer(rounding, target, source, x)
        x = clamp(x, target) if "sat" in words else x
        return exact.signed(x, width_of(target)) if target[0] == "s" else x % (1 << width_of(target))
    if rounding and isfinite(x):
        x = copysign(TO_WHOLE[rounding](x), x)
    return _finished(FORMATS[target], words, x if isinstance(x, float) else Fraction(x), target == "f32")


def _conversion(words, architecture=75):
    *_, target, source = words
    one = partial(_converted, words, lanes_of(target)[0], lanes_of(source)[0])
    if "bf16" in (target, source) and architecture == 75:
        architecture = 90
    if "x2" in target and source == "f32":
        return form(".".join(("cvt", *words)), target, "f32! f32!", lambda a, b: (one(b), one(a)), architecture)
    result = "b16" if target in ("u8", "s8") else target  # It is extended to fill its register.
    return form(".".join(("cvt", *words)), result, f"{source}!", lanewise(source, one), architecture)


def _packed(type, a, b, c=0):
    width = int(type[1:])
    return clamp(b, type) % (1 << width) | clamp(a, type) % (1 << width) << width | c << 2 * width


def _is_within(source, target):
    if source in FORMATS:
        return source == target or width_of(source) < width_of(target)
    return exact.limits(target)[0] <= exact.limits(source)[0] and exact.limits(source)[1] <= exact.limits(target)[1]


def conversions():
    integers, floats, to_whole = f"u8 s8 {WHOLE}", "f16 bf16 f32 f64", " ".join(TO_WHOLE)
    for target, source in spellings(f"{integers} {floats}", f"{integers} {floats}"):
        sat = "-" if "bf16" in (target, source) else "- sat"
        if "bf16" in (target, source) and {"u8", "s8"} & {target, source}:
            continue
        if target in FORMATS and source in FORMATS:
            modes = f"- {to_whole}" if source == target else "-" if _is_within(source, target) else ROUNDINGS
        elif target in FORMATS or source in FORMATS:
            modes = ROUNDINGS if target in FORMATS else to_whole
        else:
            modes, sat = "-", "-" if _is_within(source, target) else sat
        yield from map(
            _conversion, spellings(modes, "- ftz" if "f32" in (target, source) else "-", sat, target, source)
        )
    for words in spellings("rn rz", "- relu", "- satfinite", f"{HALVES} {BFLOATS}", "f32"):
        yield _conversion(words, 80)
    yield from (_conversion(words, 80) for words in spellings("rna", "- satfinite", "tf32", "f32"))
    for words in spellings("rn rz", "- satfinite", "- relu", "tf32", "f32"):
        yield _conversion(words, 100 if "satfinite" in words else 90)
    bytes = "e4m3x2 e5m2x2"
    for words in spellings("rn", "satfinite", "- relu", bytes, "f32 f16x2") + spellings("rn", "- relu", "f16x2", bytes):
        yield _conversion(words, 89)
    for type in ("u16", "s16"):
        yield form(f"cvt.pack.sat.{type}.s32", "b32", "s32 s32", partial(_packed, type))
    for type in ("u2", "s2", "u4", "s4", "u8", "s8"):
        yield form(f"cvt.pack.sat.{type}.s32.b32", "b32", "s32 s32 b32", partial(_packed, type))
