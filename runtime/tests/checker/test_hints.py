"""What the checker says of a race: that it looks deliberate, or where a barrier removes it."""

import re

import numpy as np
import pytest

import crosswarp as cw
from crosswarp.engine import inquiry
from crosswarp.engine.outline import Outline

X = np.ones(16, "int32")


@pytest.fixture
def check(tmp_path):
    def write_and_check(text, name="k.cl", arrays=2):
        (tmp_path / name).write_text(text)
        return cw.check(cw.load_kernel(tmp_path / name).bind(2, 8), *[X] * arrays)

    return write_and_check


def hints(result):
    """By the last line of each race."""
    races = [each for each in result.findings if each.kind == "race"]
    return {max(step.line for step in each.steps): " ".join(hint.kind for hint in each.hints) for each in races}


def test_stores_look_deliberate_only_if_they_agree_and_not_by_chance(check):
    """Every input is 1, so all but the third store one value."""
    result = check("""\
kernel void k(global int *x, global int *y) { int t = get_local_id(0), g = get_group_id(0); local int s[1];
  if (x[t] > 0) y[0] = 1;
  y[1] = get_num_groups(0);
  y[2] = t;
  y[3] = x[t];
  y[4] = x[t] > 0 ? x[0] : 2 * x[1];
  y[5] += x[0] - 1;
  y[8 + t / 2] = t / 2;
  if (!t) s[0] = x[g]; barrier(CLK_LOCAL_MEM_FENCE);
  y[12 + g] = s[0];
  y[14] = s[0];
  if (t == 0) y[15] = 1;
  if (t == 1) y[15] = 2;
}""")
    deliberate = {line for line, kinds in hints(result).items() if kinds == "same_value"}
    assert hints(result).keys() >= {2, 3, 4, 5, 6, 7, 8, 10, 11, 13}
    assert deliberate - {12, 13} == {2, 3, 8, 10}
    assert not any(each.hints for each in result.findings if {step.line for step in each.steps} == {12, 13})


@pytest.mark.parametrize("name", ["k.cl", "k.cu"])
def test_only_the_read_that_a_compare_and_swap_loop_expects_looks_deliberate(check, name):
    text = """\
kernel void k(global int *x, global int *y) { int seen, old;
  do { seen = old = y[0]; old = atomic_cmpxchg(y, seen, seen + 1); } while (old != seen);
  old = y[1]; do { seen = old; old = atomic_cmpxchg(y + 1, seen, seen + 1); } while (old != seen);
  old = y[2]; atomic_cmpxchg(y + 2, old, old + 1);
  old = y[3]; do { seen = atomic_add(y + 3, 0); } while (atomic_cmpxchg(y + 3, seen, old) != seen);
  old = y[4]; while (atomic_add(y + 4, 1) == old) {}
}"""
    if name == "k.cu":
        text = text.replace("kernel", "__global__").replace("global int", "int")
        text = text.replace("atomic_cmpxchg", "atomicCAS").replace("atomic_add", "atomicAdd")
    assert hints(check(text, name)) == {2: "compare_and_swap", 3: "compare_and_swap", 4: "", 5: "", 6: ""}


TILES = """\
  for (int j = 0; j < 2; j++) {
    s[t] = j + t;
    if (t < 7)
      sum += s[t + 1];
  }
"""
HALVING = """\
  s[t] = t;
  int n = 4;
  while (n > 0) {
    if (t < n) {
      s[t] += s[t + n];
    }
    n /= 2;
    barrier(CLK_LOCAL_MEM_FENCE);
  }
"""
OPENCL = "kernel void k(global int *y) { local int s[8]; int t = get_local_id(0), sum = 0;\n%s}"
CUDA = "__global__ void k(int *y) { __shared__ int s[8]; int t = threadIdx.x, sum = 0;\n%s}"
GLSL = """#version 450
layout(local_size_x = 8) in; layout(binding = 0) buffer B { int y[]; }; shared int s[8];
void main() { int t = int(gl_LocalInvocationID.x);\n%s}"""
KERNELS = {
    "tiles.cl": (OPENCL % TILES, [3, 4]),
    "halving.cl": (OPENCL % HALVING, [4]),
    "returning.cl": (OPENCL % "  s[t] = t;\n  if (t > 5) return;\n  sum = s[7 - t];\n", [3]),
    "tiles.cu": (CUDA % TILES, [3, 4]),
    "halving.comp": (GLSL % HALVING.replace("CLK_LOCAL_MEM_FENCE", ""), [6]),
}


@pytest.mark.parametrize("name", KERNELS)
def test_a_suggested_barrier_mends_the_source(check, name):
    text, expected = KERNELS[name]
    [hint] = {hint for finding in check(text, name, 1).findings for hint in finding.hints}
    assert [line for _, line in hint.lines] == expected
    lines = text.split("\n")
    for line in expected:
        lines[line - 1] = re.search("`(.*)`", hint.text)[1] + ";" + lines[line - 1]
    assert check("\n".join(lines), name, 1)


def test_no_barrier_is_suggested_that_diverges_or_leaves_the_race(check):
    result = check("""\
kernel void k(global int *x, global int *y) { local int s[8]; int t = get_local_id(0);
  if (t < 4) {
    s[t] = t;
    x[get_global_id(0)] = s[3 - t];
  }
  y[0] = t;  // crosswarp: allow race, a barrier would leave only the race with the other block
  if (get_global_id(0) == 9) x[15] = y[0];
}""")
    assert hints(result) == {4: "", 7: "allowance"}


def test_hints_stay_within_their_cost(check, monkeypatch):
    monkeypatch.setattr(inquiry, "_STEPS_FOR_HINTS", 100)
    assert hints(check(KERNELS["tiles.cl"][0], "tiles.cl", 1)) == {5: ""}


def test_a_race_has_the_accesses_around_it_between_the_same_barriers(check):
    [race] = check(KERNELS["halving.cl"][0], "halving.cl", 1).findings
    seen = {(race.steps[each.step].action, each.thread[0], each.first) for each in race.nearby}
    assert {each for each in seen if each[0] == "write"} == {("write", t, t) for t in range(8)}
    assert {each for each in seen if each[0] == "read"} == {("read", t, t + n) for t in range(4) for n in (0, 4)}


def test_a_barrier_can_go_only_where_a_statement_starts():
    text = """\
namespace n { void f() {
  for (int i = 0;
       i < 2; i++) {  // }
    if (a) { b("{"); }
    else
      c(1,
        2);
  }
}}"""
    assert list(Outline("k.cu", text).statements_around(7)) == [4, 2]
