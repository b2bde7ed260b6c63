"""PTX lets a matrix unit round its float32 sums either way, and drop denormal operands. A bound allows just that."""

from types import SimpleNamespace

import numpy as np
import pytest

import crosswarp as cw
from crosswarp import ops, te, testing
from crosswarp.conformance.interpreter import Interpreter
from crosswarp.conformance.promises import allowed, usual

DEPTH = 64


def layer(target):
    x, w, scale = (te.placeholder((16, DEPTH), "float16", name) for name in ("x", "w", "scale"))
    with cw.Target(target):
        y = ops.dense(x, w, out_dtype="float32")
    beside = te.compute((16, DEPTH), lambda i, k: scale[i, k].astype("float32") * 3, name="beside")
    module = cw.build(ops.schedule([y, beside], target), [x, w, scale, y, beside], target)

    def holds(data, results, promise=allowed):
        rounding = promise(module, SimpleNamespace(target=cw.Target(target)))
        intervals = Interpreter({x: data[0], w: data[1], scale: data[0]}, rounding).intervals([y, beside])
        return [bool(interval.holds(result).all()) for interval, result in zip(intervals, results, strict=True)]

    return holds


@pytest.fixture(scope="module")
def on_units():
    return layer("cuda -profile=sm_80")


@pytest.fixture(scope="module")
def in_loops():
    return layer("cuda -profile=sm_70")


def summed(x, w, rounded):
    total = np.zeros((16, 16))
    for k in range(DEPTH):
        total = rounded(total + np.outer(x[:, k].astype(float), w[:, k].astype(float)))
    return total


def truncated(digits):
    return lambda values: (values.view("uint64") >> 53 - digits << 53 - digits).view(float)


def test_sums_may_be_truncated_to_float32_and_to_no_less(on_units, in_loops):
    # After the first term, each is just short of one unit in the last place of the sum.
    x, w = np.full((16, DEPTH), 2.0**-12, "float16"), np.full((16, DEPTH), 2.0**-11 - 2.0**-22, "float16")
    x[:, 0] = w[:, 0] = 1
    results = summed(x, w, truncated(24)), 3.0 * x.astype(float)
    assert on_units((x, w), results) == [True, True]
    assert on_units((x, w), results, usual) == in_loops((x, w), results) == [False, True]
    w[:, 1:] *= 2
    assert on_units((x, w), (summed(x, w, truncated(23)), results[1])) == [False, True]


def test_denormal_operands_may_count_as_zero_only_in_the_product(on_units, in_loops):
    x, w = np.full((16, DEPTH), 2.0**-20, "float16"), testing.random_data((16, DEPTH), "float16", 0.5, 1)
    assert on_units((x, w), (0.0, 0.0)) == [True, False]
    assert in_loops((x, w), (0.0, 0.0)) == [False, False]
    assert on_units((x * 64, w), (0.0, 0.0)) == [False, False]
