"""The counts that are expected here are worked out from the launch's sizes."""

import numpy as np
import pytest

import crosswarp as cw
from crosswarp import te
from crosswarp.checker import covering

BODY = """\
    int i = INDEX;
    if (i >= n)
        return;
    int total = 0;
    for (int j = 0; j < 3; j++)
        total += twice(j);
    if (n > 100) {
        total = -total;
        total *= n;
    }
    y[i] = total;
}
"""
TWICE = "int twice(int x) {\n    return 2 * x;\n}\n"
FILES = {
    "k.cu": f"#define INDEX threadIdx.x\n\n\n__device__ {TWICE}__global__ void k(int* y, int n) {{\n{BODY}",
    "k.cl": f"#define INDEX get_local_id(0)\n\n\n{TWICE}kernel void k(global int* y, int n) {{\n{BODY}",
    "k.comp": "#version 450\n#define INDEX int(gl_LocalInvocationID.x)\nlayout(local_size_x = 8) in; "
    "layout(binding = 0) buffer Y { int y[]; }; layout(push_constant) uniform N { int n; };\n"
    f"{TWICE}void main() {{\n{BODY}",
}
DOUBLING, GUARD, RETURN, SUM, RARE, NEGATION, PRODUCT, STORE = 5, 9, 10, 13, 14, 15, 16, 18
ORDERS = 3


def covered(path, n):
    with covering() as coverage:
        assert cw.check(cw.load_kernel(path).bind(1, 8), np.zeros(8, "int32"), n)
    return coverage


@pytest.fixture(params=FILES)
def path(request, tmp_path):
    (path := tmp_path / "a folder" / request.param).parent.mkdir()
    path.write_text(FILES[request.param])
    return path


def test_each_line_counts_the_threads_that_ran_it(path):
    [file] = covered(path, 5).files
    expected = {GUARD: 8, RETURN: 3, SUM: 15, DOUBLING: 15, RARE: 5, NEGATION: 0, PRODUCT: 0, STORE: 5}
    assert file.path == str(path)
    assert {line: file.lines[line] for line in expected} == {line: ORDERS * n for line, n in expected.items()}
    assert not file.lines.keys() & {1, 2}


def test_what_was_not_tried_is_named_until_another_run_tries_it(path):
    few, many = covered(path, 5), covered(path, 200)
    assert f"never run {NEGATION}-" in str(few)
    assert str(few).endswith(f"a branch not taken at {RARE}")
    assert f"never run {RETURN}; a branch not taken at {GUARD}, {RARE}" in str(many)
    assert str(few + many).endswith("6 of 6 branches")

    records = few.lcov().splitlines()
    assert (records[0], records[-1]) == (f"SF:{path}", "end_of_record")
    assert {f"DA:{NEGATION},0", f"DA:{SUM},{15 * ORDERS}", "BRF:6", "BRH:5"} <= set(records)
    assert sorted(int(each.split(",")[3]) for each in records if each.startswith(f"BRDA:{GUARD},")) == [9, 15]


def test_each_case_of_a_switch_is_a_branch(tmp_path):
    (path := tmp_path / "k.cl").write_text("""kernel void k(global int* y, int n) {
        switch (n) { case 1: y[get_local_id(0)] = 1; break; case 5: n = 2; break; default: n = 3; }
    }""")
    assert "1 of 3 branches" in str(covered(path, 5))
    assert "3 of 3 branches" in str(covered(path, 5) + covered(path, 1) + covered(path, 0))


def test_generated_kernels_and_runs_that_are_left_out_do_not_count(tmp_path):
    (path := tmp_path / "k.cl").write_text(FILES["k.cl"])
    a = te.placeholder((8,))
    b = te.compute((8,), lambda i: a[i] + 1)
    schedule = te.create_schedule(b.op)
    schedule[b].bind(b.op.axis[0], te.thread_axis("threadIdx.x"))
    with covering() as outer:
        assert cw.check(cw.build(schedule, [a, b], "opencl"), np.ones(8, "float32"), np.ones(8, "float32"))
        with covering(False):
            assert covered(path, 5)
    assert not outer
