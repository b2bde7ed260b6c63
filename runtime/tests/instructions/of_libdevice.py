"""The functions of CUDA's mathematical library, with the signatures that Clang declares for them."""

import math
import re
import statistics
import subprocess
from decimal import Decimal, localcontext
from fractions import Fraction
from functools import cache, partial
from math import copysign, inf, isfinite, isinf, isnan, nan
from pathlib import Path

import numpy as np

from crosswarp.engine import clang
from runtime.tests.instructions import exact, of_floats, of_integers
from runtime.tests.instructions.exact import FORMATS
from runtime.tests.instructions.forms import Form, Near, width_of
from runtime.tests.instructions.of_floats import in_doubles

_KINDS = {"float": "f32", "double": "f64", "int": "s32", "long long": "s64", "short": "f16", "void": ""}
_MODES = {"rn": "rn", "rz": "rz", "ru": "rp", "rd": "rm"}
_PI = Decimal("3.14159265358979323846264338327950288419716939937510582097494459")
_EULER = Decimal("0.57721566490153286060651209008240243104215933593992359880576723")


def _kind(declared):
    if "*" in declared:
        return "*" + _KINDS.get(declared.removeprefix("const ").split(" *")[0], "s32")
    kind = _KINDS[re.sub(r"unsigned | __\w+", "", declared)]
    return kind.replace("s", "u") if "unsigned" in declared else kind


@cache
def declared():
    """The kinds of each function's result and parameters. NVIDIA's library has had no `__nv_v*` since CUDA 9.2."""
    folder = subprocess.check_output([clang.find_for_cuda(), "-print-resource-dir"], text=True).strip()
    text = " ".join(Path(folder, "include/__clang_cuda_libdevice_declares.h").read_text().split())
    found = re.findall(r"__DEVICE__ ([a-z ]+) __nv_([^v]\w*)\((.*?)\);", text)
    return {name: (_kind(result), [_kind(each.strip()) for each in given.split(",")]) for result, name, given in found}


# --- Series in 60 digits, for what neither Python nor NumPy has ---


def _in_decimals(function):
    def wrapped(*operands):
        with localcontext(prec=60):
            return float(function(*(Decimal(each) if isinstance(each, float) else each for each in operands)))

    return wrapped


def _erfcx(x):
    if x >= 4:
        fraction = x
        for k in range(200, 0, -1):
            fraction = x + k / (2 * fraction)
        return 1 / (fraction * _PI.sqrt())
    if x < 0:
        return 2 * (x * x).exp() - _erfcx(-x)
    term = total = x
    for k in range(1, 120):
        total += (term := term * 2 * x * x / (2 * k + 1))
    return (x * x).exp() - 2 * total / _PI.sqrt()


def _bessel_terms(order, sign, x):
    term = math.prod([x / 2] * order, start=Decimal(1)) / math.factorial(order)
    for k in range(1, 80):
        yield term
        term *= sign * x * x / (4 * k * (k + order))


def _second_bessel(order, x):
    harmonic = [Decimal(0)]
    for k in range(1, 90):
        harmonic.append(harmonic[-1] + Decimal(1) / k)
    scale = 2 * ((x / 2).ln() + _EULER)
    series = sum(
        term * (scale - harmonic[k] - harmonic[k + order]) for k, term in enumerate(_bessel_terms(order, -1, x))
    )
    poles = (math.factorial(order - k - 1) * (x / 2) ** (2 * k - order) / math.factorial(k) for k in range(order))
    return (series - sum(poles)) / _PI


def _bessel(kind, order, x):
    """The series serves for small operands. Near a zero of the function, the error is that of the numbers around."""
    if order < 0 or isnan(x) or (kind == "y" and x < 0):
        return nan
    if kind == "y" and x == 0:
        return -inf
    if abs(x) > 20 or order > 8:
        return copysign(inf, x if order else 1) if kind == "i" and abs(x) > 720 else None
    series = _second_bessel if kind == "y" else lambda n, x: sum(_bessel_terms(n, 1 if kind == "i" else -1, x))
    value = _in_decimals(series)(order, x)
    oscillates = kind == "y" or (kind == "j" and abs(x) > 1)
    return None if value == 0 else Near(value, 0, 16 * max(1, 0.5 / abs(value) if oscillates else 1))


