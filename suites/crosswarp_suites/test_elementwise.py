"""Arithmetic, comparison, logic, casts, functions and activations, element by element."""

import math

import numpy as np

from crosswarp_suites.entries import FLOATS, INTEGERS, NUMBERS, SOME_NUMBERS, Entry, Input, cases

BITS = (*INTEGERS, "bool")
TRUTHS = ("bool", "int32", "float32")
ORDERED = (*SOME_NUMBERS, "uint32", "bool")
WIDE, POSITIVE, UNIT = (-6, 7), (0.01, 40), (-0.99, 0.99)
COMMON = (0, 1, 100, np.inf, np.nan)


def unary(name, reference, dtypes=FLOATS, floats=WIDE, **options):
    return Entry(name, reference, dtypes, [Input(floats=floats)], options=options, pointwise=True)


def binary(name, reference, dtypes=FLOATS, second=None):
    return Entry(name, reference, dtypes, [Input(), second or Input()], pointwise=True)


def predicate(name, reference, dtypes, arity=2, constant_on=()):
    return Entry(name, reference, dtypes, [Input(common=COMMON)] * arity, pointwise=True, constant_on=constant_on)


def cast(dtype):
    """From each type, over a range of floats that the integers hold."""
    sources = [each for each in (*NUMBERS, "bool") if each != dtype]
    return Entry(
        "astype",
        lambda x, dtype: x.astype(dtype),
        sources,
        [Input(floats=(0 if dtype.startswith("u") else -100, 120), common=COMMON * (dtype in ("bool", "float16")))],
        options={"dtype": dtype},
        label=dtype,
        pointwise=True,
        special=np.dtype(dtype).kind in "fb",
    )


def erf(x):
    return np.vectorize(math.erf, otypes=[np.float64])(x.astype(np.float64))


def sigmoid(x):
    return np.exp(-np.logaddexp(0, -x))


def gelu_by_tanh(x, approximate):
    return x * sigmoid(2 * np.sqrt(2 / np.array(np.pi, x.dtype)) * (x + 0.044715 * x**3))


def whole(function):
    return lambda x: function(x) if x.dtype.kind == "f" else x


def leaky_relu(x, alpha):
    return np.where(x < 0, alpha * x, x)


