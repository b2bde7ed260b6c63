"""Derived bounds, with NumPy in the narrow type as the device: they hold every right result, and little more."""

import math
import tracemalloc
from contextlib import suppress
from functools import reduce

import numpy as np
import pytest
from hypothesis import given, note, settings
from hypothesis import strategies as st

import crosswarp as cw
from crosswarp import te, tir
from crosswarp.conformance import interpreter, region
from crosswarp.conformance.comparison import Mismatch
from crosswarp.conformance.data import integer_data, random_data, special_data
from crosswarp.conformance.interpreter import Interpreter
from crosswarp.conformance.interval import Interval, wider
from crosswarp.conformance.rounding import Rounding
from crosswarp.conformance.verdict import judge
from crosswarp.target.accuracy import ulp_limit
from crosswarp.tir.evaluate import apply
from crosswarp.tir.operations import BINARY, FUNCTIONS, PREDICATES
from crosswarp.tir.visit import walk_exprs

OPENCL = Rounding("opencl")
FLOATS = ["float16", "float32", "float64"]
pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


def bounds(define, *arrays, rounding=OPENCL):
    inputs = [te.placeholder(array.shape, array.dtype) for array in arrays]
    return Interpreter(dict(zip(inputs, arrays, strict=True)), rounding).intervals([define(*inputs)])[0]


def each(function):
    return lambda *inputs: te.compute(inputs[0].shape, lambda *i: function(*(x[i] for x in inputs)))


def rows(reducer, term=lambda x: x):
    def define(*inputs):
        k = te.reduce_axis((0, inputs[0].shape[1]))
        return te.compute(inputs[0].shape[:1], lambda i: reducer(term(*(x[i, k] for x in inputs)), axis=k))

    return define


def assert_holds(interval, values):
    if values.dtype.kind == "f":
        held = interval.holds(values) | (np.isnan(values) & (np.isnan(interval.low) | interval.unbounded))
    else:
        held = interval.holds(values)
    assert held.all(), (np.argwhere(~held)[0], values[~held][0], interval.low[~held][0], interval.high[~held][0])


def assert_passes(actual, expected, interval):
    """Some formulas lose everything, which is an error in a test and no fault of the device's."""
    with suppress(cw.ArgumentError):
        judge("y", actual, expected, interval)


def wide(array):
    return array.astype(wider(array.dtype))


def rounded(value, dtype, way):
    nearest = value.astype(dtype)
    if way is None:
        return nearest
    passed = abs(nearest) > abs(value) if way == 0 else nearest < value if way > 0 else nearest > value
    return np.where(passed, np.nextafter(nearest, np.array(way, dtype)), nearest)


def run(expr, arrays, dtype, fused=False, flushing=False, way=None):
    """Functions are correctly rounded, to nearest or towards `way`. A fused product is not rounded at all."""
    known = {}
    for node in walk_exprs(expr):
        if isinstance(node, tir.Load):
            value = arrays[node.buffer]
        elif isinstance(node, tir.Var):
            continue
        else:
            value = np.asarray(apply(node, [wide(known[child]) for child in node.children]))
        if node.dtype.is_float and not (fused and isinstance(node, tir.Binary) and node.op == "mul"):
            value = rounded(value, dtype, way)
            value = np.where(flushing & (abs(value) < np.finfo(dtype).tiny), value * 0, value)
        known[node] = value
    return known[expr]


def _extend(inner):
    def node(function, arity):
        return st.tuples(*[inner] * arity).map(lambda parts: lambda xs: function(*(part(xs) for part in parts)))

    on_floats = {name: op for name, op in FUNCTIONS.items() if "float" in op.kinds and name not in PREDICATES}
    binary = [name for name, op in BINARY.items() if "float" in op.kinds]
    return st.one_of(
        st.sampled_from(binary).flatmap(lambda op: node(lambda a, b: tir.Binary(op, a, b), 2)),
        st.sampled_from(["add", "sub", "mul"]).flatmap(lambda op: node(lambda a, b: tir.Binary(op, a, b), 2)),
        st.sampled_from(list(on_floats)).flatmap(lambda f: node(lambda *xs: tir.call(f, *xs), on_floats[f].arity)),
        st.sampled_from(["<", "<=", "==", "!="]).flatmap(
            lambda op: node(lambda a, b, c: tir.Select(tir.Compare(op, a, b), c, a), 3)
        ),
        node(lambda a, b: tir.Select(te.isnan(a) | te.isinf(b), b, a), 2),
        node(lambda a: a * 0.1 - 3, 1),
    )


