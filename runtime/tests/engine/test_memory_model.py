"""Litmus tests. Each verdict follows from Vulkan's or OpenCL's specification, and each race has a twin without one."""

import numpy as np
import pytest

from crosswarp.engine.repeats import reusing

RACE, CLEAN = {"race"}, set()


def ints(count):
    return np.zeros(count, "int32")


def shader(body, qualifier="coherent", pragma="", size=16):
    return f"""#version 450
#extension GL_KHR_memory_scope_semantics : require
#extension GL_KHR_shader_subgroup_basic : require
#extension GL_KHR_shader_subgroup_shuffle : require
{pragma}
layout(local_size_x = {size}) in;
layout(binding = 0) {qualifier} buffer A {{ int a[]; }};
layout(binding = 1) coherent buffer B {{ int b[]; }};
shared int tile[{size}];
void main() {{
    uint t = gl_LocalInvocationID.x, block = gl_WorkGroupID.x;
    {body}
}}"""


def control(execution, memory, storage, order="AcquireRelease", more=""):
    storage, order = f"gl_StorageSemantics{storage}", f"gl_Semantics{order}{more}"
    return f"controlBarrier(gl_Scope{execution}, gl_Scope{memory}, {storage}, {order});"


@pytest.mark.parametrize(
    ("between", "distance", "expected"),
    [
        ("barrier();", 8, CLEAN),
        ("memoryBarrierShared();", 1, RACE),
        ("subgroupBarrier();", 1, CLEAN),
        ("subgroupBarrier();", 8, RACE),
        ("b[t] = subgroupShuffleXor(1, 1u);", 1, RACE),
        (control("Workgroup", "Subgroup", "Shared"), 1, CLEAN),
        (control("Workgroup", "Subgroup", "Shared"), 8, RACE),
        (control("Subgroup", "Workgroup", "Shared"), 8, RACE),
        (control("Workgroup", "Workgroup", "Buffer"), 1, RACE),
        (control("Workgroup", "Workgroup", "Shared", "Release"), 1, RACE),
        (control("Workgroup", "Workgroup", "Shared", "Acquire"), 1, RACE),
        (control("Workgroup", "Workgroup", "None", "Relaxed"), 1, RACE),
        ("memoryBarrierShared();" + control("Workgroup", "Workgroup", "None", "Relaxed"), 8, CLEAN),
        (control("Workgroup", "Workgroup", "None", "Relaxed") + "memoryBarrierShared();", 8, RACE),
    ],
)
def test_a_barrier_orders_only_what_it_names(glsl, between, distance, expected):
    kernel = glsl(shader(f"tile[t] = 1; {between} a[t] = tile[t ^ {distance}u];"))
    assert kernel.kinds(1, 16, ints(16), ints(16), width=8) == expected


VULKAN_MODEL = "#pragma use_vulkan_memory_model"
FLUSHING = control("Workgroup", "Workgroup", "Buffer", more=" | gl_SemanticsMakeAvailable | gl_SemanticsMakeVisible")


@pytest.mark.parametrize(
    ("pragma", "qualifier", "between", "expected"),
    [
        ("", "coherent", "memoryBarrierBuffer(); barrier();", CLEAN),
        ("", "coherent", "groupMemoryBarrier(); barrier();", CLEAN),
        ("", "coherent", "barrier();", RACE),
        ("", "", "memoryBarrierBuffer(); barrier();", RACE),
        (VULKAN_MODEL, "workgroupcoherent", control("Workgroup", "Workgroup", "Buffer"), CLEAN),
        (VULKAN_MODEL, "subgroupcoherent", control("Workgroup", "Workgroup", "Buffer"), RACE),
        (VULKAN_MODEL, "nonprivate", control("Workgroup", "Workgroup", "Buffer"), RACE),
        (VULKAN_MODEL, "nonprivate", FLUSHING, CLEAN),
        (VULKAN_MODEL, "", FLUSHING, RACE),
    ],
)
def test_a_write_to_a_buffer_must_also_be_made_visible(glsl, pragma, qualifier, between, expected):
    kernel = glsl(shader(f"a[t] = 1; {between} b[t] = a[t ^ 8u];", qualifier, pragma))
    assert kernel.kinds(1, 16, ints(16), ints(16)) == expected


