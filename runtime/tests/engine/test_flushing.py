"""A device without `denormals` flushes what float32 arithmetic takes and gives, and nothing else."""

from dataclasses import replace

import numpy as np
import pytest

from crosswarp.engine.prepared import prepare
from runtime.tests.engine.liberties import WIDTH, evaluate, shader

SMALL, TINY = 2.0**-130, 2.0**-126
# Of x = ±SMALL, y = TINY and z = 0.5: with denormals, and without.
_COMPUTED = {
    "x * 1024.0f": (1024 * SMALL, 0.0),
    "y * z * sign(x + x * 0.0f + (i == 0 ? y : -y))": (TINY / 2, 0.0),
    "x / y": (1 / 16, 0.0),
    "sign(x)": (1, 0.0),
    "ldexp(x, 20)": (2**20 * SMALL, 0.0),
}
_MOVED = {
    "vulkan": [
        "x",
        "z > 0 ? x : y",
        "intBitsToFloat(floatBitsToInt(x))",
        "subgroupShuffle(x, gl_SubgroupInvocationID)",
    ],
    "opencl": ["x", "select(y, x, 1)", "as_float(as_int(x))", "vload2(0, xs)[i]", "copysign(fabs(x), x)"],
}


def bits(values):
    return np.asarray(values, "float32").view("uint32").tolist()


@pytest.mark.parametrize("api", ["vulkan", "opencl"])
@pytest.mark.parametrize("flushes", [False, True])
def test_arithmetic_flushes_to_the_zero_of_the_same_sign_and_moves_keep_every_bit(api, flushes):
    x, y, z = np.float32([[SMALL, -SMALL], [TINY] * 2, [0.5] * 2])
    found = evaluate(api, [*_COMPUTED, *_MOVED[api], "x == 0 ? 1 : 0", "y"], x, y, z, flushes_denormals=flushes)
    for expression, wanted in _COMPUTED.items():
        assert bits(found[expression]) == bits([wanted[flushes], -wanted[flushes]]), expression
    for expression in _MOVED[api]:
        assert bits(found[expression]) == bits(x), expression
    assert found["x == 0 ? 1 : 0"].tolist() == [flushes] * 2


@pytest.mark.parametrize("dtype", ["float16", "float64"])
def test_other_widths_keep_their_denormals_unless_the_worst_device_was_promised_none(dtype):
    x, half = np.array([4 * np.finfo(dtype).smallest_subnormal], dtype), np.array([0.5], dtype)
    unpromised = frozenset(), frozenset({16, 64})
    assert evaluate("vulkan", ["x * y"], x, half, flushes_denormals=True, unpromised=unpromised)["x * y"] == x / 2
    assert evaluate("vulkan", ["x * y"], x, half, worst_case=1, unpromised=unpromised)["x * y"] == 0


def test_a_kernel_without_float_arithmetic_has_the_same_code_on_a_device_that_flushes():
    source = shader("layout(binding = 0) buffer B { float a[]; }; void main() { a[0] = a[1]; }")
    assert prepare(replace(source, flushes_denormals=True), WIDTH).identity == prepare(source, WIDTH).identity
