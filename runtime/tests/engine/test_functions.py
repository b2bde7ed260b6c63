"""The built-in functions of OpenCL C and GLSL, against NumPy, Python's arithmetic and the specifications."""

import math
import shutil
import subprocess
from fractions import Fraction
from itertools import product

import numpy as np
import pytest

from crosswarp.engine.launch import Binding, Launch, Source
from crosswarp.engine.run import run
from runtime.tests.engine.opencl_launches import evaluate, spelling, view

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")
INF, NAN = math.inf, math.nan
PI = np.arccos(np.longdouble(-1))


def columns(*choices, dtypes):
    return [np.array(each, dtype) for each, dtype in zip(zip(*product(*choices), strict=True), dtypes, strict=True)]


def assert_within(ulps, found, wanted, name):
    """Zeros must have the same sign."""
    wanted = np.asarray(wanted).astype(found.dtype)
    is_near = (abs(found - wanted) <= ulps * abs(np.spacing(wanted))) | (found == wanted)
    is_right = (is_near & (np.signbit(found) == np.signbit(wanted))) | (np.isnan(found) & np.isnan(wanted))
    assert is_right.all(), (name, np.flatnonzero(~is_right), found[~is_right], wanted[~is_right])


def of_math(function):
    return np.vectorize(lambda *operands: function(*map(float, operands)), otypes=[float])


_AS_IN_NUMPY = "cbrt ceil cos cosh exp exp2 expm1 fabs floor log log2 log10 log1p rint sin sinh sqrt tan tanh trunc"
_REALS = {
    **{f"{name}(x)": getattr(np, name) for name in f"{_AS_IN_NUMPY} degrees radians".split()},
    **{f"a{name}(x)": getattr(np, f"arc{name}") for name in ("cos", "cosh", "sin", "sinh", "tan", "tanh")},
    **{f"a{name}pi(x)": lambda x, name=name: getattr(np, f"arc{name}")(x) / PI for name in ("cos", "sin", "tan")},
    **{f"{name}(x, y)": getattr(np, name) for name in ("copysign", "fmod", "hypot")},
    "atan2(x, y)": np.arctan2,
    "atan2pi(x, y)": lambda x, y: np.arctan2(x, y) / PI,
    "pow(x, y)": np.power,
    "erf(x)": of_math(math.erf),
    "erfc(x)": of_math(math.erfc),
    "exp10(x)": lambda x: 10**x,
    "rsqrt(x)": lambda x: 1 / np.sqrt(x),
    "round(x)": lambda x: np.copysign(np.floor(abs(x) + 0.5), x),
    "fdim(x, y)": lambda x, y: np.where(x <= y, 0, x - y),
    "logb(x)": lambda x: np.floor(np.log2(abs(x))),
    "modf(x, &t)": lambda x: np.modf(x)[0],
    "modf(x, &t), t": np.trunc,
    "frexp(x, &n)": lambda x: np.frexp(x)[0],
    "frexp(x, &n), n": lambda x: np.where(np.isfinite(x), np.frexp(x)[1], 0),
    "fract(x, &t), t": np.floor,
    "sincos(x, &t)": np.sin,
    "sincos(x, &t), t": np.cos,
    "ldexp(x, -7)": lambda x: x / 128,
    "pown(x, -3)": lambda x: 1 / (x * x * x),
    "rootn(x, 3)": np.cbrt,
    "rootn(x, -3)": lambda x: 1 / np.cbrt(x),
    "step(x, y)": lambda x, y: np.where(y < x, 0, 1),
}


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
def test_opencl_functions_of_floats_are_accurate(dtype):
    limits = np.finfo(dtype)
    sizes = [0, limits.smallest_subnormal, 0.001, 0.3, 0.5, 1, 2.5, 3, 7.25, 80, limits.max / 3, INF]
    numbers = [NAN, *sizes, *(-float(each) for each in sizes)]
    x, y = columns(numbers, numbers, dtypes=[dtype] * 2)
    found = evaluate([*_REALS, "nextafter(x, y)"], dtype, preface=f"{spelling(dtype)} t; int n;", x=x, y=y)
    for expression, function in _REALS.items():
        operands = (x, y)[: 1 + ("y" in expression)]
        assert_within(2, found[expression], function(*(each.astype(np.longdouble) for each in operands)), expression)
    assert_within(0, found["nextafter(x, y)"], np.where(x == y, y, np.nextafter(x, y)), "nextafter")


