"""relu(x @ w.T + bias), with bias and relu fused in."""

import functools
import itertools

import numpy as np
import pytest

import crosswarp as cw
from crosswarp import ops, te, testing

DEPTH, UNITS = 1024, 1000
SUM_TYPE = {"float32": "float32", "int8": "int32"}
IMPLEMENTATIONS = {each.name: each for each in ops.implementations("dense") if each.library is None}
FOR_SOME_DEVICES = ("dense_matrix.gpu", "dense_shuffle.cpu")
"""`test_dense` takes these where they suit."""


def reference(x, w, bias=0):
    # Sums of int8 products are exact in float64, where NumPy multiplies matrices quickly.
    y = np.maximum(x.astype(np.float64) @ w.astype(np.float64).swapaxes(-1, -2) + bias, 0)
    return y if x.dtype.kind == "f" else y.astype(np.int32)


def build(compute, target, x_shape, w_shape, dtype, with_bias=True):
    x, w = te.placeholder(x_shape, dtype, name="x"), te.placeholder(w_shape, dtype, name="w")
    bias = [te.placeholder((w_shape[-2],), SUM_TYPE[dtype], name="bias")] if with_bias else []
    with cw.Target(target):
        y = ops.relu(compute(x, w, *bias, out_dtype=SUM_TYPE[dtype]))
    return cw.build(ops.schedule([y], target), [x, w, *bias, y], target, name="dense")


def check(module, dev, x_shape, w_shape, dtype, with_bias=True):
    layouts = [(x_shape, dtype), (w_shape, dtype), ((w_shape[-2],), SUM_TYPE[dtype])][: 2 + with_bias]
    # The bound on a long sum of floats could hide a dropped term, or one rounded to float16. Whole numbers up to 100
    # hide neither: float16 cannot hold their products, and float32 holds every sum of DEPTH of them.
    whole_numbers = functools.partial(testing.integer_data, limit=100)
    for data in (testing.random_data, whole_numbers)[: 1 + (dtype == "float32")]:
        inputs = [data(shape, each, seed=seed) for seed, (shape, each) in enumerate(layouts)]
        testing.assert_conforms(module, dev, inputs, reference)


def dtype_for(name):
    return "int8" if "int8" in name or "matrix" in name else "float32"


@pytest.mark.large
@pytest.mark.parametrize("dtype", SUM_TYPE)
@pytest.mark.parametrize("with_bias", [True, False], ids=["bias", "no_bias"])
@pytest.mark.parametrize("batch", [1, 2, 128])
def test_dense(target, dev, batch, with_bias, dtype):
    problem = (batch, DEPTH), (UNITS, DEPTH), dtype, with_bias
    check(build(ops.dense, target, *problem), dev, *problem)


def full_size_cases():
    """By default, each implementation at the batch that it is meant for."""
    for name, batch, dtype, with_bias in itertools.product(IMPLEMENTATIONS, (1, 2, 128), SUM_TYPE, (True, False)):
        if dtype == "int8" or dtype_for(name) != "int8":
            own_batch = 128 if any(word in name for word in ("large", "int8", "_pack")) else 2
            usual = (batch, dtype, with_bias) == (own_batch, dtype_for(name), True) and name not in FOR_SOME_DEVICES
            label = f"{name}-{batch}-{dtype}-{'bias' if with_bias else 'no_bias'}"
            yield pytest.param(name, batch, dtype, with_bias, id=label, marks=[] if usual else [pytest.mark.full])


@pytest.mark.large
@pytest.mark.parametrize(("name", "batch", "dtype", "with_bias"), list(full_size_cases()))
def test_implementation(target, dev, name, batch, dtype, with_bias):
    problem = (batch, DEPTH), (UNITS, DEPTH), dtype, with_bias
    check(build(IMPLEMENTATIONS[name].compute, target, *problem), dev, *problem)


@pytest.mark.large
@pytest.mark.parametrize(
    "name",
    [
        pytest.param(name, marks=[pytest.mark.full] * (name in FOR_SOME_DEVICES))
        for name in IMPLEMENTATIONS
        if "matrix" not in name
    ],
)
def test_one_build_takes_any_batch_and_length(target, dev, name):
    """The suite of matrix units has the same for theirs."""
    dtype, units = dtype_for(name), 67
    # A dot product takes four at a time, so its length must be known to be a multiple of four.
    depth = 36 if dtype == "int8" else te.var("depth")
    module = build(IMPLEMENTATIONS[name].compute, target, (te.var("batch"), depth), (units, depth), dtype)
    for batch, length in [(1, 1), (3, 37), (65, 19), (2, 141)]:
        length = 36 if dtype == "int8" else length
        check(module, dev, (batch, length), (units, length), dtype)


@pytest.mark.parametrize("name", IMPLEMENTATIONS)
@pytest.mark.parametrize(
    ("x_shape", "w_shape"),
    [
        pytest.param((2, 33, 20), (2, 37, 20), id="2x33x20x37"),
        pytest.param((3, 5, 68), (130, 68), id="3x5x68x130", marks=pytest.mark.full),
        pytest.param((127, 1020), (1001, 1020), id="127x1020x1001", marks=[pytest.mark.full, pytest.mark.large]),
    ],
)
def test_ragged_sizes(target, dev, name, x_shape, w_shape):
    problem = x_shape, w_shape, dtype_for(name)
    check(build(IMPLEMENTATIONS[name].compute, target, *problem), dev, *problem)
