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
