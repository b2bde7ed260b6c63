"""The worst device uses all that its API allows, and no more. The figures here are the specifications'."""

import math
from dataclasses import replace
from fractions import Fraction

import numpy as np
import pytest

from crosswarp.engine import opencl_c
from crosswarp.engine.launch import Binding, Launch
from crosswarp.engine.native.floats import HELPERS
from crosswarp.engine.run import run
from runtime.tests.engine.liberties import WIDTH, evaluate, shader
from runtime.tests.engine.opencl_launches import view

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")
COUNT, UP, DOWN = 512, 2, 3
PI = np.arccos(np.longdouble(-1))
WIDE = pytest.param("float64", marks=pytest.mark.skipif("lost.exp" not in HELPERS, reason="needs x87's long double"))


def operands(dtype, low=0.05, high=0.95):
    return np.random.default_rng(0).uniform(low, high, (3, COUNT)).astype(dtype)


def ulp(exact, dtype):
    info = np.finfo(dtype)
    return np.ldexp(np.longdouble(1), np.frexp(np.maximum(abs(exact), info.tiny))[1] - 1 - info.nmant)


def assert_uses_whole(allowed, found, exact, name):
    """No float is further off and still within `allowed`, but for a hair. Both directions occur."""
    errors = found - exact
    assert (abs(errors) <= allowed).all(), (name, (abs(errors) / allowed).max())
    beyond = np.nextafter(found, np.where(errors > 0, np.inf, -np.inf).astype(found.dtype))
    assert np.mean(abs(beyond - exact) > allowed) > 0.95, name
    assert 0.3 < np.mean(errors > 0) < 0.7, name


def erf(x):
    return sum((-1) ** n * x ** (2 * n + 1) / math.factorial(n) / (2 * n + 1) for n in range(20)) * 2 / np.sqrt(PI)


EXACT = {
    **{name: getattr(np, name) for name in ("cbrt", "cos", "cosh", "exp", "exp2", "expm1", "hypot", "log", "log2")},
    **{name: getattr(np, name) for name in ("log10", "log1p", "sin", "sinh", "sqrt", "tan", "tanh")},
    **{f"a{name}": getattr(np, f"arc{name}") for name in ("cos", "sin", "sinh", "tan", "tan2", "tanh")},
    "pow": np.power,
    "erf": erf,
    "exp10": lambda x: 10**x,
    "rsqrt": lambda x: 1 / np.sqrt(x),
    "sinpi": lambda x: np.sin(PI * x),
}


def call(name, suffix=""):
    return f"{name}{suffix}(x, y)" if name in ("atan2", "hypot", "pow") else f"{name}{suffix}(x)"


def exactly(name, x, y):
    return EXACT[name](*(each.astype(np.longdouble) for each in (x, y)[: 1 + ("y)" in call(name))]))


# For float64, float32 and float16.
OPENCL = {
    **dict.fromkeys(("acos", "asin", "asinh", "cos", "cosh", "hypot", "sin", "sinh"), (4, 4, 2)),
    **dict.fromkeys(("exp", "exp2", "exp10", "expm1", "log", "log2", "log10"), (3, 3, 2)),
    **dict.fromkeys(("atan", "atanh", "tanh"), (5, 5, 2)),
    **dict.fromkeys(("cbrt", "log1p"), (2, 2, 2)),
    **dict.fromkeys(("erf", "pow"), (16, 16, 4)),
    "atan2": (6, 6, 2),
    "rsqrt": (2, 2, 1),
    "sqrt": (0, 3, 1.5),
    "tan": (5, 5, 2.5),
    "sinpi": (None, 4, 2),
}


