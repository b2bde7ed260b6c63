"""Folders, a project's settings, and what each language's files tell of their launches."""

import codecs
import json
import re
import shlex
import shutil
from pathlib import Path

import pytest

from crosswarp.frontends.kernel import FRONT_ENDS

ROOT = Path(__file__).parents[3]
FLIP = """\
// Déjà vu
#include "size.h"
kernel void flip(global float* y, int n) {
    local float tile[SIZE];
    tile[get_local_id(0)] = 1;
    if (CAREFUL) barrier(CLK_LOCAL_MEM_FENCE);
    y[get_local_id(0)] = tile[SIZE - 1 - get_local_id(0)];
}
"""
SETTINGS = """\
[tool.crosswarp]  # Déjà vu
exclude = ["vendor"]

[[tool.crosswarp.launch]]
file = "my kernels/flip é.cl"
block = 64
grid = [1, 1]
args = { n = 64, y = "float32[n]" }
"""
COMMANDS = '[{"directory": "..", "file": "my kernels/flip é.cl", "command": "cc -I \'my headers\' -DCAREFUL=0 -c x"}]'
PROJECT = {
    "pyproject.toml": SETTINGS,
    "build/compile_commands.json": COMMANDS,
    "my kernels/flip é.cl": FLIP,
    "my headers/size.h": "#define SIZE 64\n",
    "my kernels/common.glsl": "float twice(float x) { return 2 * x; }\n",
    "vendor/broken.cl": "kernel void",
    ".hidden/broken.cl": "kernel void",
}


@pytest.mark.parametrize(
    "saved",
    [
        str.encode,
        lambda text: codecs.BOM_UTF8 + text.replace("\n", "\r\n").encode(),
        lambda text: text.encode("utf-16"),
    ],
    ids=["plain", "bom-crlf", "utf-16"],
)
def test_a_folder_takes_its_launches_and_flags_from_the_project(check, saved):
    done = check(".", files={name: saved(text) for name, text in PROJECT.items()})
    assert done.status == 1
    assert done.out.startswith("[2/2] my kernels/flip é.cl: flip: 1 finding\n\n")
    assert sorted(re.findall(r"flip é\.cl:(\d+): ", done.out))[:2] == ["5", "7"]
    assert "no kernel in my kernels/common.glsl\n1 file excluded" in done.out
    assert done.out.endswith("\n1 finding in 1 kernel\n")


def test_the_command_line_overrides_the_project(check):
    assert check(".", "-DCAREFUL", files=PROJECT).status == 0
    assert "`y` has 32 elements" in check(".", "-DCAREFUL", "--arg", "n=32").out


def test_nvcc_s_file_of_options_is_read(check):
    entry = {
        "directory": ".",
        "file": "flip.cl",
        "arguments": ["nvcc", "--options-file", "a.rsp", "-UCAREFUL", "-D", "CAREFUL"],
    }
    files = {
        "flip.cl": FLIP,
        "a b/size.h": "#define SIZE 64\n",
        "a.rsp": '-isystem="a b" -DCAREFUL=0',
        "db.json": json.dumps([entry]),
    }
    assert check("flip.cl", "--block", "64", "--compile-commands", "db.json", files=files).status == 0


def test_one_kernel_that_cannot_be_checked_leaves_the_others_their_verdicts(check):
    done = check(".", "-DCAREFUL", files={**PROJECT, "a.spv": b"\3\2\x23\7"})
    assert done.status == 2
    assert "a.spv: not checked" in done.out
    assert done.out.endswith("no findings in 1 kernel, 1 not checked\n")


