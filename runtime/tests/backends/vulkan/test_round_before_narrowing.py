import numpy as np
import pytest

import crosswarp as cw
from crosswarp import te
from crosswarp.backends.vulkan.round_before_narrowing import rounded
from crosswarp.tir.evaluate import evaluate
from crosswarp.tir.expr import Cast, Var
from crosswarp.tir.visit import kernels_of, walk_exprs


def test_it_rounds_as_numpy_does_around_every_float16_and_every_tie():
    halves = np.arange(2**16, dtype="uint16").view("float16").astype("float32")
    finite = np.sort(halves[np.isfinite(halves)])
    ties = np.append((finite[1:] + finite[:-1]) / 2, np.float32([65520, -65520, 3e38, 1e-45]))
    near = np.concatenate([halves, ties]).view("uint32")
    values = np.concatenate([near - 1, near, near + 1]).view("float32")
    x = Var("x", cw.tir.DType("float32"))
    with np.errstate(all="ignore"):
        actual, expected = evaluate(rounded(x), {x: values}), values.astype("float16").astype("float32")
    np.testing.assert_array_equal(actual, expected)
    np.testing.assert_array_equal(np.signbit(actual), np.signbit(expected))


@pytest.mark.parametrize(("back", "by_hand"), [("float32", True), ("float16", False)])
def test_only_a_kernel_that_widens_again_pays_for_it(back, by_hand):
    x = te.placeholder((4,))
    y = te.compute((4,), lambda i: x[i].astype("float16").astype(back))
    (kernel,) = kernels_of(cw.lower(te.create_schedule(y.op), [x, y], target="vulkan -float16=1"))
    (narrowing,) = (e for e in walk_exprs(kernel.body) if isinstance(e, Cast) and e.dtype == "float16")
    assert (f"{0x47800000}" in str(kernel)) == by_hand
    assert narrowing.value.dtype == "float32"