expressions = st.recursive(st.integers(0, 2).map(lambda i: lambda xs: xs[i]), _extend, max_leaves=6)


def operands(dtype, seed):
    parts = [special_data(400, dtype, seed), integer_data(60, dtype, seed=seed), random_data(100, dtype, -90, 90, seed)]
    return np.concatenate(parts)


@settings(max_examples=200)
@given(expressions, st.sampled_from(FLOATS), st.booleans(), st.booleans(), st.sampled_from([None, 0, np.inf, -np.inf]))
def test_an_expression_stays_in_its_interval(formula, dtype, fused, flushing, way):
    arrays = {te.placeholder((560,), dtype): operands(dtype, seed) for seed in range(3)}
    out = te.compute((560,), lambda i: formula([x[i] for x in arrays]))
    note(repr(out.op.body[0]))
    widths = frozenset({16, 32, 64})
    rounding = Rounding(
        "opencl", widths if flushing else frozenset(), either_way=frozenset() if way is None else widths
    )
    (interval,) = Interpreter(arrays, rounding).intervals([out])
    actual = run(out.op.body[0], arrays, dtype, fused, flushing, way).astype(dtype)
    assert_holds(interval, actual)
    assert_passes(actual, run(out.op.body[0], arrays, wider(actual.dtype)), interval)


def in_some_order(combine, terms, seed):
    """Joins two neighbours at a time, in a shuffled list: from one end, or anywhere."""
    generator = np.random.default_rng(seed)
    parts = list(terms.T[generator.permutation(terms.shape[1])])
    while len(parts) > 1:
        at = generator.integers(len(parts) - 1) if seed % 2 else 0
        parts[at : at + 2] = [combine(*parts[at : at + 2])]
    return parts[0]


