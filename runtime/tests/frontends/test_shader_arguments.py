"""What a shader can be given. Each launch is on the device, and under pytest the checker runs it too."""

import numpy as np
import pytest

import crosswarp as cw
from crosswarp import testing

pytestmark = testing.parametrize_targets("vulkan")
TYPES = "#extension GL_EXT_shader_explicit_arithmetic_types : require"
ADDRESSES = "#extension GL_EXT_buffer_reference : require"


def test_buffers_come_by_set_and_binding_and_then_each_block(glsl, run):
    kernel = glsl(
        """layout(push_constant) uniform P { int size; };
        layout(set = 2, binding = 0) buffer C { int c[]; };
        layout(set = 1, binding = 1) uniform U { int size; } u;
        layout(set = 0, binding = 7) readonly buffer B { int b[]; };
        layout(set = 0, binding = 3) readonly buffer A { int a[]; };
        layout(set = 0, binding = 9) uniform V { int first; };""",
        "c[t] = a[t] + 10 * b[t] + 100 * first + 1000 * u.size + 10000 * size;",
    )
    assert "main(a: int32[], b: int32[], c: int32[], first: int32, size: int32, size_2: int32)" in repr(kernel)
    a = np.arange(4, dtype="int32")
    *_, c = run(kernel.bind(1, 4), a, a[::-1].copy(), np.zeros_like(a), 5, 6, 7)
    assert np.array_equal(c, a + 10 * a[::-1] + 76500)


def test_views_of_one_binding_are_one_argument_of_any_of_their_types(glsl, run):
    kernel = glsl(
        "layout(binding = 0) readonly buffer R { uint bits[]; }; layout(binding = 0) buffer W { float value[]; };",
        "value[t] = float(bits[t]);",
    )
    for dtype in ("float32", "uint32"):
        (result,) = run(kernel.bind(1, 4), np.arange(4, dtype="uint32").view(dtype))
        assert result.view("float32").tolist() == [0, 1, 2, 3]
    with pytest.raises(cw.ArgumentError, match="`value` of `main` must be float32 or uint32, but is int32"):
        run(kernel.bind(1, 4), np.zeros(4, "int32"))


@pytest.mark.parametrize("block", ["push_constant", "binding = 1"])
def test_narrow_and_wide_numbers(glsl, run, block):
    kernel = glsl(
        f"""{TYPES}
        layout(binding = 0) buffer B {{ double b[]; }};
        layout({block}) uniform P {{ int8_t c; uint8_t d; float16_t h; int16_t s; int64_t l; double f; }};""",
        "b[0] = double(c); b[1] = double(d); b[2] = double(h); b[3] = double(s); b[4] = double(l); b[5] = f;",
    )
    values = [-3, 200, 0.25, -30000, -(2**40) - 1, 1 + 2**-40]
    assert run(kernel.bind(1, 1), np.zeros(6), *values)[0].tolist() == values


@pytest.mark.parametrize("layout", ["std140", "std140, row_major", "scalar"])
def test_structures_and_matrices_are_given_whole_or_number_by_number(glsl, run, layout):
    kernel = glsl(
        f"""#extension GL_EXT_scalar_block_layout : require
        struct Term {{ float weight; vec3 shift; }};
        layout(binding = 0) buffer B {{ float b[]; }};
        layout(binding = 1, {layout}) uniform U {{ bool on; mat2x3 m; Term terms[2]; vec2 v; }};""",
        "b[t] = on ? (m * v + terms[0].weight * terms[0].shift + terms[1].weight * terms[1].shift)[t] : 0.0;",
    )
    columns, v, shifts = np.arange(6.0).reshape(2, 3), np.array([10.0, 100.0]), np.array([[1.0, 2, 3], [7, 5, 4]])
    terms = [{"shift": shifts[0], "weight": 0.5}, (0.25, shifts[1].tolist())]
    expected = v @ columns + [0.5, 0.25] @ shifts
    module, b = kernel.bind(1, 3), np.zeros(3, "float32")
    assert np.array_equal(run(module, b, True, columns.tolist(), terms, tuple(v))[0], expected)
    assert np.array_equal(run(module, b, 1, *columns.flat, 0.5, *shifts[0], 0.25, *shifts[1], *v)[0], expected)
    with pytest.raises(cw.ArgumentError, match=r"`terms\[0\]` has the members weight, shift, not weight"):
        run(module, b, True, columns.tolist(), [{"weight": 1}, terms[1]], tuple(v))


