"""What the APIs leave open: the direction of rounding, and some quotients. And hosts whose `longdouble` is float64."""

import operator
from fractions import Fraction

import numpy as np
import pytest

import crosswarp as cw
from crosswarp import te, testing, tir
from crosswarp.conformance import arithmetic, interpreter, promises, reductions
from crosswarp.conformance.comparison import Mismatch
from crosswarp.conformance.interval import Interval, has_wider, wider
from crosswarp.conformance.rounding import Rounding
from crosswarp.conformance.verdict import judge

FLOATS = [np.dtype(name) for name in ("float16", "float32", "float64")]
NEAREST = Rounding("spirv")
EITHER_WAY = Rounding("spirv", either_way=frozenset({16, 32, 64}))


@pytest.fixture(autouse=True)
def quiet():
    with np.errstate(all="ignore"):
        yield


@pytest.fixture
def no_longdouble(monkeypatch):
    monkeypatch.setattr(np, "longdouble", np.float64)
    monkeypatch.setattr(interpreter, "_cache", interpreter._Recent())


@pytest.fixture(params=["x86-64", "Windows"])
def host(request):
    if request.param == "Windows":
        request.getfixturevalue("no_longdouble")


def point(values, dtype):
    return Interval.point(np.asarray(values, dtype).astype(wider(np.dtype(dtype))))


def on_floats(name, operands, dtype, rounding):
    return arithmetic.on_floats(name, [point(each, dtype) for each in operands], np.dtype(dtype), rounding)


def neighbours(exact, dtype):
    """The floats at or below a fraction, and at or above it."""
    largest = np.finfo(dtype).max
    near = dtype.type(float(min(max(exact, -Fraction(float(largest))), Fraction(float(largest)))))
    below = near if Fraction(float(near)) <= exact else np.nextafter(near, dtype.type(-np.inf))
    return below, near if Fraction(float(near)) >= exact else np.nextafter(near, dtype.type(np.inf))


def towards_zero(combine, terms, dtype):
    result, *rest = terms
    for term in rest:
        result = min(neighbours(combine(Fraction(float(result)), Fraction(float(term))), dtype), key=abs)
    return result


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
@pytest.mark.parametrize("name", ["add", "sub", "mul", "floormod"])
def test_without_a_rounding_mode_either_neighbour_is_right_and_no_other(host, name, dtype):
    info, function = np.finfo(dtype), getattr(operator, name.removeprefix("floor"))
    sizes = np.array([1, 2, 3, 0.1, 1000.3, *([info.tiny, info.max / 1.5] if has_wider(dtype) else [1e-30])], dtype)
    a, b = (grid.ravel() for grid in np.meshgrid(*[np.concatenate([sizes, -sizes])] * 2))
    exact = [function(Fraction(float(x)), Fraction(float(y))) for x, y in zip(a, b, strict=True)]
    below, above = np.array([neighbours(value, dtype) for value in exact]).T
    interval = on_floats(name, [a, b], dtype, EITHER_WAY)
    assert (interval.holds(below) & interval.holds(above)).all()
    if (name, dtype) != ("mul", "float64"):  # No type here holds that product.
        assert (interval.low.tolist(), interval.high.tolist()) == (below.tolist(), above.tolist())


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
@pytest.mark.parametrize("rounding", [NEAREST, EITHER_WAY], ids=["nearest", "either way"])
def test_exact_results_stay_exact(host, rounding, dtype):
    for name, a, b in [("add", 3, 4), ("mul", 3, 5), ("mul", 0.1, 2), ("floormod", -1, 3)]:
        interval = on_floats(name, [a, b], dtype, rounding)
        assert interval.low.astype(dtype) == interval.high.astype(dtype)
    assert not reductions.total(point([[1, 2, -7]], dtype), dtype, rounding).uncertain.any()


@pytest.mark.parametrize(
    ("value", "source", "dtype", "ends"),
    [
        (2049, "int32", "float16", (2048, 2050)),
        (2**60 + 1, "int64", "float32", (2**60, 2**60 + 2**37)),
        (2**64 - 1, "uint64", "float64", (2**64 - 2**11, 2**64)),
        (1e9, "float32", "float16", (65504, np.inf)),
        (7, "int64", "float32", (7, 7)),
    ],
)
def test_a_conversion_may_give_either_neighbour(host, value, source, dtype, ends):
    interval = arithmetic.apply(tir.Cast(te.var("x", source), tir.DType(dtype)), [point(value, source)], EITHER_WAY)
    assert (float(interval.low), float(interval.high)) == ends


