import numpy as np
import pytest

MISS, UNSET, CLEAN = {"out_of_bounds"}, {"uninitialized"}, set()


def ints(count):
    return np.zeros(count, "int32")


@pytest.mark.parametrize("space", ["local", "private"])
def test_each_dimension_has_its_bounds(opencl, space):
    kernel = opencl(f"""kernel void k(global int* a, int row, int column) {{
        {space} int tile[3][4];
        for (int i = 0; i < 12; i++) (&tile[0][0])[i] = i;
        a[0] = tile[row][column];
    }}""")
    cases = {(2, 3): CLEAN, (0, 4): MISS, (1, -1): MISS, (3, 0): MISS}
    assert {case: kernel.kinds(1, 1, ints(1), *case) for case in cases} == cases
    [finding] = kernel(1, 1, ints(1), 0, 5).findings
    assert (finding.buffer, finding.element, finding.steps[0].line) == ("tile", 5, 4)


def test_a_member_has_its_bounds(glsl):
    kernel = glsl("""#version 450
    layout(binding = 0) buffer A { int index; int pair[2]; int rest[]; };
    void main() { pair[index] = rest.length(); }""")
    kernel(1, 1, a := np.array([1, 0, 0, 0, 0], "int32"))
    assert a.tolist() == [1, 0, 2, 0, 0]
    assert kernel.kinds(1, 1, np.array([2, 0, 0, 0, 0], "int32")) == MISS


def test_a_pointer_may_stand_past_the_end_if_nothing_goes_through_it(opencl):
    kernel = opencl("""kernel void k(global int* a) {
        int own[2][2] = {{1, 2}, {3, 4}};
        for (int* p = &own[1][2]; p != &own[1][0]; p--) a[0] += p[-1];
    }""")
    assert not kernel(1, 1, a := ints(1)).findings
    assert a[0] == 7


def test_a_miss_cannot_land_in_another_array(opencl):
    kernel = opencl("""kernel void k(global char* a, global char* b, int by) {
        *(global char*)((ulong)a + by) = 1;
    }""")
    for by in (4, 64, 1 << 30, -1):
        [finding] = kernel(1, 1, ints(1), b := ints(64), by).findings
        assert (finding.kind, finding.buffer, b.any()) == ("out_of_bounds", "a", False)


def test_a_vector_must_be_aligned(opencl):
    kernel = opencl("kernel void k(global int* a, int at) { *(global int4*)(a + at) = vload4(0, a + 1); }")
    assert [kernel.kinds(1, 1, ints(8), at) for at in (4, 2)] == [CLEAN, {"misaligned"}]


def test_an_unset_variable_may_be_copied_but_not_used(opencl):
    kernel = opencl("""typedef struct { int set, spare; } Pair;
    Pair same(Pair p) { return p; }
    kernel void k(global int* a, int use) {
        Pair p; p.set = 1;
        Pair q = same(p);
        int sum = q.spare + 1, own[4];
        own[use & 1] = 0;
        a[0] = q.set + (sum & 0);
        if (use == 1) a[0] = sum;
        if (use == 2 && sum) a[0] = 0;
        if (use == 3) a[sum - 1] = 0;
        if (use == 4) a[0] = own[1];
    }""")
    assert [kernel.kinds(1, 1, ints(1), use) for use in range(5)] == [CLEAN] + [UNSET] * 4
    assert [kernel(1, 1, ints(1), use).findings[0].buffer for use in (1, 4)] == ["p", "own"]


def test_shared_memory_starts_unwritten_in_every_block(opencl):
    kernel = opencl("""kernel void k(global int* a, int writers) {
        local int cell;
        if (get_group_id(0) < writers) cell = 1;
        a[get_group_id(0)] = cell;
    }""")
    assert [kernel.kinds(2, 1, ints(2), writers) for writers in (2, 1)] == [CLEAN, UNSET]


def test_a_division_by_zero_is_a_fault_only_if_its_result_is_used(opencl):
    kernel = opencl("""kernel void k(global int* a, int divisor, int keeps) {
        int quotient = a[0] / divisor;
        if (keeps) a[0] = quotient;
    }""")
    least = np.array([-(2**31)], "int32")
    assert [kernel.kinds(1, 1, least, *case) for case in ((0, 0), (0, 1), (-1, 1))] == [CLEAN, {"undefined"}, CLEAN]


CALLS = """#version 450
layout(binding = 0) buffer A { int a[]; };
int inner(int i) { return a[i]; }
int outer(int i) {
    return inner(i + 1);
}
void main() {
    a[0] = outer(0);
    a[0] = outer(1);
}"""


def test_a_finding_names_the_line_and_the_calls_that_led_there(glsl):
    [finding] = glsl(CALLS, "-g")(1, 1, ints(2)).findings
    [step] = finding.steps
    assert (step.file, step.line, step.text) == ("k.comp", 3, "int inner(int i) { return a[i]; }")
    assert step.calls == ("in `inner`, called at k.comp:5", "in `outer`, called at k.comp:9")


def test_without_debug_information_it_names_the_instruction(glsl):
    kernel = glsl(CALLS)
    [finding] = kernel(1, 1, ints(2)).findings
    words, position = np.frombuffer(kernel.source.binary, "uint32"), 5
    for _ in range(finding.steps[0].line - 1):
        position += words[position] >> 16
    assert words[position] & 0xFFFF == 61, "OpLoad"
    assert f"instruction {finding.steps[0].line}" in str(finding)


def test_a_table_of_constants(glsl):
    kernel = glsl(f"""#version 450
    layout(binding = 0) buffer A {{ int a[]; }};
    const int squares[] = {{ {", ".join(str(n * n) for n in range(40))} }};
    void main() {{ int own[40] = squares; own[1] = -1; a[0] = squares[a[0]] + own[a[1]]; }}""")
    assert not kernel(1, 1, a := np.array([7, 1], "int32")).findings
    assert a[0] == 48
    assert kernel.kinds(1, 1, np.array([40, 0], "int32")) == MISS


def test_every_way_to_leave_a_loop_or_a_function(opencl):
    kernel = opencl("""int steps(long n) {
        int count = 0;
        again: switch (n) { case 1: return count; case 0x100000001L: return -1; case 6: count += 10; default: break; }
        n = n % 2 ? 3 * n + 1 : n / 2;
        if (++count > 20) return 99;
        goto again;
    }
    kernel void k(global long* a) { a[get_global_id(0)] = steps(a[get_global_id(0)]); }""")
    assert not kernel(1, 5, a := np.array([1, 8, 6, 27, 2**32 + 1])).findings
    assert a.tolist() == [0, 3, 18, 99, -1]
