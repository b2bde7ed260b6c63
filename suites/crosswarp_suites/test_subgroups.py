"""Votes, ballots, broadcasts, reductions and scans among the lanes of a subgroup.

At the device's own width these are its instructions, where it has them. A narrower subgroup uses shuffles, and a wider
one shared memory. The floats are whole numbers, so every order of operations gives the same result.
"""

import itertools

import numpy as np
import pytest

import crosswarp as cw
from crosswarp import testing, tir

COMBINERS = {"add": np.add, "mul": np.multiply, "min": np.minimum, "max": np.maximum}
COMBINERS |= {"and": np.bitwise_and, "or": np.bitwise_or, "xor": np.bitwise_xor}
SPANS = ("reduce", "inclusive", "exclusive")
FOLDS = [f"{span}_{combiner}" for span in SPANS for combiner in COMBINERS]
OTHERS = ["any", "all", "ballot", "ballot_high", "broadcast", "shuffle", "lane"]
FEW = ["reduce_min", "inclusive_add", "exclusive_max"]
BLOCKS, ROWS, COLUMNS = 2, 3, 37
"""A block of 111 threads, so that its last subgroup is not full at any width, and rows straddle subgroups."""
THREADS = ROWS * COLUMNS


def full(*case):
    return pytest.param(*case, marks=pytest.mark.full)


def every_operation(ops, width, dtype):
    """Only the threads whose `controls[0]` is set take part. `controls[1]` is their vote, and `controls[2]` a lane."""
    ib = tir.ir_builder.create()
    x = ib.argument("x", (len(ops), BLOCKS, THREADS), dtype)
    controls = ib.argument("controls", (3, BLOCKS, THREADS), "int32")
    values = ib.argument("values", (len(ops), BLOCKS, THREADS), dtype)
    words = ib.argument("words", (len(ops), BLOCKS, THREADS), "uint32")
    bx = ib.thread("blockIdx.x", BLOCKS)
    t = ib.thread("threadIdx.y", ROWS) * COLUMNS + ib.thread("threadIdx.x", COLUMNS)
    with ib.if_scope(controls[0, bx, t]):
        for row, op in enumerate(ops):
            if op == "lane":
                result = ib.subgroup("size", width=width) * 1000 + ib.subgroup("lane", width=width)
            elif op in ("broadcast", "shuffle"):
                result = ib.subgroup(
                    "broadcast", x[row, bx, t], 3 if op == "broadcast" else controls[2, bx, t], width=width
                )
            elif op in OTHERS:
                result = ib.subgroup(op.removesuffix("_high"), controls[1, bx, t], width=width, word=int("high" in op))
            else:
                result = ib.subgroup(op, x[row, bx, t], width=width)
            out = values if op in (*FOLDS, "broadcast", "shuffle") else words
            out[row, bx, t] = result.astype(out.dtype)
    return ib.function("every_operation")


def identity(combiner, dtype):
    least, greatest = (-np.inf, np.inf) if dtype.kind == "f" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
    return ~dtype.type(0) if combiner == "and" else {"mul": 1, "min": greatest, "max": least}.get(combiner, 0)


def of_subgroup(op, width, x, active, votes, sources):
    """What each lane gets. The arrays end where the block does."""
    if op == "lane":
        return width * 1000 + np.arange(len(x))
    if op in ("any", "all"):
        return getattr(np, op)(votes[active])
    if op.startswith("ballot"):
        return sum(1 << int(lane) for lane in np.flatnonzero(votes * active)) >> 32 * ("high" in op) & 0xFFFFFFFF
    if op in ("broadcast", "shuffle"):
        return np.pad(np.where(active, x, 0), (0, width))[(3 if op == "broadcast" else sources) % width]
    span, combiner = op.split("_")
    neutral = np.array([identity(combiner, x.dtype)], x.dtype)
    totals = COMBINERS[combiner].accumulate(np.concatenate([neutral, np.where(active, x, neutral)]), dtype=x.dtype)
    return {"reduce": totals[-1], "inclusive": totals[1:], "exclusive": totals[:-1]}[span]


def operands(op, dtype, rng):
    """Such that the result keeps changing along a subgroup of any width."""
    shape, combiner = (BLOCKS, THREADS), op.rpartition("_")[2]
    if dtype.kind == "f":
        if combiner == "mul":
            return rng.choice([1, -1, 2, 0.5], shape, p=[0.3, 0.3, 0.2, 0.2]).astype(dtype)
        return rng.integers(-9, 10, shape).astype(dtype) * (1 if dtype.itemsize == 2 else 1001)
    if combiner in ("and", "or"):
        bit = (np.uint64(1) << rng.integers(0, 8 * dtype.itemsize, shape, "uint64")).astype(dtype)
        return ~bit if combiner == "and" else bit
    return rng.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, shape, dtype, endpoint=True) | (combiner == "mul")


