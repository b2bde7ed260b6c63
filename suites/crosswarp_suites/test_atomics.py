"""Atomics on global and on shared memory.

Threads may come to an element in any order, so a test asks that some order explains all that they saw. The floats are
whole numbers, whose sums are exact.
"""

import itertools
from collections import Counter

import numpy as np
import pytest

import crosswarp as cw
from crosswarp import testing, tir

FOLDS = {"add": np.add, "min": np.minimum, "max": np.maximum}
FOLDS |= {"and": np.bitwise_and, "or": np.bitwise_or, "xor": np.bitwise_xor}
OPERATIONS = (*FOLDS, "exchange", "compare_exchange", "load", "store")
BLOCKS, THREADS, ITEMS, CELLS = 3, 40, 107, 13
WITH_SPARE = CELLS + 1
"""A row ends in a cell that no atomic is meant for."""
ONE_WAY = {"load": {"acq_rel": "acquire"}, "store": {"acq_rel": "release"}}


def full(*case):
    return pytest.param(*case, marks=pytest.mark.full)


def numbers(shape, dtype, seed):
    """Integers fill their type, so that a wrong sign or a lost upper half shows."""
    if np.dtype(dtype).kind == "f":
        return testing.integer_data(shape, dtype, 99_999 if dtype == "float32" else 2**40, seed)
    limits = np.iinfo(dtype)
    return np.random.default_rng(seed).integers(limits.min, limits.max, shape, dtype, endpoint=True)


def every_operation(ops, dtype, scope, order):
    """Each item updates a cell of each operation twice: in global memory, and in a copy that its block shares.

    `cells[0]` is for the whole grid, unless the scope is a block. Then each block has its own, as it has for its copy.
    """
    ib = tir.ir_builder.create()
    values = ib.argument("values", (2, len(ops), ITEMS), dtype)
    cells = ib.argument("cells", (2 * BLOCKS, len(ops), WITH_SPARE), dtype)
    olds = ib.argument("olds", (2, len(ops), ITEMS), dtype)
    bx, tx = ib.thread("blockIdx.x", BLOCKS), ib.thread("threadIdx.x", THREADS)
    copy, item = ib.allocate(dtype, (len(ops), WITH_SPARE), "copy", scope="shared"), bx * THREADS + tx
    with ib.for_range(0, len(ops), "row") as row, ib.if_scope(tx < WITH_SPARE):
        copy[row, tx] = cells[BLOCKS + bx, row, tx]
    with ib.if_scope(item < ITEMS):
        for row, op in enumerate(ops):
            value = None if op == "load" else values[0, row, item]
            expected = values[1, row, item] if op == "compare_exchange" else None
            options = {"expected": expected, "scope": scope, "order": ONE_WAY.get(op, {}).get(order, order)}
            place = row, item % CELLS
            olds[0, row, item] = ib.atomic(op, cells, (bx if scope == "block" else 0, *place), value, **options)
            olds[1, row, item] = ib.atomic(op, copy, place, value, **options)
    with ib.for_range(0, len(ops), "row") as row, ib.if_scope(tx < WITH_SPARE):
        cells[BLOCKS + bx, row, tx] = copy[row, tx]
    return ib.function("every_operation")


def assert_some_order_explains(op, first, last, olds, values, expected, where):
    """Each thread leads from the value that it found to the one that it left. Together they must make one path."""
    story = f"{op} in {where} went from {first} to {last}; its threads gave {values} and found {olds}"
    if op == "store":
        assert last in values, story
        return
    news = {"load": olds, "exchange": values, "compare_exchange": np.where(olds == expected, values, olds)}.get(op)
    news = FOLDS[op](olds, values) if news is None else news
    assert Counter([first, *news]) == Counter([*olds, last]), story
    reached = {first}
    for _ in olds:
        reached |= {new for old, new in zip(olds, news, strict=True) if old in reached}
    assert reached >= set(olds), story


@pytest.mark.parametrize(
    ("dtype", "scope", "order"),
    [
        ("int32", "device", "relaxed"),
        ("float32", "device", "relaxed"),
        *(full(dtype, "device", "relaxed") for dtype in ("uint32", "int64", "uint64", "float64")),
        *(full(dtype, "block", "relaxed") for dtype in ("uint32", "float32")),
        *(full("int32", *case) for case in itertools.product(("block", "device"), ("acq_rel", "seq_cst"))),
        full("int64", "device", "acq_rel"),
    ],
)
def test_some_order_explains_every_old_value(dev, dtype, scope, order):
    ops = [op for op in OPERATIONS if "int" in dtype or op not in ("and", "or", "xor")]
    before, values = numbers((2 * BLOCKS, len(ops), WITH_SPARE), dtype, 0), numbers((2, len(ops), ITEMS), dtype, 1)
    item, swap = np.arange(ITEMS), ops.index("compare_exchange")
    block, cell = item // THREADS, item % CELLS
    # Two threads in three expect what the cell holds at first, so that some comparisons hold and some do not.
    before[:, swap] = before[0, swap]
    values[1, swap] = np.where(item % 3, before[0, swap, cell], values[1, swap])
    arrays = [cw.nd.array(each, dev) for each in (values, before, numbers(values.shape, dtype, 2))]
    cw.build(every_operation(ops, dtype, scope, order), None, dev.target)(*arrays)
    after, olds = arrays[1].numpy(), arrays[2].numpy()
    np.testing.assert_array_equal(after[..., CELLS], before[..., CELLS])
    for side, (memory, owner) in enumerate({"global": block * (scope == "block"), "shared": BLOCKS + block}.items()):
        for (row, op), (own, place) in itertools.product(enumerate(ops), set(zip(owner, cell, strict=True))):
            mine, at = (owner == own) & (cell == place), (own, row, place)
            given = olds[side, row, mine], *values[:, row, mine]
            assert_some_order_explains(op, before[at], after[at], *given, f"{memory} memory")