_ROOT_HALF = math.sqrt(0.5)
_CASES = {
    "sinpi(-3.0f)": -0.0,
    "sinpi(2.0f)": 0.0,
    "sinpi(1000.75f)": _ROOT_HALF,
    "sinpi(-0.5f)": -1,
    "sinpi(inf)": NAN,
    "cospi(2.5f)": 0.0,
    "cospi(-1.5f)": 0.0,
    "cospi(1e30f)": 1,
    "cospi(1.25f)": -_ROOT_HALF,
    "tanpi(2.5f)": INF,
    "tanpi(1.5f)": -INF,
    "tanpi(3.0f)": -0.0,
    "tanpi(-2.0f)": -0.0,
    "tanpi(0.25f)": 1,
    "powr(-1.0f, 2.0f)": NAN,
    "powr(0.0f, 0.0f)": NAN,
    "powr(inf, 0.0f)": NAN,
    "powr(1.0f, inf)": NAN,
    "powr(-0.0f, -1.0f)": INF,
    "powr(1.0f, NAN)": NAN,
    "powr(3.0f, 0.0f)": 1,
    "powr(4.0f, 1.5f)": 8,
    "pown(NAN, 0)": 1,
    "rootn(4.0f, 0)": NAN,
    "rootn(-4.0f, 2)": NAN,
    "rootn(-0.0f, 2)": 0.0,
    "rootn(16.0f, 4)": 2,
    "fract(-1e-30f, &t)": 1 - 2**-24,
    "fract(-0.0f, &t)": -0.0,
    "fract(-inf, &t)": -0.0,
    "fract(NAN, &t)": NAN,
    "fract(-1.25f, &t)": 0.75,
    "ldexp(1.0f, INT_MAX)": INF,
    "ldexp(-1.0f, INT_MIN)": -0.0,
    "nan(5u)": NAN,
    "ilogb(0.0f) == FP_ILOGB0": 1,
    "ilogb(NAN) == FP_ILOGBNAN": 1,
    "ilogb(0.3f)": -2,
    "remainder(7.0f, 2.0f)": -1,
    "remquo(-1007.0f, 2.0f, &n)": 1,
    "remquo(-1007.0f, 2.0f, &n), n": -(504 % 128),
    "tgamma(5.0f)": 24,
    "lgamma(4.0f)": math.log(6),
    "lgamma_r(-0.5f, &n), n": -1,
    "lgamma_r(-1.5f, &n), n": 1,
    "lgamma_r(-2.0f, &n), n": 0,
    "lgamma_r(0.5f, &n)": math.log(math.pi) / 2,
    "sign(NAN)": 0.0,
    "sign(-0.0f)": -0.0,
    "sign(-7.0f)": -1,
    "fmax(NAN, 2.0f)": 2,
    "fmin(3.0f, NAN)": 3,
    "maxmag(-3.0f, 2.0f)": -3,
    "minmag(-3.0f, 2.0f)": 2,
    "maxmag(-2.0f, 2.0f)": 2,
    "minmag(NAN, 2.0f)": 2,
    "fma(4097.0f, 4097.0f, -16785408.0f)": 1,
    "mad(2.0f, 3.0f, 4.0f)": 10,
    "mix(2.0f, 6.0f, 0.25f)": 3,
    "smoothstep(1.0f, 5.0f, 2.0f)": 5 / 32,
    "clamp(v, 1.5f, 2.5f).w": 2.5,
    "max(v, 1.5f).x": 1.5,
    "min(v, v.y).z": 2,
    "dot(v, v.wzyx)": 20,
    "length(v.zw * 1e30f) / 1e30f": 5,
    "distance(v.xy, v.wz * v.xy)": 5,
    "cross(v, v.yzxw).x": -7,
    "cross(v, v.yzxw).w": 0.0,
    "cross(v.xyz, v.yzx).y": 5,
    "fast_length(v.zw)": 5,
    "normalize(v.zw).x": 0.6,
    "normalize(v * 0).y": 0.0,
    "normalize((float3)(inf, 1, -inf)).z": -_ROOT_HALF,
    "select(1.0f, 2.0f, 1)": 2,
    "select(v, -v, (int4)(1, -1, 0, 0)).x": 1,
    "select(v, -v, (int4)(-1)).y": -2,
    "bitselect(3.0f, -1.0f, -0.0f)": -3,
    "shuffle(v, (uint2)(6, 0)).x": 3,
    "shuffle2(v, -v, (uint2)(0, 15)).y": -4,
    "any(v > 3)": 1,
    "all(v > 1)": 0,
    "isnan(v * NAN).x": -1,
    "isinf(inf)": 1,
    "signbit(-0.0f)": 1,
    "isnormal(1e-40f)": 0,
    "isfinite(v).y": -1,
    "isunordered(NAN, 1.0f)": 1,
    "islessgreater(1.0f, 2.0f)": 1,
    **{
        f"{prefix}_{name}({', '.join(['0.5f', '3.0f'][: 1 + (name in ('divide', 'powr'))])})": value
        for prefix in ("half", "native")
        for name, value in {
            **{name: getattr(np, name)(0.5) for name in ("cos", "exp", "exp2", "log", "log2", "log10", "sin", "tan")},
            "divide": 1 / 6,
            "exp10": 10**0.5,
            "powr": 1 / 8,
            "recip": 2,
            "rsqrt": 2**0.5,
            "sqrt": _ROOT_HALF,
        }.items()
    },
}


