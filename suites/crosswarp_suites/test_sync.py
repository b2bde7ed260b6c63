"""Threads that exchange data: allreduce, barriers of every scope, and the guards around them.

The data is whole numbers, so every order of summation gives the same result and comparison is exact. A driver
that runs threads in step gets these right even without barriers, so the checker watches as well.
"""

import itertools

import numpy as np
import pytest

import crosswarp as cw
from crosswarp import te, testing, tir

strategy = testing.parameter("tree", "warp_sync", "shuffle")

argmax = te.comm_reducer(
    lambda x, y: tuple(
        tir.select((x[1] > y[1]) | (x[1].equal(y[1]) & (x[0] > y[0])), mine, theirs)
        for mine, theirs in zip(x, y, strict=True)
    ),
    lambda index, value: (tir.const(-1, index), tir.min_value(value)),
    name="argmax",
)
REDUCERS = {"sum": (te.sum, np.sum), "min": (te.min, np.min), "max": (te.max, np.max)}


def sweep(default, everything):
    """The default cases, and under --full the others too."""
    others = [pytest.param(*case, marks=pytest.mark.full) for case in everything if case not in default]
    return [*default, *others]


def check(dev, source, args, inputs, reference, **options):
    module = cw.build(source, args, dev.target, options=cw.BuildOptions(**options))
    testing.assert_conforms(module, dev, inputs, reference, exact=True)
    return module


def data(shape, dtype="float32", seed=0, limit=None):
    """Where the type allows, beyond float16's whole numbers, so that a sum in that type shows."""
    return testing.integer_data(shape, dtype, limit or (9999 if np.dtype(dtype).itemsize >= 4 else 9), seed)


def one_block(shape, threads, dtype="float32"):
    """A builder with an input and an output of one shape, inside a block of threads."""
    ib = tir.ir_builder.create()
    a, b = ib.argument("a", shape, dtype), ib.argument("b", shape, dtype)
    return ib, a, b, ib.thread("threadIdx.x", threads)


def allreduce(ib, reducer, value, axes, **options):
    reduction = tir.thread_allreduce(reducer, value, axes, **options)
    ib.emit(reduction)
    return reduction.results


def bind(stage, **axes):
    for name, axis in axes.items():
        stage.bind(axis, te.thread_axis(f"{'block' if name[0] == 'b' else 'thread'}Idx.{name[1]}"))


# Allreduce


@pytest.mark.parametrize(
    ("extent", "reducer", "dtype"),
    sweep(
        [(1, "sum", "float32"), (33, "min", "int8"), (100, "sum", "float64"), (1024, "max", "int32")],
        [
            *itertools.product((2, 11, 26, 32, 33, 64, 100, 1024), REDUCERS, ["float32"]),
            *itertools.product([26], REDUCERS, ("int8", "uint8", "int16", "uint32", "int64", "float16", "float64")),
        ],
    ),
)
def test_every_thread_gets_the_result(dev, strategy, extent, reducer, dtype):
    ours, numpys = REDUCERS[reducer]
    ib = tir.ir_builder.create()
    a, b = ib.argument("a", (2, extent + 1), dtype), ib.argument("b", (2, extent), dtype)
    tx, row = ib.thread("threadIdx.x", extent), ib.thread("blockIdx.x", 2)
    (b[row, tx],) = allreduce(ib, ours, a[row, tx], tx)
    x = data((2, extent + 1), dtype)
    # The extremes lie in the last thread, the easiest one to lose. Greater ones lie where no thread may read.
    x[:, -2:] = [[x.min() - 1, x.max() + 2], [x.max() + 1, x.max() + 3]]

    def reference(x):
        return numpys(x[:, :-1], axis=1, keepdims=True).astype(x.dtype).repeat(extent, 1)

    check(dev, ib.function(), None, [x], reference, allreduce=strategy)


@pytest.mark.parametrize(
    ("block", "axes"),
    sweep(
        [((5, 3, 4), "xz"), ((4, 8, 1), "x")],
        itertools.product([(5, 3, 4), (8, 4, 2), (32, 2, 3)], ["x", "y", "z", "xy", "xz", "yz", "xyz"]),
    ),
    ids=lambda value: value if isinstance(value, str) else "x".join(map(str, value)),
)
def test_allreduce_over_some_axes_of_a_block(dev, strategy, block, axes):
    ib, a, b, tx = one_block(block[::-1], block[0])
    ty, tz = ib.thread("threadIdx.y", block[1]), ib.thread("threadIdx.z", block[2])
    (total,) = allreduce(ib, te.sum, a[tz, ty, tx], [{"x": tx, "y": ty, "z": tz}[axis] for axis in axes])
    b[tz, ty, tx] = total - a[tz, ty, tx]

    def reference(x):
        return x.sum(tuple("zyx".index(axis) for axis in axes), keepdims=True) - x

    module = check(dev, ib.function(), None, [data(block[::-1])], reference, allreduce=strategy)
    # There may be so few sums that all of them fit float16 by chance. These do not, and float32 still holds them.
    testing.assert_conforms(module, dev, [abs(data(block[::-1], seed=1, limit=80_000))], reference, exact=True)