def _quantile(p):
    return statistics.NormalDist().inv_cdf(p) if 0 < p < 1 else {0: -inf, 1: inf}.get(p, nan)


def _erfinv(x):
    if abs(x) >= 0.5 or isnan(x):
        return copysign(_quantile((1 - abs(x)) / 2), x) / math.sqrt(2)
    y = x
    for _ in range(60):  # Each step gains a digit or so.
        y += (x - math.erf(y)) * 0.9 if x else x
    return y


def _erfcinv(x):
    return None if 0 < abs(x) < 1e-307 else _erfinv(1 - x) if 0.5 < x <= 2 else -_quantile(x / 2) / math.sqrt(2)


def _normcdf(x):
    if not -40 < x < 0:
        return math.erfc(-x / math.sqrt(2)) / 2
    return _in_decimals(lambda x: _erfcx(-x / Decimal(2).sqrt()) * (-x * x / 2).exp() / 2)(x)


def _sinpi(x, shift=0):
    if not isfinite(x):
        return nan
    turn = (Fraction(x) + shift + Fraction(1, 2)) % 2 - Fraction(1, 2)
    turn = turn if turn <= 0.5 else 1 - turn
    return math.sin(turn * Fraction(_PI)) if turn else 0.0 if shift else copysign(0, x)


def _gamma(x, logarithm):
    try:
        return math.lgamma(x) if logarithm else math.gamma(x)
    except OverflowError:
        return inf if logarithm else copysign(inf, x)
    except ValueError:
        return inf if logarithm else nan if x else copysign(inf, x)


def _remainder(x, y):
    return math.remainder(x, y) if isfinite(x) and y else nan


def _remquo(x, y):
    """Only three bits of the quotient are promised, so the test keeps those."""
    if isnan(rest := _remainder(x, y)):
        return nan, None
    return rest, 0 if isinf(y) else int((Fraction(x) - Fraction(rest)) / Fraction(y)) % 8


def _power(x, y):
    """For one exponent of 0.5, NumPy would take a square root, which differs at -0 and -infinity."""
    return in_doubles(lambda x, y: np.power([x, 1], [y, 1])[0], x, y)


def _exponent(x):
    return math.frexp(x)[1] - 1


def _norm(*sides):
    return math.hypot(*sides)


def _reciprocal(function):
    return lambda *operands: in_doubles(np.reciprocal, function(*operands))


def _rounded_away(x):
    return copysign(math.floor(abs(Fraction(x)) + Fraction(1, 2)), x) if isfinite(x) else x


_OF_NUMPY = "cbrt cos cosh exp exp2 expm1 hypot log log10 log1p log2 sin sinh tan tanh"
_NEARLY = {
    **{name: partial(in_doubles, getattr(np, name)) for name in _OF_NUMPY.split()},
    **{f"a{name}": partial(in_doubles, getattr(np, f"arc{name}")) for name in ("cos", "sin", "tan", "tan2")},
    **{f"a{name}h": partial(in_doubles, getattr(np, f"arc{name}h")) for name in ("cos", "sin", "tan")},
    "cospi": partial(_sinpi, shift=Fraction(1, 2)),
    "erf": math.erf,
    "erfc": math.erfc,
    "erfcinv": _erfcinv,
    "erfcx": lambda x: inf if x < -30 else _in_decimals(_erfcx)(x) if isfinite(x) else 1 / x,
    "erfinv": _erfinv,
    "exp10": partial(in_doubles, np.power, 10),
    "lgamma": lambda x: Near(y := _gamma(x, True), 0, 16 / min(1, abs(y) or 1)),
    "normcdf": _normcdf,
    "normcdfinv": _quantile,
    "pow": lambda x, y: None if isnan(x) or isnan(y) else _power(x, y),
    "powi": lambda x, n: None if isnan(x) else _power(x, n),
    "rcbrt": _reciprocal(partial(in_doubles, np.cbrt)),
    "rsqrt": _reciprocal(partial(in_doubles, np.sqrt)),
    "sinpi": _sinpi,
    "tgamma": lambda x: Near(_gamma(x, False), 0, 16),
    "fast_powf": lambda x, y: in_doubles(lambda x, y: np.exp2(y * np.log2(x)), x, y),
    "rcp64h": partial(of_floats.of_upper_word, "rcp", FORMATS["f64"], ()),
    **{f"{kind}{order}": partial(_bessel, kind, order) for kind in "jy" for order in (0, 1)},
    **{f"{kind}n": partial(_bessel, kind) for kind in "jy"},
    **{f"cyl_bessel_i{order}": partial(_bessel, "i", order) for order in (0, 1)},
    **dict.fromkeys(("norm", "norm3d", "norm4d", "hypot"), lambda *x: None if isnan(sum(map(abs, x))) else _norm(*x)),
    **dict.fromkeys(("rnorm", "rnorm3d", "rnorm4d", "rhypot"), lambda *x: _of_large(_reciprocal(_norm)(*x), x)),
}
_NEARLY["sincos"] = lambda x: (_NEARLY["sin"](x), _NEARLY["cos"](x))
_NEARLY["sincospi"] = lambda x: (_NEARLY["sinpi"](x), _NEARLY["cospi"](x))