def test_opencl_functions_give_the_specified_values():
    preface = "float t, inf = INFINITY; int n; float4 v = (float4)(1, 2, 3, 4);"
    found = evaluate(list(_CASES), np.float32, preface=preface, x=np.zeros(1, np.float32))
    for expression, wanted in _CASES.items():
        assert_within(0 if expression.startswith("fract") else 1, found[expression], [wanted], expression)


@pytest.mark.parametrize("dtype", [np.int8, np.uint16, np.int32, np.uint32, np.int64, np.uint64])
def test_opencl_functions_of_integers_are_exact(dtype):
    low, high, bits = np.iinfo(dtype).min, np.iinfo(dtype).max, np.iinfo(dtype).bits
    mask, numbers = 2**bits - 1, [low, low + 1, 0, 1, 6, 77, high // 3, high, *[-1, -70] * (low < 0)]
    wanted = {
        "abs(x)": lambda x, y, z: abs(x),
        "abs_diff(x, y)": lambda x, y, z: abs(x - y),
        "add_sat(x, y)": lambda x, y, z: min(max(x + y, low), high),
        "sub_sat(x, y)": lambda x, y, z: min(max(x - y, low), high),
        "mad_sat(x, y, z)": lambda x, y, z: min(max(x * y + z, low), high),
        "hadd(x, y)": lambda x, y, z: (x + y) >> 1,
        "rhadd(x, y)": lambda x, y, z: (x + y + 1) >> 1,
        "mul_hi(x, y)": lambda x, y, z: x * y >> bits,
        "mad_hi(x, y, z)": lambda x, y, z: (x * y >> bits) + z,
        "clamp(x, min(y, z), max(y, z))": lambda x, y, z: sorted([x, y, z])[1],
        "clz(x)": lambda x, y, z: bits - (x & mask).bit_length(),
        "ctz(x)": lambda x, y, z: (x & -x).bit_length() - 1 if x else bits,
        "popcount(x)": lambda x, y, z: (x & mask).bit_count(),
        "rotate(x, y)": lambda x, y, z: (x & mask) << y % bits | (x & mask) >> bits - y % bits,
        "bitselect(x, y, z)": lambda x, y, z: x & ~z | y & z,
        "upsample((char)x, (uchar)y)": lambda x, y, z: ((x + 128) % 256 - 128) * 256 + y % 256,
        "mad24((int)x % 64, 5, mul24(3, -4))": lambda x, y, z: int(math.fmod((x + 2**31) % 2**32 - 2**31, 64)) * 5 - 12,
    }
    x, y, z = columns(numbers, numbers, numbers[::3], dtypes=[dtype] * 3)
    for expression, found in evaluate(list(wanted), dtype, x=x, y=y, z=z).items():
        results = map(wanted[expression], x.tolist(), y.tolist(), z.tolist())
        assert [each & mask for each in found.tolist()] == [each & mask for each in results], expression


_TO_WHOLE = {"_rte": round, "_rtz": math.trunc, "_rtp": math.ceil, "_rtn": math.floor, "": math.trunc}


def test_floats_become_integers_by_the_rounding_asked_for_and_saturate():
    x = np.array([0.5, -0.5, 1.5, 2.5, -2.7, 127.5, -128.5, 255.5, 3e9, -3e9, 2.0**63, -1e30, NAN], np.float32)
    wanted = {}
    for dtype, (mode, whole) in product((np.int8, np.uint8, np.int32, np.uint32, np.int64), _TO_WHOLE.items()):
        low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
        results = [min(max(whole(each), low), high) for each in x[:-1].tolist()]
        wanted[f"convert_{spelling(dtype)}_sat{mode}(x)"] = [*results, 0]
    assert {name: found.tolist() for name, found in evaluate(list(wanted), np.int64, x=x).items()} == wanted


def test_integers_saturate_across_signs_and_sizes():
    x = np.array([0, -1, 127, 128, -129, 256, 2**31 - 1, -(2**31)], np.int32)
    wanted = {
        f"convert_{spelling(to)}_sat(({spelling(of)})x)": [
            min(max(each, np.iinfo(to).min), np.iinfo(to).max) for each in x.astype(of).tolist()
        ]
        for of, to in product((np.int8, np.int32, np.uint32, np.uint64), (np.int8, np.uint8, np.int32, np.uint32))
    }
    wanted["convert_long_sat((ulong)x)"] = [min(each % 2**64, 2**63 - 1) for each in x.tolist()]
    wanted["convert_ulong_sat(x)"] = [max(each, 0) for each in x.tolist()]
    assert {name: found.tolist() for name, found in evaluate(list(wanted), np.int64, x=x).items()} == wanted


def rounded(number, dtype, mode):
    near = dtype(number)
    around = [near, *(np.nextafter(near, dtype(end)) for end in (-INF, INF))]
    below, above = max(each for each in around if float(each) <= number), min(e for e in around if float(e) >= number)
    if mode == "_rte":
        return near if np.isinf(near) else min(around, key=lambda e: abs(Fraction(min(float(e), 1e99)) - number))
    return above if mode == "_rtp" or (mode == "_rtz" and number < 0) else below


def test_numbers_become_narrower_floats_by_the_rounding_asked_for():
    n = np.array([0, 2**24 + 1, -(2**24) - 3, 2**60 + 1, -(2**62) + 1, 2**63 - 1, 5], np.int64)
    x = np.array([0.1, -0.1, 1 + 2.0**-11, 1 + 2.0**-11 + 2.0**-40, 1e-7, -3e-9, 65530], np.float64)
    wanted = {}
    for mode in ("_rte", "_rtz", "_rtp", "_rtn"):
        wanted[f"convert_float{mode}(n)"] = [rounded(each, np.float32, mode) for each in n.tolist()]
        wanted[f"convert_double{mode}(n)"] = [rounded(each, np.float64, mode) for each in n.tolist()]
        wanted[f"convert_float2{mode}((double2)x).y"] = [rounded(each, np.float32, mode) for each in x.tolist()]
        halves = [rounded(each, np.float16, mode) for each in x.tolist()]
        wanted[f"convert_half{mode}(x)"] = wanted[f"vstore_half{mode}(x, 1, h), vload_half(1, h)"] = halves
    for expression, found in evaluate(list(wanted), np.float64, preface="half h[2];", n=n, x=x).items():
        assert_within(0, found, wanted[expression], expression)


_U, _V = np.array([0.6, 0.0, -0.8]), np.array([1.0, 2.0, 2.0]) / 3
_M = np.array([[2.0, 1, 0, 3], [0, 4, 1, 1], [5, 0, 1, 2], [1, 1, 7, 0]])
_GLSL = {
    **{f"{name}(h)": getattr(np, name)(0.5) for name in "sin cos tan sinh cosh tanh exp exp2 log log2 sqrt".split()},  # noqa: SIM905
    **{f"a{name}(h)": getattr(np, f"arc{name}")(0.5) for name in ("sin", "cos", "tan", "sinh", "tanh")},
    "acosh(h + 1)": np.arccosh(1.5),
    "atan(h, -1)": np.arctan2(0.5, -1),
    "pow(h, 3)": 1 / 8,
    "inversesqrt(h)": 2**0.5,
    "roundEven(h + 2)": 2,
    "round(h + 0.2)": 1,
    "trunc(h - 2)": -1,
    "floor(-h)": -1,
    "ceil(h)": 1,
    "abs(-h)": 0.5,
    "fract(h * -0.5)": 0.75,
    "sign(-h)": -1,
    "degrees(h)": 90 / math.pi,
    "radians(h)": math.pi / 360,
    "min(h, 0.25)": 0.25,
    "max(h, 0.25)": 0.5,
    "clamp(h, 1, 2)": 1,
    "mix(2.0, 6.0, h * h)": 3,
    "step(h, 0.5)": 1,
    "smoothstep(0.0, 2.0, h)": 5 / 32,
    "fma(h, 4, 1)": 3,
    "ldexp(h, n)": 2**-13,
    "modf(h - 3, t)": -0.5,
    "t": -2,
    "frexp(h * 12, e)": 0.75,
    "e": 3,
    "abs(n)": 12,
    "sign(n)": -1,
    "min(n, 3)": -12,
    "max(n, 3)": 3,
    "min(uint(n), 3u)": 3,
    "max(uint(n), 3u) >> 28": 15,
    "clamp(n, -5, 5)": -5,
    "clamp(uint(n), 1u, 5u)": 5,
    "findLSB(n)": 2,
    "findLSB(n + 12)": -1,
    "findMSB(n)": 3,
    "findMSB(n + 11)": -1,
    "findMSB(uint(n))": 31,
    "length(v * 3)": 3,
    "distance(u, v)": np.linalg.norm(_U - _V),
    "normalize(v * 7).y": 2 / 3,
    "cross(u, v).y": np.cross(_U, _V)[1],
    "faceforward(u, v, v).x": -0.6,
    "refract(u, v, 3.0).x": 0,
    "reflect(u, v).z": (_U - 2 * (_U @ _V) * _V)[2],
    "refract(u, v, h).x": (_U / 2 - (_U @ _V / 2 + math.sqrt(1 - (1 - (_U @ _V) ** 2) / 4)) * _V)[0],
    **{f"determinant(mat{n}(m))": np.linalg.det(_M[:n, :n]) for n in (2, 3, 4)},
    **{f"inverse(mat{n}(m))[1][0]": np.linalg.inv(_M[:n, :n])[1, 0] for n in (2, 3, 4)},
    "packUnorm4x8(vec4(0, h * 0.4, 2, -1))": 0xFF3300,
    "packSnorm4x8(vec4(-2, h * 2, 0, 0))": 0x7F81,
    "packUnorm2x16(vec2(0, h * 0.4)) >> 16": 0x3333,
    "packSnorm2x16(vec2(-4 * h, 0))": 0x8001,
    "packHalf2x16(vec2(1, h)) >> 16": 0x3800,
    "unpackHalf2x16(n << 28).y": 2,
    "unpackUnorm4x8(n).x": 244 / 255,
    "unpackSnorm4x8(n << 5).x": -1,
    "unpackSnorm4x8(n).y": -1 / 127,
    "unpackUnorm2x16(n).y": 1,
    "unpackSnorm2x16(n).x": -12 / 32767,
    "unpackDouble2x32(h).y >> 20": 1022,
    "packDouble2x32(uvec2(0, n << 28))": 2,
}


def test_glsl_functions_give_the_specified_values(tmp_path):
    if not shutil.which("glslangValidator"):
        pytest.skip("needs glslangValidator")
    (tmp_path / "k.comp").write_text(
        "#version 450\nlayout(binding = 0) buffer B { float b[]; };\nvoid main() {\n"
        "float h = b[0], t; int n = int(h * -24), e; vec3 u = vec3(1.2, 0, -1.6) * h, v = vec3(2, 4, 4) * h / 3;\n"
        f"mat4 m = mat4({', '.join(map(str, 2 * _M.ravel()))}) * h;\n"
        + "".join(f"b[{row}] = float({expression});\n" for row, expression in enumerate(_GLSL))
        + "}"
    )
    subprocess.run(["glslangValidator", "-V", "k.comp", "-o", "k.spv"], cwd=tmp_path, check=True)
    b = view("b", np.full(len(_GLSL), 0.5, np.float32))
    assert not run(
        Source((tmp_path / "k.spv").read_bytes(), "main", "k"), Launch((1,), (1,), {Binding(0, 0): b}, 8)
    ).findings
    assert dict(zip(_GLSL, b.memory.data.view(np.float32).tolist(), strict=True)) == pytest.approx(_GLSL, 3e-7, 0)