def test_a_device_that_rounds_to_nearest_is_still_held_to_it():
    a, b = np.float32([1]), np.float32([0.75 * 2**-23])
    expected = a.astype("float64") + b
    judge("y", a, expected, on_floats("add", [a, b], "float32", EITHER_WAY))
    with pytest.raises(Mismatch):
        judge("y", a, expected, on_floats("add", [a, b], "float32", NEAREST))


@pytest.mark.parametrize(
    ("reduction", "combine", "terms"),
    [
        (reductions.total, operator.add, [1] + [0.99 * 2**-23] * 50),
        (reductions.total, operator.add, [3e38, 3e38, -3e38]),
        (reductions.total, operator.add, [-3e38, -3e38, -3e38]),
        (reductions.product, operator.mul, [1 + 2**-12 - 2**-23, 1 + 2**-11]),
        (reductions.product, operator.mul, [1e30, 1e30, 1e-25]),
    ],
)
def test_a_reduction_may_round_towards_zero_and_stop_at_the_largest_float(reduction, combine, terms):
    dtype = np.dtype("float32")
    actual = towards_zero(combine, np.float32(terms), dtype)
    assert reduction(point([terms], dtype), dtype, EITHER_WAY).holds(actual).all()
    assert not reduction(point([terms], dtype), dtype, NEAREST).holds(actual).any()


def test_a_dot_product_may_round_towards_zero():
    dtype, terms = np.dtype("float32"), np.float32([1] + [0.99 * 2**-23] * 50)
    factors, actual = [point(terms, dtype), point([1] * 51, dtype)], towards_zero(operator.add, terms, dtype)
    assert reductions.contraction(factors, 0, 51, dtype, EITHER_WAY).holds(actual)
    assert not reductions.contraction(factors, 0, 51, dtype, NEAREST).holds(actual)


@pytest.mark.parametrize("x", [100, 1000])
def test_a_function_may_overflow_to_the_largest_float(x):
    largest = np.finfo("float32").max
    assert on_floats("exp", [x], "float32", EITHER_WAY).holds(largest)
    assert not on_floats("exp", [x], "float32", NEAREST).holds(largest)


def test_a_float16_function_may_round_its_float32_result_either_way():
    assert 1 < EITHER_WAY.limit("exp", np.dtype("float16")) < 1.01
    assert EITHER_WAY.limit("div", np.dtype("float32")) == 2.5


@pytest.mark.parametrize(
    ("text", "widths"),
    [
        ("cuda", set()),
        ("opencl", set()),
        ("opencl -round_to_even_widths=32,64", {16}),
        ("vulkan", {16, 32, 64}),
        ("vulkan -round_to_even_widths=16,32", {64}),
    ],
)
def test_the_target_says_which_widths_round_to_nearest(text, widths):
    assert Rounding.of(cw.Target(text)).either_way == widths


SHADER = """#version 450
layout(local_size_x = 1) in;
layout(binding = 0) buffer A { float a[]; };
void main() { a[0] += 0.1; }"""


def test_a_shader_is_promised_only_the_rounding_that_it_asks_for(tmp_path):
    def either_way(module):
        return promises.allowed(module, dev).either_way - Rounding.of(dev.target).either_way

    def built(target, **options):
        ib = tir.ir_builder.create()
        ib.argument("a", (1,))[0] += 0.1
        return cw.build(ib.function(), None, target, options=cw.BuildOptions(**options))

    dev = cw.device("vulkan")
    if "32" not in dev.capabilities.round_to_even_widths:
        pytest.skip("no shader can ask this device to round to nearest")
    (tmp_path / "k.comp").write_text(SHADER)
    assert either_way(built("vulkan")) == either_way(built(dev.target)) == set()
    assert either_way(built(dev.target.with_attrs(round_to_even_widths=""))) == {32}
    assert either_way(built(dev.target, fast_math=True)) >= {32}
    assert either_way(cw.load_kernel(tmp_path / "k.comp").bind(1, 1)) == {32}


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
def test_vulkan_promises_a_quotient_only_for_divisors_in_its_range(dtype):
    least = np.finfo(dtype).tiny
    outside = [np.nextafter(least, 0), -np.nextafter(1 / least, np.inf), np.finfo(dtype).max]
    operands = [[0.5] * 8, [*outside, least, -1 / least, 3, 0, np.inf]]

    def unbounded(name, rounding):
        return np.broadcast_to(on_floats(name, operands, dtype, rounding).unbounded, 8).tolist()

    some, none, by_hand = [True] * 3 + [False] * 5, [False] * 8, Rounding("spirv", unexpanded=True)
    assert unbounded("div", NEAREST) == (none if dtype == "float16" else some)
    assert unbounded("div", by_hand) == unbounded("floordiv", by_hand) == some
    assert unbounded("floordiv", NEAREST) == unbounded("div", Rounding("opencl")) == none
    assert unbounded("div", Rounding("spirv", any_divisor=True)) == none