@pytest.mark.parametrize("dtype", [WIDE, "float32", "float16"])
def test_opencl_functions_err_by_their_whole_allowance(dtype):
    (x, y, _), column = operands(dtype), ["float64", "float32", "float16"].index(dtype)
    found = evaluate("opencl", [*map(call, OPENCL), "x / y", "sincos(x, &t)", "t"], x, y, worst_case=1)
    for name, limits in OPENCL.items():
        exact = exactly(name, x, y)
        if limits[column]:
            assert_uses_whole(limits[column] * ulp(exact, dtype), found[call(name)], exact, name)
    if quotient := (0, 2.5, 1)[column]:
        exact = x / y.astype(np.longdouble)
        assert_uses_whole(quotient * ulp(exact, dtype), found["x / y"], exact, "div")
    else:
        np.testing.assert_array_equal([found["x / y"], found["sqrt(x)"]], [x / y, np.sqrt(x)])
    np.testing.assert_array_equal([found["sincos(x, &t)"], found["t"]], [found["sin(x)"], found["cos(x)"]])


def test_opencl_has_allowances_for_coarse_and_geometric_functions():
    x, y, z = operands("float32")
    a, b, c = (each.astype(np.longdouble) for each in (x, y, z))
    length = np.sqrt(a * a + b * b + c * c)
    cases = {
        "half_exp(x)": (np.exp(a), 8192 * ulp(np.exp(a), "float32")),
        "length(v)": (length, 4.25 * ulp(length, "float32")),
        "normalize(v).y": (b / length, 5 * ulp(b / length, "float32")),
        "mix(x, y, z)": (a + (b - a) * c, 1e-3),
        "dot(v, v)": (length**2, np.max([a, b, c], axis=0) ** 2 * 5 * 2.0**-23),
        "cross(v, v.zxy).x": (b * b - c * a, np.max([a, b, c], axis=0) ** 2 * 3 * 2.0**-23),
    }
    found = evaluate("opencl", cases, x, y, z, preface="float3 v = (float3)(x, y, z);", worst_case=1)
    for expression, (exact, allowed) in cases.items():
        assert_uses_whole(allowed, found[expression], exact, expression)


@pytest.mark.parametrize("dtype", ["float32", "float16"])
def test_vulkan_functions_err_by_their_whole_allowance(dtype):
    (x, y, _), is_half = operands(dtype, 0.1, 3), dtype == "float16"
    spelled = {name: call(name) for name in ("exp", "exp2", "log", "log2", "sin", "cos", "atan")}
    spelled |= {"rsqrt": "inversesqrt(x)", "atan2": "atan(x, y)"}
    found = evaluate("vulkan", [*spelled.values(), "x / y"], x, y, worst_case=1)
    for name, expression in spelled.items():
        unit = ulp(exact := exactly(name, x, y), dtype)
        allowed = {
            "exp": ((1 if is_half else 3) + 2 * x.astype(float)) * unit,
            "log": np.where((x > 0.5) & (x < 2), 2.0 ** (-7 if is_half else -21), 3 * unit),
            **dict.fromkeys(("sin", "cos"), 2.0 ** (-7 if is_half else -11)),
            "atan": (5 if is_half else 4096) * unit,
            "rsqrt": 2 * unit,
        }
        assert_uses_whole(allowed[name.rstrip("2")], found[expression], exact, name)
    exact = x / y.astype(np.longdouble)
    assert_uses_whole(2.5 * ulp(exact, dtype), found["x / y"], exact, "div")


def test_vulkan_functions_inherit_the_errors_of_their_formulas():
    x, y, _ = operands("float32", 1, 4)
    cases = "sqrt(x)", "pow(x, y)", "tanh(x * 100)", "mod(x, x)", "1.0 / (x * 8e37)", "length(vec2(x, y))"
    root, power, tanh, rest, quotient, length = evaluate("vulkan", cases, x, y, worst_case=1).values()
    # 2 ULP of the reciprocal root are up to 4 of the root, and away from a power of two the quotient adds 2.5.
    errors = abs(root - np.sqrt(x.astype(float))) / ulp(np.sqrt(x.astype(float)), "float32")
    assert 4.5 < errors.max() <= 6.5
    # The logarithm's 2^-21 times 4, a rounding of the product, and 19 ULP of the exponential.
    assert 1e-6 < abs(power / x.astype(float) ** y - 1).max() < (2**-19 + 2**-21) * math.log(2) + 19 * 2**-23
    assert np.isnan(tanh).all()
    assert set(np.rint(rest / x)) == {0, 1}
    assert (quotient[x > 1.07] == 0).all()
    assert 2 * 2**-23 < abs(length / np.hypot(x.astype(float), y) - 1).max() < 7.5 * 2**-23


