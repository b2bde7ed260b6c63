from functools import partial
from itertools import product

import numpy as np
import pytest

import crosswarp as cw
from crosswarp import ArgumentError, tir
from crosswarp.conformance.rounding import Rounding
from crosswarp.passes.infer_needs import infer_needs
from crosswarp.target.accuracy import ulp_limit
from crosswarp.target.registry import find_kind
from crosswarp.tir import Call
from crosswarp.tir.operations import FUNCTIONS

LIMITS = {kind.language.name: kind.language.ulp_limits for kind in map(find_kind, ("cuda", "opencl", "vulkan", "cpu"))}

APPROXIMATE = [name for name, operation in FUNCTIONS.items() if not operation.exact and name not in ("dot4", "fma")]
SAMPLES, BLOCK = 1500, 64
needs_long_doubles = pytest.mark.skipif(np.finfo(np.longdouble).nmant < 60, reason="needs a type finer than float64")


def operands(dtype):
    info, rng = np.finfo(dtype), np.random.default_rng(0)
    overflow = np.log(info.max)
    special = [0, 0.5, 1, 2, 3, 103, overflow, overflow + 0.69, 1 + info.eps, 1 - info.epsneg, np.pi, np.inf, np.nan]
    special = np.array([*special, info.max, info.tiny, info.smallest_subnormal], dtype)
    special = np.concatenate([special, -special])
    spread = [
        rng.integers(0, 2**info.bits, SAMPLES, f"uint{info.bits}").view(dtype),
        *(rng.uniform(-width, width, SAMPLES) for width in (0.3, 1, 2, 8, overflow * 1.2)),
        rng.normal(size=SAMPLES) * 2 ** rng.uniform(-30, 30, SAMPLES),
        rng.integers(1, 2**21, SAMPLES) // rng.choice([1, 1000], SAMPLES) * np.pi / 2,
        # Just below a power of two, an error of the root or of the quotient may carry the result into wider units.
        2.0 ** rng.integers(-8, 8, SAMPLES) * (1 - rng.integers(0, 16, SAMPLES) * info.epsneg),
    ]
    x = np.concatenate([values.astype(dtype) for values in spread])
    # A power is hardest where it is about to overflow or underflow.
    base = rng.uniform(0.5, 2, SAMPLES).astype(dtype)
    exponent = (rng.uniform(-1, 1, SAMPLES) * overflow / np.log(base)).astype(dtype)
    return (
        np.concatenate([np.repeat(special, len(special)), x, base]),
        np.concatenate([np.tile(special, len(special)), rng.permutation(x), exponent]),
    )


def errors(actual, exact):
    info = np.finfo(actual.dtype)
    rounded = exact.astype(actual.dtype)
    # Infinity stands for the first number that overflows.
    top = np.ldexp(np.longdouble(1), info.maxexp)
    capped = [np.clip(x.astype(np.longdouble), -top, top) for x in (actual, exact)]
    exponent = np.where(exact == 0, info.minexp, np.clip(np.frexp(capped[1])[1] - 1, info.minexp, info.maxexp - 1))
    ulp = abs(capped[0] - capped[1]) / np.ldexp(np.longdouble(1), exponent - info.nmant)
    ulp[np.isnan(actual) != np.isnan(exact)] = np.inf
    ulp[(exact == 0) & (np.signbit(actual) != np.signbit(rounded))] = np.inf
    return np.nan_to_num(ulp, nan=0, posinf=np.inf)