def test_a_buffer_of_mixed_structures_is_bytes(glsl, run):
    kernel = glsl("struct S { int n; float x; }; layout(binding = 0) buffer B { S s[]; };", "s[t].x *= float(s[t].n);")
    records = np.array([(2, 1.5), (-3, 4.0)], [("n", "int32"), ("x", "float32")])
    assert run(kernel.bind(1, 2), records.view("uint8"))[0].view(records.dtype).tolist() == [(2, 3.0), (-3, -12.0)]


def test_arrays_are_passed_by_address_as_references_or_as_numbers(glsl, run):
    kernel = glsl(
        f"""{TYPES}\n{ADDRESSES}
        layout(buffer_reference, buffer_reference_align = 4) readonly buffer In {{ float at[]; }};
        layout(buffer_reference, buffer_reference_align = 4) buffer Out {{ float it; }};
        layout(push_constant) uniform P {{ float scale; In source; uint64_t target; }};""",
        "Out(target + 4 * t).it = scale * source.at[3 - t];",
    )
    x = np.arange(4, dtype="float32")
    assert np.array_equal(run(kernel.bind(1, 4), 2.0, x, np.zeros_like(x))[1], 2 * x[::-1])


@pytest.mark.parametrize(
    ("kind", "layout", "place", "shape", "dtype"),
    [
        ("image2D", "rgba32f", "p.xy", (3, 2, 4), "float32"),
        ("image2D", "rgba8", "p.xy", (3, 2, 4), "uint8"),
        ("iimage1D", "r32i", "p.x", (5,), "int32"),
        ("uimage3D", "rg16ui", "p", (2, 3, 4, 2), "uint16"),
        ("image2DArray", "r16f", "p", (2, 3, 4), "float16"),
        ("uimageBuffer", "r32ui", "p.x", (5,), "uint32"),
    ],
)
def test_a_storage_image_is_an_array_of_texels(glsl, run, kind, layout, place, shape, dtype):
    kernel = glsl(
        f"""layout(binding = 0, {layout}) uniform readonly {kind} source;
        layout(binding = 1, {layout}) uniform writeonly {kind} target;""",
        f"""ivec3 p = ivec3(gl_WorkGroupID);
        int last = imageSize(source).x - 1; ivec3 q = ivec3(last - p.x, p.yz);
        imageStore(target, {place}, imageLoad(source, {place.replace("p", "q")}));""",
    )
    axes = {"p.x": 1, "p.xy": 2, "p": 3}[place]
    texels = np.arange(np.prod(shape), dtype=dtype).reshape(shape)
    module = kernel.bind(shape[:axes][::-1], 1)
    assert np.array_equal(run(module, texels, np.zeros_like(texels))[1], np.flip(texels, axes - 1))
    with pytest.raises(cw.ArgumentError, match="`source` of `main` is an image, so it must have the shape"):
        run(module, np.stack([texels] * 3, -1), texels)


def test_a_shader_with_no_array_runs_on_the_device_that_it_is_given(glsl, dev):
    kernel = glsl("shared uint s[4]; layout(push_constant) uniform P { uint n; };", "s[t] = n;")
    module = kernel.bind(1, 4, device=dev)
    assert module.plan.record([3]).device == dev
    module(3)
    with pytest.raises(cw.ArgumentError, match=r"takes 1 arguments \(n\)"):
        module()


def test_a_saved_shader_keeps_its_places_and_its_constants(glsl, run, tmp_path):
    kernel = glsl(
        f"""{ADDRESSES}
        layout(constant_id = 4) const int STEP = 1;
        layout(buffer_reference) readonly buffer In {{ int at[]; }};
        layout(set = 1, binding = 2, r32i) uniform iimage1D line;
        layout(push_constant) uniform P {{ In source; ivec2 v; }};""",
        "imageStore(line, int(t), ivec4(source.at[t] * STEP + v.x * v.y));",
        constants={"STEP": 7},
    )
    kernel.bind(1, 4).save(tmp_path / "saved")
    x = np.arange(4, dtype="int32")
    assert np.array_equal(run(cw.load_module(tmp_path / "saved"), np.zeros_like(x), x, (2, 3))[0], 7 * x + 6)