prod = te.comm_reducer(lambda x, y: x * y, lambda dtype: te.const(1, dtype))
REDUCTIONS = {
    "sum": (rows(te.sum), np.add, lambda a, b: a),
    "dot": (rows(te.sum, lambda a, b: a * b), np.add, np.multiply),
    "cubic": (rows(te.sum, lambda a, b: (a + b) * b * a), np.add, lambda a, b: (a + b) * b * a),
    "prod": (rows(prod), np.multiply, lambda a, b: a),
    "prod of sums": (rows(prod, lambda a, b: a + b), np.multiply, np.add),
    "max": (rows(te.max, lambda a, b: a * b), np.maximum, np.multiply),
}
DATA = [
    random_data,
    integer_data,
    special_data,
    lambda shape, dtype, seed: random_data(shape, dtype, seed=seed) * np.finfo(dtype).tiny * 4,
    lambda shape, dtype, seed: random_data(shape, dtype, seed=seed) * (np.finfo(dtype).max / 2),
    lambda shape, dtype, seed: integer_data(shape, dtype, 2 ** (np.finfo(dtype).nmant // 2), seed),
]


@settings(max_examples=200)
@given(*map(st.sampled_from, (list(REDUCTIONS), FLOATS, DATA, [1, 2, 3, 7, 60])), st.integers(0, 99))
def test_a_reduction_in_any_order_stays_in_its_interval(name, dtype, data, length, seed):
    define, combine, term = REDUCTIONS[name]
    a, b = (data((64, length), dtype, seed=seed + i) for i in range(2))
    interval = bounds(define, *([a] if name in ("sum", "prod") else [a, b]))
    actual = in_some_order(combine, term(a, b), seed)
    assert_holds(interval, actual)
    assert_passes(actual, combine.reduce(term(wide(a), wide(b)), axis=1), interval)


@pytest.mark.parametrize("language", ["cuda", "opencl", "spirv"])
@pytest.mark.parametrize("sign", [-1, 1])
def test_one_ulp_past_the_limit_fails(language, sign):
    x = np.array([0.3], "float32")
    exact, interval = np.exp(wide(x)), bounds(each(te.exp), x, rounding=Rounding(language))
    edge = exact + sign * ulp_limit(language, "exp", "float32") * 2.0**-23
    last = ((np.floor if sign > 0 else np.ceil)(edge * 2**23) / 2**23).astype("float32")
    judge("y", last, exact, interval)
    with pytest.raises(Mismatch):
        judge("y", np.nextafter(last, np.float32(sign * 9)), exact, interval)


@pytest.mark.parametrize("dtype", FLOATS)
def test_a_sum_of_two_must_be_correctly_rounded(dtype):
    a, b = np.array([1.2345], dtype), np.array([0.0123], dtype)
    interval = bounds(each(lambda x, y: x + y), a, b)
    judge("y", a + b, wide(a) + b, interval)
    for way in (0, 9):
        with pytest.raises(Mismatch):
            judge("y", np.nextafter(a + b, np.array(way, dtype)), wide(a) + b, interval)


def test_the_value_comes_from_the_reference_alone():
    x = random_data(9)
    with pytest.raises(Mismatch):
        judge("y", x + x, wide(x) * 3, bounds(each(lambda a: a + a), x))


def test_a_sum_is_bounded_by_gamma():
    a = random_data((5, 1000))
    interval, u = bounds(rows(te.sum), a), 2.0**-24
    np.testing.assert_allclose((interval.high - interval.low) / 2, 999 * u / (1 - 999 * u) * abs(wide(a)).sum(1), 1e-6)


@pytest.mark.parametrize(("dtype", "digits"), [("float16", 11), ("float32", 24)])
@pytest.mark.parametrize("term", [lambda a, b: a + (b - 1), lambda a, b: a * b])
def test_whole_numbers_sum_exactly_while_they_fit(dtype, digits, term):
    a = np.array([[2 ** (digits - 1), 1 - 2 ** (digits - 1), 0], [2 ** (digits - 1), -(2 ** (digits - 1)), 1]], dtype)
    assert bounds(rows(te.sum, term), a, np.ones_like(a)).uncertain.tolist() == [False, True]


def test_overflow_is_allowed_only_where_some_order_overflows():
    big = 3e38
    a = np.array([[big, big, -big], [big / 4, big / 4, -big / 4]], "float32")
    interval, expected = bounds(rows(te.sum), a), wide(a).sum(1)
    judge("y", np.array([np.inf, big / 4], "float32"), expected, interval)
    for wrong in ([big, np.inf], [np.nan, big / 4], [-np.inf, big / 4]):
        with pytest.raises(Mismatch):
            judge("y", np.array(wrong, "float32"), expected, interval)


def test_denormals_may_vanish_only_where_the_device_says_so():
    x, flushed = np.array([1e-40, 1], "float32"), np.array([0, 2.0**60], "float32")
    define = each(lambda a: a * 2.0**60)
    judge("y", flushed, wide(x) * 2.0**60, bounds(define, x, rounding=Rounding.of(cw.target.Target("vulkan"))))
    with pytest.raises(Mismatch):
        judge("y", flushed, wide(x) * 2.0**60, bounds(define, x, rounding=Rounding.of(cw.target.Target("cuda"))))


def test_only_an_outcome_that_the_error_can_flip_is_open():
    interval = bounds(each(lambda a: te.floor(a / 3).astype("int32")), np.array([6, 7], "float32"))
    assert (interval.low.tolist(), interval.high.tolist()) == ([1, 2], [2, 2])


def test_argmax_is_open_only_between_near_ties():
    def pick(x, y):
        first = (x[1] > y[1]) | (x[1].equal(y[1]) & (x[0] < y[0]))
        return tir.select(first, x[0], y[0]), tir.select(first, x[1], y[1])

    argmax = te.comm_reducer(pick, lambda i, v: (te.max_value(i), te.min_value(v)))

    def define(function):
        k = te.reduce_axis((0, 5))
        return lambda a: te.compute((2,), lambda i: argmax((k.var, function(a[i, k])), axis=k))[0]

    a = np.array([[0, 1, 1 + 2**-23, -1, 0], [0, 1, 0, 2, 0]], "float32")
    exact, near = bounds(define(lambda x: x), a), bounds(define(te.exp), a)
    assert exact.low.tolist() == exact.high.tolist() == [2, 3]
    assert (near.low.tolist(), near.high.tolist()) == ([1, 3], [2, 3])


def test_a_combiner_that_rounds_is_bounded():
    logsumexp = te.comm_reducer(lambda x, y: te.log(te.exp(x) + te.exp(y)), te.min_value)
    a = random_data((8, 300))
    interval = bounds(rows(logsumexp), a)
    for seed in range(2):
        assert_holds(interval, in_some_order(lambda x, y: np.log(np.exp(x) + np.exp(y)), a, seed))
    assert (interval.high - interval.low).max() < 0.01


def test_ranges_conditions_and_gathers_follow_the_definition():
    def define(a, picks):
        def running(i):
            k = te.reduce_axis((1, i + 1))
            return te.sum(a[picks[k]], axis=k, where=(k % 3).not_equal(0))

        return te.compute((20,), running)

    a, picks = integer_data(7), random_data(20, "int32", 0, 6)
    interval = bounds(define, a, picks)
    assert interval.low.tolist() == interval.high.tolist() == np.cumsum(a[picks] * (np.arange(20) % 3 > 0)).tolist()


def test_a_hidden_scan_carries_its_error_forward():
    def define(x):
        state = te.placeholder((30, 3))
        init = te.compute((1, 3), lambda _, i: x[0, i])
        halved = te.compute((30, 3), lambda t, i: state[t - 1, i] * 0.5)
        scan = te.scan(init, te.compute((30, 3), lambda t, i: halved[t, i] + x[t, i]), state)
        return te.compute((3,), lambda i: scan[29, i])

    x = random_data((30, 3))
    interval = bounds(define, x)
    assert_holds(interval, reduce(lambda state, row: state * 0.5 + row, x))
    assert (interval.high - interval.low).max() < 2**-21


def conv2d(x, w):
    size = int(x.shape[1])

    def pad(c, i, j):
        return te.if_then_else(te.all(i >= 1, i <= size, j >= 1, j <= size), x[c, i - 1, j - 1], 0)

    padded = te.compute((x.shape[0], size + 2, size + 2), pad)
    c, p, q = axes = [te.reduce_axis((0, extent)) for extent in w.shape[1:]]
    return te.compute((w.shape[0], size, size), lambda o, i, j: te.sum(padded[c, i + p, j + q] * w[o, c, p, q], axes))


def test_a_convolution_is_bounded_without_its_iteration_space():
    x, w = integer_data((64, 56, 56)), integer_data((64, 64, 3, 3))
    tracemalloc.start()
    interval = bounds(conv2d, x, w)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    windows = np.lib.stride_tricks.sliding_window_view(np.pad(x, [(0, 0), (1, 1), (1, 1)]), (3, 3), (1, 2))
    expected = np.einsum("cijpq,ocpq->oij", windows, w, optimize=True)
    assert np.array_equal(interval.low, expected)
    assert np.array_equal(interval.high, expected)
    assert peak < math.prod((64, 56, 56, 64, 3, 3))


def test_pieces_give_the_bounds_of_the_whole(monkeypatch):
    arrays = special_data((2, 6, 6)), random_data((3, 2, 3, 3))
    whole = bounds(conv2d, *arrays)
    monkeypatch.setattr(interpreter, "_cache", interpreter._Recent())
    monkeypatch.setattr(region, "_MOST_ELEMENTS", 40)
    pieces = bounds(conv2d, *arrays)
    assert pieces is not whole
    np.testing.assert_allclose([pieces.low, pieces.high], [whole.low, whole.high], atol=1e-5)


def test_bounds_are_shared_only_when_nothing_that_matters_differs():
    x, double = random_data(5), each(lambda a: a * 2)
    first = bounds(double, x)
    assert bounds(double, x.copy(), rounding=Rounding("cuda")) is first
    assert bounds(double, x + 1) is not first
    assert bounds(each(lambda a: a * 3), x) is not first
    assert bounds(double, x, rounding=Rounding("opencl", frozenset({32}))) is not first
    assert bounds(each(te.exp), x) is not bounds(each(te.exp), x, rounding=Rounding("cuda"))


def test_an_output_that_is_mostly_unbounded_is_an_error():
    interval = Interval(np.array([1, -np.inf, -np.inf]), np.array([1, np.inf, np.inf]))
    with pytest.raises(cw.ArgumentError, match="2 of the 3 elements of y have no bound"):
        judge("y", np.ones(3, "float32"), np.ones(3), interval)