# For float32 and float64.
CUDA = {
    **dict.fromkeys(("cbrt", "expm1", "log", "log2", "log1p"), (1, 1)),
    **dict.fromkeys(("rsqrt", "exp", "exp2", "exp10", "log10", "cosh", "tanh"), (2, 1)),
    **dict.fromkeys(("sin", "cos", "asin", "acos", "atan", "erf"), (2, 2)),
    **dict.fromkeys(("hypot", "atan2", "sinh", "atanh"), (3, 2)),
    **dict.fromkeys(("tan", "pow"), (4, 2)),
    "asinh": (3, 3),
}


def steps(found, exact):
    whole = f"int{8 * found.itemsize}"
    return abs(found.view(whole) - exact.astype(found.dtype).view(whole))


@pytest.mark.parametrize("dtype", ["float32", WIDE])
def test_cuda_functions_are_as_many_floats_from_the_rounded_result_as_the_guide_allows(dtype):
    (x, y, _), suffix = operands(dtype), "f" * (dtype == "float32")
    exact = ["x / y", f"sqrt{suffix}(x)"]
    found = evaluate("cuda", [*(call(name, suffix) for name in CUDA), *exact], x, y, worst_case=1)
    for name, limits in CUDA.items():
        away, limit = steps(found[call(name, suffix)], exactly(name, x, y)), limits[dtype == "float64"]
        assert away.max() == limit, name
        assert np.mean(away == limit) > 0.9, name
    np.testing.assert_array_equal([found[each] for each in exact], [x / y, np.sqrt(x)])


def test_the_fast_functions_and_approximate_instructions_of_cuda_have_their_own_allowances():
    x, y, _ = operands("float32", 0.55, 1.95)
    wide, instructions = x.astype(np.longdouble), {"rsqrt.approx.ftz": "t", "tanh.approx": "z"}
    preface = "".join(f'asm("{name}.f32 %0, %1;" : "=f"({to}) : "f"(x));' for name, to in instructions.items())
    cases = {
        "__sinf(x)": (np.sin(wide), 2**-21.41),
        "__logf(x)": (np.log(wide), 2**-21.41),
        "t": (1 / np.sqrt(wide), 2**-22.9 / np.sqrt(wide)),
        "z": (np.tanh(wide), 2**-11 * np.tanh(wide)),
    }
    found = evaluate("cuda", [*cases, "__expf(x * 8)", "__fdividef(x, y)"], x, y, preface=preface, worst_case=1)
    for expression, (exact, allowed) in cases.items():
        assert_uses_whole(allowed, found[expression], exact, expression)
    past = steps(found["__expf(x * 8)"], np.exp(wide * 8)) - (2 + np.floor(1.173 * 8 * wide))
    assert past.max() == np.median(past) == 0
    assert steps(found["__fdividef(x, y)"], wide / y).max() == 2