def _of_large(value, sides):
    """The reference has no answer where its own norm overflows, or is subnormal."""
    size = sum(map(abs, sides))
    return value if size == 0 or 1e-307 < size < inf else None


_EXACTLY = {
    **{name: partial(in_doubles, getattr(np, name)) for name in ("ceil", "floor", "trunc", "rint", "fmod", "fabs")},
    "abs": abs,
    "byte_perm": lambda a, b, c: of_integers.permute("", a % 2**32, b % 2**32, c & 0x7777),
    "copysign": lambda x, y: None if isnan(y) else copysign(x, y),
    "fast_fdividef": of_floats.fast_quotient,
    "fdim": lambda x, y: nan if isnan(x) or isnan(y) else exact.total(x, -y, "rn") if x > y else 0.0,
    "finite": isfinite,
    "fma": partial(of_floats.EXACTLY["fma"], "rn"),
    "fmax": partial(of_floats.extreme, "max", None, ()),
    "fmin": partial(of_floats.extreme, "min", None, ()),
    "frexp": lambda x: math.frexp(x) if isfinite(x) else (x, None),
    "frsqrt_rn": lambda x: exact.quotient(1.0, exact.root(x)),
    "half2float": float,
    "float2half_rn": float,
    "hadd": lambda a, b: a + b >> 1,
    "ilogb": lambda x: 2**31 - 1 if isinf(x) else _exponent(x) if abs(x) > 0 else -(2**31),
    "isfinite": isfinite,
    "isinf": isinf,
    "isnan": isnan,
    "llrint": partial(of_floats.to_integer, "rni", "s64", "f64"),
    "llround": lambda x: of_floats.to_integer("rzi", "s64", "f64", _rounded_away(x)),
    "logb": lambda x: -inf if x == 0 else float(_exponent(x)) if isfinite(x) else abs(x),
    "max": max,
    "min": min,
    "modf": math.modf,
    "mul24": lambda a, b: of_integers.product_of_24("lo", "s32", a, b),
    "mul64hi": lambda a, b: a * b >> 64,
    "mulhi": lambda a, b: a * b >> 32,
    "nan": lambda *_: nan,
    "nearbyint": partial(in_doubles, np.rint),
    "remainder": _remainder,
    "remquo": _remquo,
    "rhadd": lambda a, b: a + b + 1 >> 1,
    "round": _rounded_away,
    "sad": lambda a, b, c: abs(a - b) + c,
    "saturate": lambda x: min(x, 1.0) if x > 0 else 0.0,
    "signbit": lambda x: None if isnan(x) else copysign(1, x) < 0,
    "sqrt": exact.root,
    "umul24": lambda a, b: of_integers.product_of_24("lo", "u32", a, b),
    **dict.fromkeys(
        ("ldexp", "scalbn"),
        lambda x, n: Fraction(x) * Fraction(2) ** min(max(n, -3000), 3000) if isfinite(x) and x else x,
    ),
}
_ON_BITS = {
    "brev": lambda width, a: int(f"{a:0{width}b}"[::-1], 2),
    "clz": lambda width, a: width - a.bit_length(),
    "ffs": lambda width, a: (a & -a).bit_length(),
    "popc": lambda width, a: a.bit_count(),
    "as": lambda width, a: a,
    "hiint": lambda width, a: a >> 32,
    "loint": lambda width, a: a,
    "hiloint": lambda width, high, low: high << 32 | low,
}