def test_no_kernel_is_no_success_unless_that_is_asked_for(check):
    done = check(".", files={"common.glsl": "const int N = 4;"})
    assert (done.status, done.err) == (2, "crosswarp: error: found no kernel in .\n")
    assert check("common.glsl", "--allow-empty").status == 0
    assert check("cut.cl", "--allow-empty", files={"cut.cl": "kernel void"}).status == 2
    assert check("missing.cu", "--allow-empty").status == 2


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("pyproject.toml", "[tool.crosswarp", "is not TOML"),
        ("pyproject.toml", "[tool.crosswarp]\nlaunches = []", "the key `launches`"),
        ("pyproject.toml", "[tool.crosswarp]\nlaunch = [1]", "launch 1 of [tool.crosswarp]: it must be a table"),
        ("pyproject.toml", SETTINGS.replace("flip é", "flop"), "there is no file"),
        ("pyproject.toml", SETTINGS.replace("block = 64", "block = 6.4"), "`block` must be one to three sizes"),
        ("pyproject.toml", SETTINGS.replace("n = 64", "n = 64, m = 1"), "its launch gives `m`, but it has y, n"),
        ("build/compile_commands.json", "[{}]", "an entry lacks 'directory'"),
        ("build/compile_commands.json", "[", "is not a database of compile commands"),
    ],
)
def test_bad_settings_are_named(check, name, text, message):
    done = check(".", files={**PROJECT, name: text})
    assert done.status == 2
    assert message in done.out + done.err


SHADER = """\
#version 450
layout(local_size_x = 64) in;
layout(constant_id = 0) const uint REACH = 64;
layout(binding = 0) buffer Values { float values[]; };
layout(push_constant) uniform Line { vec2 line; };
shared float tile[64];
void main() {
    tile[gl_LocalInvocationID.x] = line.x;
    barrier();
    values[gl_GlobalInvocationID.x] = tile[REACH - gl_LocalInvocationID.x] + line.y;
}
"""


@pytest.mark.skipif(not shutil.which("glslangValidator"), reason="needs glslang")
def test_a_constant_at_its_default_is_a_guess(check):
    done = check("a.comp", "--arg", "line=2,1.5", files={"a.comp": SHADER})
    assert done.status == 0
    assert "block 64, from the shader's local size" in done.out
    assert "a guess: the constant `REACH`" in done.out
    assert "line.x" not in done.out.partition("possible out")[0]
    assert check("a.comp", "--constant", "REACH=64").status == 1
    assert "no kernel has the constant `RAECH`" in check("a.comp", "--constant", "RAECH=64").err


PROGRAM = """\
struct Rows { float* data; int count; };
template <class T, int N> __global__ void flip(Rows rows) {
    extern __shared__ float tile[];
    tile[threadIdx.x] = T(rows.count);
    if (N > 32) __syncthreads();
    rows.data[threadIdx.x] = tile[N - 1 - threadIdx.x];
}
template <class T> void launch(Rows rows) {
    const int threads = 2 * 16;
    dim3 block(threads);
    flip<T, threads><<<1, block, 128>>>(rows);
}
int main() { launch<int>({}); }
"""


def test_a_template_is_checked_as_the_host_launches_it(check):
    done = check("a.cu", "--arg", "rows.count=3", files={"a.cu": PROGRAM})
    assert done.status == 1
    assert done.out.startswith("a.cu: flip<int, 32>: 1 finding\n  block 32, from the launch at a.cu:11\n")
    assert "no bounds checked: rows.data, tile" in done.out


def test_a_texture_is_guessed_but_a_pointer_in_an_array_is_asked_for(check):
    text = "__global__ void k(cudaTextureObject_t t, float** rows) { rows[0][0] = tex2D<float>(t, 1, 2); }"
    done = check("a.cu", files={"a.cu": text})
    assert done.status == 2
    assert re.search("a pointer that no guess can supply, from .*what `rows` holds", done.out)
    assert "cw.Texture" not in done.out


def test_the_readme_opens_with_a_command_and_what_it_prints(check):
    line, printed = re.search(r"(?s)```console\n\$ (.*?)\n(.*?)```", (ROOT / "README.md").read_text()).groups()
    program, command, path, *options = shlex.split(line)
    assert (program, command) == ("crosswarp", "check")
    done = check(path, *options, files={path: (ROOT / path).read_bytes()})
    assert (done.status, done.out) == (1, printed)


PTX = """\
.version 7.0
.target sm_70
.address_size 64
.visible .entry fill(.param .u64 out, .param .u32 count) {
.reg .b32 %r<3>; .reg .b64 %rd<3>; .reg .pred %p;
ld.param.u64 %rd1, [out]; ld.param.u32 %r2, [count]; mov.u32 %r1, %tid.x;
setp.gt.u32 %p, %r1, %r2; @%p ret;
mul.wide.u32 %rd2, %r1, 4; add.s64 %rd1, %rd1, %rd2;
st.global.u32 [%rd1], %r1;
ret; }
"""


