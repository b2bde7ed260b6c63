"""While loops: ones that each thread runs by itself, and ones in which threads exchange data."""

import numpy as np
import pytest

import crosswarp as cw
from crosswarp import te, testing, tir

BLOCKS, THREADS, ITEMS = 2, 20, 37


def cell(ib, name, value):
    held = ib.allocate("int32", (1,), name)
    held[0] = value
    return held


def collatz_steps(n):
    return 0 if n <= 1 else 1 + collatz_steps(3 * n + 1 if n % 2 else n // 2)


def test_each_thread_takes_its_own_number_of_turns(dev):
    ib = tir.ir_builder.create()
    x, table = ib.argument("x", (ITEMS,), "int32"), ib.argument("table", (9,), "int32")
    out = ib.argument("out", (4, ITEMS), "int32")
    i = ib.thread("blockIdx.x", BLOCKS) * THREADS + ib.thread("threadIdx.x", THREADS)
    with ib.if_scope(i < ITEMS):
        n, steps = cell(ib, "n", x[i]), cell(ib, "steps", 0)
        with ib.while_loop(n[0] > 1):
            with ib.if_scope((n[0] & 1).equal(1)):
                n[0] = 3 * n[0] + 1
                steps[0] += 1
            with ib.while_loop((n[0] & 1).equal(0)):
                n[0] >>= 1
                steps[0] += 1
        out[0, i] = steps[0]

        # The condition guards its own load, and uses that twice.
        at = cell(ib, "at", 0)
        with ib.while_loop(tir.if_then_else(at[0] < 9, table[at[0]] * table[at[0]] < x[i], False)):
            at[0] += 1
        out[1, i] = at[0]

        # The state is in global memory, and the loop is copied.
        with ib.for_range(2, 4, "row", kind="unroll") as row:
            out[row, i] = x[i]
            with ib.while_loop(out[row, i] >= row * 5):
                out[row, i] -= row * 5

    def reference(x, table):
        return np.stack([[collatz_steps(n) for n in x], np.searchsorted(table**2, x), x % 10, x % 15])

    inputs = [np.arange(ITEMS, dtype="int32") * 3 + 1, np.arange(1, 10, dtype="int32")]
    testing.assert_conforms(cw.build(ib.function("turns"), None, dev.target), dev, inputs, reference, exact=True)


@pytest.mark.parametrize("by_hand", [False, pytest.param(True, marks=pytest.mark.full)], ids=["inserted", "by_hand"])
def test_threads_exchange_data_in_a_loop(dev, by_hand):
    """First all threads agree on the turns, which an allreduce decides. Then each has its own number of them."""
    ib = tir.ir_builder.create()
    x, turns = (ib.argument(name, (BLOCKS, THREADS), "int32") for name in ("x", "turns"))
    out = ib.argument("out", (BLOCKS, THREADS), "int32")
    bx, tx = ib.thread("blockIdx.x", BLOCKS), ib.thread("threadIdx.x", THREADS)
    ring = ib.allocate("int32", (THREADS,), "ring", scope="shared")

    def wait():
        if by_hand:
            ib.emit(tir.storage_sync("shared"))

    def take_from_neighbour(change):
        wait()
        theirs = ib.let("theirs", ring[(tx + 1) % THREADS])
        wait()
        ring[tx] = change(theirs)

    ring[tx] = x[bx, tx]
    total = cell(ib, "total", 10**6)
    with ib.while_loop(total[0] > 5000):
        take_from_neighbour(lambda theirs: theirs >> 1)
        ib.emit(reduction := tir.thread_allreduce(te.sum, ring[tx], tx))
        total[0] = reduction.results[0]
    left = cell(ib, "left", turns[bx, tx])
    with ib.while_loop(left[0] > 0):
        take_from_neighbour(lambda theirs: ring[tx] + theirs)
        left[0] -= 1
    out[bx, tx] = ring[tx]

    def of_block(ring, turns):
        ring = np.roll(ring, -1) >> 1
        while ring.sum() > 5000:
            ring = np.roll(ring, -1) >> 1
        for turn in range(turns.max()):
            ring = np.where(turn < turns, ring + np.roll(ring, -1), ring)
        return ring

    rng = np.random.default_rng(0)
    inputs = [
        rng.integers(0, [[3000], [90_000]], (BLOCKS, THREADS), "int32"),
        rng.integers(0, 6, (BLOCKS, THREADS), "int32"),
    ]
    module = cw.build(ib.function("exchange"), None, dev.target, options=cw.BuildOptions(insert_barriers=not by_hand))
    testing.assert_conforms(module, dev, inputs, lambda *args: np.stack(list(map(of_block, *args))), exact=True)


@pytest.mark.full
def test_the_block_loops_until_a_shared_flag_stays_clear(dev):
    """Labels spread along a row until none changes. The condition reads what the body writes, with atomics."""
    ib = tir.ir_builder.create()
    x, out = (ib.argument(name, (BLOCKS, THREADS), "int32") for name in ("x", "out"))
    bx, tx = ib.thread("blockIdx.x", BLOCKS), ib.thread("threadIdx.x", THREADS)
    row, changed = (ib.allocate("int32", (n,), name, scope="shared") for name, n in (("row", THREADS), ("changed", 1)))
    row[tx] = x[bx, tx]
    with ib.if_scope(tx.equal(0)):
        changed[0] = 1
    with ib.while_loop(changed[0]):
        with ib.if_scope(tx.equal(0)):
            changed[0] = 0
        theirs = ib.let("theirs", row[te.max(tx - 1, 0)])
        with ib.if_scope(theirs < row[tx]):
            row[tx] = theirs
            ib.atomic("or", changed, 0, 1)
    out[bx, tx] = row[tx]
    module = cw.build(ib.function("spread"), None, dev.target)
    inputs = [testing.integer_data((BLOCKS, THREADS), "int32", 999)]
    testing.assert_conforms(module, dev, inputs, lambda x: np.minimum.accumulate(x, 1), exact=True)
