"""Each kind of finding, from a planted fault, beside the corrected kernel that has none."""

import re

import numpy as np
import pytest

# `<<wrong|right>>` marks where the twins differ. Two blocks of 64 threads run them, on arrays of 128.
FAULTS = {
    "read after write": ("race", "s", "s[t] = t; <<|__syncthreads();>> a[i] = s[63 - t];"),
    "write after read": ("race", "s", "s[t] = t; __syncthreads(); a[i] = s[63 - t]; <<|__syncthreads();>> s[t] = 0;"),
    "same value written twice": ("race", "s", "<<|if (t == 0)>> s[0] = 1;"),
    "warp barrier between warps": ("race", "s", "s[t] = t; <<__syncwarp()|__syncthreads()>>; a[i] = s[t ^ 32];"),
    "shuffle as a barrier": ("race", "s", "s[t] = t; <<__shfl_sync(~0u, t, 0)|__syncwarp()>>; a[i] = s[t ^ 1];"),
    "lanes outside the mask": ("race", "s", "s[t] = t; __syncwarp(3u << (t & 30)); a[i] = s[t ^ <<2|1>>];"),
    "volatile": ("race", "s", "volatile int* v = s; v[t] = t; <<|__syncwarp();>> a[i] = v[t ^ 1];"),
    "unused read": ("race", "s", "s[t] = t; <<|__syncthreads();>> int x = s[t ^ 1]; a[i] = x - x;"),
    "overwritten store": ("race", "s", "s[t<< ^ 1|>>] = 1; s[t] = 2; a[i] = s[t];"),
    "global within a block": ("race", "a", "a[i] = t; <<|__syncthreads();>> b[i] = a[i ^ 1];"),
    "global between blocks": ("race", "a", "a[i] = t; <<__syncthreads()|cg::this_grid().sync()>>; b[i] = a[i ^ 64];"),
    "a second grid barrier": (
        "race", "a", "cg::this_grid().sync(); int x = a[i ^ 64]; <<|cg::this_grid().sync();>> a[i] = x;",
    ),
    "bytes of one element": ("race", "a", "((char*)a)[<<i / 2|i>>] = 1;"),
    "part of a vector": ("race", "a", "if (i == 0) *(int4*)a = int4{1, 2, 3, 4}; if (i == 1) b[0] = a[<<3|4>>];"),
    "memcpy": ("race", "a", "if (i < 64) memcpy(a + 2 * i, b, <<i ? 8 : 12|8>>);"),
    "memset": ("race", "a", "if (i < 64) memset(a + 2 * i, 0, <<i ? 8 : 12|8>>);"),
    "plain sum": ("race", "a", "<<a[0] += 1|atomicAdd(a, 1)>>;"),
    "atomics, read": ("race", "a", "atomicAdd(a + i / 64, 1); <<|__syncthreads();>> if (t == 63) b[i] = a[i / 64];"),
    "past the end": ("out_of_bounds", "a", "a[i<< + 1|>>] = 1;"),
    "before the start": ("out_of_bounds", "b", "a[i] = b[i<< - 1|>>];"),
    "far past the end": ("out_of_bounds", "a", "a[i<< + 4000000000u|>>] = 1;"),
    "far before the start": ("out_of_bounds", "b", "b[i<< - 2000000000|>>] = 1;"),
    "wild pointer": ("out_of_bounds", None, "int* p = <<(int*)(long)(64 + 4 * i)|a + i>>; *p = 1;"),
    "shared subscript": ("out_of_bounds", "s", "s[t<< + 1|>>] = 1;"),
    "far shared subscript": ("out_of_bounds", "s", "__shared__ int u[64]; u[t] = 0; s[t<< + 16384|>>] = 1;"),
    "shared pointer": ("out_of_bounds", "s", "__shared__ int u[64]; u[t] = 0; int* p = s + t; p[<<1|0>>] = 1;"),
    "row of a shared tile": ("out_of_bounds", "u", "__shared__ int u[9][8]; u[t / 8][t % 8<< + 1|>>] = 1;"),
    "local subscript": ("out_of_bounds", "own", "int own[4] = {}; a[i] = own[b[i] + t % <<5|4>>];"),
    "far local subscript": ("out_of_bounds", "own", "int own[4]; own[<<-100000 * t|0>>] = 1;"),
    "vector off its alignment": ("misaligned", "a", "if (i == 0) *(int4*)(a + <<1|4>>) = int4{};"),
    "vector half off its alignment": ("misaligned", "a", "if (i == 0) *(int4*)(a + <<2|4>>) = int4{};"),
    "unwritten shared": ("uninitialized", "s", "if (t < <<63|64>>) s[t] = 1; __syncthreads(); a[i] = s[63 - t];"),
    "another block's shared": ("uninitialized", "s", "<<if (i < 64)|>> s[t] = 1; __syncthreads(); a[i] = s[t];"),
    "unwritten across a grid barrier": (
        "uninitialized", "s", "<<if (i < 64)|>> s[t] = 1; cg::this_grid().sync(); a[i] = s[t];",
    ),
    "atomic on unwritten shared": ("uninitialized", "s", "<<|s[t] = 0;>> __syncthreads(); atomicAdd(s, 1);"),
    "barrier under a guard": ("divergent_barrier", None, "if (<<t < 16|i < 64>>) __syncthreads();"),
    "barrier in each arm": ("divergent_barrier", None, "if (<<t < 16|i < 64>>) __syncthreads(); else __syncthreads();"),
    "barrier in a ragged loop": ("divergent_barrier", None, "for (int k = <<t|0>>; k < 70; k += 64) __syncthreads();"),
    "own lane missing": ("bad_mask", None, "if (t < <<17|16>>) __syncwarp(0xffff);"),
    "source lane missing": ("bad_mask", None, "if (t < 16) a[i] = __shfl_sync(0xffff, t, <<16|15>>);"),
    "masks that differ": ("bad_mask", None, "if (t < 2) __syncwarp(t ? <<7|3>> : 3);"),
    "warp against block": ("deadlock", None, "if (t < 16) __syncwarp(<<|0xffff>>); __syncthreads();"),
    "grid barrier in one block": ("deadlock", None, "<<if (i < 64)|>> cg::this_grid().sync();"),
}  # fmt: skip