def test_a_write_that_reaches_only_its_subgroup_is_judged_at_each_width(glsl):
    between = control("Workgroup", "Workgroup", "Buffer")
    kernel = glsl(shader(f"a[t] = 1; {between} b[t] = a[t ^ 8u];", "subgroupcoherent", VULKAN_MODEL))
    with reusing():
        wide, narrow = (kernel(1, 16, ints(16), ints(16), width=width) for width in (16, 8))
    assert [{each.kind for each in outcome.findings} for outcome in (wide, narrow)] == [CLEAN, RACE]
    assert wide.uses_width


@pytest.mark.parametrize(
    ("before", "after", "expected"),
    [
        ("memoryBarrierBuffer();", "memoryBarrierBuffer();", CLEAN),
        ("", "memoryBarrierBuffer();", RACE),
        ("memoryBarrierBuffer();", "", RACE),
        ("groupMemoryBarrier();", "memoryBarrierBuffer();", RACE),
        ("memoryBarrierShared();", "memoryBarrierBuffer();", RACE),
    ],
)
def test_the_last_block_to_arrive_sums_the_others(glsl, before, after, expected):
    body = f"""a[block] = int(block); {before}
    if (atomicAdd(b[0], 1) == 4) {{ {after} for (int i = 0; i < 5; i++) b[1] += a[i]; }}"""
    kernel, b = glsl(shader(body, size=1)), ints(2)
    assert kernel.kinds(5, 1, ints(5), b) == expected
    kernel(5, 1, ints(5), b)
    assert b.tolist() == [5, sum(range(5))]


def test_a_flag_orders_only_the_reader_that_saw_its_value(opencl):
    kernel = opencl("""kernel void k(global int* a, global atomic_int* flag, int waits) {
        int t = get_global_id(0);
        if (t == 0) { a[0] = 1; atomic_store(flag, 1); return; }
        if (t == 1 || waits) while (!atomic_load(flag));
        a[t] = a[0];
    }""")
    assert kernel.kinds(3, 1, ints(3), ints(1), 0) == RACE
    assert kernel.kinds(3, 1, ints(3), ints(1), 1) == CLEAN


@pytest.mark.parametrize(("middle", "expected"), [("fetch_add_explicit(f, 1", CLEAN), ("store_explicit(f, 2", RACE)])
def test_only_an_update_continues_a_release_sequence(opencl, middle, expected):
    kernel = opencl(f"""#define RELAXED memory_order_relaxed, memory_scope_device
    kernel void k(global int* a, global atomic_int* f) {{
        int t = get_global_id(0);
        if (t == 0) {{ a[0] = 1; atomic_store(f, 1); }}
        while (atomic_load_explicit(f, RELAXED) < t);
        if (t == 1) atomic_{middle}, RELAXED);
        if (t == 2 && atomic_load(f)) a[1] = a[0];
    }}""")
    assert {each.kind for each in kernel(3, 1, ints(2), ints(1)).findings} == expected


@pytest.mark.parametrize(
    ("scope", "grid", "block", "expected"),
    [
        *(("device", 2, 1, CLEAN), ("work_group", 2, 1, RACE), ("work_group", 1, 16, CLEAN)),
        *(("sub_group", 1, 16, RACE), ("sub_group", 1, 8, CLEAN)),
    ],
)
def test_two_atomics_race_unless_each_scope_holds_the_other(opencl, scope, grid, block, expected):
    kernel = opencl(f"""kernel void k(global atomic_int* a) {{
        if (get_global_id(0)) atomic_fetch_add(a, 1);
        else atomic_fetch_add_explicit(a, 1, memory_order_relaxed, memory_scope_{scope});
    }}""")
    assert kernel.kinds(grid, block, ints(1), width=8) == expected