def test_a_number_of_ptx_that_is_followed_is_an_array(check):
    done = check("a.ptx", files={"a.ptx": PTX})
    assert done.status == 0
    assert "no bounds checked: out" in done.out
    assert check("a.ptx", "--block", "64", "--arg", "count=50", "--arg", "out=float32[count]").status == 1


def test_the_hook_of_pre_commit_takes_every_kind_of_file_and_passes_a_header(check):
    hook = dict(re.findall(r"(\w+): (.*)", (ROOT / ".pre-commit-hooks.yaml").read_text()))
    assert all(re.search(hook["files"], f"a{suffix}") for suffix in FRONT_ENDS)
    assert not re.search(hook["files"], "a.cpp")
    assert check(*hook["entry"].split()[2:], "a.glsl", files={"a.glsl": "const int N = 4;"}).status == 0


ONE = {"one.cl": "kernel void one(global int* y, int n) { y[0] = n; } // \x1b[2J"}


def test_a_kernel_that_was_asked_for_and_is_gone_is_no_success(check):
    launch = '[[tool.crosswarp.launch]]\nfile = "gone.cl"\nentry = "gone"'
    done = check(".", "--allow-empty", files={**ONE, "gone.cl": "typedef int T;", "pyproject.toml": launch})
    assert done.status == 2
    assert "gone.cl: gone: not checked" in done.out
    assert check(".", "--allow-empty", "--entry", "two").status == 2


def test_a_shader_that_lacks_its_version_is_not_taken_for_a_header(check):
    done = check("a.comp", "--allow-empty", files={"a.comp": "layout(local_size_x = 2) in;\nvoid main() {}"})
    assert done.status == 2
    assert "a.comp: not checked" in done.out


def test_a_macro_cannot_be_swept(check):
    done = check("one.cl", "-DN=1", "--block", "1", "--arg", "y=[N]", "--sweep", "N=1..9", files=ONE)
    assert done.status == 2
    assert "`N` is a macro" in done.out


def test_a_line_of_the_kernel_cannot_steer_the_terminal(check, tmp_path):
    done = check("one.cl", "--block", "2", "--lcov", "new/one.info", files=ONE)
    assert "// \\x1b[2J" in done.out
    assert "DA:1," in (tmp_path / "new/one.info").read_text()


def test_a_launch_does_not_stand_for_a_namesake_and_other_blocks_are_named(check):
    text = """\
namespace a { __global__ void k(int* y) {} }
namespace b { __global__ void k(int* y) { y[0] = threadIdx.x; } }
void host(int* y) { b::k<<<1, 1>>>(y); b::k<<<1, 64>>>(y); }
"""
    project = '[tool.crosswarp]\nexclude = ["./old"]\n[[tool.crosswarp.launch]]\nfile = "a.cu"\nentry = "a::k"'
    done = check(".", files={"a.cu": text, "old/a.cl": "kernel void", "pyproject.toml": project})
    assert (done.out.count("a.cu: a::k: "), done.out.count("a.cu: b::k: ")) == (1, 1)
    assert "the file also launches it with the block 64" in done.out
    assert "1 file excluded" in done.out


@pytest.mark.parametrize("flags", ["-DA=1,B=2", "-Xcompiler -fPIC,-DA=1 --compiler-options=/DB=2"])
def test_macros_come_through_nvccs_lists(check, flags):
    commands = f'[{{"directory": ".", "file": "k.cl", "command": "/opt/bin/nvcc {flags} -c k.cl"}}]'
    kernel = (
        'constant char note[] = "// crosswarp: allow race, a string"; kernel void k(global int* y) { y[A + B] = 1; }'
    )
    files = {"compile_commands.json": commands, "k.cl": kernel}
    done = check("k.cl", "--block", "2", "--grid", "1", files=files)
    assert done.status == 1
    assert "race on global `y[3]`" in done.out
