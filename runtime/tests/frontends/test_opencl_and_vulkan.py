import numpy as np
import pytest

import crosswarp as cw
from crosswarp import testing


@testing.parametrize_targets("opencl")
def test_opencl_takes_arrays_scalars_and_local_memory_in_any_order(examples, dev):
    module = cw.load_kernel(examples / "reverse.cl").bind(3, 16, shared_bytes=64)
    testing.assert_conforms(module, dev, [testing.integer_data((3, 16)), 2.0], lambda x, a: a * x[:, ::-1], exact=True)


def test_the_checker_finds_the_missing_barrier_and_the_overrun(examples):
    def findings(outputs, **defines):
        module = cw.load_kernel(examples / "reverse.cl", defines=defines).bind(2, 8, shared_bytes=32)
        return cw.check(module, np.ones(16, "float32"), 2.0, np.zeros(outputs, "float32")).findings

    assert not findings(16)
    by_kind = {each.kind: each for each in findings(15, FORGET_BARRIER=1)}
    assert by_kind.keys() == {"race", "out_of_bounds"}
    race, overrun = by_kind["race"], by_kind["out_of_bounds"]
    assert (race.scope, race.buffer) == ("shared", "tile")
    assert {(step.action, step.line) for step in race.steps} == {("write", 6), ("read", 10)}
    assert (overrun.buffer, overrun.element, overrun.steps[0].thread) == ("out", 15, (7, 0, 0))
    assert f"{examples / 'reverse.cl'}:10: out[get_global_id(0)] =" in str(overrun)


@testing.parametrize_targets("opencl")
def test_an_opencl_compile_error_names_the_line(load, dev):
    kernel = load("/* two\nlines */\nkernel void k(global int* a) {\n  *a = oops;\n}", name="a b.cl")
    with pytest.raises(cw.CompileError, match=r"a b.cl:4:"):
        kernel(1, 1, cw.nd.empty(1, "int32", dev))


@testing.parametrize_targets("vulkan")
def test_a_shader_runs_from_glsl_and_from_its_spirv(examples, load, dev):
    glsl = cw.load_kernel(examples / "axpy.comp")
    spirv = load(glsl.bind(1, 1).kernels[0].spirv, "main", name="axpy.spv")
    inputs = [testing.integer_data(70), testing.integer_data(70, seed=1), 3.0, 70]
    for module in (glsl.bind(3, 32), spirv.bind(9, 8)):
        testing.assert_conforms(module, dev, inputs, lambda x, y, a, n: a * x + y, exact=True)


FILL = """#version 450
layout(local_size_x = 4) in;
layout(binding = 5) buffer Out { ivec2 values[]; };
layout(binding = 1) uniform Scalars { int step; ivec2 start; };
void main() { values[gl_LocalInvocationID.x] = start + step * int(gl_LocalInvocationID.x); }
"""


@testing.parametrize_targets("vulkan")
def test_a_shader_keeps_its_own_bindings_and_local_size(load, dev):
    kernel, values = load(FILL, name="fill.comp"), cw.nd.empty((4, 2), "int32", dev)
    kernel(1, 4, values, 10, 1, 2)
    assert values.numpy().tolist() == [[1, 2], [11, 12], [21, 22], [31, 32]]
    with pytest.raises(cw.ArgumentError, match=r"declares a local size of \(4, 1, 1\)"):
        kernel(1, 8, values, 10, 1, 2)
    assert cw.check(kernel.bind(1, 4), values, 10, 1, 2)


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a b.comp", FILL.replace("start +", "oops +"), r"a b.comp:5: 'oops'"),
        ("a.comp", FILL + "layout(binding = 0) uniform B { int b; } many[2];", "an array of .* blocks .*`many`"),
        ("a.spv", "not words", "a.spv: .* not SPIR-V"),
        ("a.metal", "", "cannot tell the language"),
    ],
    ids=["error", "descriptors", "foreign", "suffix"],
)
def test_a_bad_file_is_refused_by_name(load, name, content, message):
    with pytest.raises(cw.Error, match=message):
        load(content, name=name)
