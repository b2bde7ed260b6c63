"""An operation that has one right result gives NumPy's, bit for bit: on every type, in vectors, and when folded."""

import math
import operator
from fractions import Fraction

import numpy as np
import pytest

import crosswarp as cw
from crosswarp import ops, te, testing, tir

INTEGERS = [f"{kind}{bits}" for kind in ("int", "uint") for bits in (8, 16, 32, 64)]
FLOATS = ["float16", "float32", "float64"]
TYPES = ["bool", *INTEGERS, *FLOATS]
BLOCK = 32


def alike(function):
    return function, function


def unary(ours, numpys):
    return lambda a, b: ours(a), lambda a, b: numpys(a)


def truncated_quotient(a, b):
    exact = [
        abs(x) // abs(y) * (-1 if (x < 0) != (y < 0) else 1) if y else 0
        for x, y in zip(a.tolist(), b.tolist(), strict=True)
    ]
    return np.array([quotient % 2**64 for quotient in exact], "uint64").astype(a.dtype)


# Each as crosswarp's function of two operands, and NumPy's.
ON_ANY = {
    **{name: alike(getattr(operator, name)) for name in ("eq", "ne", "lt", "le", "gt", "ge")},
    "min": (te.min, np.minimum),
    "max": (te.max, np.maximum),
    "select": (lambda a, b: tir.select(a, b, a), lambda a, b: np.where(a, b, a)),
}
ON_BITS = {
    **{name: alike(getattr(operator, name)) for name in ("and_", "or_", "xor")},
    "invert": unary(*alike(operator.invert)),
}
ON_NUMBERS = {
    **{name: alike(getattr(operator, name)) for name in ("add", "sub", "mul", "floordiv", "mod")},
    "truncmod": (te.truncmod, np.fmod),
    "neg": unary(*alike(operator.neg)),
    "abs": unary(te.abs, np.abs),
}
ON_INTEGERS = {
    **{name: alike(getattr(operator, name)) for name in ("lshift", "rshift")},
    "truncdiv": (te.truncdiv, truncated_quotient),
    "popcount": unary(te.popcount, lambda a: np.bitwise_count(a.view(f"u{a.itemsize}"))),
}
# A compiler that takes overflow for impossible, or that does not narrow a result, simplifies these wrongly.
WRAPPING = {
    "grows": alike(lambda a, b: a + 1 > a),
    "halved product": alike(lambda a, b: a * b // 2),
    "abs is negative": alike(lambda a, b: abs(a) < 0),
}
ON_FLOATS = {
    **{name: unary(getattr(te, name), getattr(np, name)) for name in ("floor", "ceil", "trunc", "round")},
    **{name: unary(getattr(te, name), getattr(np, name)) for name in ("isnan", "isinf", "isfinite")},
    "copysign": (te.copysign, np.copysign),
    "relu": unary(lambda a: te.max(a, 0), lambda a: np.maximum(a, 0)),
    "capped": unary(lambda a: te.min(1, a), lambda a: np.minimum(1, a)),
    # Wrong once reassociated, or computed in a wider type.
    "absorbed": alike(lambda a, b: (a + b) - b),
}


def operations(dtype):
    if dtype == "bool":
        return ON_ANY | ON_BITS
    return ON_ANY | ON_NUMBERS | (ON_FLOATS if dtype in FLOATS else ON_BITS | ON_INTEGERS | WRAPPING)


def edges(dtype):
    if dtype == "bool":
        return np.array([False, True])
    if dtype in INTEGERS:
        info = np.iinfo(dtype)
        values = (info.min, info.min + 1, -7, -2, -1, 0, 1, 2, 3, 7, info.bits - 1, info.bits, info.max // 3, info.max)
        return np.array([value for value in values if value >= info.min], dtype)
    sizes = np.array([0, 0.1, 0.5, 1, 1.5, 2, 2.5, 7, 1000.3, 2049, np.finfo(dtype).max, np.inf], dtype)
    return np.concatenate([sizes, -sizes, np.array([np.nan], dtype)])


def pairs(left, right):
    return np.repeat(left, len(right)), np.tile(right, len(left))


def unspecified(name, a, b):
    """Where NumPy's own answer depends on the processor, or a device's division need not be exact enough to give it."""
    if a.dtype.kind == "f" and name in ("min", "max", "relu"):
        return (a == 0) & ((b == 0) | (name == "relu")) & (np.signbit(a) | np.signbit(b))
    if a.dtype.kind == "f" and name == "floordiv":
        return np.isfinite(a) & (b != 0) & (abs(a.astype("float64") / b) > 2**18)
    return np.zeros(a.shape, bool)


def rounds_to_nearest(dev, dtype):
    bits = str(8 * np.dtype(dtype).itemsize)
    return np.dtype(dtype).kind != "f" or bits in dev.capabilities.get("round_to_even_widths", bits)


def exactly(function, *operands):
    """As fractions. NaN stands where there is no such result."""

    def result(*numbers):
        try:
            return function(*map(Fraction, numbers))
        except (ArithmeticError, ValueError):
            return math.nan

    return list(map(result, *(each.tolist() for each in operands)))


def other_neighbour(dev, actual, expected, function, *operands):
    """Where a device that promises no rounding mode gave the other of the two floats around the exact result."""
    if rounds_to_nearest(dev, actual.dtype):
        return np.zeros(actual.shape, bool)
    sides = zip(actual.tolist(), expected.tolist(), exactly(function, *operands), strict=True)
    return (np.nextafter(expected, actual) == actual) & [min(a, b) < exact < max(a, b) for a, b, exact in sides]


def assert_as_numpy(dev, name, actual, a, b):
    numpys = operations(a.dtype.name)[name][1]
    expected, ignored = numpys(a, b), unspecified(name, a, b)
    if name in ("add", "sub", "mul", "mod"):
        ignored |= other_neighbour(dev, actual, expected, numpys, a, b)
    elif name == "absorbed" and not rounds_to_nearest(dev, a.dtype):
        ignored |= np.isfinite(a) & np.isfinite(b) & (np.array(exactly(operator.add, a, b), object) != (a + b).tolist())
    assert_same_bits(actual, expected, name, (a, b), ignored)


def assert_same_bits(actual, expected, what, operands=(), ignored=False):
    """Any NaN is as good as another."""
    expected = np.asarray(expected).astype(actual.dtype)
    bits = f"u{actual.itemsize}"
    wrong = (
        (actual.view(bits) != expected.view(bits))
        & ~((actual != actual) & (expected != expected))
        & ~np.asarray(ignored)
    )
    cases = [
        f"{[x[i].item() for x in operands] or i}: {actual[i]}, not {expected[i]}" for i in np.nonzero(wrong)[0][:5]
    ]
    assert not cases, f"{what} is wrong in {wrong.sum()} of {wrong.size} cases, such as {'; '.join(cases)}"


def run(dev, target, ib, inputs, outputs):
    """Outputs, each given as a shape and a type, start full of a pattern that no test expects."""
    filled = [
        np.full(math.prod(shape) * np.dtype(dtype).itemsize, 0x5A, "uint8").view(dtype).reshape(shape)
        for shape, dtype in outputs
    ]
    arrays = [cw.nd.array(array, dev) for array in (*inputs, *filled)]
    cw.build(ib.function("values"), None, target)(*arrays)
    return [array.numpy() for array in arrays[len(inputs) :]]


def apply(dev, target, functions, operands, lanes=1):
    """One kernel that applies each function to every element. Gives a row of results for each."""
    count = len(operands[0])
    size = -(-count // (BLOCK * lanes)) * BLOCK * lanes
    ib = tir.ir_builder.create()
    views = [ib.argument(f"x{n}", (size,), x.dtype) for n, x in enumerate(operands)]
    threads = BLOCK if dev.capabilities.max_threads_per_block >= BLOCK else 1
    start = (ib.thread("blockIdx.x", size // (threads * lanes)) * threads + ib.thread("threadIdx.x", threads)) * lanes
    values = [ib.let("x", view.vload(start, f"{view.dtype}x{lanes}")) for view in views]
    results = [function(*values) for function in functions]
    # One buffer for each type, as a device may have few.
    rows = {}
    for n, result in enumerate(results):
        rows.setdefault(result.dtype.element, []).append(n)
    for dtype, numbers in rows.items():
        out = ib.argument(f"y_{dtype}", (len(numbers), size), dtype)
        for row, n in enumerate(numbers):
            out[row, start] = results[n]
    outputs = [((len(numbers), size), dtype) for dtype, numbers in rows.items()]
    tables = run(dev, target, ib, [np.resize(x, size) for x in operands], outputs)
    found = {
        n: row[:count]
        for numbers, table in zip(rows.values(), tables, strict=True)
        for n, row in zip(numbers, table, strict=True)
    }
    return [found[n] for n in range(len(results))]


def widened(result, like):
    """In the type of its operands, so that no test needs bytes for its bools."""
    return result.astype(like.dtype)


@pytest.fixture(autouse=True)
def _quiet_numpy():
    with np.errstate(all="ignore"):
        yield


def some_full(values, default):
    return [value if value in default else pytest.param(value, marks=pytest.mark.full) for value in values]


def check_operations(dev, target, dtype, lanes):
    a, b = pairs(edges(dtype), edges(dtype))
    table = operations(dtype)
    functions = [lambda x, y, ours=ours: widened(ours(x, y), x) for ours, _ in table.values()]
    for name, actual in zip(table, apply(dev, target, functions, (a, b), lanes), strict=True):
        assert_as_numpy(dev, name, actual, a, b)


def check_float16_sums(dev, target):
    """A sum and a matrix product that add in float16, and a long sum that adds in float32. All are exact here."""
    shapes = {"short": (5, 384), "long": (3, 4099), "x": (3, 256), "w": (5, 256)}
    short, long, x, w = inputs = [te.placeholder(shape, "float16", name=name) for name, shape in shapes.items()]
    k = te.reduce_axis((0, 384), name="k")
    with cw.Target(target):
        narrow = te.compute((5,), lambda i: te.sum(short[i, k], axis=k), name="narrow")
        sums = [narrow, ops.sum(long, 1, dtype="float32"), ops.dense(x, w)]
    module = cw.build(ops.schedule(sums, target), [*inputs, *sums], target)
    data = [testing.integer_data(shape, "float16", 2000 if name == "long" else 2) for name, shape in shapes.items()]
    testing.assert_conforms(module, dev, data, lambda a, b, x, w: (a.sum(1), b.sum(1), x @ w.T), exact=True)


@pytest.mark.parametrize("dtype", TYPES)
def test_operations(dev, target, dtype):
    check_operations(dev, target, dtype, lanes=1)
    if dtype == "float16":  # The reduction suite has this type only under --full.
        check_float16_sums(dev, target)


@pytest.mark.parametrize("dtype", some_full(TYPES, default=("bool", "int8", "float32")))
@pytest.mark.parametrize("lanes", some_full((4, 7, 16), default=(4,)))
def test_operations_on_vectors(dev, target, dtype, lanes):
    check_operations(dev, target, dtype, lanes)


@pytest.mark.parametrize("dtype", some_full(INTEGERS + FLOATS, default=("int32", "uint8", "float32")))
def test_operations_with_constants(dev, target, dtype):
    """A constant divisor or shift is lowered in another way, and two constants are folded on the host."""
    values = edges(dtype)
    constants = [c for c in values if c in (-2, -1, 0, 2, 3, 7) and not (c == 0 and np.signbit(c))]
    table = operations(dtype)
    names = [name for name in table if name in ("floordiv", "mod", "truncdiv", "truncmod", "lshift", "rshift", "max")]
    cases = [(name, None, c) for name in names for c in constants if dtype in INTEGERS or c in (-2, 7)]
    folded = zip(values[[0, 2, -1]], constants[::-2], strict=False)
    folded = [*folded, *(np.array(pair).astype(dtype) for pair in ((-7, 2), (7, -2)))]
    # Among themselves int32 constants are indices, whose partial results widen rather than wrap.
    cases += [(name, a, b) for a, b in folded for name in table if not (dtype == "int32" and name in WRAPPING)]

    def ours(name, a, b):
        return lambda x: widened(table[name][0](x if a is None else tir.const(a), tir.const(b)), x)

    for (name, a, b), actual in zip(cases, apply(dev, target, [ours(*case) for case in cases], (values,)), strict=True):
        operands = values if a is None else np.full_like(values, a), np.full_like(values, b)
        assert_as_numpy(dev, name, actual, *operands)


def test_negative_division_of_positions_and_arguments(dev, target):
    ib = tir.ir_builder.create()
    out, divisor = ib.argument("out", (4, 16), "int32"), ib.scalar("divisor")
    i = ib.thread("threadIdx.x", 16)
    for row, value in enumerate([(i - 7) // 3, (i - 7) % 3, (i - 7) // divisor, (i - 7) % divisor]):
        out[row, i] = value
    module, result = cw.build(ib.function("divide"), None, target), cw.nd.empty((4, 16), "int32", dev)
    positions = np.arange(16, dtype="int32") - 7
    for number in (2, -2, 0):
        module(result, number)
        expected = [positions // 3, positions % 3, positions // number, positions % number]
        assert_same_bits(result.numpy().ravel(), np.ravel(expected), f"division by {number}")


@pytest.mark.parametrize("source", some_full(TYPES, default=("bool", "int8", "uint32", "int64", *FLOATS)))
def test_casts(dev, target, source):
    """To each type that the device has. Of the others it is reported where they are the source."""
    needs = {dtype: "int8" if dtype == "bool" else dtype.removeprefix("u") for dtype in TYPES}
    wanted = [dtype for dtype in TYPES if dev.capabilities.get(needs[dtype], True)]
    # Just past a tie of float16 and of float32, where rounding twice goes wrong.
    ties = [1 + 2**-11 + 2**-40, 2**24 + 1, 2**24 + 3, 2**60 + 2**36 + 1, 2**31 + 256, 2**63 + 2**40]
    values = np.concatenate([edges(source), *(np.array([tie]).astype(source) for tie in ties)])
    results = apply(dev, target, [lambda x, dtype=dtype: x.astype(dtype) for dtype in wanted], (values,))
    for dtype, actual in zip(wanted, results, strict=True):
        outside = other_neighbour(dev, actual, values.astype(dtype), operator.pos, values)
        if source in FLOATS and dtype in INTEGERS:
            whole, info = np.trunc(values.astype("float64")), np.iinfo(dtype)
            outside = ~((whole >= info.min) & (whole < float(info.max + 1)))
        assert_same_bits(actual, values.astype(dtype), f"the cast to {dtype}", (values,), outside)


@pytest.mark.parametrize(("wide", "narrow"), [("float32", "float16"), ("float64", "float32"), ("int32", "float32")])
def test_a_cast_there_and_back_rounds(dev, target, wide, narrow):
    values = np.array([1.1, -2049, 2**24 + 1, 1e9 + 1], wide)
    (actual,) = apply(dev, target, [lambda x: x.astype(narrow).astype(wide)], (values,))
    held, nearest = actual.astype(narrow), values.astype(narrow)
    is_other = (held == actual) & other_neighbour(dev, held, nearest, operator.pos, values)
    assert_same_bits(actual, nearest, f"the cast through {narrow}", (values,), is_other)


def test_a_widened_integer_is_compared_with_constants(dev, target):
    values = edges("int32")
    tests = [lambda x: x < 3, lambda x: x <= -2, lambda x: x > 3, lambda x: x >= -(2**40), lambda x: x < 2**40]
    results = apply(dev, target, [lambda x, test=test: widened(test(x.astype("int64")), x) for test in tests], [values])
    for number, (test, actual) in enumerate(zip(tests, results, strict=True)):
        assert_same_bits(actual, test(values.astype("int64")), f"comparison {number}", (values,))


def test_a_bool_buffer_is_bytes_that_a_second_kernel_reads(dev, target):
    a, b = pairs(edges("float32"), edges("float32"))
    ib = tir.ir_builder.create()
    left, right = (ib.argument(name, a.shape, "float32") for name in "ab")
    greater, picked = ib.argument("greater", a.shape, "bool"), ib.argument("picked", a.shape, "float32")
    side = len(edges("float32"))
    with ib.new_scope():
        i = ib.thread("blockIdx.x", side) * side + ib.thread("threadIdx.x", side)
        greater[i] = left[i] > right[i]
    with ib.new_scope():
        i = ib.thread("blockIdx.x", side) * side + ib.thread("threadIdx.x", side)
        picked[i] = te.if_then_else(greater[a.size - 1 - i], left[i], right[i])
    flags, chosen = run(dev, target, ib, (a, b), [(a.shape, "bool"), (a.shape, "float32")])
    assert_same_bits(flags.view("uint8"), a > b, "a > b", (a, b))
    assert_same_bits(chosen, np.where((a > b)[::-1], a, b), "the choice", (a, b))


@pytest.mark.parametrize("dtype", some_full(INTEGERS + FLOATS, default=("int32", "int64", *FLOATS)))
def test_literals(dev, target, dtype):
    values = edges(dtype)
    if dtype in FLOATS:
        info = np.finfo(dtype)
        values = np.concatenate([values, np.array([1 / 27, math.pi, 1 + info.eps, info.tiny], dtype)])
    ib = tir.ir_builder.create()
    out = ib.argument("out", values.shape, dtype)
    ib.thread("threadIdx.x", 1)
    for n, value in enumerate(values):
        out[n] = value.item()
    (actual,) = run(dev, target, ib, (), [(values.shape, dtype)])
    assert_same_bits(actual, values, "a literal")
    if dtype == "float32":
        assert actual.view("uint32")[-4] == 0x3D17B426


@pytest.mark.parametrize("dtype", some_full(FLOATS, default=("float32", "float64")))
def test_functions_at_their_edges(dev, target, dtype):
    """Where the result is zero, infinite or NaN it is so exactly, and elsewhere it has the right sign."""
    names = {"power": np.power, "atan2": np.arctan2, "hypot": np.hypot}
    table = {name: (getattr(te, name), numpys) for name, numpys in names.items()}
    for name in ("sqrt", "exp", "expm1", "log", "log1p", "sin", "tan", "sinh", "tanh", "acos", "acosh", "atanh"):
        table[name] = unary(getattr(te, name), getattr(np, name.replace("a", "arc", 1) if name[0] == "a" else name))
    table["rsqrt"] = unary(te.rsqrt, lambda a: 1 / np.sqrt(a))
    table["sigmoid"] = unary(te.sigmoid, lambda a: 1 / (1 + np.exp(-a)))
    sizes = np.array([0, 0.5, 1, 2, 3, 4000, np.inf], dtype)
    a, b = pairs(*[np.concatenate([sizes, -sizes, np.array([np.nan], dtype)])] * 2)
    results = apply(dev, target, [ours for ours, _ in table.values()], (a, b))
    for (name, (_, numpys)), actual in zip(table.items(), results, strict=True):
        expected = (wide := numpys(a.astype("float64"), b.astype("float64"))).astype(dtype)
        ordinary = np.isfinite(expected) & (expected != 0)
        is_other = other_neighbour(dev, actual, expected, operator.pos, wide)
        assert_same_bits(actual, expected, name, (a, b), ordinary | is_other)
        assert_same_bits(
            np.sign(actual) * np.isfinite(actual), np.sign(expected), f"the sign of {name}", (a, b), ~ordinary
        )


@pytest.mark.parametrize("dtype", some_full(FLOATS, default=("float32",)))
def test_a_negative_base_and_saturation(dev, target, dtype):
    base, exponent = pairs(np.array([-2, -3, -0.7, 2], dtype), np.array([3, 2, -1, -4, 0], dtype))
    x = np.resize(np.array([90, -90, 800, -800, 60000], dtype), base.shape)
    inputs = [te.placeholder(base.shape, dtype, name=name) for name in ("base", "exponent", "x")]
    powers, squashed = (
        te.compute(base.shape, lambda i: te.power(inputs[0][i], inputs[1][i]), name="powers"),
        te.compute(base.shape, lambda i: te.tanh(inputs[2][i]) + te.sigmoid(inputs[2][i]), name="squashed"),
    )
    s = te.create_schedule([powers.op, squashed.op])
    for tensor in (powers, squashed):
        s[tensor].bind(tensor.op.axis[0], te.thread_axis("threadIdx.x"))
    module = cw.build(s, [*inputs, powers, squashed], target)
    testing.assert_conforms(module, dev, [base, exponent, x], lambda b, e, x: (b**e, np.tanh(x) + 1 / (1 + np.exp(-x))))


@testing.requires("denormals")
def test_denormals_survive_arithmetic(dev, target):
    info = np.finfo("float32")
    a, b = pairs(*[np.float32([info.smallest_subnormal * 5, -info.tiny / 3, info.tiny, 0.5, -3])] * 2)
    table = {name: operations("float32")[name] for name in ("add", "mul", "mod", "max", "floor", "lt")}
    functions = [lambda x, y, ours=ours: widened(ours(x, y), x) for ours, _ in table.values()]
    for name, actual in zip(table, apply(dev, target, functions, (a, b)), strict=True):
        assert_as_numpy(dev, name, actual, a, b)


def test_an_index_that_passes_two_to_the_31_does_not_wrap(dev, target):
    size, stride = 997, 2**26 + 3
    data = np.arange(size, dtype="int32")
    ib = tir.ir_builder.create()
    a, out = ib.argument("a", (size,), "int32"), ib.argument("out", (128,), "int32")
    i = ib.thread("threadIdx.x", 128)
    out[i] = a[i * stride % size]
    (actual,) = run(dev, target, ib, (data,), [((128,), "int32")])
    assert_same_bits(actual, [i * stride % size for i in range(128)], "the element")
