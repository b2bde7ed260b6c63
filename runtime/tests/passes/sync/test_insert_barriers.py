import itertools

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import crosswarp as cw
from crosswarp import te, tir
from crosswarp.checker import checking
from crosswarp.passes.sync.overlap import Overlaps, PlacedAccess, Reach
from crosswarp.tir.expr import ONE, THREAD_IDX, Index
from crosswarp.tir.stmt import NOTHING, Barrier, For, If, Kernel
from crosswarp.tir.visit import kernels_of, walk_stmts

GRID = "cuda -grid_barrier=1"


def block(blocks=1):
    ib = tir.ir_builder.create()
    a, b = ib.argument("a", (1024,)), ib.argument("b", (1024,))
    bx, tx = ib.thread("blockIdx.x", blocks), ib.thread("threadIdx.x", 64)
    return ib, a, b, bx, tx, ib.allocate("float32", (256,), "tile", scope="shared")


@pytest.mark.parametrize(
    ("written", "read", "count"),
    [
        (lambda tx: tx, lambda tx: tx, 0),
        (lambda tx: tx, lambda tx: 63 - tx, 1),
        (lambda tx: tx, lambda tx: tx + 64, 0),
        (lambda tx: tx, lambda tx: tx + 63, 1),
        (lambda tx: 2 * tx, lambda tx: 2 * (63 - tx) + 1, 0),
        (lambda tx: (tx + 3) % 64, lambda tx: (tx + 3) % 64, 0),
        (lambda tx: tx % 8 * 8 + tx // 8, lambda tx: tx % 8 * 8 + tx // 8, 0),
        (lambda tx: tx % 8 * 8 + tx // 8, lambda tx: tx, 1),
        (lambda tx: tx, lambda tx: tx // 2 * 2, 1),
    ],
)
@pytest.mark.parametrize("order", ["read after write", "write after read", "write after write"])
def test_barrier_stands_exactly_where_another_thread_may_touch_the_element(barriers, written, read, count, order):
    ib, a, b, _, tx, tile = block()
    steps = [tile.vstore(written(tx), a[tx]), b.vstore(tx, tile[read(tx)])]
    if order == "write after write":
        steps[1] = tile.vstore(read(tx), 0)
    for step in reversed(steps) if order == "write after read" else steps:
        ib.emit(step)
    assert barriers(ib) == ["shared"] * count


def test_tile_in_a_loop_costs_two_barriers_and_none_when_they_are_left_to_the_user(barriers):
    ib, a, b, _, tx, tile = block()
    with ib.for_range(0, 4) as k:
        tile[tx] = a[k * 64 + tx]
        b[tx] += tile[63 - tx]
    assert barriers(ib) == ["shared", "shared"]
    assert barriers(ib, insert_barriers=False) == []


@pytest.mark.parametrize("tiles", [2, 3, te.var("n")], ids=str)
def test_double_buffer_costs_one_barrier(barriers, tiles):
    ib, a, b, _, tx, _ = block()
    ib.argument("sized", (tiles,))
    halves = ib.allocate("float32", (2, 64), "halves", scope="shared")
    halves[0, tx] = a[tx]
    with ib.for_range(0, tiles) as k:
        with ib.if_scope(k + 1 < tiles):
            halves[(k + 1) % 2, tx] = a[(k + 1) * 64 + tx]
        b[tx] += halves[k % 2, 63 - tx]
    assert barriers(ib) == ["shared"]


@pytest.mark.parametrize(("partner", "expected"), [(31, ["warp"]), (63, ["warp", "shared"])])
def test_warp_barrier_counts_only_within_a_warp(barriers, partner, expected):
    ib, a, b, _, tx, tile = block()
    tile[tx] = a[tx]
    ib.emit(tir.storage_sync("warp"))
    with ib.if_scope(tx < 32):
        b[tx] = tile[partner - tx]
    assert barriers(ib) == expected
    assert barriers(ib, "opencl") == ["shared"]


@pytest.mark.parametrize("skipped_by", ["branch", "loop"])
def test_barrier_that_may_be_skipped_does_not_count(barriers, skipped_by):
    ib, a, b, _, tx, tile = block()
    n = ib.scalar("n")
    tile[tx] = a[tx]
    with ib.if_scope(n > 0) if skipped_by == "branch" else ib.for_range(0, n):
        ib.emit(tir.storage_sync("shared"))
    b[tx] = tile[63 - tx]
    assert barriers(ib) == ["shared", "shared"]


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        (lambda bx, tx: bx * 64 + tx, []),
        (lambda bx, tx: bx * 64 + 63 - tx, ["shared+"]),
        (lambda _, tx: tx, ["global"]),
    ],
)
def test_exchange_through_global_memory_gets_the_least_scope_that_orders_it(barriers, source, expected):
    ib, a, b, bx, tx, _ = block(blocks=4)
    a[bx * 64 + tx] = 1
    b[bx * 64 + tx] = a[source(bx, tx)]
    assert barriers(ib, GRID) == expected


def test_written_barrier_is_made_to_fence_global_memory(barriers):
    ib, a, b, _, tx, _ = block()
    a[tx] = 1
    ib.emit(tir.storage_sync("shared"))
    b[tx] = a[63 - tx]
    assert barriers(ib) == ["shared+"]


@pytest.mark.parametrize("shape", [(7, 100), (12, 48), (te.var("n"), te.var("m"))], ids=str)
@pytest.mark.parametrize("how", ["factor", "nparts", "twice"])
def test_thread_that_accumulates_into_its_own_element_needs_no_barrier(shape, how):
    A, k = te.placeholder((*shape, 5), name="A"), te.reduce_axis((0, 5), name="k")
    B = te.compute(shape, lambda i, j: te.sum(A[i, j, k], axis=k), name="B")
    s = te.create_schedule(B.op)
    fused = s[B].fuse(*B.op.axis)
    blocks, rest = s[B].split(fused, nparts=3) if how == "nparts" else s[B].split(fused, factor=48)
    threads, own = s[B].split(rest, factor=5) if how == "twice" else s[B].split(rest, nparts=8)
    s[B].reorder(k, own)
    s[B].bind(blocks, te.thread_axis("blockIdx.x"))
    s[B].bind(threads, te.thread_axis("threadIdx.x"))
    (kernel,) = kernels_of(cw.lower(s, [A, B], target=GRID))
    assert not any(isinstance(stmt, Barrier) for stmt in walk_stmts(kernel.body))


@pytest.mark.parametrize(("blocks", "n"), [(1, 20), (2, 70)])
def test_barrier_leaves_a_tail_guard(synchronized, blocks, n):
    ib, a, b, bx, tx, tile = block(blocks)
    with ib.if_scope(bx * 64 + tx < n):
        tile[tx] = a[tx]
        ib.emit(tir.storage_sync("shared"))
        b[bx * 64 + tx] = tile[0]
    (kernel,) = kernels_of(synchronized(ib))
    assert [type(stmt) for stmt in kernel.body.stmts] == [If, Barrier, If]


@pytest.mark.parametrize("scope", ["warp", "shared", "global"])
def test_barrier_for_some_threads_only_is_refused(synchronized, scope):
    ib, _, _, _, tx, _ = block()
    with ib.if_scope(tx < 16):
        ib.emit(tir.storage_sync(scope))
    with pytest.raises(cw.ScheduleError, match=f"{scope} barrier under the condition `threadIdx.x < 16`"):
        synchronized(ib)


def test_barrier_in_a_loop_of_each_threads_own_length_is_refused(synchronized):
    ib, a, _, _, tx, _ = block()
    with ib.for_range(0, a[tx].astype("int32"), "k"):
        ib.emit(tir.storage_sync("shared"))
    with pytest.raises(cw.ScheduleError, match="loop `k` needs a barrier"):
        synchronized(ib)


@pytest.mark.parametrize(("carried", "tiles"), [(False, 1), (True, 2)])
def test_stages_share_storage_unless_a_loop_keeps_the_first_alive(synchronized, carried, tiles):
    ib, a, b, _, tx, first = block()
    second = ib.allocate("float32", (64,), "second", scope="shared")
    first[tx] = a[tx]
    with ib.for_range(0, 3 if carried else 1):
        b[tx] = first[63 - tx]
        second[tx] = a[tx]
        b[tx] += second[63 - tx]
    (kernel,) = kernels_of(synchronized(ib))
    assert len(kernel.allocations) == tiles
    assert any(isinstance(stmt, For) for stmt in walk_stmts(kernel.body)) == carried


@pytest.mark.parametrize("step", ["gather", "bound gather", "scatter"])
def test_element_that_data_picks_may_be_any_blocks(barriers, step):
    ib, a, b, bx, tx, _ = block(blocks=4)
    i = bx * 64 + tx
    picked = ib.argument("picks", (256,), "int32")[i]
    a[i] = 1
    if step == "scatter":
        a[picked] = 2
    else:
        b[i] = a[picked if step == "gather" else ib.let("j", picked)]
    assert barriers(ib, GRID) == ["global"]


def test_gather_from_a_row_that_nothing_writes_needs_no_barrier(barriers):
    ib = tir.ir_builder.create()
    rows, picks = ib.argument("rows", (3, 256)), ib.argument("picks", (256,), "int32")
    i = ib.thread("blockIdx.x", 4) * 64 + ib.thread("threadIdx.x", 64)
    rows[1, i] = 1
    rows[2, i] = rows[0, picks[i]]
    assert barriers(ib, GRID) == []


@pytest.mark.parametrize(("condition", "expected"), [("thread", ["shared"]), ("data", ["shared"]), ("block", [])])
def test_else_arm_waits_for_the_first_where_threads_take_both(barriers, condition, expected):
    ib, a, b, bx, tx, tile = block(blocks=2)
    with ib.if_scope({"thread": tx < 32, "data": a[tx] > 0, "block": bx < 1}[condition]):
        tile[tx] = a[tx]
    with ib.else_scope():
        b[bx * 64 + tx] = tile[63 - tx]
    assert barriers(ib) == expected


def test_two_branches_on_one_condition_keep_their_order(target, dev):
    ib, a, b, _, tx, tile = block()
    with ib.if_scope(tx < 32):
        b[tx + 64] = 0.0
    with ib.else_scope():
        tile[tx] = a[tx]
    with ib.if_scope(tx < 32):
        b[tx] = tile[63 - tx]
    x, out = np.arange(1024, dtype="float32"), cw.nd.array(np.zeros(1024, "float32"), dev)
    with checking():
        cw.build(ib.function(), None, target)(cw.nd.array(x, dev), out)
    np.testing.assert_array_equal(out.numpy()[:32], x[63:31:-1])


@pytest.mark.parametrize(("length", "expected"), [("tx % 4", ["shared+"] * 2), ("a % 4", ["shared+"] * 2), ("a", [])])
def test_global_memory_is_ordered_in_a_ragged_loop_if_its_length_has_a_bound(barriers, length, expected):
    ib, a, b, _, tx, _ = block()
    own = ib.argument("lengths", (64,), "int32")[tx]
    with ib.for_range(0, {"tx % 4": tx % 4, "a % 4": own % 4, "a": own}[length]):
        a[tx] += 1
        b[tx] += a[63 - tx]
    assert barriers(ib) == expected


def test_shared_arrays_in_both_arms_of_a_branch_on_the_thread_stay_apart(barriers):
    ib = tir.ir_builder.create()
    x, y = ib.argument("x", (64,)), ib.argument("y", (64,))
    tx = ib.thread("threadIdx.x", 64)
    with ib.if_scope(tx < 32):
        a = ib.allocate("float32", (32,), "a", scope="shared")
        a[tx] = x[tx]
        y[tx] = a[tx] * 2.0
    with ib.else_scope():
        b = ib.allocate("float32", (32,), "b", scope="shared")
        b[tx - 32] = x[tx]
        y[tx] = b[tx - 32] * 3.0
    module = cw.build(ib.function("arms"), None, "cuda")
    assert not cw.check(module, np.ones(64, "float32"), np.zeros(64, "float32")).findings
    assert barriers(ib) == []


def test_tiles_stay_apart_in_a_loop_that_can_hold_no_barrier(synchronized):
    ib, a, b, _, tx, _ = block()
    with ib.for_range(0, a[tx].astype("int32")):
        for slot in (tx, 63 - tx):
            tile = ib.allocate("float32", (64,), "own", scope="shared")
            tile[slot] = a[tx]
            b[tx] += tile[slot]
    (kernel,) = kernels_of(synchronized(ib))
    assert sum(buffer.name == "own" for buffer in kernel.allocations) == 2


def test_warp_barrier_becomes_a_block_barrier_where_whole_warps_would_not_fit(barriers):
    ib = tir.ir_builder.create()
    a, tx = ib.argument("a", (40,)), ib.thread("threadIdx.x", 40)
    a[tx] = 0.0
    ib.emit(tir.storage_sync("warp"))
    assert barriers(ib, "cuda -max_threads_per_block=64") == ["warp"]
    assert barriers(ib, "cuda -max_threads_per_block=48") == ["shared"]


small = st.integers(1, 9)
indices = st.tuples(st.integers(-4, 8), st.integers(0, 8), small, small, st.sampled_from(["", "//", "%", "both"]))


@settings(max_examples=300)
@given(indices, indices, st.booleans(), st.integers(1, 40))
def test_no_meeting_that_enumeration_finds_is_proved_away(first, second, alike, limit):
    def element(form, tx, i):
        a, b, c, d, how = form
        x = tx * a + i * b + c
        return {"": x, "//": x // d, "%": x % d, "both": x % d * 3 + x // d}[how]

    second = first if alike else second
    tx, i, buffer = THREAD_IDX[0], Index("i"), tir.Buffer("tile", tir.DType("int32"), (tir.const(999),), "shared")
    kernel = Kernel("k", (), (), (ONE,) * 3, (8, 1, 1), (buffer,), NOTHING)
    accesses = [
        PlacedAccess(
            buffer, True, (element(form, tx, i),), element(form, tx, i), ((i, tir.const(3)),), (tx * 3 + i < limit,)
        )
        for form in (first, second)
    ]
    points = [(t, j) for t in range(8) for j in range(3) if t * 3 + j < limit]
    met = [(p[0], q[0]) for p, q in itertools.product(points, points) if element(first, *p) == element(second, *q)]
    actual = max((Reach.WARP if t // 4 == u // 4 else Reach.BLOCK for t, u in met if t != u), default=Reach.THREAD)
    assert Overlaps(kernel, 4, across_blocks=False).reach(*accesses, frozenset()) >= actual