def test_missing_lanes_contribute_the_identity(dev, strategy):
    A, k = te.placeholder((11,), name="A"), te.reduce_axis((0, 11), name="k")
    B = te.compute((1,), lambda _: te.max(A[k], axis=k), name="B")
    s = te.create_schedule(B.op)
    bind(s[B], tx=k)
    falling = -np.arange(1, 12, dtype="float32")
    module = check(dev, s, [A, B], [falling], lambda _: np.array([-1.0]), allreduce=strategy)
    testing.assert_conforms(module, dev, [falling[::-1]], lambda _: np.array([-1.0]), exact=True)


def test_odd_groups_straddle_warps(dev, strategy):
    A, k = te.placeholder((16, 26), "int32", name="A"), te.reduce_axis((0, 26), name="k")
    B = te.compute((16,), lambda r: te.sum(A[r, k], axis=k), name="B")
    s = te.create_schedule(B.op)
    bind(s[B], tx=k, ty=B.op.axis[0])
    x = np.arange(16 * 26, dtype="int32").reshape(16, 26)
    check(dev, s, [A, B], [x], lambda _: 676 * np.arange(16, dtype="int32") + 325, allreduce=strategy)


def test_symbolic_tails_on_both_axes(dev, strategy):
    n, m = te.var("n"), te.var("m")
    A, k = te.placeholder((n, m), name="A"), te.reduce_axis((0, m), name="k")
    B = te.compute((n,), lambda i: te.sum(A[i, k], axis=k), name="B")
    s = te.create_schedule(B.op)
    partial = s.rfactor(B, s[B].split(k, factor=16)[1])
    outer, inner = s[B].split(s[B].op.axis[0], factor=16)
    bind(s[B], bx=outer, ty=inner, tx=s[B].op.reduce_axis[0])
    s[partial].compute_at(s[B], s[B].op.reduce_axis[0])
    module = cw.build(s, [A, B], dev.target, options=cw.BuildOptions(allreduce=strategy))
    testing.assert_conforms(module, dev, [np.ones((7, 21), "float32")], lambda _: np.full(7, 21.0), exact=True)
    for shape in [(7, 21), (19, 45)]:
        testing.assert_conforms(module, dev, [data(shape)], lambda x: x.sum(1), exact=True)


def test_argmax_with_a_predicate(dev, strategy):
    ib = tir.ir_builder.create()
    a, b = ib.argument("a", (5,), "int32"), ib.argument("b", (5, 2), "int32")
    k = ib.thread("threadIdx.x", 5)
    b[k, 0], b[k, 1] = allreduce(ib, argmax, (k, a[k]), k, where=k.not_equal(1))
    x = np.array([3, 9, 2, 9, 7], "int32")
    check(dev, ib.function(), None, [x], lambda _: np.array([[3, 9]] * 5, "int32"), allreduce=strategy)


def test_allreduce_in_a_loop_reuses_its_memory(dev, strategy):
    ib, a, b, tx = one_block((5, 64), 64)
    with ib.for_range(0, 5, "row") as row:
        (total,) = allreduce(ib, te.sum, a[row, tx], tx)
        b[row, tx] = total - a[row, tx]
    check(dev, ib.function(), None, [data((5, 64))], lambda x: x.sum(1, keepdims=True) - x, allreduce=strategy)


def test_one_allreduce_feeds_the_next_under_a_tail_guard(dev):
    ib, a, b, tx = one_block((40,), 48)
    with ib.if_scope(tx < 40):
        (top,) = allreduce(ib, te.max, a[tx], tx)
        (total,) = allreduce(ib, te.sum, a[tx] - top, tx)
        b[tx] = total + a[tx]
    check(dev, ib.function(), None, [data((40,))], lambda x: (x - x.max()).sum() + x)


# Barriers


