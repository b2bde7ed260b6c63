"""Shaders that do what a conforming Vulkan driver may do, and lavapipe does not."""

import numpy as np
import pytest

import crosswarp as cw
from crosswarp import te, testing

SHADER = """#version 450
layout(local_size_x = 64) in;
layout(binding = 0) readonly buffer A { float a[]; };
layout(binding = 1) readonly buffer B { float b[]; };
layout(binding = 2) writeonly buffer C { float c[]; };
float truncated(double x) { float y = float(x); return uintBitsToFloat(floatBitsToUint(y) - uint(y > x)); }
void main() { float x = a[gl_LocalInvocationID.x], y = b[gl_LocalInvocationID.x]; c[gl_LocalInvocationID.x] = RESULT; }
"""
A, B = (testing.random_data(64, "float32", 1, 1.9, seed) for seed in range(2))
HUGE = np.float32(2**126)


@pytest.fixture
def conforms(tmp_path):
    def run(result, function, *arrays):
        (tmp_path / "k.comp").write_text(SHADER.replace("RESULT", result))
        a, b = te.placeholder((64,)), te.placeholder((64,))
        definition = [a, b, te.compute((64,), lambda i: function(a[i], b[i]))]
        module = cw.load_kernel(tmp_path / "k.comp").bind(1, 64)
        testing.assert_conforms(module, cw.device("vulkan"), arrays, function, definition=definition)

    return run


def test_a_shader_that_asks_for_no_rounding_mode_may_truncate_and_no_more(conforms):
    conforms("truncated(double(x) * y)", lambda x, y: x * y, A, B)
    with pytest.raises(AssertionError, match="elements are wrong"):
        conforms("uintBitsToFloat(floatBitsToUint(truncated(double(x) * y)) - 1)", lambda x, y: x * y, A, B)


def test_a_quotient_may_vanish_only_for_a_divisor_past_the_range(conforms):
    divisors = np.concatenate([B[:8] * HUGE, [HUGE], B[9:]])
    conforms("y > exp2(126.0) ? 0.0 : x / y", lambda x, y: x / y, A * HUGE, divisors)
    with pytest.raises(AssertionError, match="1 of 64 elements are wrong"):
        conforms("y >= exp2(126.0) ? 0.0 : x / y", lambda x, y: x / y, A * HUGE, divisors)


def test_right_quotients_pass_even_where_none_is_promised(conforms):
    conforms("float(double(x) / y)", lambda x, y: x / y, A * HUGE, B * HUGE)
    with pytest.raises(cw.ArgumentError, match="proves nothing"):
        conforms("0.0", lambda x, y: x / y, A * HUGE, B * HUGE)


def test_an_unpromised_quotient_is_not_measured():
    a, b, actual = np.float32([2**127, 6]), np.float32([2**127, 3]), np.float32([0, 2])
    assert testing.measure_ulp(cw.device("vulkan"), "div", [a, b], actual, a.astype("float64") / b) == (0, 2.5)
    worst, limit = testing.measure_ulp(cw.device("opencl"), "div", [a, b], actual, a.astype("float64") / b)
    assert worst > limit


def test_infinities_alone_prove_nothing_where_they_are_not_promised(monkeypatch):
    dev, shown = cw.device("vulkan -profile=vulkan-minimum"), []
    monkeypatch.setattr("crosswarp.conformance.assertions.publish", shown.append)
    a = te.placeholder((4,))
    b = te.compute((4,), lambda i: a[i] + a[i], name="b")
    module = cw.build(te.create_schedule(b.op), [a, b], dev.target)
    for last in (np.inf, 3):
        testing.assert_conforms(module, dev, [np.array([np.inf, -np.inf, 0, last], "float32")], lambda x: x + x)
    assert "the device promises neither" in shown[0].answers["numbers"]
    assert shown[1].answers["numbers"] is None


def test_an_overflow_may_stop_at_the_largest_float_only_on_a_device_that_promises_no_rounding_mode():
    largest = np.finfo("float32").max

    def worst(profile, x):
        dev, operand, actual = cw.device(f"vulkan -profile={profile}"), np.float32([0, x]), np.float32([1, largest])
        return testing.measure_ulp(dev, "exp", [operand], actual, np.exp(operand.astype("float64")))[0]

    assert worst("roadmap-2022", 90) == 0
    assert worst("roadmap-2022", np.inf) == np.inf
    assert worst("roadmap-2024", 90) > 1e6
