"""Patterns from real shaders, each with its faulty twin. `variant` chooses between them, to save a compilation."""

import numpy as np

RACE, CLEAN = {"race"}, set()


def shader(body, declarations=""):
    return f"""#version 450
#extension GL_KHR_shader_subgroup_shuffle : require
#extension GL_KHR_shader_subgroup_vote : require
layout(local_size_x = 8) in;
layout(binding = 0) coherent buffer A {{ uint a[]; }};
layout(binding = 1) uniform B {{ int variant; }};
{declarations}
void main() {{
    uint t = gl_LocalInvocationID.x, block = gl_WorkGroupID.x;
    {body}
}}"""


def words():
    return np.zeros(64, "uint32")


def verdicts(kernel, grid, variants):
    return [kernel.kinds(grid, 8, words(), variant) for variant in range(variants)]


def test_a_look_back_scan_meets_a_neighbour_that_is_half_done(glsl):
    body = """if (t != 0) return;
    uint id = atomicAdd(a[0], 1), sum = 0;
    a[16 + id] = id;
    if (variant == 0) memoryBarrierBuffer();
    atomicExchange(a[1 + id], 1);
    for (uint other = id; other > 0;) {
        uint flag = atomicOr(a[other], 0);
        memoryBarrierBuffer();
        if (flag == 2) { sum += a[31 + other]; break; }
        if (flag == 1) sum += a[15 + other--];
    }
    a[32 + id] = sum + id;
    memoryBarrierBuffer();
    atomicExchange(a[1 + id], 2);"""
    kernel, right = glsl(shader(body)), words()
    assert not kernel(12, 8, right, 0, seed=2).findings
    assert np.array_equal(right[32:44], np.arange(12).cumsum())
    assert {each.kind for each in kernel(12, 8, words(), 1, seed=2).findings} == RACE


def test_threads_may_meet_while_one_of_them_waits_for_another_block(glsl):
    body = """if (block == 1) { if (t == 0 && variant < 3) atomicExchange(a[0], 7); return; }
    uint flag = 0;
    if (variant % 3 == 0) do {
        if (t == 0) seen = atomicOr(a[0], 0);
        barrier();
        flag = seen;
        barrier();
    } while (flag == 0);
    if (variant % 3 == 1) do {
        if (t == 0) flag = atomicOr(a[0], 0);
        flag = subgroupShuffle(flag, 0);
    } while (flag == 0);
    if (variant % 3 == 2) {
        if (t == 0) while (flag == 0) flag = atomicOr(a[0], 0);
        flag = subgroupShuffle(flag, 0);
    }
    if (flag != 7) a[64] = 1;"""
    assert verdicts(glsl(shader(body, "shared uint seen;")), 2, 5) == [CLEAN] * 3 + [{"deadlock"}] * 2


def test_a_lane_may_wait_for_one_that_is_at_a_subgroup_operation(glsl):
    body = "if (t == 0) while (atomicOr(a[0], 0) == 0); else if (subgroupAny(t > variant * 8)) atomicOr(a[0], 1);"
    assert verdicts(glsl(shader(body)), 1, 2) == [CLEAN, {"deadlock"}]


def test_a_barrier_must_be_reached_in_the_same_turn(glsl):
    body = """for (uint i = 0; i < 4; i++) {
        if (variant != 1) for (uint j = 0; j < t + 1; j++) if (j == (variant == 2 ? t : 0)) barrier();
        if ((i + t * uint(variant == 1)) % 2 == 0) continue;
        barrier();
    }"""
    assert verdicts(glsl(shader(body)), 1, 3) == [CLEAN, {"divergent_barrier"}, {"divergent_barrier"}]


def test_a_branch_on_an_absent_lane_counts_where_its_choice_is_used(glsl):
    body = """if (t == 7) return;
    uint best = a[t], other = subgroupShuffleXor(best, 1);
    if (other > best) best = other;
    if (t < 6 || variant == 1) a[8 + t] = best;
    if (variant == 2) if (other == 0) a[16 + t] = 1;
    if (variant == 3) if (other == 0) atomicAdd(a[32], 1);"""
    assert verdicts(glsl(shader(body)), 1, 4) == [CLEAN] + [{"bad_mask"}] * 3


def test_a_structure_keeps_its_unset_members_through_shared_memory(glsl):
    body = """Pair own;
    own.x = t;
    if (variant != 3) pairs[t] = own;
    barrier();
    Pair other = pairs[7 - t];
    a[t] = other.x;
    if (variant == 1) a[t] = other.y;
    if (variant == 2) a[t] = pairs[t].y;"""
    kernel = glsl(shader(body, "struct Pair { uint x, y; }; shared Pair pairs[8];"))
    assert verdicts(kernel, 1, 4) == [CLEAN] + [{"uninitialized"}] * 3


def test_an_index_into_a_computed_vector_has_bounds(glsl):
    assert verdicts(glsl(shader("a[t] = (uvec4(t) * 2)[t % (4 + variant)];")), 1, 2) == [CLEAN, {"out_of_bounds"}]