ENTRIES = [
    Entry("add", np.add, NUMBERS, ["n m", "n m"], pointwise=True, usual=["realistic"]),
    Entry("add", np.add, ["float32", "int8"], ["n 1 m", "3 1"], label="broadcast", usual=["symbolic"]),
    Entry("add", np.add, ["float32"], ["n m", ""], label="rank_0"),
    Entry("add", np.add, ["int8"], ["n m", Input("m", "int32")], label="promoted"),
    Entry("add", lambda x, b: x + b, ["float32", "int16"], options={"b": 3}, label="number"),
    binary("subtract", np.subtract, NUMBERS),
    binary("multiply", np.multiply, NUMBERS),
    Entry("multiply", np.multiply, ["float32"], ["n 1", "m"], label="outer"),
    binary("divide", np.divide),
    binary("floor_divide", np.floor_divide, (*INTEGERS, *FLOATS)),
    binary("trunc_divide", lambda a, b: (a - np.fmod(a, b)) // b, INTEGERS),
    binary("mod", np.mod, (*INTEGERS, *FLOATS)),
    binary("fmod", np.fmod, NUMBERS),
    Entry(
        "power",
        np.power,
        (*FLOATS, "int32", "uint8"),
        [Input(floats=(0.1, 4)), Input(integers=(0, 40))],
        pointwise=True,
    ),
    binary("minimum", np.minimum, ORDERED),
    binary("maximum", np.maximum, ORDERED),
    binary("copysign", np.copysign),
    unary("negative", np.negative, SOME_NUMBERS),
    unary("abs", np.abs, NUMBERS),
    unary("sign", np.sign, SOME_NUMBERS),
    unary("square", np.square, SOME_NUMBERS),
    unary("reciprocal", np.reciprocal),
    unary("floor", whole(np.floor), (*FLOATS, "int32")),
    unary("ceil", whole(np.ceil), (*FLOATS, "int32")),
    unary("trunc", whole(np.trunc), (*FLOATS, "int32")),
    unary("round", whole(np.rint), (*FLOATS, "int32")),
    predicate("equal", np.equal, ORDERED),
    predicate("not_equal", np.not_equal, ORDERED),
    predicate("less", np.less, ORDERED),
    predicate("less_equal", np.less_equal, ORDERED),
    predicate("greater", np.greater, ORDERED),
    predicate("greater_equal", np.greater_equal, ORDERED),
    predicate("isnan", np.isnan, (*FLOATS, "int32"), arity=1, constant_on=["int32"]),
    predicate("isinf", np.isinf, (*FLOATS, "int32"), arity=1, constant_on=["int32"]),
    predicate("isfinite", np.isfinite, (*FLOATS, "int32"), arity=1, constant_on=["int32"]),
    predicate("logical_and", np.logical_and, TRUTHS),
    predicate("logical_or", np.logical_or, TRUTHS),
    predicate("logical_xor", np.logical_xor, TRUTHS),
    predicate("logical_not", np.logical_not, TRUTHS, arity=1),
    binary("bitwise_and", np.bitwise_and, BITS),
    binary("bitwise_or", np.bitwise_or, BITS),
    binary("bitwise_xor", np.bitwise_xor, BITS),
    unary("bitwise_not", np.invert, BITS),
    binary("left_shift", np.left_shift, INTEGERS, Input(integers=(0, 66))),
    binary("right_shift", np.right_shift, INTEGERS, Input(integers=(0, 66))),
    unary("popcount", lambda x: np.bitwise_count(x.view(f"u{x.itemsize}")).astype(x.dtype), INTEGERS),
    Entry("where", np.where, ORDERED, [Input(dtype="bool"), "n m", "n m"], pointwise=True),
    Entry("where", np.where, ["float32"], [Input("n 1", "int32", integers=(-1, 1)), "m", ""], label="broadcast"),
    Entry("clip", np.clip, SOME_NUMBERS, ["n m"] * 3, pointwise=True),
    Entry("clip", lambda x, high: np.minimum(x, high), ["float32"], options={"high": 0.5}, label="above"),
    *map(cast, (*INTEGERS, *FLOATS, "bool")),
    Entry(
        "reinterpret",
        lambda x, dtype: x.astype({"f": "float32", "i": "int32"}[x.dtype.kind]).view(dtype),
        ["int32", "float32"],
        options={"dtype": "uint32"},
        special=False,
    ),
    unary("sqrt", np.sqrt, floats=POSITIVE),
    unary("rsqrt", lambda x: 1 / np.sqrt(x), floats=POSITIVE),
    unary("exp", np.exp),
    unary("exp2", np.exp2),
    unary("expm1", np.expm1),
    unary("log", np.log, floats=POSITIVE),
    unary("log2", np.log2, floats=POSITIVE),
    unary("log10", np.log10, floats=POSITIVE),
    unary("log1p", np.log1p, floats=(-0.9, 9)),
    binary("logaddexp", np.logaddexp),
    unary("erf", erf, floats=(-3, 4)),
    unary("sin", np.sin),
    unary("cos", np.cos),
    unary("tan", np.tan),
    unary("asin", np.arcsin, floats=UNIT),
    unary("acos", np.arccos, floats=UNIT),
    unary("atan", np.arctan),
    binary("atan2", np.arctan2),
    binary("hypot", np.hypot),
    unary("sinh", np.sinh),
    unary("cosh", np.cosh),
    unary("tanh", np.tanh),
    unary("asinh", np.arcsinh),
    unary("acosh", np.arccosh, floats=(1, 40)),
    unary("atanh", np.arctanh, floats=UNIT),
    unary("relu", lambda x: np.maximum(x, 0), SOME_NUMBERS),
    unary("leaky_relu", leaky_relu, alpha=0.125),
    Entry("leaky_relu", leaky_relu, ["float32", "int32"], ["n m", "m"], label="learned"),
    unary("thresholded_relu", lambda x, alpha: np.where(x > alpha, x, 0), alpha=1.5),
    unary("elu", lambda x, alpha: np.where(x > 0, x, alpha * np.expm1(x)), alpha=1.5),
    unary("selu", lambda x: 1.0507009873554805 * np.where(x > 0, x, 1.6732632423543772 * np.expm1(x))),
    unary("celu", lambda x, alpha: np.maximum(x, 0) + np.minimum(alpha * np.expm1(x / alpha), 0), alpha=1.5),
    unary("gelu", lambda x: x / 2 * (1 + erf(x / np.sqrt(2))), floats=(-3, 4)),
    Entry(
        "gelu",
        gelu_by_tanh,
        FLOATS,
        [Input(floats=WIDE)],
        options={"approximate": "tanh"},
        label="tanh",
        pointwise=True,
    ),
    unary("sigmoid", sigmoid),
    unary("log_sigmoid", lambda x: -np.logaddexp(0, -x), floats=(-120, 20)),
    unary("hard_sigmoid", lambda x, alpha, beta: np.clip(alpha * x + beta, 0, 1), alpha=0.25, beta=0.375),
    unary("silu", lambda x: x * sigmoid(x)),
    unary("hard_swish", lambda x: x * (np.clip(x + 3, 0, 6) / 6)),
    unary("softplus", lambda x: np.logaddexp(0, x), floats=(-20, 120)),
    unary("softsign", lambda x: x / (1 + np.abs(x))),
    unary("mish", lambda x: x * np.tanh(np.logaddexp(0, x))),
]


@cases(ENTRIES)
def test_operator(target, dev, entry, dtype, case):
    entry.check(target, dev, dtype, case)