@pytest.mark.parametrize("dtype", ["float32", full("float64"), full("int32")])
def test_a_histogram_clears_its_bins_and_then_adds_to_them(dev, dtype):
    """Nothing but additions, which a device may have for floats too. The compiler places every barrier."""
    ib = tir.ir_builder.create()
    keys, weights = ib.argument("keys", (ITEMS,), "int32"), ib.argument("weights", (ITEMS,), dtype)
    bins = ib.argument("bins", (CELLS,), dtype)
    bx, tx = ib.thread("blockIdx.x", BLOCKS), ib.thread("threadIdx.x", THREADS)
    item = bx * THREADS + tx
    with ib.if_scope(item < CELLS):
        bins[item] = 0
    own = ib.allocate(dtype, (CELLS,), "own", scope="shared")
    with ib.if_scope(tx < CELLS):
        own[tx] = 0
    with ib.if_scope(item < ITEMS):
        ib.atomic("add", own, keys[item], weights[item])
    with ib.if_scope(tx < CELLS):
        ib.atomic("add", bins, tx, own[tx])
    inputs = [np.random.default_rng(0).integers(0, CELLS, ITEMS, "int32"), testing.integer_data(ITEMS, dtype, 9999)]
    module = cw.build(ib.function("histogram"), None, dev.target)
    testing.assert_conforms(
        module, dev, inputs, lambda k, w: np.bincount(k, w.astype(float), CELLS).astype(dtype), exact=True
    )


def test_an_atomic_happens_once_where_it_is_called(dev):
    ib = tir.ir_builder.create()
    counts, seen = ib.argument("counts", (4, ITEMS), "int32"), ib.argument("seen", (3, ITEMS), "int32")
    bx, tx = ib.thread("blockIdx.x", BLOCKS), ib.thread("threadIdx.x", THREADS)
    item = bx * THREADS + tx
    with ib.if_scope(item < ITEMS):
        for _ in range(2):  # Alike, and unused.
            ib.atomic("add", counts, (0, item % CELLS), 3)
        earlier = ib.let("earlier", counts[1, item] * 2)
        old = ib.atomic("add", counts, (1, item), 5)
        later = ib.let("later", counts[1, item] * 2)
        seen[0, item] = later - earlier
        ib.emit(tir.storage_sync("shared"))  # It parts the guard, and `old` must still come across.
        seen[1, item] = old + old * 2
        seen[2, item] = tir.if_then_else(tx < 7, ib.atomic("xor", counts, (2, item), 9), -1)
        for step, kind in enumerate(("serial", "unroll", "vectorize", "vthread")):
            with ib.for_range(0, 4, kind=kind):
                ib.atomic("add", counts, (3, item % CELLS), 10**step)

    def reference(counts, *_):
        comers = np.bincount(np.arange(ITEMS) % CELLS, minlength=ITEMS)
        after = np.stack([counts[0] + 6 * comers, counts[1] + 5, counts[2] ^ 9, counts[3] + 4444 * comers])
        chosen = np.where(np.arange(ITEMS) % THREADS < 7, counts[2], -1)
        return after, np.stack([np.full(ITEMS, 10), 3 * counts[1], chosen])

    module = cw.build(ib.function("once"), None, dev.target)
    testing.assert_conforms(module, dev, [testing.integer_data((4, ITEMS), "int32", 999), ...], reference, exact=True)


@pytest.mark.parametrize("by_fences", [False, full(True)], ids=["orders", "fences"])
def test_the_last_block_to_finish_sees_what_all_have_written(dev, by_fences):
    """One thread speaks for its block. No block waits for another, so this needs no promise of progress."""
    ib = tir.ir_builder.create()
    x, squares = (ib.argument(name, (BLOCKS, THREADS), "int32") for name in ("x", "squares"))
    done, sums = ib.argument("done", (1,), "int32"), ib.argument("sums", (THREADS,), "int32")
    bx, tx = ib.thread("blockIdx.x", BLOCKS), ib.thread("threadIdx.x", THREADS)
    place = ib.allocate("int32", (1,), "place", scope="shared")
    squares[bx, tx] = x[bx, tx] * x[bx, tx]
    ib.emit(tir.storage_sync("shared"))
    with ib.if_scope(tx.equal(0)):
        if by_fences:
            ib.fence("release")
        place[0] = ib.atomic("add", done, 0, 1, order="relaxed" if by_fences else "acq_rel")
        if by_fences:
            ib.fence("acquire")
    with ib.if_scope(place[0].equal(BLOCKS - 1)):
        sums[tx] = sum(squares[block, THREADS - 1 - tx] for block in range(BLOCKS))
    module = cw.build(ib.function("last_block"), None, dev.target)
    inputs = [testing.integer_data((BLOCKS, THREADS), "int32", 999), ..., np.zeros(1, "int32"), ...]
    testing.assert_conforms(module, dev, inputs, lambda x, *_: (x * x, [BLOCKS], (x * x).sum(0)[::-1]), exact=True)
