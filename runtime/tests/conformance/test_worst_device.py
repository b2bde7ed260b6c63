"""On the worst device, a tolerance that is tighter than the specification fails, and a derived bound does not."""

import numpy as np
import pytest

import crosswarp as cw
from crosswarp import te, testing, tir

COUNT = 256
FRIENDLY = "vulkan -profile=amd-wave32"
SHADER = """#version 450
#extension GL_EXT_shader_explicit_arithmetic_types : require
#extension GL_KHR_shader_subgroup_arithmetic : require
layout(local_size_x = 256) in;
layout(binding = 0) readonly buffer A { REAL a[]; };
layout(binding = 1) writeonly buffer B { REAL b[]; };
void main() { uint i = gl_LocalInvocationIndex; REAL x = a[i]; BODY }
"""
# GLSL's function, the IR's, and NumPy's.
FUNCTIONS = [
    *((f"{name}(x)", name, getattr(np, name)) for name in ("exp", "exp2", "log", "log2", "sqrt", "sin", "cos", "tan")),
    *((f"{name}(x)", name, getattr(np, name)) for name in ("sinh", "cosh", "tanh")),
    *((f"a{name}(x)", f"a{name}", getattr(np, f"arc{name}")) for name in ("sin", "cos", "tan", "sinh", "tanh")),
    ("inversesqrt(x)", "rsqrt", lambda x: x**-0.5),
    ("pow(x, x)", lambda x: tir.call("pow", x, x), lambda x: x**x),
    ("REAL(1) / (REAL(1) + exp(-x))", "sigmoid", lambda x: 1 / (1 + np.exp(-x))),
    ("mod(REAL(3), x)", lambda x: 3 % x, lambda x: 3 % x),
]


@pytest.fixture
def shader(tmp_path):
    def load(body, dtype="float32"):
        (tmp_path / "k.comp").write_text(SHADER.replace("BODY", body).replace("REAL", f"{dtype}_t"))
        return cw.load_kernel(tmp_path / "k.comp").bind(1, COUNT)

    return load


def definition_of(functions, dtype):
    a = te.placeholder((COUNT,), dtype)

    def element(row, i):
        first, *others = (each(a[i]) if callable(each) else tir.call(each, a[i]) for each in functions)
        for number, value in enumerate(others, 1):
            first = te.if_then_else(row.equal(number), value, first)
        return first

    return [a, te.compute((len(functions), COUNT), element)]


@pytest.mark.parametrize("dtype", ["float32", "float16"])
def test_the_bound_for_a_shader_of_your_own_allows_for_the_built_in_functions(shader, dtype):
    texts, operations, references = zip(*FUNCTIONS, strict=True)
    module = shader("".join(f"b[{row * COUNT} + i] = {text};" for row, text in enumerate(texts)), dtype)
    x, definition = testing.random_data(COUNT, dtype, 0.1, 0.9), definition_of(operations, dtype)
    for seed in (1, 2, 3):
        dev = cw.device(f"{FRIENDLY} -worst_case={seed}")
        testing.assert_conforms(module, dev, [x], lambda x: np.array([f(x) for f in references]), definition=definition)


def test_that_bound_allows_no_more_than_vulkan_does(shader):
    x, definition = testing.random_data(COUNT, "float32", -3, 3), definition_of(["sin"], "float32")

    def conforms(error):
        module = shader(f"b[i] = sin(x) + {error};")
        testing.assert_conforms(module, cw.device(FRIENDLY), [x], lambda x: np.sin(x)[None], definition=definition)

    conforms(0.99 * 2**-11)
    with pytest.raises(AssertionError, match="256 of 256 elements are wrong"):
        conforms(1.01 * 2**-11)


def test_an_estimated_bound_says_that_it_does_not_know_the_allowances(shader):
    module, x = shader("b[i] = sin(x);"), testing.random_data(COUNT)
    testing.assert_conforms(module, cw.device(FRIENDLY), [x], np.sin)
    with pytest.raises(AssertionError, match="worst case.*definition="):
        testing.assert_conforms(module, cw.device(f"{FRIENDLY} -worst_case=1"), [x], np.sin)


def test_a_shader_that_takes_a_subgroup_for_a_row_of_threads_fails_only_on_the_worst_device(shader):
    module, x = shader("b[i] = subgroupAdd(x);"), testing.integer_data(COUNT)

    def row_sums(x):
        return np.repeat(x.reshape(-1, 32).sum(axis=1), 32)

    testing.assert_conforms(module, cw.device(FRIENDLY), [x], row_sums, exact=True)
    with pytest.raises(AssertionError, match="elements are wrong"):
        testing.assert_conforms(module, cw.device(f"{FRIENDLY} -worst_case=1"), [x], row_sums, exact=True)


@pytest.mark.parametrize("text", [FRIENDLY, "opencl -profile=opencl-minimum", "cuda -profile=sm_80"])
def test_a_tolerance_that_is_tighter_than_the_specification_fails_only_on_the_worst_device(text):
    a = te.placeholder((COUNT,))
    b = te.compute((COUNT,), lambda i: tir.call("rsqrt", a[i]))
    s = te.create_schedule(b.op)
    s[b].bind(b.op.axis[0], te.thread_axis("blockIdx.x"))
    x, results = testing.random_data(COUNT, "float32", 1, 4), []
    for dev in map(cw.device, (text, f"{text} -worst_case=1")):
        results += testing.assert_conforms(cw.build(s, [a, b], dev.target), dev, [x], lambda x: x**-0.5)
    testing.assert_allclose(results[0], x.astype(float) ** -0.5, rtol=2**-23, atol=0)
    with pytest.raises(AssertionError, match="elements are wrong"):
        testing.assert_allclose(results[1], x.astype(float) ** -0.5, rtol=2**-23, atol=0)
