"""Each language reaches SPIR-V through its own compiler, with the lines of the user's files."""

import subprocess
import sys

import numpy as np
import pytest

import crosswarp as cw
from crosswarp import testing
from crosswarp.frontends import glsl, slang, wgsl
from crosswarp.spirv.instructions import version_of

on_vulkan = testing.parametrize_targets("vulkan")
needs_slang = pytest.mark.skipif(slang.compiler() is None, reason="Slang is not installed")
needs_naga = pytest.mark.skipif(wgsl.compiler() is None, reason="naga is not installed")
X = np.arange(1, 9, dtype="float32")


def cited(result):
    return {(step.file, step.line, step.text) for finding in result.findings for step in finding.steps}


def compile_glsl(folder, text, *options):
    (folder / "built.comp").write_text(text)
    command = [glsl.compilers()[-1], "--quiet", *options, "-o", "built.spv", "built.comp"]
    subprocess.run(command, cwd=folder, check=True)
    return folder / "built.spv"


DOUBLE = """#version 450
layout(local_size_x_id = 0) in;
layout(binding = 0) buffer B { float b[]; };
void main() {
    b[gl_LocalInvocationID.x] *= 2.0;
}
"""


@on_vulkan
@pytest.mark.parametrize("minor", range(7))
def test_each_version_of_spirv_runs(tmp_path, run, minor):
    path = compile_glsl(tmp_path, DOUBLE, "-V", "--target-env", f"spirv1.{minor}")
    module = cw.load_kernel(path).bind(1, 8)
    assert version_of(module.kernels[0].spirv) == (1, minor)
    assert np.array_equal(run(module, X)[0], 2 * X)


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda data: data[:5] + b"\7" + data[6:], r"it is SPIR-V 1\.7, and load_kernel reads 1\.0 to 1\.6"),
        (lambda data: data[:-4], "not valid for Vulkan"),
        (lambda data: data[:22], "not SPIR-V"),
    ],
    ids=["version", "unfinished", "cut"],
)
def test_a_damaged_module_is_refused_by_name(tmp_path, damage, message):
    path = compile_glsl(tmp_path, DOUBLE, "-V")
    path.write_bytes(damage(path.read_bytes()))
    with pytest.raises(cw.CompileError, match=f"built.spv.*{message}"):
        cw.load_kernel(path)


def test_a_module_that_is_cut_anywhere_is_refused_without_a_validator(tmp_path, monkeypatch):
    path = compile_glsl(tmp_path, DOUBLE.replace("void main", "void other") + "void main() { other(); }", "-V")
    whole = path.read_bytes()
    monkeypatch.setenv("PATH", "")
    assert cw.load_kernel(path).name == "main"
    for end in range(0, len(whole), 4):
        path.write_bytes(whole[:end])
        with pytest.raises(cw.CompileError, match=r"built\.spv"):
            cw.load_kernel(path)


@pytest.mark.parametrize("debug", ["-g", "-gVS"])
def test_a_finding_cites_the_text_that_a_module_holds(tmp_path, debug):
    kernel = cw.load_kernel(compile_glsl(tmp_path, DOUBLE, "-V", debug))
    assert cited(cw.check(kernel.bind(1, 9), X)) == {("built.comp", 5, "b[gl_LocalInvocationID.x] *= 2.0;")}


def test_a_finding_cites_the_header_that_it_is_in(tmp_path, load):
    header = tmp_path / 'odd "é\\ folder' / "get.glsl"
    header.parent.mkdir()
    header.write_bytes(b"\xef\xbb\xbf/* two\r\nlines */\r\nfloat get(uint i) {\r\n  return b[i + AHEAD];\r\n}\r\n")
    text = DOUBLE.replace("void main", '#include "get.glsl"\nvoid main').replace("b[gl_", "get(0); //")
    for ahead, expected in ((7, set()), (8, {(str(header), 4, "return b[i + AHEAD];")})):
        kernel = load(text, name="k.glsl", include_dirs=[header.parent], defines={"AHEAD": ahead})
        assert cited(cw.check(kernel.bind(1, 1), X)) == expected
    with pytest.raises(cw.CompileError, match=r"get\.glsl:4: 'AHEAD'"):
        load(text, name="k.glsl", include_dirs=[header.parent])


HLSL = """#include "scale.h"
cbuffer Settings : register(b0) { float2x3 m; float offsets[2]; };
RWStructuredBuffer<float> result : register(u0);
StructuredBuffer<float> source : register(t0);
StructuredBuffer<float> unused : register(t1);
groupshared float tile[8];
[numthreads(8, 1, 1)]
void flip(uint3 id : SV_GroupThreadID) {
    tile[id.x] = source[id.x];
#if !HASTY
    GroupMemoryBarrierWithGroupSync();
#endif
    result[id.x] = SCALE * tile[7 - id.x] + m[0][2] + offsets[1];
}
"""


