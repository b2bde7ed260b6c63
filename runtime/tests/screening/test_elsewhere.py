import json
import shutil

import pytest

pytestmark = pytest.mark.skipif(not shutil.which("glslangValidator"), reason="needs glslang")

SHADER = """#version 450
layout(local_size_x = 1024) in;
layout(binding = 0) buffer Data { T a[]; };
layout(push_constant) uniform Given { layout(offset = AT) float scale; };
void main() { a[gl_GlobalInvocationID.x] *= scale; }
"""
KERNEL = "__kernel void k(__global float *a, __local float *tile) { a[get_global_id(0)] = 1; }"


def test_a_smaller_block_gains_a_profile_only_if_it_lacks_nothing_else(check):
    # Vulkan guarantees 128 threads and 128 bytes of push constants.
    arguments = "k.comp", "--profile", "vulkan-minimum,amd-wave64"
    done = check(*arguments, "-DT=float", "-DAT=0", files={"k.comp": SHADER})
    assert done.status == 0
    assert "not by vulkan-minimum (simulated): max_threads_per_block = 1024 (has 128)\n" in done.out
    assert "least device: amd-wave64 (simulated)\n  a block of at most 128 threads gains 1 device\n" in done.out
    assert done.out.endswith("no findings in 1 kernel, 1 beyond a profile\n")
    done = check(*arguments, "-DT=double", "-DAT=128")
    assert ": float64, max_threads_per_block = 1024 (has 128), maxPushConstantsSize = 132 (has 128)\n" in done.out
    assert "no one change gains a device" in done.out


def test_a_guess_rules_out_no_profile(check):
    device = {"CL_DEVICE_MAX_WORK_GROUP_SIZE": 2, "CL_DEVICE_MAX_WORK_ITEM_SIZES": [2, 2, 2]}
    files = {"k.cl": KERNEL, "tiny.json": json.dumps({"devices": [{"online": [device]}]})}
    done = check("k.cl", "--profile", "tiny.json", files=files)
    assert "met by 1 of 1 profile" in done.out
    assert done.out.count("not compared, since it was guessed") == 2
    done = check("k.cl", "--profile", "tiny.json", "--block", "4", "--shared-bytes", "40000")
    assert "max_threads_per_block = 4 (has 2), max_shared_memory_per_block = 40000 (has 32768)" in done.out


def test_what_was_asked_for_and_did_nothing_gives_status_2(check):
    done = check("k.cl", "--profile", "sm_90", files={"k.cl": KERNEL, "bad.json": '{"major": "nine"}'})
    assert (done.status, "--profile compared nothing" in done.out) == (2, True)
    done = check("k.cl", "--profile", "bad.json")
    assert (done.status, "major" in done.err) == (2, True)
    done = check("k.cl", "--profile", "sm_9")
    assert (done.status, "sm_90" in done.err) == (2, True)


def test_a_vendor_s_refusal_gives_status_1(check, tmp_path, monkeypatch):
    program = tmp_path / "bin/spirv-cross"
    program.parent.mkdir()
    program.write_text('#!/bin/sh\n[ "$1" = --revision ] || { echo not today; exit 1; }\n')
    program.chmod(0o755)
    monkeypatch.setenv("PATH", str(program.parent), prepend=":")
    done = check("k.comp", "--compilers", "metal", "-DT=float", "-DAT=0", files={"k.comp": SHADER})
    assert (done.status, "metal:apple: refused: not today" in done.out) == (1, True)
    done = check("k.cl", "--compilers", "metal", files={"k.cl": KERNEL})
    assert (done.status, "metal:apple compiled nothing" in done.out) == (2, True)


def test_a_shader_whose_block_is_a_constant_is_compared(check):
    source = """#version 450
layout(local_size_x_id = 0) in;
layout(binding = 0) buffer Data { double a[]; };
void main() { a[gl_GlobalInvocationID.x] *= 2; }
"""
    done = check("k.comp", "--profile", "mali", files={"k.comp": source})
    assert (done.status, "not by mali (simulated): float64\n" in done.out) == (0, True)


def test_cuda_is_held_to_a_profile_s_architecture(check):
    source = "__global__ void k(unsigned* a) { a[threadIdx.x] = __reduce_add_sync(~0u, 1u); }"
    done = check("k.cu", "--block", "32", "--grid", "1", "--profile", "sm_75,sm_80", files={"k.cu": source})
    assert "not by sm_75 (simulated): arch = 80 (has 75)\n  least device: sm_80 (simulated)\n" in done.out
    assert (done.status, "code for sm_75 gains 1 device" in done.out) == (0, True)


def test_code_that_only_a_profile_s_architecture_runs_is_checked(check):
    source = """__global__ void k(unsigned* a) {
        extern __shared__ unsigned s[];
        s[threadIdx.x] = 1;
        #if __CUDA_ARCH__ >= 700
        __syncthreads();
        #endif
        a[threadIdx.x] = s[63 - threadIdx.x];
    }"""
    done = check("k.cu", "--block", "64", "--grid", "1", "--profile", "sm_61", files={"k.cu": source})
    assert (done.status, "race on shared `s" in done.out, "also checked for sm_61" in done.out) == (1, True, True)
