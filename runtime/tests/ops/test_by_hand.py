"""Operators with kernels of their own: what they launch and store, and what bounds follow through them."""

import numpy as np
import pytest

import crosswarp as cw
from crosswarp import ops, te, testing, tir
from crosswarp.tir.visit import walk_stmts


def temporaries(inputs, out, kind):
    func = cw.lower(ops.schedule([out], kind), [*inputs, out])
    allocated = [stmt.buffer for stmt in walk_stmts(func.body) if isinstance(stmt, tir.Allocate)]
    return [buffer.name for buffer in allocated if buffer.scope == "global"]


@pytest.mark.parametrize("kind", ["cuda", "cpu"])
def test_fused_attention_stores_no_scores(kind):
    q, k = te.placeholder((4, 100, 8), name="q"), te.placeholder((2, 100, 8), name="k")
    assert not temporaries([q, k], ops.fused_attention(q, k, k, causal=True), kind)


@pytest.mark.parametrize(("kind", "rows"), [("cuda", 1), ("cuda", 64), ("cpu", 1)])
def test_weights_of_four_bits_are_unpacked_where_they_are_used(kind, rows):
    x, packed, scales = te.placeholder((rows, 256)), te.placeholder((64, 32), "uint32"), te.placeholder((64, 8))
    with cw.Target(kind):
        y = ops.dense_int4(x, packed, scales)
    assert not temporaries([x, packed, scales], y, kind)


def test_a_scan_computes_the_totals_that_it_does_not_get():
    x = te.placeholder((2100,))
    y = ops.single_pass_cumsum(x, patience=0)
    module = cw.build(ops.schedule([y], "cpu"), [x, y], "cpu")
    testing.assert_conforms(module, cw.device("cpu"), [testing.integer_data(2100)], np.cumsum)


def test_a_sort_says_that_it_needs_the_schedule_of_ops():
    x = te.placeholder((5,))
    y = ops.sort(x)
    with pytest.raises(cw.ScheduleError, match=r"from ops\.schedule"):
        cw.lower(te.create_schedule(y.op), [x, y])


@pytest.mark.parametrize("descending", [False, True])
def test_the_enclosure_of_a_sort_holds_every_order_that_its_input_allows(descending):
    generator = np.random.default_rng(0)
    low = generator.integers(0, 40, (200, 9)).astype(float)
    high = low + generator.choice([0, 0, 0, 1, 6], low.shape)
    least, greatest = ops.argsort(te.placeholder(low.shape), 1, descending, "int32").op.enclosure(
        [(low, high)], low.shape
    )
    for _ in range(50):
        x = generator.integers(low, high, endpoint=True)
        order = np.argsort(-x if descending else x, kind="stable")
        assert ((least <= order) & (order <= greatest)).all()
    assert (least == greatest).mean() > 0.5


def test_the_iterations_of_a_ragged_tile_are_counted_as_those_of_a_whole_one():
    q, k = te.placeholder((1, 2)), te.placeholder((4099, 2))
    y, kind = ops.fused_attention(q, k, k), "vulkan -max_loop_iterations={}".format
    cw.build(ops.schedule([y], kind(2 * 4099)), [q, k, y], kind(2 * 4099))
    with pytest.raises(cw.UnsupportedError, match="max_loop_iterations"):
        cw.build(ops.schedule([y], kind(4099)), [q, k, y], kind(4099))


def test_a_cpu_adds_scattered_slices_whose_counts_differ():
    dev, count = cw.device("cpu"), te.var("count")
    tensors = te.placeholder((7, 2, 3)), te.placeholder((count, 1), "int32"), te.placeholder((count, 2, 3))
    with dev.target:
        y = ops.scatter_nd(*tensors, reduction="add")
        module = cw.build(ops.schedule([y]), [*tensors, y])
    indices, updates = np.array([[5], [0], [5], [5]], "int32"), np.arange(24, dtype="float32").reshape(4, 2, 3)
    expected = np.ones((7, 2, 3), "float32")
    arrays = [cw.nd.array(each, dev) for each in (expected, indices, updates, expected)]
    module(*arrays)
    np.add.at(expected, indices[:, 0], updates)
    np.testing.assert_array_equal(arrays[-1].numpy(), expected)
