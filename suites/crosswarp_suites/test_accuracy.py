"""Each approximate function, swept over its domain, is as accurate as the device's API promises."""

import functools

import numpy as np
import pytest

import crosswarp as cw
from crosswarp import te, testing, tir

BLOCK = 64
NOT_CHOSEN = -7


def erf(x):
    """A series with positive terms, as precise as the type of `x`. Past 7, erf is 1 in any of them."""
    x = np.clip(x, -7, 7)
    term = total = x
    for n in range(1, 160):
        term = term * 2 * x * x / (2 * n + 1)
        total = total + term
    return total * np.exp(-x * x) / np.sqrt(np.arctan(np.ones((), x.dtype)))


def sigmoid(x):
    return np.where(x < 0, np.exp(x) / (1 + np.exp(x)), 1 / (1 + np.exp(-x)))


# NumPy's function, and for each operand the range in which most happens. None stands for where exp is finite.
FUNCTIONS = {
    "div": (np.divide, (-4, 4), (-4, 4)),
    "sqrt": (np.sqrt, (0, 4)),
    "rsqrt": (lambda x: 1 / np.sqrt(x), (0, 4)),
    "hypot": (np.hypot, (-4, 4), (-4, 4)),
    "pow": (np.power, (-1, 3), None),
    "exp": (np.exp, None),
    "exp2": (np.exp2, None),
    "expm1": (np.expm1, None),
    "sigmoid": (sigmoid, None),
    "erf": (erf, (-6, 6)),
    "log": (np.log, (0, 4)),
    "log2": (np.log2, (0, 4)),
    "log10": (np.log10, (0, 4)),
    "log1p": (np.log1p, (-1, 3)),
    "sin": (np.sin, (-100, 100)),
    "cos": (np.cos, (-100, 100)),
    "tan": (np.tan, (-100, 100)),
    "asin": (np.arcsin, (-1, 1)),
    "acos": (np.arccos, (-1, 1)),
    "atan": (np.arctan, (-8, 8)),
    "atan2": (np.arctan2, (-4, 4), (-4, 4)),
    "sinh": (np.sinh, None),
    "cosh": (np.cosh, None),
    "tanh": (np.tanh, (-20, 20)),
    "asinh": (np.arcsinh, (-8, 8)),
    "acosh": (np.arccosh, (1, 8)),
    "atanh": (np.arctanh, (-1, 1)),
}

name = testing.parameter(*FUNCTIONS)
dtype = testing.parameter("float16", "float32", "float64")
points = testing.parameter(2**10, pytest.param(2**16, marks=[pytest.mark.full, pytest.mark.large]))


def define(names, dtype):
    """One kernel serves every function, since compiling costs more than the sweep. `which` chooses among them."""
    n, which = te.var("n"), te.var("which")
    x, y = te.placeholder((n,), dtype, name="x"), te.placeholder((n,), dtype, name="y")

    def element(i):
        operands = x[i], y[i]
        values = [
            x[i] / y[i] if name == "div" else tir.call(name, *operands[: len(FUNCTIONS[name]) - 1]) for name in names
        ]
        if len(values) == 1:
            return values[0]
        result = te.const(NOT_CHOSEN, dtype)
        for number, value in enumerate(values):
            result = te.if_then_else(which.equal(number), value, result)
        return result

    return [which, x, y, te.compute((n,), element, name="result")]


@functools.cache
def build(target, dtype):
    args = define(FUNCTIONS, dtype)
    s = te.create_schedule(args[-1].op)
    threads = min(BLOCK, cw.Target(target).capabilities.max_threads_per_block)
    block, thread = s[args[-1]].split(args[-1].op.axis[0], factor=threads)
    s[args[-1]].bind(block, te.thread_axis("blockIdx.x"))
    s[args[-1]].bind(thread, te.thread_axis("threadIdx.x"))
    return cw.build(s, args, target)


def check_that_none_runs_unasked(module, dev, dtype):
    """A sweep passes only the choices before its own function. This passes all of them."""
    x, y, result = (cw.nd.array(np.full(3, value, dtype), dev) for value in (0.5, 0.25, 0))
    module(-1, x, y, result)
    np.testing.assert_array_equal(result.numpy(), NOT_CHOSEN)


def sweep(span, dtype, points, seed):
    """Four parts of `points` each: any bits, the span, the span near zero, and next to the hard places."""
    info, bits = np.finfo(dtype), f"uint{np.finfo(dtype).bits}"
    low, high = span or (-1.6 * info.maxexp, 1.1 * info.maxexp)
    anywhere = testing.random_data(points, bits, seed=seed)
    if points >= 2**info.bits:
        anywhere[: 2**info.bits] = np.roll(np.arange(2**info.bits), 12345 * seed)
    within = testing.random_data(points, "float64", low, high, seed)
    small = within / 2 ** testing.random_data(points, "float64", 0, 16, seed + 2)
    # Zeros and poles of the trigonometric functions, whole exponents, and the edges of domains.
    whole = testing.integer_data(points, "float64", 64, seed)
    hard = np.choose(np.arange(points) % 3, [whole * np.pi / 2, whole, np.sign(whole)]).astype(dtype)
    nudges = testing.random_data(points, "int8", -3, 3, seed).astype(bits)
    parts = anywhere.view(dtype), within.astype(dtype), small.astype(dtype), (hard.view(bits) + nudges).view(dtype)
    return np.concatenate(parts)


def test_function_is_within_its_limit(target, dev, name, dtype, points):
    function, *spans = FUNCTIONS[name]
    module = build(target, dtype)
    check_that_none_runs_unasked(module, dev, dtype)
    pairs = np.meshgrid(*[testing.special_values(dtype)] * 2)
    x, y = (
        np.concatenate([pairs[seed].ravel(), sweep(span, dtype, points, seed)])
        for seed, span in enumerate((spans[0], spans[-1]))
    )
    exact = []

    def reference(_, *operands):
        exact.append(function(*operands[: len(spans)]))
        return exact[0]

    inputs = [list(FUNCTIONS).index(name), x, y]
    try:
        (actual,) = testing.assert_conforms(module, dev, inputs, reference, definition=define([name], dtype))
    except AssertionError as error:
        # A function that is past its limit belongs in the plot more than any.
        if comparison := getattr(error, "comparison", None):
            error.add_note(f"x = {x[comparison.worst.index]!r}, y = {y[comparison.worst.index]!r}")
            if comparison.actual.dtype == dtype:
                testing.measure_ulp(dev, name, (x, y)[: len(spans)], comparison.actual, exact[0])
        raise
    worst, limit = testing.measure_ulp(dev, name, (x, y)[: len(spans)], actual, exact[0])
    assert worst <= limit