@pytest.mark.parametrize("api", ["opencl", "cuda"])
def test_what_c_prescribes_stays_exact_and_an_error_keeps_the_sign_and_stays_finite(api):
    prescribed = {"exp(x)": 1, "cos(x)": 1, "pow(z, x)": 1, "pow(z / 3 * 0 + 1, z)": 1, "tanh(y)": 1, "hypot(z, x)": 3}
    prescribed |= {"exp(-y)": 0, "log(x + 1)": 0, "log(x)": -np.inf, "log(-z)": np.nan}
    edges = "exp(x - 103.5f)", "exp(x + 88.7228317f)", "hypot(x + FLT_MAX, z)"
    x, y, z = np.float32([[0], [np.inf], [3]])
    for seed in (UP, DOWN):
        found = evaluate(
            api, [*prescribed, *edges], x, y, z, preface="\n#define FLT_MAX 0x1.fffffep127f", worst_case=seed
        )
        np.testing.assert_array_equal([found[each][0] for each in prescribed], list(prescribed.values()))
        assert all(np.isfinite(found[each]) and not np.signbit(found[each]) for each in edges)


def test_the_seed_decides_the_direction_and_equal_operands_err_alike():
    x, y, _ = operands("float32")
    first, again, up, down, other = (
        evaluate("vulkan", ["x / y", "xs[i] / y"], x, y, worst_case=seed) for seed in (1, 1, UP, DOWN, 4)
    )
    assert (first["x / y"] == again["x / y"]).all()
    assert (first["x / y"] == first["xs[i] / y"]).all()
    assert (down["x / y"] < x / y).all()
    assert (up["x / y"] > x / y).all()
    assert 0.3 < np.mean(first["x / y"] == other["x / y"]) < 0.7


# Each is x * y - z. The first are free to fuse, the second must not, and the third must.
_MULTIPLY_ADDS = {
    "vulkan": (
        "t = x * y; precise float strict = x * y - z;",
        ["x * y - z", "t - z", "-(z - x * y)", "-(-t + z)", "fma(x, y, -z)", "(vec2(x) * y - z).y"],
        ["strict"],
        [],
    ),
    "opencl": (
        "t = x * y; float strict; {\n#pragma OPENCL FP_CONTRACT OFF\nstrict = x * y - z; }",
        ["x * y - z", "-(z - x * y)", "mad(x, y, -z)"],
        ["strict", "t - z"],
        ["fma(x, y, -z)"],
    ),
    "cuda": (
        't = x * y; float strict; asm("mul.rn.f32 %0, %1, %2;" : "=f"(strict) : "f"(x), "f"(y));',
        ["x * y - z", "t - z", "-(z - x * y)"],
        ["strict - z", "__fmul_rn(x, y) - z", "__fsub_rn(x * y, z)"],
        ["fmaf(x, y, -z)", "__builtin_fmaf(x, y, -z)"],
    ),
}


@pytest.mark.parametrize("api", _MULTIPLY_ADDS)
def test_a_multiply_add_fuses_or_not_just_where_it_may(api):
    (x, y, _), (preface, free, apart, fused) = operands("float32"), _MULTIPLY_ADDS[api]
    lost = (x.astype(float) * y - x * y).astype("float32")
    assert lost.all()
    found = evaluate(api, free + apart + fused, x, y, x * y, preface=preface, worst_case=1)
    for expression, results in found.items():
        assert ((results == lost) | (results == 0)).all(), expression
        low, high = (0.3, 0.7) if expression in free else (0, 0) if expression in apart else (1, 1)
        assert low <= np.mean(results == lost) <= high, expression


def test_a_product_is_not_fused_once_its_variable_has_changed():
    x, y, z = operands("float32")
    found = evaluate(
        "vulkan", ["t + z", "u + z"], x, y, z, preface="t = x * y; float u = t; t = x; x = y;", worst_case=UP
    )
    np.testing.assert_array_equal(found["t + z"], x + z)
    np.testing.assert_array_equal(found["u + z"], (x.astype(np.longdouble) * y + z).astype("float32"))


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64"])
def test_a_shader_that_asks_for_no_rounding_mode_rounds_towards_zero(dtype):
    (x, y, _), cases = operands(dtype, -2, 2), {"x * y": Fraction.__mul__, "x - y": Fraction.__sub__}
    unpromised = frozenset({8 * x.itemsize}), frozenset()
    found = evaluate("vulkan", cases, x, y, worst_case=1, unpromised=unpromised)
    for expression, function in cases.items():
        for a, b, result in zip(x, y, found[expression], strict=True):
            exact, beyond = (
                function(Fraction(float(a)), Fraction(float(b))),
                np.nextafter(abs(result), result.dtype.type(np.inf)),
            )
            assert abs(float(result)) <= abs(exact) < float(beyond)
    np.testing.assert_array_equal(evaluate("vulkan", cases, x, y, worst_case=1)["x * y"], x * y)