PRELUDE = "__shared__ int s[64];\nint t = threadIdx.x, i = blockIdx.x * 64 + t;\n"


def run(launch, body, **options):
    return launch(
        PRELUDE + body, "int* a, int* b", *np.zeros((2, 128), np.int32), **{"grid": 2, "block": 64, **options}
    )


@pytest.mark.parametrize("name", FAULTS)
def test_a_planted_fault_is_found_and_its_twin_is_clean(launch, name):
    kind, buffer, template = FAULTS[name]
    wrong, right = (re.sub(r"<<(?! \()(.*?)\|(.*?)>>", rf"\{side}", template) for side in (1, 2))
    assert {(finding.kind, finding.buffer) for finding in run(launch, wrong)} == {(kind, buffer)}
    assert not run(launch, right)


def test_a_race_names_both_threads_and_both_lines(launch):
    (finding,) = run(launch, "if (i == 67) s[7] = 1;\nif (i == 71) a[0] = s[7];")
    assert str(finding) == (
        "race on shared `s[7]` in kernel `k`, block (1,0,0), warp width 32\n"
        "  write by thread (3,0,0)  kernel.cu:7: if (i == 67) s[7] = 1;\n"
        "  read  by thread (7,0,0)  kernel.cu:8: if (i == 71) a[0] = s[7];\n"
        "  no barrier orders them"
    )


def test_a_race_between_blocks_names_both(launch):
    (finding,) = run(launch, "if (t == 5 && blockIdx.x % 4 == 2) a[9] = 1;", grid=(8, 1))
    assert [(step.block, step.thread) for step in finding.steps] == [((2, 0, 0), (5, 0, 0)), ((6, 0, 0), (5, 0, 0))]
    assert (finding.scope, finding.element) == ("global", 9)


@pytest.mark.parametrize(("body", "element"), [("a[i - 2000000000] = 1;", -2000000000), ("s[t - 3] = 1;", -3)])
def test_a_miss_names_the_element(launch, body, element):
    (finding,) = run(launch, body)
    assert finding.element == element


def test_repeats_are_folded(launch):
    (finding,) = run(launch, "s[0] = t;")
    assert finding.count == 2 * 63


def test_no_access_is_invented_under_a_guard(launch):
    body = """
    if (t == 0) s[0] = 1;
    for (int k = 0; k < 100; k++)
      if (t == b[k]) { s[1] = k; a[i] += s[0]; }"""
    assert not run(launch, body)


def test_atomics_add_up(launch):
    total = np.zeros(2, np.float32)
    assert not launch("atomicAdd(total + threadIdx.x % 2, 0.5f);", "float* total", total, grid=10, block=100)
    assert total.tolist() == [250, 250]


def test_a_deadlock_is_found_even_with_checking_off(launch):
    (finding,) = run(launch, "if (t < 16) __syncwarp();\n__syncthreads();", checking=False)
    assert (finding.kind, [step.line for step in finding.steps]) == ("deadlock", [7, 8])