def test_only_a_quotient_that_is_off_and_unpromised_is_excused():
    a, b, actual = np.float32([2**127] * 3), np.float32([2**127, 2**127, 2**126]), np.float32([1, 0, 0])
    assert NEAREST.excuses("div", [a, b], actual, a.astype("float64") / b).tolist() == [False, True, False]


def test_a_divisor_that_surely_overflowed_gives_zero():
    dtype = np.dtype("float32")
    huge = on_floats("exp", [100], dtype, NEAREST)
    assert arithmetic.on_floats("div", [point(1, dtype), huge], dtype, NEAREST).high < 1e-40


def conforms(function, reference, *arrays):
    dev, inputs = cw.device("cpu"), [te.placeholder(array.shape, array.dtype) for array in arrays]
    out = te.compute(arrays[0].shape, lambda i: function(*(x[i] for x in inputs)))
    testing.assert_conforms(cw.build(te.create_schedule(out.op), [*inputs, out], dev.target), dev, arrays, reference)


def test_without_longdouble_float64_arithmetic_is_still_judged(no_longdouble):
    a, b = (testing.random_data(200, "float64", 1, 2, seed) for seed in range(2))
    conforms(lambda a, b: te.sqrt(a * b + a) / b, lambda a, b: np.sqrt(a * b + a) / b, a, b)
    with pytest.raises(Mismatch):
        conforms(lambda a, b: te.sqrt(a * b + a) / b, lambda a, b: np.sqrt(a * b + a) / b * (1 + 1e-14), a, b)


def test_without_longdouble_only_what_needs_it_is_refused(no_longdouble):
    dtype = np.dtype("float64")
    assert on_floats("exp", [0.3], "float32", NEAREST).holds(np.exp(0.3))
    with pytest.raises(cw.UnsupportedError, match="no bound on `exp` in float64"):
        on_floats("exp", [0.3], dtype, NEAREST)
    with pytest.raises(cw.UnsupportedError, match="overflows or underflows"):
        on_floats("mul", [1e200, 1e200], dtype, EITHER_WAY)
    for reduction in (reductions.total, reductions.product):
        with pytest.raises(cw.UnsupportedError, match="may overflow in float64"):
            reduction(point([[1.7e308, 1.7e308, -1.7e308]], dtype), dtype, NEAREST)


def test_the_ends_of_64_bit_integers_are_told_apart(host):
    x, top = te.var("x", "int64"), 2**63 - 1
    near_top = Interval(np.int64([top - 2, top - 1]), np.int64([top - 1, top]))
    assert arithmetic.apply(x + x, [near_top, point(1, "int64")], NEAREST).unbounded.tolist() == [False, True]
    cast = tir.Cast(te.var("x", "float32"), tir.DType("int64"))
    assert arithmetic.apply(cast, [point([2.0**62, 2.0**63], "float32")], NEAREST).unbounded.tolist() == [False, True]


@pytest.mark.parametrize(("term", "fused"), [(1e-30, 3 * 2**23 + 10), (-1e-30, 3 * 2**23 + 8)])
def test_a_tiny_term_decides_a_fused_product_that_lies_halfway(term, fused):
    """3 * (2**23 + 3) is odd, and floats of that size are even."""
    rounding, dtype = Rounding("c"), np.dtype("float32")
    operands = [rounding.given(np.float32(each), dtype) for each in (3, 2**23 + 3, term)]
    assert arithmetic.on_floats("fma", operands, dtype, rounding).holds(np.float64(fused))
