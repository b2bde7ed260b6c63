"""Extents that are int64: those of a tensor with 2^31 elements or more, and sizes that a user declares so."""

import numpy as np
import pytest

import crosswarp as cw
from crosswarp import ops, te, testing


@pytest.mark.parametrize(
    ("function", "shape", "result"),
    [
        (ops.add, (1024,), (2**22, 1024)),
        (ops.dense, (8, 1024), (2**22, 8)),
        (ops.matmul, (1024, 8), (2**22, 8)),
        (lambda x, y: ops.concatenate([x, y]), (8, 1024), (2**22 + 8, 1024)),
        (lambda x, _: ops.reshape(x, (2**16, 2**16)), (1,), (2**16, 2**16)),
    ],
    ids=["add", "dense", "matmul", "concatenate", "reshape"],
)
def test_a_huge_tensor_goes_with_a_small_one(function, shape, result):
    with cw.Target("cpu"):
        y = function(te.placeholder((2**22, 1024)), te.placeholder(shape))
    assert tuple(map(int, y.shape)) == result


def test_a_wide_extent_of_one_broadcasts_and_another_does_not():
    dev = cw.device("cpu")
    x, at = te.placeholder([te.const(n, "int64") for n in (4, 5, 1)]), te.placeholder((4, 2, 3), "int32")
    y = ops.add(ops.take_along_axis(x, at, 1), ops.max(x, 1, keepdims=True))
    module = cw.build(ops.schedule([y], dev.target), [x, at, y], dev.target)
    data = [testing.random_data((4, 5, 1)), np.arange(24, dtype="int32").reshape(4, 2, 3) % 5]
    testing.assert_conforms(module, dev, data, lambda x, at: np.take_along_axis(x, at, 1) + x.max(1, keepdims=True))


def test_wide_symbolic_sizes_can_be_bound_to_blocks():
    dev = cw.device("vulkan")
    x = te.placeholder((te.var("n", "int64"), te.var("m", "int64")))
    y = ops.negative(x)
    module = cw.build(ops.schedule([y], dev.target), [x, y], dev.target)
    testing.assert_conforms(module, dev, [testing.random_data((37, 70))], np.negative)