def _finished(kinds, mode, places, function, *operands):
    found = function(*operands)
    several, results = len(kinds) > 1, []
    for kind, each in zip(kinds, found if several else [found], strict=True):
        if kind in FORMATS and isinstance(each, int | float | Fraction):
            each = Near(each, 0, places) if places else FORMATS[kind].round(each, mode)
        results.append(each)
    return tuple(results) if several else results[0]


def _reference(name, results, operands):
    """With the kinds as it takes them."""
    if word := next((each for each in _ON_BITS if re.search(rf"(^|[_2]){each}(ll|2double|_.*)?$", name)), None):
        results, operands = ([f"b{width_of(each)}" for each in kinds] for kinds in (results, operands))
        return partial(_ON_BITS[word], width_of(operands[0])), results, operands
    stem, _, suffix = name.rpartition("_")
    if name.startswith("nextafter"):
        type = np.dtype(f"f{width_of(operands[0]) // 8}").type
        return partial(in_doubles, lambda x, y: np.nextafter(type(x), type(y))), results, operands
    if name in _EXACTLY or suffix not in _MODES:
        stems = (name, name[:-1], name.removeprefix("fast_")[:-1], re.sub("^u?(ll)?", "", name))
        stem = next(each for each in stems if each in _EXACTLY or each in _NEARLY)
        places = 0 if stem in _EXACTLY else 1 if results[0] == "f32" else 8
        return partial(_finished, results, "rn", places, (_EXACTLY | _NEARLY)[stem]), results, operands
    mode = _MODES[suffix]
    if "2" not in stem:
        function = partial(of_floats.EXACTLY["fma" if "fma" in stem else stem[1:]], mode)
    elif results[0] in FORMATS:
        function, operands = (lambda x: x if isinstance(x, float) else Fraction(x)), [f"{operands[0]}!"]
    else:
        function, operands = partial(of_floats.to_integer, f"{mode}i", results[0], operands[0]), [f"{operands[0]}!"]
    return partial(_finished, results, mode, 0, function), results, operands


def _call(name, result, parameters):
    """What a pointer leads to is in local memory. An array that is read has three elements."""
    reads = "norm" in name and parameters[-1][0] == "*"
    operands = [parameters[-1][1:]] * 3 if reads else [each for each in parameters if each[0] != "*"] or ["s32"]
    results = [result] * bool(result) + [
        each[1:] for each in parameters if each[0] == "*" and name[:3] != "nan" and not reads
    ]
    if name.rstrip("f") in ("jn", "yn"):
        operands[0] = "offset"
    sizes = [64 if each[0] == "*" else max(32, width_of(each)) for each in parameters]
    lines, after = [".local .align 8 .b8 room[32]; .reg .b64 at;"], []
    for n, (kind, size) in enumerate(zip(parameters, sizes, strict=True)):
        value, own = "3" if reads else f"a{n}", size
        if kind[0] == "*":
            lines.append(f"mov.u64 at, room; cvta.local.u64 at, at; add.u64 at, at, {0 if reads else 8 * n};")
            value, width, slot = "at", width_of(kind[1:]), len(after) + bool(result)
            if reads:
                lines += [f"st.b{width} [at+{i * width // 8}], a{i};" for i in range(3)]
            elif slot < len(results):
                after.append(f"ld.local.b{width} d{slot}, [room+{8 * n}];")
        elif kind == "f16":
            own = 16
        lines.append(f".param .b{size} p{n}; st.param.b{own} [p{n}], {value};")
    returned = f".param .b{max(32, width_of(result))} r" if result else ""
    given = ", ".join(f"p{n}" for n in range(len(parameters)))
    if result:
        lines.append(f"{returned}; call.uni (r), __nv_{name}, ({given}); ld.param.b{width_of(result)} d0, [r];")
    else:
        lines.append(f"call.uni __nv_{name}, ({given});")
    after += ["and.b32 d1, d1, 7;"] * name.startswith("remquo")
    taken = ", ".join(f".param .b{size} p{n}" for n, size in enumerate(sizes))
    declaration = f".extern .func {f'({returned})' if result else ''} __nv_{name}({taken});"
    reference, results, operands = _reference(name, results, operands)
    return Form(f"__nv_{name}", " ".join(lines + after), tuple(results), tuple(operands), reference, 75, declaration)


@cache
def functions():
    signatures = {"fast_tanhf": ("f32", ["f32"])} | declared()  # Only some releases declare it.
    return [_call(name, *signature) for name, signature in signatures.items()]