@pytest.mark.parametrize("barriers", ["inserted", "by_hand"])
def test_neighbour_exchange_in_a_loop(dev, barriers):
    ib, a, b, tx = one_block((64,), 64)
    ring = ib.allocate("float32", (64,), "ring", scope="shared")

    def sync():
        if barriers == "by_hand":
            ib.emit(tir.storage_sync("shared"))

    ring[tx] = a[tx]
    with ib.for_range(0, 3):
        sync()
        neighbour = ib.let("neighbour", ring[(tx + 1) % 64])
        sync()
        ring[tx] = neighbour
    b[tx] = ring[tx]
    check(dev, ib.function(), None, [data((64,))], lambda x: np.roll(x, -3), insert_barriers=barriers == "inserted")


def test_warp_barrier_orders_shared_memory(dev):
    ib, a, b, tx = one_block((22,), 22)
    pairs = ib.allocate("float32", (22,), "pairs", scope="shared")
    pairs[tx] = a[tx]
    ib.emit(tir.storage_sync("warp"))
    b[tx] = pairs[tx ^ 1]
    check(dev, ib.function(), None, [data((22,))], lambda x: x[np.arange(22) ^ 1], insert_barriers=False)


def test_transpose_through_shared_memory(dev):
    ib, a, b, tx = one_block((16, 16), 8)
    ty, bx, by = ib.thread("threadIdx.y", 8), ib.thread("blockIdx.x", 2), ib.thread("blockIdx.y", 2)
    tile = ib.allocate("float32", (8, 9), "tile", scope="shared")
    tile[ty, tx] = a[by * 8 + ty, bx * 8 + tx]
    b[bx * 8 + ty, by * 8 + tx] = tile[tx, ty]
    check(dev, ib.function(), None, [data((16, 16))], np.transpose)


def test_block_scan(dev):
    ib, a, b, tx = one_block((100,), 100)
    sums = ib.allocate("float32", (100,), "sums", scope="shared")
    sums[tx] = a[tx]
    with ib.for_range(0, 7, "step") as step, ib.if_scope(tx >= 1 << step):
        earlier = ib.let("earlier", sums[tx - (1 << step)])
        sums[tx] += earlier
    b[tx] = sums[tx]
    check(dev, ib.function(), None, [data((100,))], np.cumsum)


def test_exchange_in_either_arm_of_a_branch(dev):
    ib, a, b, tx = one_block((2, 32), 32)
    row, tile = ib.thread("blockIdx.x", 2), ib.allocate("float32", (32,), "tile", scope="shared")
    with ib.if_scope(row.equal(0)):
        tile[tx] = a[row, tx]
        b[row, tx] = tile[31 - tx]
    with ib.else_scope():
        tile[tx] = -a[row, tx]
        b[row, tx] = tile[(tx + 1) % 32]
    check(dev, ib.function(), None, [data((2, 32))], lambda x: np.stack([x[0, ::-1], -np.roll(x[1], -1)]))


