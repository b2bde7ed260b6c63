"""What OpenCL C has beyond arithmetic: its results on the engine, and the faults that are found in it."""

import numpy as np
import pytest

from crosswarp.engine.launch import Shared
from runtime.tests.engine.opencl_launches import evaluate, findings_of, launch


def counting(count, dtype=np.int32):
    return np.arange(count).astype(dtype)


def kinds(findings):
    return {each.kind for each in findings}


def test_a_thread_knows_its_place_on_each_axis():
    text = """kernel void k(global int* out) {
        out += 8 * 4 * get_global_linear_id();
        for (uint axis = 0; axis < 4; axis++)
            vstore8((int8)(get_global_id(axis), get_local_id(axis), get_group_id(axis), get_global_size(axis),
                get_enqueued_local_size(axis), get_num_groups(axis), get_global_offset(axis) + get_work_dim(),
                get_local_linear_id()), axis, out);
    }"""
    out = np.zeros((6, 8, 4, 8), np.int32)
    launch(text, (2, 3), (4, 2), out=out)
    for y, x in np.ndindex(6, 8):
        flat = y % 2 * 4 + x % 4
        beyond = [0, 0, 0, 1, 1, 1, 2, flat]
        axes = [[x, x % 4, x // 4, 8, 4, 2, 2, flat], [y, y % 2, y // 2, 6, 2, 3, 2, flat], beyond, beyond]
        assert out[y, x].tolist() == axes


def test_vectors_are_loaded_and_stored_at_any_element():
    text = """kernel void k(global float* x, global half* h, global float* y, global half* g) {
        int i = get_global_id(0);
        vstore3(vload3(i, x + 1) + vload_half3(i, h + 1) + vloada_half3(i, h), i, y);
        vstorea_half3(vload4(i, x).wzy, i, g);
    }"""
    x, h, y, g = counting(16, np.float32), counting(16, np.float16) / 4, np.zeros(12, np.float32), np.zeros(16, "f2")
    launch(text, 1, 4, x=x, h=h, y=y, g=g)
    np.testing.assert_array_equal(y, x[1:13] + h[1:13] + h.reshape(4, 4)[:, :3].ravel())
    np.testing.assert_array_equal(g.reshape(4, 4), x.reshape(4, 4)[:, ::-1] * [1, 1, 1, 0])


def test_vectors_that_overhang_or_are_misaligned_are_found():
    text = """kernel void k(global float* x, global half* h) {
        float4 a = vload4(1, x + 1);
        float4 b = *(global float4*)(x + 1);
        float4 c = vloada_half4(0, h + 2);
    }"""
    findings = findings_of(text, 1, 1, x=counting(8, np.float32), h=counting(8, np.float16))
    found = [(each.kind, each.buffer, each.element, each.steps[0].line) for each in findings]
    assert found == [("out_of_bounds", "x", 8, 2), ("misaligned", "x", 1, 3), ("misaligned", "h", 2, 4)]


def test_threads_may_write_different_lanes_of_one_vector():
    text = """kernel void k(global int4* v) {
        if (get_global_id(0) == 0) v->x = 5;
        if (get_global_id(0) == 1) v->y += 6;
    }"""
    launch(text, 1, 2, v=(v := counting(4)))
    assert v.tolist() == [5, 7, 2, 3]


def test_half_arithmetic_rounds_at_each_step():
    x = np.array([0.1, 2048, 60000, 1e-4], np.float16)
    with np.errstate(over="ignore", invalid="ignore"):
        wanted = x * x + np.float16(1) - x * x
    np.testing.assert_array_equal(*evaluate(["x * x + 1.0h - x * x"], np.float16, x=x).values(), wanted)


def _collectives(prefix, groups):
    def each(function):
        return np.concatenate([np.broadcast_to(function(group), group.shape) for group in groups]).tolist()

    return {
        f"{prefix}_reduce_add(x)": each(np.sum),
        f"{prefix}_reduce_min(x)": each(np.min),
        f"{prefix}_reduce_max((uint)x)": each(lambda x: x.view(np.uint32).max().view(np.int32)),
        f"{prefix}_reduce_max(x * 2.0f)": each(lambda x: 2 * x.max()),
        f"{prefix}_scan_inclusive_add(x)": each(np.cumsum),
        f"{prefix}_scan_exclusive_add((long)x)": each(lambda x: x.cumsum() - x),
        f"{prefix}_scan_exclusive_min(x)": each(lambda x: np.minimum.accumulate([2**31 - 1, *x[:-1]])),
        f"{prefix}_broadcast(x, 2)": each(lambda x: x[2]),
        f"!!{prefix}_any(x == 4)": each(lambda x: int(4 in x)),
        f"!!{prefix}_all(x != 4)": each(lambda x: int(4 not in x)),
    }


@pytest.mark.parametrize("width", [4, 8, 32])
def test_subgroups_and_work_groups_combine_their_values(width):
    x, i = (counting(20) * 7 % 23 - 10), np.arange(20)
    groups = np.split(x, range(width, 20, width))
    wanted = _collectives("sub_group", groups) | _collectives("work_group", [x])
    wanted |= {
        "get_sub_group_id() * 100 + get_sub_group_local_id()": (i // width * 100 + i % width).tolist(),
        "get_sub_group_size()": [len(group) for group in groups for _ in group],
        "get_num_sub_groups()": [len(groups)] * 20,
        "sub_group_shuffle_xor(x, 1)": x[i ^ 1].tolist(),
        "sub_group_shuffle(x, 3)": x[i // width * width + 3].tolist(),
        "intel_sub_group_shuffle_xor((int2)(0, x), 2).y": x[i ^ 2].tolist(),
        "sub_group_clustered_reduce_add(x, 4)": x.reshape(5, 4).sum(1).repeat(4).tolist(),
        "i % 2 ? sub_group_non_uniform_reduce_add(x) : 0": [
            g[1::2].sum() * (n % 2) for g in groups for n in range(len(g))
        ],
        "sub_group_ballot(x > 0).x": [sum(1 << n for n in np.flatnonzero(g > 0).tolist()) for g in groups for _ in g],
        "!!sub_group_elect()": (i % width == 0).tolist(),
    }
    found = evaluate(list(wanted), np.int32, width=width, x=x)
    assert {expression: values.tolist() for expression, values in found.items()} == wanted


def test_intel_subgroups_move_blocks_and_shift_across_two_values():
    text = """kernel void k(global uint* x, global uint* y) {
        uint2 v = intel_sub_group_block_read2(x);
        intel_sub_group_block_write2(y, (uint2)(intel_sub_group_shuffle_down(v.x, v.y, 3),
                                                intel_sub_group_shuffle_up(v.x, v.y, 2)));
    }"""
    launch(text, 1, 8, x=counting(16, np.uint32), y=(y := np.zeros(16, np.uint32)))
    assert y.tolist() == [*range(3, 11), *range(6, 14)]


@pytest.mark.parametrize("call", ["work_group_reduce_add(1)", "sub_group_reduce_add(1)"])
def test_a_collective_that_only_some_threads_reach_is_found(call):
    text = f"kernel void k(global int* y) {{ if (get_local_id(0) < 3) y[get_local_id(0)] = {call}; }}"
    assert kinds(findings_of(text, 1, 8, y=counting(8))) == {"divergent_barrier"}


_NEIGHBOURS = """kernel void k(global int* y, local int* tile, int how) {
    int i = get_local_id(0);
    tile[i] = i;
    if (how == 0) sub_group_barrier(CLK_LOCAL_MEM_FENCE);
    if (how == 1) work_group_barrier(CLK_LOCAL_MEM_FENCE, memory_scope_work_group);
    if (how == 2) barrier(CLK_GLOBAL_MEM_FENCE);
    if (how == 3) mem_fence(CLK_LOCAL_MEM_FENCE);
    if (how > 3) barrier(how == 4 ? CLK_LOCAL_MEM_FENCE : 0);
    y[i] = tile[i ^ 4];
}"""


@pytest.mark.parametrize(
    ("how", "width", "races"),
    [(0, 8, False), (0, 4, True), (1, 4, False), (2, 8, True), (3, 8, True), (4, 4, False), (5, 4, True)],
)
def test_a_barrier_orders_only_its_own_threads_and_memory(how, width, races):
    findings = findings_of(
        _NEIGHBOURS, 1, 16, width=width, y=counting(16), tile=Shared("tile", 64, 4), how=np.int32(how)
    )
    assert kinds(findings) == ({"race"} if races else set())


def test_the_atomics_of_opencl_1_hold_across_work_groups():
    text = """kernel void k(global int* a, global ulong* wide, global float* last) {
        int i = get_global_id(0);
        atomic_add(a, i), atomic_sub(a + 1, i), atomic_inc(a + 2), atomic_dec(a + 3), atomic_min(a + 4, 5 - i);
        atomic_max((global uint*)a + 5, -i), atomic_or(a + 6, 1 << i), atomic_xor(a + 7, i / 3), atomic_and(a + 8, ~i);
        for (int old = 0, seen; (seen = atomic_cmpxchg(a + 9, old, old + 2)) != old;) old = seen;
        atom_add(wide, 1ul << 40), atomic_xchg(last, 2.5f);
    }"""
    a, wide, last = np.array([0] * 8 + [255, 0], np.int32), np.zeros(1, np.uint64), np.zeros(1, np.float32)
    launch(text, 4, 4, a=a, wide=wide, last=last)
    assert a.tolist() == [120, -120, 16, -16, -10, -1, 65535, np.bitwise_xor.reduce(np.arange(16) // 3), 240, 32]
    assert (wide[0], last[0]) == (16 << 40, 2.5)


def test_the_atomics_of_opencl_2_take_any_pointer_and_make_a_lock():
    text = """void add(atomic_int* p, int n) {
        int old = atomic_load(p);
        while (!atomic_compare_exchange_weak(p, &old, old + n)) {}
    }
    kernel void k(global atomic_int* a, global atomic_flag* lock, global int* sum, global atomic_float* real) {
        local atomic_int count;
        if (!get_local_id(0)) atomic_init(&count, 0);
        barrier(CLK_LOCAL_MEM_FENCE);
        add(&count, 2), add(a, 3), atomic_fetch_max(a + 1, (int)get_global_id(0)), atomic_fetch_add(real, 0.5f);
        barrier(CLK_LOCAL_MEM_FENCE);
        if (get_local_id(0)) return;
        while (atomic_flag_test_and_set(lock)) {}
        *sum += atomic_exchange(&count, 0);
        atomic_flag_clear(lock);
    }"""
    a, total, real = np.zeros(2, np.int32), np.zeros(1, np.int32), np.zeros(1, np.float32)
    launch(text, 3, 4, a=a, lock=np.zeros(1, np.int32), sum=total, real=real)
    assert (a.tolist(), total[0], real[0]) == ([36, 11], 24, 6)


@pytest.mark.parametrize(
    ("store", "load", "scope", "fence", "racing"),
    [
        ("release", "acquire", "device", "0", set()),
        ("relaxed", "relaxed", "device", "CLK_GLOBAL_MEM_FENCE", set()),
        ("relaxed", "relaxed", "device", "CLK_LOCAL_MEM_FENCE", {"data"}),
        ("relaxed", "acquire", "device", "0", {"data"}),
        ("release", "relaxed", "device", "0", {"data"}),
        ("release", "acquire", "work_group", "0", {"data", "flag"}),
    ],
)
def test_a_flag_hands_data_over_only_with_the_right_order_and_scope(store, load, scope, fence, racing):
    text = f"""kernel void k(global int* data, global atomic_int* flag) {{
        if (get_group_id(0)) {{
            data[0] = 7;
            atomic_work_item_fence({fence}, memory_order_release, memory_scope_device);
            atomic_store_explicit(flag, 1, memory_order_{store}, memory_scope_{scope});
        }} else {{
            while (!atomic_load_explicit(flag, memory_order_{load}, memory_scope_{scope})) {{}}
            atomic_work_item_fence({fence}, memory_order_acquire, memory_scope_device);
            data[1] = data[0];
        }}
    }}"""
    findings = findings_of(text, 2, 1, data=(data := np.zeros(2, np.int32)), flag=np.zeros(1, np.int32))
    assert {(each.kind, each.buffer) for each in findings} == {("race", name) for name in racing}
    assert data.tolist() == [7, 7]


def test_a_generic_pointer_keeps_its_memory_and_its_bounds():
    text = """int probe(int* p, int i) {
        return p[i] * 1000 + !!to_global(p) * 100 + !!to_local(p) * 10 + !!to_private(p);
    }
    kernel void k(global int* y, int i) {
        local int tile[2];
        int own[2] = {3, 3};
        tile[0] = tile[1] = 2;
        int* all[3] = {y + 3, tile, own};
        for (int n = 0; n < 3; n++) y[n] = probe(all[n], i);
    }"""
    launch(text, 1, 1, y=(y := np.ones(5, np.int32)), i=np.int32(1))
    assert y[:3].tolist() == [1100, 2010, 3001]
    findings = findings_of(text, 1, 1, y=y, i=np.int32(2))
    assert kinds(findings) == {"out_of_bounds"}
    assert [(each.scope, each.buffer) for each in findings] == [("global", "y"), ("shared", "tile"), ("local", "own")]


def test_structures_have_the_layout_of_c_and_are_copied_whole():
    text = """typedef struct { char tag; float3 at; short n[3]; } Item;
    typedef struct __attribute__((packed)) { char tag; int n; } Tight;
    Item moved(Item item, float by) { item.at += by; return item; }
    kernel void k(global Item* items, Item step, global Tight* tight) {
        int i = get_global_id(0);
        union { float real; uchar bytes[4]; } both = {step.at.y};
        step.n[i] += i;
        Item zeros = {0};
        items[i] = moved(i ? items[i] : zeros, step.n[i]);
        tight[i].n = both.bytes[3] + step.tag;
    }"""
    item = np.dtype(
        {"names": ["tag", "at", "n"], "formats": ["i1", "3f4", "3i2"], "offsets": [0, 16, 32], "itemsize": 48}
    )
    items, tight = np.array([(9, (1, 2, 3), (4, 5, 6))] * 3, item), np.zeros(3, [("tag", "i1"), ("n", "i4")])
    launch(text, 1, 3, items=items, step=np.array((1, (0, 2, 0), (10, 20, 30)), item)[()], tight=tight)
    assert items["at"].tolist() == [[10, 10, 10], [22, 23, 24], [33, 34, 35]]
    assert (items["tag"].tolist(), items["n"][:, 2].tolist()) == ([0, 9, 9], [0, 6, 6])
    assert tight.tolist() == [(0, 0x40 + 1)] * 3


def test_variables_of_the_program_start_with_their_values():
    text = """constant short table[2][3] = {{1, 2, 3}, {4, 5, 6}};
    constant short* constant rows[2] = {table[1], table[0] + 1};
    constant char word[] = "ab";
    global atomic_int counter = ATOMIC_VAR_INIT(100);
    global int last;
    kernel void k(global int* y, int races) {
        int i = get_global_id(0);
        y[i] = rows[i][1] + word[i] + atomic_fetch_add(&counter, 1) / 100 * 1000 + last;
        if (races) last = i;
        printf("%d %v2f\\n", i, (float2)(1)), prefetch(y, 100);
    }"""
    launch(text, 2, 1, y=(y := np.zeros(2, np.int32)), races=np.int32(0))
    assert y.tolist() == [1005 + ord("a"), 1003 + ord("b")]
    assert {(f.kind, f.buffer) for f in findings_of(text, 2, 1, y=y, races=np.int32(1))} == {("race", "last")}


def test_jumps_and_switches_need_no_structure():
    text = """kernel void k(global int* y) {
        int i = get_global_id(0), n = 0;
        if (i % 2) goto inside;
        while (n < 10) { n += 3; inside: n += 1; }
        switch (i) { case 0: n += 100; case 1: n += 1000; break; default: n = -n; }
        barrier(0);
        y[i] = n;
    }"""
    launch(text, 1, 4, y=(y := counting(4)))
    assert y.tolist() == [1112, 1013, -12, -13]


_COPIES = """kernel void k(global int* x, global int* y, int fault) {
    local int a[12], b[12];
    int i = get_local_id(0);
    event_t first = async_work_group_copy(a, x + (fault == 1 ? i : 0), 12, 0);
    event_t second = async_work_group_strided_copy(b, x, 12, 2 + (fault == 2), 0);
    if (fault != 3 || i) wait_group_events(1, &first);
    if (fault != 4) wait_group_events(1, &second);
    barrier(CLK_LOCAL_MEM_FENCE);
    for (int n = i; n < 12; n += 8) a[n] += b[n];
    if (fault == 4) wait_group_events(1, &second);
    if (fault != 5) barrier(CLK_LOCAL_MEM_FENCE);
    event_t both = async_work_group_copy(y, a, 12, 0);
    async_work_group_strided_copy(y + 12, b, 12, 2, both);
    if (fault == 6) { barrier(CLK_LOCAL_MEM_FENCE); b[i] = 0; barrier(CLK_LOCAL_MEM_FENCE); }
    if (fault != 7) wait_group_events(1, &both);
}"""


def test_asynchronous_copies_move_their_elements():
    launch(_COPIES, 1, 8, x=counting(24), y=(y := np.zeros(36, np.int32)), fault=np.int32(0))
    assert y.tolist() == [*range(0, 36, 3), *(each for n in range(12) for each in (2 * n, 0))]


@pytest.mark.parametrize(
    ("fault", "kind", "line"),
    [
        (1, "trap", 4),
        (2, "out_of_bounds", 5),
        (3, "divergent_barrier", 6),
        (4, "race", 9),
        (5, "race", 9),
        (6, "race", 14),
        (7, "trap", 12),
    ],
)
def test_a_misused_asynchronous_copy_is_found(fault, kind, line):
    findings = findings_of(_COPIES, 1, 8, x=counting(24), y=counting(36), fault=np.int32(fault))
    assert (kind, line) in {(each.kind, step.line) for each in findings for step in each.steps}


def test_a_wait_for_a_copy_orders_the_copy_and_nothing_else():
    text = """kernel void k(global int* x, int fault) {
        local int copied[8], stored[8];
        int i = get_local_id(0);
        stored[i] = i;
        event_t copy = async_work_group_copy(copied, x, 8, 0);
        wait_group_events(1, &copy);
        x[i] = copied[7 - i] + stored[fault ? 7 - i : i];
    }"""
    launch(text, 1, 8, x=(x := counting(8)), fault=np.int32(0))
    assert x.tolist() == [7] * 8
    assert {(each.kind, each.buffer) for each in findings_of(text, 1, 8, x=x, fault=np.int32(1))} == {
        ("race", "stored")
    }


def test_an_order_and_a_scope_may_be_variables():
    text = """void raise(global atomic_int* flag, memory_order order, memory_scope scope) {
        atomic_store_explicit(flag, 1, order, scope);
    }
    kernel void k(global atomic_int* flag, global int* x, int fault) {
        memory_scope scope = fault == 1 ? memory_scope_work_group : memory_scope_device;
        if (get_group_id(0) == 0) {
            x[0] = 5;
            raise(flag, fault == 2 ? memory_order_relaxed : memory_order_release, scope);
        } else if (atomic_fetch_add_explicit(flag, 2, memory_order_relaxed, scope)) {
            memory_order order = fault == 3 ? memory_order_release : memory_order_acquire;
            atomic_work_item_fence(CLK_GLOBAL_MEM_FENCE, order, scope);
            x[1] = x[0];
        }
    }"""
    launch(text, 2, 1, flag=(flag := counting(1)), x=(x := counting(2)), fault=np.int32(0))
    assert (flag.tolist(), x.tolist()) == ([3], [5, 5])
    for fault in (1, 2, 3):
        findings = findings_of(text, 2, 1, flag=counting(1), x=x, fault=np.int32(fault))
        assert ("race", "x") in {(each.kind, each.buffer) for each in findings}


def test_a_finding_names_the_file_the_line_the_variable_and_the_calls():
    header = "void put(local int* to, int at) {\n  to[at] = 1;\n}\nvoid mark(local int* to) {\n  put(to, 2);\n}\n"
    main = "kernel void k() {\n  local int marks[4];\n  mark(marks);\n}\n"
    files = {"/src/marks.h": header, "/src/main.cl": main}
    [race] = findings_of("".join(f'#line 1 "{name}"\n{text}' for name, text in files.items()), 1, 2, files=files)
    assert (race.kind, race.scope, race.buffer, race.element) == ("race", "shared", "marks", 2)
    for step in race.steps:
        assert (step.file, step.line, step.text) == ("/src/marks.h", 2, "to[at] = 1;")
        assert step.calls == ("in `put`, called at /src/marks.h:5", "in `mark`, called at /src/main.cl:3")


def test_unset_variables_indices_and_traps_are_found_at_their_lines():
    text = """kernel void k(global int* y, int n) {
        int sum, own[2][3] = {{0}};
        local int tile[4];
        y[0] = sum + 1;
        y[1] = own[0][n];
        y[2] = tile[1];
        y[3] = 1 / (n - 3);
        atomic_inc(y + 4);
        if (n) __builtin_trap();
    }"""
    found = {
        each.steps[0].line: (each.kind, each.buffer) for each in findings_of(text, 1, 1, y=counting(4), n=np.int32(3))
    }
    assert found == {
        4: ("uninitialized", "sum"),
        5: ("out_of_bounds", "own"),
        6: ("uninitialized", "tile"),
        7: ("undefined", None),
        8: ("out_of_bounds", "y"),
        9: ("trap", None),
    }


@pytest.mark.parametrize("reads", [1, 300_000])
@pytest.mark.parametrize("waits", [0, 1])
def test_a_read_of_shared_memory_is_remembered_after_many_more_and_while_its_block_waits(reads, waits):
    text = """kernel void k(global atomic_int* flag, int reads, int waits) {
        local int tile[2];
        int i = get_local_id(0), sum = 0;
        tile[i] = 1;
        barrier(CLK_LOCAL_MEM_FENCE);
        if (get_group_id(0)) {
            atomic_store_explicit(flag, 1, memory_order_relaxed);
            barrier(CLK_LOCAL_MEM_FENCE);
            return;
        }
        for (int n = 0; n < reads && !i; n++) sum += tile[n > 0];
        while (waits && !atomic_load_explicit(flag, memory_order_relaxed)) {}
        if (i) tile[0] = 2;
    }"""
    [race] = findings_of(text, 2, 2, flag=np.zeros(1, np.int32), reads=np.int32(reads), waits=np.int32(waits))
    assert [(step.action, step.thread[0], step.line) for step in race.steps] == [("read", 0, 11), ("write", 1, 13)]


@pytest.mark.parametrize(
    ("between", "grid", "block", "blames"),
    [("barrier(0)", 1, 2, True), ("barrier(0)", 2, 1, False), ("work_group_any(1)", 1, 2, False)],
)
def test_a_race_blames_only_a_barrier_that_could_have_ordered_it(between, grid, block, blames):
    text = f"kernel void k(global int* y) {{ int i = get_global_id(0); y[i] = 1; {between}; y[2 + i] = y[1 - i]; }}"
    [race] = findings_of(text, grid, block, y=counting(4))
    assert ("The barrier at k.cl:1 does not order global memory" in race.reason) == blames
