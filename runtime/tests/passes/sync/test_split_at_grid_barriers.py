import numpy as np

import crosswarp as cw
from crosswarp import te, tir
from crosswarp.tir.stmt import Allocate, For
from crosswarp.tir.visit import kernels_of, walk_stmts


def recurrence():
    """Each block keeps weights that it only fetched, a running total, and a tile that it fills in every step."""
    ib = tir.ir_builder.create()
    w, h = ib.argument("w", (8,), "int32"), ib.argument("h", (4, 8), "int32")
    bx, tx = ib.thread("blockIdx.x", 2), ib.thread("threadIdx.x", 4)
    weights, total = ib.allocate("int32", (4,), "weights", "shared"), ib.allocate("int32", (4,), "total", "shared")
    weights[tx] = w[bx * 4 + tx]
    total[tx] = 0
    first = ib.let("first", h[0, bx * 4 + tx])
    with ib.for_range(1, 4, "t") as t:
        tile = ib.allocate("int32", (4,), "tile", "shared")
        tile[tx] = h[t - 1, (1 - bx) * 4 + tx]
        total[tx] += tile[3 - tx]
        h[t, bx * 4 + tx] = total[3 - tx] * weights[3 - tx] + first
    return ib


def test_kernel_stays_whole_where_the_device_has_a_grid_barrier(barriers):
    assert barriers(recurrence(), "cuda -grid_barrier=1") == ["global", "shared", "shared"]


def test_loop_moves_to_the_host_and_only_true_state_to_global_memory(synchronized):
    plan = synchronized(recurrence(), "vulkan")
    steps = list(walk_stmts(plan.body))
    assert len(kernels_of(plan)) == 2
    assert [stmt.var.name for stmt in steps if isinstance(stmt, For)] == ["t"]
    assert {stmt.buffer.name for stmt in steps if isinstance(stmt, Allocate)} == {"total", "first"}


def test_split_kernel_keeps_its_meaning():
    w, h = np.arange(1, 9, dtype="int32"), np.arange(32, dtype="int32").reshape(4, 8)
    expected, total = h.copy(), np.zeros(8, "int32")
    for t in range(1, 4):
        total += np.roll(expected[t - 1], 4)
        expected[t] = total * w.reshape(2, 4)[:, ::-1].ravel() + h[0]
    dev = cw.device("cpu")
    result = cw.nd.array(h, dev)
    cw.build(recurrence().function(), None, dev.target)(cw.nd.array(w, dev), result)
    assert (result.numpy() == expected).all()
    assert not cw.check(cw.build(recurrence().function(), None, "vulkan"), w, h).findings


def test_vectors_that_straddle_the_rows_of_a_fused_loop_need_no_barrier():
    x = te.placeholder((8, 56, 56))
    y = te.compute(x.shape, lambda *at: x(*at) + 1)
    s = te.create_schedule(y.op)
    vectors, lane = s[y].split(s[y].fuse(*y.op.axis), 16)
    s[y].vectorize(lane)
    s[y].parallel(s[y].split(vectors, 32)[0])
    (kernel,) = cw.build(s, [x, y], "opencl").kernels
    assert kernel.tir.scalars == ()


def test_shared_memory_that_has_moved_still_gets_its_barriers_in_a_while_loop():
    ib = tir.ir_builder.create()
    turns, out = ib.argument("turns", (4,), "int32"), ib.argument("out", (4,), "int32")
    bx, tx = ib.thread("blockIdx.x", 2), ib.thread("threadIdx.x", 2)
    counts, left = ib.allocate("int32", (2,), "counts", scope="shared"), ib.allocate("int32", (1,), "left")
    out[bx * 2 + tx] = turns[bx * 2 + tx]
    counts[tx] = out[bx * 2 + tx] * 0
    ib.emit(tir.storage_sync("global"))
    left[0] = turns[bx * 2 + tx]
    with ib.while_loop((left[0] > 0) & (counts[tx] < 99)):
        ib.atomic("add", counts, 1 - tx, 1)
        left[0] -= 1
    out[bx * 2 + tx] = counts[tx]
    module = cw.build(ib.function(), None, "vulkan")
    assert len(module.kernels) == 2
    assert not cw.check(module, np.int32([1, 3, 2, 0]), np.zeros(4, "int32")).findings
