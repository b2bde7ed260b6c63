"""A device may allow fewer threads in a block than its warps have."""

import numpy as np
import pytest

import crosswarp as cw
from crosswarp import ops, te, testing

CASES = {
    "softmax": (ops.softmax, lambda x: np.exp(x) / np.exp(x).sum(1, keepdims=True)),
    "argmax": (lambda x: ops.argmax(x, 1), lambda x: x.argmax(1)),
    "cumsum": (lambda x: ops.cumsum(x, 1), lambda x: x.cumsum(1)),
    "dense": (lambda x: ops.dense(x, x), lambda x: x @ x.T),
}


@pytest.mark.parametrize(("kind", "limit"), [("cuda", 16), ("vulkan", 1), ("vulkan", 4), ("vulkan", 7)])
@pytest.mark.parametrize("name", CASES)
def test_operators_fit(kind, limit, name):
    operator, reference = CASES[name]
    target = f"{kind} -max_threads_per_block={limit}"
    x = te.placeholder((3, 100), name="x")
    with cw.Target(target):
        y = operator(x)
    module = cw.build(ops.schedule([y], target), [x, y], target)
    testing.assert_conforms(module, cw.device(kind), [testing.random_data((3, 100))], reference)


def _mixed(x):
    weights = np.exp(x @ x.T / np.sqrt(3)) * np.tri(len(x))
    return weights @ x / weights.sum(1, keepdims=True)


def _summed_by_sign(x):
    return x[:2] + np.stack([np.where(x < 0, 0, x).sum(0), np.where(x < 0, x, 0).sum(0)])


def _scattered_by_sign(x):
    return ops.scatter_elements(ops.strided_slice(x, [0], [2]), ops.astype(ops.less(x, 0), "int32"), x, 0, "add")


BY_HAND = {
    "argsort": (lambda x: ops.argsort(x, 0), lambda x: x.argsort(0, kind="stable")),
    "fused_attention": (lambda x: ops.fused_attention(x, x, x, causal=True), _mixed),
    "scatter": (_scattered_by_sign, _summed_by_sign),
    "histogram": (lambda x: ops.histogram(x, 8, (-1, 1)), lambda x: np.histogram(x, 8, (-1, 1))[0]),
    "single_pass_cumsum": (ops.single_pass_cumsum, np.cumsum),
}


@pytest.mark.full
@pytest.mark.parametrize("limit", [1, 3, 7])
@pytest.mark.parametrize("name", BY_HAND)
def test_operators_with_kernels_of_their_own_fit(limit, name):
    operator, reference = BY_HAND[name]
    target = f"vulkan -max_threads_per_block={limit} -max_shared_memory_per_block=8192 -max_buffers=4"
    y = operator(x := te.placeholder((400, 3), name="x"))
    module = cw.build(ops.schedule([y], target), [x, y], target)
    testing.assert_conforms(module, cw.device("vulkan"), [testing.random_data((400, 3))], reference)