def on_the_worst_device(dtype, towards_zero, seed):
    """One kernel serves every function, since compiling costs more than the sweep."""
    ib, dev = tir.ir_builder.create(), cw.device(f"vulkan -profile=amd-wave32 -worst_case={seed}")
    with np.errstate(all="ignore"):
        given = [np.resize(each, -(-len(each) // BLOCK) * BLOCK) for each in operands(dtype)]
    x, y = (ib.argument(name, given[0].shape, dtype) for name in "xy")
    results = ib.argument("results", (len(APPROXIMATE), len(given[0])), dtype)
    i = ib.thread("blockIdx.x", len(given[0]) // BLOCK) * BLOCK + ib.thread("threadIdx.x", BLOCK)
    for row, name in enumerate(APPROXIMATE):
        results[row, i] = tir.call(name, *(x[i], y[i])[: FUNCTIONS[name].arity])
    module = cw.build(
        ib.function(), None, dev.target.with_attrs(round_to_even_widths="") if towards_zero else dev.target
    )
    assert bool(dev._driver.unpromised(module.kernels[0])[0]) == towards_zero
    found = cw.nd.empty((len(APPROXIMATE), len(given[0])), dtype, dev)
    module(*(cw.nd.array(each, dev) for each in given), found)
    return given, dict(zip(APPROXIMATE, found.numpy(), strict=True))


@needs_long_doubles
@pytest.mark.parametrize(
    ("dtype", "towards_zero", "seed"),
    [
        pytest.param(*case, marks=[] if case[0::2] == ("float32", 1) else pytest.mark.full)
        for case in product(["float32", "float64"], [False, True], [1, 2, 3])
    ],
)
def test_every_expansion_keeps_its_limit_on_the_worst_device_that_vulkan_allows(dtype, towards_zero, seed):
    args, found = on_the_worst_device(dtype, towards_zero, seed)
    rounding = Rounding("spirv", either_way=frozenset({32, 64} if towards_zero else ()))
    past = {}
    for name, actual in found.items():
        with np.errstate(all="ignore"):
            wide = [arg.astype(np.longdouble) for arg in args[: FUNCTIONS[name].arity]]
            ulp = errors(actual, exact := FUNCTIONS[name].meaning(*wide))
        assert (actual == exact)[np.isinf(exact) & np.isinf(wide).any(axis=0)].all(), name
        if ulp.max() > rounding.limit(name, np.dtype(dtype)):
            past[name] = ulp.max(), [arg[np.argmax(ulp)] for arg in args]
    assert not past


@needs_long_doubles
@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("name", APPROXIMATE)
def test_an_expansion_relies_on_no_undefined_result_and_on_no_further_type(compute, name, dtype):
    with np.errstate(all="ignore"):
        args = operands(dtype)[: FUNCTIONS[name].arity]
        (actual,), kernel = compute("vulkan", [partial(tir.call, name)], args)
        ulp = errors(actual, FUNCTIONS[name].meaning(*(arg.astype(np.longdouble) for arg in args)))
    assert ulp.max() <= ulp_limit("spirv", name, dtype), [arg[np.argmax(ulp)] for arg in args]
    assert not {need.capability for need in infer_needs(kernel.kernel)} & {"int8", "int16", "int64", "float16"}


def test_small_whole_powers_are_exact(compute):
    base, exponent = (grid.ravel().astype("float32") for grid in np.mgrid[-20:21, 0:6])
    (actual,), _ = compute("vulkan", [pow], [base, exponent])
    np.testing.assert_array_equal(actual, base.astype("int64") ** exponent.astype("int64"))


def test_a_long_chain_of_expansions_lowers(compute):
    def chain(sin, x):
        for _ in range(12):
            x = sin(x) ** 1.0
        return x

    x = np.float64([0.5, -2])
    (actual,), _ = compute("vulkan", [partial(chain, partial(tir.call, "sin"))], [x])
    np.testing.assert_allclose(actual, chain(np.sin, x), rtol=1e-14)


@pytest.mark.parametrize(("text", "native"), [("cuda", "__expf"), ("opencl", "native_exp"), ("vulkan", "Exp")])
@pytest.mark.parametrize("fast", [False, True])
def test_only_fast_math_takes_the_hardware_forms(compute, text, native, fast):
    x = np.float32([-2, 0.5, 3])
    functions = [partial(tir.call, "sigmoid"), lambda x: x**3.0, lambda x: tir.call("log10", abs(x))]
    results, kernel = compute(text, functions, [x], fast_math=fast)
    assert (f"native.{native}" in {call.name for call in kernel.nodes(Call)}) == fast
    np.testing.assert_allclose(results, [1 / (1 + np.exp(-x)), x**3, np.log10(abs(x))], rtol=1e-6)


def test_every_approximate_operation_has_a_limit_in_every_language():
    for language, limits in LIMITS.items():
        assert set(limits) == {"div", *APPROXIMATE}
        assert 0.5 < ulp_limit(language, "exp", "float16") < 0.51
        assert (ulp_limit(language, "add", "float32"), ulp_limit(language, "max", "float64")) == (0.5, 0)


@pytest.mark.parametrize("asked", [("metal", "exp", "float32"), ("c", "gamma", "float32"), ("c", "add", "int8")])
def test_an_unknown_limit_is_an_error(asked):
    with pytest.raises(ArgumentError):
        ulp_limit(*asked)