@needs_slang
@on_vulkan
def test_hlsl_takes_its_t_registers_then_u_then_b(tmp_path, load, run):
    (tmp_path / "headers").mkdir()
    (tmp_path / "headers" / "scale.h").write_text("#define SCALE 3\n")
    right, hasty = (
        load(HLSL, name="k.hlsl", include_dirs=[tmp_path / "headers"], defines={"HASTY": hasty}).bind(1, 8)
        for hasty in (0, 1)
    )
    args = X, X, np.zeros_like(X), [[0, 0, 100], [0, 0, 0]], [0, 0.5]
    assert np.array_equal(run(right, *args)[2], 3 * X[::-1] + 100.5)
    assert {(file, line) for file, line, _ in cited(cw.check(hasty, *args))} == {
        (str(tmp_path / "k.hlsl"), line) for line in (9, 13)
    }


SLANG = """import shapes;
[SpecializationConstant] const int POWER = 1;
RWStructuredBuffer<float> values;
[shader("compute")] [numthreads(8, 1, 1)]
void raise(uint3 id : SV_DispatchThreadID, uniform float* other, uniform Line line) {
    float x = values[id.x], y = 1;
    for (int i = 0; i < POWER; i++) y *= x;
    values[id.x] = line.at(y) + other[id.x];
}
[shader("compute")] [numthreads(1, 1, 1)]
void clear() { values[0] = 0; }
"""


@needs_slang
@on_vulkan
def test_slang_imports_modules_and_takes_the_parameters_of_its_entry(tmp_path, load, run):
    (tmp_path / "shapes.slang").write_text("struct Line { float a, b; float at(float x) { return a * x + b; } }")
    module = load(SLANG, "raise", name="k.slang", constants={"POWER": 2}).bind(1, 8)
    assert np.array_equal(run(module, X, -X, {"a": 2, "b": 1})[0], 2 * X**2 + 1 - X)
    with pytest.raises(cw.ArgumentError, match="name one of the kernels .*: raise, clear"):
        load(SLANG, name="k.slang")
    with pytest.raises(cw.CompileError, match=r"(?s)k\.slang does not compile.*k\.slang\W11"):
        load(SLANG.replace("= 0; }", "= oops; }"), name="k.slang")


WGSL = """struct Line { a: f32, b: f32 }
@id(7) override shift: f32 = 0.0;
override width: u32 = 1;
@group(0) @binding(0) var<storage, read_write> values: array<f32>;
@group(0) @binding(1) var<storage> unused: array<f32>;
@group(1) @binding(0) var<uniform> line: Line;
@compute @workgroup_size(8)
fn apply(@builtin(local_invocation_index) t: u32) {
    values[t * width] = line.a * values[t] + line.b + shift;
}
"""


@needs_naga
@on_vulkan
def test_wgsl_runs_with_its_overrides(tmp_path, load, run):
    module = load("\ufeff" + WGSL, name="k.wgsl", constants={"shift": 0.5}).bind(1, 8)
    assert np.array_equal(run(module, X, {"a": 2, "b": 1})[0], 2 * X + 1.5)
    wide = load(WGSL, name="k.wgsl", constants={"width": 8}).bind(1, 8)
    assert (str(tmp_path / "k.wgsl"), 9, WGSL.split("\n")[8].strip()) in cited(cw.check(wide, X, 2, 1))
    with pytest.raises(cw.CompileError, match=r"k\.wgsl:9"):
        load(WGSL.replace("+ shift", "+ oops"), name="k.wgsl")


def test_a_wrong_override_is_named(load):
    with pytest.raises(cw.ArgumentError, match="no override 'a'; it has shift, width"):
        load(WGSL, name="k.wgsl", constants={"a": 1})


@pytest.mark.parametrize(
    ("suffix", "advice"),
    [
        ("comp", "apt install glslang-tools"),
        ("hlsl", "put dxc on PATH, or run `pip install 'crosswarp[slang]'`"),
        ("slang", "pip install 'crosswarp[slang]'"),
        ("wgsl", "cargo install naga-cli"),
    ],
)
def test_a_missing_compiler_is_one_line_that_says_how_to_get_it(load, monkeypatch, suffix, advice):
    monkeypatch.setenv("PATH", "")
    monkeypatch.setitem(sys.modules, "slangpy", None)
    monkeypatch.setitem(sys.modules, "wgpu", None)
    with pytest.raises(cw.DeviceError) as raised:
        load("", name=f"k.{suffix}")
    assert advice in str(raised.value)
    assert "\n" not in str(raised.value)