CONSTANTS = f"""{TYPES}
layout(binding = 0) buffer B {{ double b[]; }};
layout(constant_id = 1) const int N = 1;
layout(constant_id = 2) const bool ON = false;
layout(constant_id = 3) const float F = 1.0;
layout(constant_id = 4) const int16_t S = int16_t(1);
layout(constant_id = 5) const double D = 1.0;
layout(constant_id = 6) const int64_t L = 1;
shared float tile[2 * N];"""
USE_CONSTANTS = """tile[0] = F; b[0] = tile.length(); b[1] = double(ON); b[2] = tile[0]; b[3] = double(S); b[4] = D;
b[5] = double(L); b[6] = gl_WorkGroupSize.x;"""


def test_specialization_constants_are_set_by_name_or_by_id(glsl, run):
    constants = {"N": 21, 2: True, "F": -0.5, "S": -2, 5: 1 + 2**-40, "L": np.int64(-(2**40)), 0: 1}
    kernel = glsl(CONSTANTS, USE_CONSTANTS, constants=constants)
    assert run(kernel.bind(1, 1), np.zeros(7))[0].tolist() == [42, 1, -0.5, -2, 1 + 2**-40, -(2**40), 1]
    with pytest.raises(cw.ArgumentError, match=r"local size of \(1, 1, 1\), but the block is \(2, 1, 1\)"):
        kernel.bind(1, 2)


@pytest.mark.parametrize(
    ("constants", "message"),
    [
        ({"M": 1}, r"no specialization constant 'M'; it has 0, 1 \(`N`\), 2 \(`ON`\)"),
        ({9: 1}, "no specialization constant 9"),
        ({"N": 1, 1: 2}, "constant 1 of .* is given twice"),
        ({"N": 1.5}, "constant N of .* must be a number of type int32, not float"),
        ({"S": 2**15}, "32768, which does not fit in int16"),
        ({"N": 0}, "`tile` of .* has 0 elements"),
    ],
    ids=["name", "id", "twice", "float", "range", "length"],
)
def test_a_wrong_constant_is_named(glsl, target, constants, message):
    with pytest.raises(cw.ArgumentError, match=message):
        glsl(CONSTANTS, USE_CONSTANTS, constants=constants).bind(1, 1)


def test_a_constant_sizes_an_array_among_the_push_constants(glsl, run):
    kernel = glsl(
        """layout(constant_id = 1) const int N = 2;
        layout(binding = 0) buffer B { int b[]; }; layout(push_constant) uniform P { int steps[N]; };""",
        "b[t] = steps[t];",
        constants={"N": 3},
    )
    assert run(kernel.bind(1, 3), np.zeros(3, "int32"), [4, 5, 6])[0].tolist() == [4, 5, 6]


def test_an_array_of_buffers_takes_an_array_for_each(glsl, run):
    kernel = glsl(
        "layout(binding = 0) buffer R { int v[]; } rows[3]; layout(push_constant) uniform P { int which; };",
        "rows[2].v[t] = 10 * rows[0].v[t] + rows[which].v[6];",
    )
    arrays = np.arange(4, dtype="int32"), np.full(7, 7, "int32"), np.zeros(4, "int32")
    assert run(kernel.bind(1, 4), *arrays, 1)[2].tolist() == [7, 17, 27, 37]
    assert {each.kind for each in cw.check(kernel.bind(1, 4), *arrays, 3).findings} == {"out_of_bounds"}


def test_floats_in_a_buffer_of_words_may_differ_between_widths_by_rounding(glsl):
    kernel = glsl(
        "#extension GL_KHR_shader_subgroup_basic : require\n"
        "layout(binding = 0) buffer A { uint a[]; }; layout(push_constant) uniform P { float step; };",
        "a[t] = floatBitsToUint(1 + step * gl_SubgroupSize);",
    )
    assert cw.check(kernel.bind(1, 4), np.zeros(4, "uint32"), 1e-7)
    assert not cw.check(kernel.bind(1, 4), np.zeros(4, "uint32"), 1e-2)