_SUMS = {
    "vulkan": ("subgroupAdd(x)", "gl_SubgroupID * gl_SubgroupSize + gl_SubgroupInvocationID"),
    "opencl": ("sub_group_reduce_add(x)", f"get_sub_group_id() * {WIDTH} + get_sub_group_local_id()"),
}


@pytest.mark.parametrize("api", _SUMS)
@pytest.mark.parametrize("count", [WIDTH, 5 * WIDTH, 64])
def test_a_kernel_that_takes_lanes_for_consecutive_threads_fails_only_on_the_worst_device(api, count):
    x, (total, place) = np.arange(count, dtype="float32"), _SUMS[api]
    rows = np.repeat(x.reshape(-1, WIDTH).sum(axis=1), WIDTH)
    friendly, worst = (evaluate(api, [total, place], x, worst_case=seed) for seed in (0, 1))
    np.testing.assert_array_equal([friendly[total], friendly[place]], [rows, x])
    assert sorted(worst[place]) == x.tolist()
    assert not (np.diff(worst[place]) == 1).any()
    assert (worst[total] == rows).all() == (count == WIDTH)
    groups = worst[place] // WIDTH
    np.testing.assert_array_equal(worst[total], [x[groups == each].sum() for each in groups])


def test_cuda_keeps_its_lanes_consecutive():
    x = np.arange(64, dtype="float32")
    [found] = evaluate("cuda", ["__shfl_sync(~0u, x, 0)"], x, worst_case=1).values()
    np.testing.assert_array_equal(found, x // 32 * 32)


def test_scattered_threads_keep_their_ids_their_order_in_a_scan_and_their_names_in_findings():
    text = """kernel void k(global int* a) {
        int x = get_local_id(0), y = get_local_id(1), z = get_local_id(2), flat = get_local_linear_id();
        a[(z * 3 + y) * 5 + x + 30 * (flat == 23)] = work_group_scan_exclusive_add(1) == flat ? flat : -1;
    }"""
    source = replace(opencl_c.source_of(text, "k", options=["-cl-std=CL2.0"]), worst_case=1)
    whole, short = view("a", np.zeros(60, "int32")), view("a", np.zeros(30, "int32"))
    assert not run(source, Launch((1,), (5, 3, 2), {0: whole}, WIDTH)).findings
    assert whole.memory.data.view("int32")[[*range(23), 53, *range(24, 30)]].tolist() == list(range(30))
    [finding] = run(source, Launch((1,), (5, 3, 2), {0: short}, WIDTH)).findings
    assert (finding.kind, finding.steps[0].thread) == ("out_of_bounds", (3, 1, 1))


def test_a_subgroup_barrier_between_neighbouring_threads_races_only_on_the_worst_device():
    source = shader("""layout(local_size_x = 32) in; layout(binding = 0) buffer B { uint a[]; }; shared uint s[32];
        void main() { uint i = gl_LocalInvocationIndex; s[i] = i; subgroupBarrier(); a[i] = s[i ^ 1]; }""")
    for seed, kinds in ((0, set()), (1, {"race"})):
        launch = Launch((1,), (32,), {Binding(0, 0): view("a", np.zeros(32, "uint32"))}, WIDTH)
        assert {each.kind for each in run(replace(source, worst_case=seed), launch).findings} == kinds