@pytest.mark.parametrize(
    ("width", "dtype", "ops"),
    [
        (None, "int32", [*OTHERS, *FEW]),
        (4, "float32", ["any", "shuffle", *FEW]),
        (64, "uint32", ["ballot_high", "shuffle", *FEW]),
        *(full(None, dtype, FOLDS) for dtype in ("int32", "uint32", "float32")),
        *(full(width, "int32", [*OTHERS, *FEW]) for width in (1, 2, 8, 16, 32, 128)),
        *(full(width, "int32", FOLDS) for width in (2, 128)),
        *(full(None, dtype, ["shuffle", *FEW]) for dtype in ("int8", "int64", "float16", "float64")),
    ],
    ids=lambda value: ("folds" if value is FOLDS else "mixed") if isinstance(value, list) else str(value or "own"),
)
def test_each_lane_gets_its_subgroups_result(dev, width, dtype, ops):
    lanes, dtype, rng = width or dev.capabilities.thread_warp_size, np.dtype(dtype), np.random.default_rng(0)
    ops = [op for op in ops if dtype.kind != "f" or not op.endswith(("_and", "_or", "_xor"))]
    module = cw.build(every_operation(ops, width, dtype), None, dev.target)
    x = np.stack([operands(op, dtype, rng) for op in ops])
    for row, op in enumerate(ops):  # In the first block the last lane decides, which it seldom does at random.
        if op.endswith(("_min", "_max")):
            x[row, 0] = np.sort(x[row, 0])[:: -1 if op.endswith("_min") else 1]
    # The first block votes at random. In the second, whole subgroups of any width agree in one run and not the other.
    for share, vote in ((1, 1), (0.7, 0), (0.7, 1)):
        active, votes = rng.random((BLOCKS, THREADS)) < share, rng.integers(0, 2, (BLOCKS, THREADS))
        votes[1] = np.where(active[1], vote, 1 - vote)
        controls = np.stack([active, votes, rng.integers(-9, 300, (BLOCKS, THREADS))]).astype("int32")
        wanted = {"values": np.full(x.shape, 7, dtype), "words": np.full(x.shape, 7, "uint32")}
        arrays = [cw.nd.array(each, dev) for each in (x, controls, *wanted.values())]
        module(*arrays)
        for (row, op), block, first in itertools.product(enumerate(ops), range(BLOCKS), range(0, THREADS, lanes)):
            at = block, slice(first, first + lanes)
            out = wanted["values" if op in (*FOLDS, "broadcast", "shuffle") else "words"][row][at]
            result = of_subgroup(op, lanes, x[row][at], active[at], votes[at], controls[2][at])
            out[active[at]] = np.broadcast_to(result, out.shape)[active[at]]
        for array, expected in zip(arrays[2:], wanted.values(), strict=True):
            for op, found, right in zip(ops, array.numpy(), expected, strict=True):
                np.testing.assert_array_equal(found, right, err_msg=f"{op} at a width of {lanes}")


@pytest.mark.full
@pytest.mark.parametrize("width", [None, 16], ids=["own", "16"])
def test_a_subgroup_loops_until_all_of_its_lanes_are_done(dev, width):
    lanes, ib = width or dev.capabilities.thread_warp_size, tir.ir_builder.create()
    x, out = ib.argument("x", (THREADS,), "int32"), ib.argument("out", (THREADS,), "int32")
    t = ib.thread("threadIdx.x", THREADS)
    state = ib.allocate("int32", (3,), "state")
    state[0], state[1], state[2] = x[t], 1, 0
    with ib.while_loop(state[1]):
        state[0] >>= 1
        state[1] = ib.subgroup("any", state[0], width=width).astype("int32")
        state[2] += 1
    out[t] = state[2]

    def reference(x):
        return [max(int(x[t - t % lanes :][:lanes].max()).bit_length(), 1) for t in range(THREADS)]

    inputs = [(np.random.default_rng(0).random(THREADS) * 1.2 ** np.arange(THREADS)).astype("int32")]
    module = cw.build(ib.function("halvings"), None, dev.target)
    testing.assert_conforms(module, dev, inputs, lambda x: np.array(reference(x)), exact=True)
