import random

import numpy as np
import pytest

from crosswarp import tir
from crosswarp.tir.construct import binary
from crosswarp.tir.operations import BINARY


def bits(array):
    return array.view(f"u{array.itemsize}")


def extremes(dtype):
    if np.dtype(dtype).kind != "f":
        info = np.iinfo(dtype)
        return np.array([info.min, info.min + 1, 0, 1, info.max // 2 + 1, info.max], dtype)
    info = np.finfo(dtype)
    plain = [0.0, -0.0, np.inf, -np.inf, 1 / 27, -1e-5, 1024, 0.1]
    return np.array([*plain, info.max, info.min, info.tiny, info.smallest_subnormal, 1 + info.eps], dtype)


def test_literals_of_every_type_are_exact(run, number_types):
    ib = tir.ir_builder.create()
    ib.thread("blockIdx.x", 1)  # One kernel, rather than one for each statement.
    expected = [extremes(dtype) for dtype in number_types]
    for values in expected:
        out = ib.argument("out", values.shape, values.dtype)
        for i, value in enumerate(values):
            out[i] = value
    for got, values in zip(run(ib, *map(np.ones_like, expected)), expected, strict=True):
        np.testing.assert_array_equal(bits(got), bits(values), err_msg=str(values.dtype))


def test_nan_is_a_literal_of_every_float_type(run, number_types):
    ib = tir.ir_builder.create()
    ib.thread("blockIdx.x", 1)
    floats = [dtype for dtype in number_types if "float" in dtype]
    for dtype in floats:
        ib.argument("out", (1,), dtype)[0] = np.nan
    assert all(np.isnan(got[0]) for got in run(ib, *(np.zeros(1, dtype) for dtype in floats)))


def test_the_smallest_integers_keep_their_type_in_a_comparison(run):
    ib = tir.ir_builder.create()
    x, y, out = ib.argument("x", (1,), "int32"), ib.argument("y", (1,), "int64"), ib.argument("out", (2,), "int32")
    out[0] = tir.select(x[0] > -(2**31), 1, 0)
    out[1] = tir.select(y[0] > -(2**63), 1, 0)
    assert list(run(ib, np.array([5], "int32"), np.array([5], "int64"), np.zeros(2, "int32"))[2]) == [1, 1]


def test_scalars_of_every_type_arrive_exactly(run, number_types):
    ib = tir.ir_builder.create()
    ib.thread("blockIdx.x", 1)
    args = []
    for dtype in number_types:
        out = ib.argument("out", (1,), dtype)
        out[0] = ib.scalar("x", dtype)
        args += [np.zeros(1, dtype), extremes(dtype)[-1]]
    flags = ib.argument("flags", (2,), "int32")
    flags[0], flags[1] = (tir.select(ib.scalar("flag", "bool"), 7, 9) for _ in range(2))
    *got, chosen = run(ib, *args, np.zeros(2, "int32"), True, False)
    assert [each[0] for each in got] == args[1::2]
    assert list(chosen) == [7, 9]


def test_narrow_integers_wrap_after_each_operation(run):
    formulas = [
        lambda a, b, do: do("add", a, b),
        lambda a, b, do: do("sub", a, b),
        lambda a, b, do: do("mul", a, b),
        lambda a, b, do: do("min", a + b, a ^ b),
        lambda a, b, do: do("max", a & b, 3),
        lambda a, b, do: (a << 3) >> 1,
        lambda a, b, do: ~a,
        lambda a, b, do: -a | b,
    ]
    ib = tir.ir_builder.create()
    i = ib.thread("blockIdx.x", 36)
    args, expected = [], []
    for dtype in ("int8", "uint8", "int16", "uint16"):
        x, y = (grid.ravel() for grid in np.meshgrid(extremes(dtype), extremes(dtype)))
        a, b = ib.argument("a", (36,), dtype), ib.argument("b", (36,), dtype)
        wide = ib.argument("wide", (36 * len(formulas),), "int64")
        for row, formula in enumerate(formulas):
            wide[36 * row + i] = formula(a[i], b[i], binary).astype("int64")
        args += [x, y, np.zeros(36 * len(formulas), "int64")]
        expected.append([formula(x, y, lambda op, p, q: BINARY[op].meaning(p, q)) for formula in formulas])
    for got, wanted in zip(run(ib, *args)[2::3], expected, strict=True):
        np.testing.assert_array_equal(got, np.concatenate(wanted), err_msg=str(wanted[0].dtype))


def test_parentheses_keep_the_meaning_of_random_expressions(run):
    chooser = random.Random(0)
    values = np.random.default_rng(0).integers(0, 2**32, (3, 8), "uint32")
    ib = tir.ir_builder.create()
    data, out = ib.argument("data", (24,), "uint32"), ib.argument("out", (150 * 8,), "uint32")
    i = ib.thread("blockIdx.x", 8)
    leaves = [(ib.let(name, data[8 * row + i]), values[row]) for row, name in enumerate("abc")]

    def condition(depth):
        if depth == 0:
            (a, x), (b, y) = tree(1), tree(1)
            return chooser.choice([(a < b, x < y), (a <= b, x <= y), (a == b, x == y), (a != b, x != y)])
        (a, x), (b, y) = condition(depth - 1), condition(chooser.randrange(depth))
        return chooser.choice([(a & b, x & y), (a | b, x | y), (a ^ b, x ^ y), (~a, ~x)])

    def tree(depth):
        if depth == 0:
            return chooser.choice(leaves)
        (a, x), (b, y) = tree(depth - 1), tree(chooser.randrange(depth))
        if depth > 1 and chooser.random() < 0.25:
            test, truth = condition(2)
            return tir.select(test, a, b), np.where(truth, x, y)
        op = chooser.choice(["add", "sub", "mul", "and", "or", "xor", "shl", "shr", "truncdiv", "truncmod", "~", "-"])
        if op in "~-":
            return (~a, ~x) if op == "~" else (-a, -x)
        if op.startswith(("sh", "trunc")):
            b, y = (b & 15) + 1, (y & 15) + 1
        return binary(op, a, b), BINARY[op].meaning(x, y)

    trees = [tree(3) for _ in range(150)]
    for row, (expr, _) in enumerate(trees):
        out[8 * row + i] = expr
    got = run(ib, values.ravel(), np.zeros(150 * 8, "uint32"))[1]
    np.testing.assert_array_equal(got, np.concatenate([wanted for _, wanted in trees]))


def test_floats_are_added_in_the_order_written(run):
    ib = tir.ir_builder.create()
    x, out = ib.argument("x", (3,)), ib.argument("out", (3,))
    out[0], out[1], out[2] = x[0] + (x[1] + x[2]), x[0] + x[1] + x[2], tir.call("neg", -x[0])
    assert list(run(ib, np.array([1, 1e30, -1e30], "float32"), np.zeros(3, "float32"))[1]) == [1, 0, 1]


def test_reinterpreting_keeps_the_bits(run, number_types):
    ib = tir.ir_builder.create()
    ib.thread("blockIdx.x", 1)
    sources, args = [], []
    for source in number_types:
        for dtype in number_types:
            if dtype != source and np.dtype(dtype).itemsize == np.dtype(source).itemsize:
                x = ib.argument("x", (1,), source)
                ib.argument("out", (1,), dtype)[0] = tir.reinterpret(x[0], dtype)
                sources.append(np.full(np.dtype(source).itemsize, 0xC3, "uint8").view(source))
                args += [sources[-1], np.zeros(1, dtype)]
    assert [got.tobytes() for got in run(ib, *args)[1::2]] == [source.tobytes() for source in sources]


def test_a_loop_reads_its_extent_once(run):
    ib = tir.ir_builder.create()
    count = ib.argument("count", (1,), "int32")
    with ib.for_range(0, count[0]):
        count[0] = count[0] - 1
    assert run(ib, np.array([10], "int32"))[0][0] == 0


@pytest.mark.parametrize(("x", "arm"), [(-1, 1), (0, 2), (1, 3)])
def test_each_arm_of_a_chain_of_branches_is_reached(run, x, arm):
    ib = tir.ir_builder.create()
    out, value = ib.argument("out", (1,), "int32"), ib.scalar("x")
    with ib.if_scope(value < 0):
        out[0] = 1
    with ib.else_scope():
        with ib.if_scope(value < 1):
            out[0] = 2
        with ib.else_scope():
            out[0] = 3
    assert run(ib, np.zeros(1, "int32"), x)[0][0] == arm