def test_exchange_in_a_loop_that_some_threads_leave_early(dev):
    ib, a, b, tx = one_block((16,), 16)
    ring = ib.allocate("float32", (16,), "ring", scope="shared")
    ring[tx] = a[tx]
    with ib.for_range(0, tx // 4):
        neighbour = ib.let("neighbour", ring[tx - 1])
        ring[tx] = neighbour
    b[tx] = ring[tx]

    def reference(x):
        for step in range(3):
            x = np.where(step < np.arange(16) // 4, np.roll(x, 1), x)
        return x

    check(dev, ib.function(), None, [data((16,))], reference)


def test_threads_of_a_block_exchange_through_global_memory(dev):
    ib, a, b, tx = one_block((2, 32), 32)
    row = ib.thread("blockIdx.x", 2)
    b[row, tx] = a[row, tx]
    mirrored = ib.let("mirrored", b[row, 31 - tx])
    b[row, tx] = mirrored
    check(dev, ib.function(), None, [data((2, 32))], lambda x: x[:, ::-1])


def test_stages_share_their_storage(dev):
    ib, a, b, tx = one_block((64,), 64)
    value = a[tx]
    for name in ("first", "second", "third"):
        tile = ib.allocate("float32", (64,), name, scope="shared")
        tile[tx] = value
        value = ib.let("value", tile[(tx + 5) % 64])
    b[tx] = value
    check(dev, ib.function(), None, [data((64,))], lambda x: np.roll(x, -15))


def test_tail_block_reaches_the_barrier_of_a_shared_stage(dev):
    n = te.var("n")
    A = te.placeholder((n,), name="A")
    B = te.compute((n,), lambda i: A[n - 1 - i] * 2, name="B")
    s = te.create_schedule(B.op)
    tile = s.cache_read(A, "shared", [B])
    outer, inner = s[B].split(B.op.axis[0], factor=32)
    bind(s[B], bx=outer, tx=inner)
    s[tile].compute_at(s[B], outer)
    bind(s[tile], tx=s[tile].split(s[tile].op.axis[0], factor=32)[1])
    check(dev, s, [A, B], [data((70,))], lambda x: x[::-1] * 2)


def dot_of_four():
    x, y, k = te.placeholder((4,), name="x"), te.placeholder((4,), name="y"), te.reduce_axis((0, 4), name="k")
    z = te.compute((1,), lambda _: te.sum(x[k] * y[k], axis=k), name="z")

    def instructions(ins, outs):
        (total,), dot = outs, sum(ins[0][i] * ins[1][i] for i in range(4))
        return total.vstore(0, dot), total.vstore(0, 0), total.vstore(0, total[0] + dot)

    return te.decl_tensor_intrin(z.op, instructions, name="dot_of_four")


@pytest.mark.parametrize("tiles", [1, 2, 3])
def test_double_buffered_tile_feeds_a_tensorized_dot_product(dev, tiles):
    W, X = te.placeholder((16, 16 * tiles), name="W"), te.placeholder((16 * tiles,), name="X")
    k = te.reduce_axis((0, 16 * tiles), name="k")
    Y = te.compute((16,), lambda i: te.sum(W[i, k] * X[k], axis=k), name="Y")
    s = te.create_schedule(Y.op)
    tile = s.cache_read(X, "shared", [Y])
    outer, inner = s[Y].split(k, factor=16)
    bind(s[Y], tx=Y.op.axis[0])
    s[Y].tensorize(s[Y].split(inner, factor=4)[1], dot_of_four())
    s[tile].compute_at(s[Y], outer)
    bind(s[tile], tx=s[tile].op.axis[0])
    s[tile].double_buffer()
    check(dev, s, [W, X, Y], [data((16, 16 * tiles)), data((16 * tiles,), seed=1, limit=9)], np.matmul)


@pytest.mark.parametrize("barriers", ["inserted", "by_hand"])
def test_blocks_exchange_in_every_step_and_keep_their_state(dev, barriers):
    steps = te.var("steps")
    ib = tir.ir_builder.create()
    x, w, h = ib.argument("x", (steps, 24)), ib.argument("w", (24,)), ib.argument("h", (steps, 24))
    i = ib.thread("blockIdx.x", 3) * 8 + ib.thread("threadIdx.x", 8)
    weight, total = ib.allocate("float32", (1,), "weight"), ib.allocate("float32", (1,), "total")
    weight[0] = w[i]
    total[0] = 0
    h[0, i] = x[0, i]
    with ib.for_range(1, steps, "t") as t:
        if barriers == "by_hand":
            ib.emit(tir.storage_sync("global"))
        total[0] += x[t, i]
        h[t, i] = h[t - 1, 23 - i] * weight[0] + total[0]

    def reference(x, w):
        h = x.copy()
        for t in range(1, len(x)):
            h[t] = h[t - 1, ::-1] * w + x[1 : t + 1].sum(0)
        return h

    inputs = [data((4, 24)), data((24,), seed=1, limit=9)]
    check(dev, ib.function(), None, inputs, reference, insert_barriers=barriers == "inserted")


# Guards


def test_axis_split_twice_adds_each_term_once(dev):
    A, k = te.placeholder((100,), "int32", name="A"), te.reduce_axis((0, 100), name="k")
    B = te.compute((1,), lambda _: te.sum(A[k], axis=k), name="B")
    s = te.create_schedule(B.op)
    s[B].split(s[B].split(k, factor=48)[1], factor=32)
    check(dev, s, [A, B], [np.arange(100, dtype="int32")], lambda _: np.array([4950], "int32"))


def test_initialization_stays_inside_a_ragged_output(dev):
    A, k = te.placeholder((10, 6), name="A"), te.reduce_axis((0, 6), name="k")
    B = te.compute((10,), lambda i: te.sum(A[i, k], axis=k), name="B")
    s = te.create_schedule(B.op)
    outer, inner = s[B].split(B.op.axis[0], factor=4)
    s[B].reorder(k, outer, inner)
    check(dev, s, [A, B], [data((10, 6))], lambda x: x.sum(1))


def test_vthreads_replicate_both_arms_of_a_branch(dev):
    ib, a, b, tx = one_block((2, 16), 16)
    row, kept = ib.thread("vthread", 2), ib.allocate("float32", (1,), "kept")
    with ib.if_scope(tx < 5):
        kept[0] = a[row, tx] + 1
    with ib.else_scope():
        kept[0] = a[row, tx] * 2
    b[row, tx] = kept[0]
    check(dev, ib.function(), None, [data((2, 16))], lambda x: np.where(np.arange(16) < 5, x + 1, x * 2))