@pytest.mark.parametrize("stray", [1, 70, 127, -1])
def test_no_reader_is_forgotten(opencl, stray):
    """All read, and all but one then tell the writer."""
    kernel = opencl("""kernel void k(global int* a, global atomic_int* done, int stray) {
        int t = get_global_id(0);
        a[t + 1] = a[0];
        if (t != stray) atomic_fetch_add(done, 1);
        if (t) return;
        while (atomic_load(done) < get_global_size(0) - (stray >= 0));
        a[0] = 1;
    }""")
    assert kernel.kinds(4, 32, ints(129), ints(1), stray) == (RACE if stray >= 0 else CLEAN)


@pytest.mark.parametrize(("unlock", "expected"), [("release", CLEAN), ("relaxed", RACE)])
def test_a_lock_among_lanes_and_blocks(opencl, unlock, expected):
    kernel = opencl(f"""kernel void k(global int* a, global atomic_int* lock) {{
        while (atomic_exchange_explicit(lock, 1, memory_order_acquire, memory_scope_device));
        a[0]++;
        atomic_store_explicit(lock, 0, memory_order_{unlock}, memory_scope_device);
    }}""")
    assert kernel.kinds(6, 24, ints(1), ints(1)) == expected
    kernel(6, 24, a := ints(1), ints(1))
    assert a[0] == 6 * 24


def test_a_spinning_block_yields_and_a_deadlock_means_that_none_can_go_on(opencl):
    kernel = opencl("""kernel void k(global int* a, global atomic_int* ready, int first) {
        int g = get_group_id(0), n = get_num_groups(0);
        if (get_local_id(0) == 0) {
            if (g != first) while (!atomic_load(ready + (g + 1) % n));
            a[g] = g == first ? 1 : a[(g + 1) % n] + 1;
            atomic_store(ready + g, 1);
        }
        barrier(CLK_GLOBAL_MEM_FENCE);
    }""")
    assert kernel.kinds(40, 4, ints(40), ints(40), 39) == CLEAN
    kernel(40, 4, a := ints(40), ints(40), 39)
    assert a.tolist() == list(range(40, 0, -1))
    assert kernel.kinds(40, 4, ints(40), ints(40), -1) == {"deadlock"}


def test_the_seed_chooses_the_order_of_blocks_and_threads(opencl):
    kernel = opencl("kernel void k(global int* a, global int* n) { a[atomic_inc(n)] = get_global_id(0); }")
    orders = []
    for seed in range(4):
        kernel(5, 8, a := ints(40), ints(1), seed=seed)
        orders.append(tuple(a))
    assert orders[:2] == [tuple(range(40)), tuple(range(39, -1, -1))]
    assert len(set(orders)) == 4
    assert all(sorted(order) == list(range(40)) for order in orders)


def test_accesses_of_different_widths_race_only_where_they_overlap(opencl):
    kernel = opencl("""kernel void k(global uchar* a, int byte) {
        if (get_global_id(0)) a[byte] = 1; else ((global uint2*)a)[0] = 2;
    }""")
    assert [kernel.kinds(2, 1, ints(4), byte) for byte in (0, 7, 8)] == [RACE, RACE, CLEAN]


def test_components_of_one_vector_are_apart(opencl):
    kernel = opencl("""kernel void k(global int4* a, int overlaps) {
        int t = get_global_id(0);
        if (t == 0) a[0].x = a[0].x + 1;
        if (t == 1) a[0].yz = (int2)(2, 3);
        if (t == 2) a[0].w = overlaps ? a[0].z : 4;
    }""")
    assert [kernel.kinds(1, 3, ints(4), overlaps) for overlaps in (0, 1)] == [CLEAN, RACE]
    kernel(1, 3, a := ints(4), 0)
    assert a.tolist() == [1, 2, 3, 4]
