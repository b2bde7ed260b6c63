"""Does the driver keep to its memory model? Litmus tests, run many times under stress, for the authors of drivers.

An outcome that the API forbids fails the test. That none was seen means little unless it could have been, so the same
pairs also run with relaxed orders. If that control shows no forbidden outcome either, the pass is reported as weak.
"""

import functools
import itertools
from collections import Counter
from typing import NamedTuple

import numpy as np
import pytest

import crosswarp as cw
from crosswarp import testing
from crosswarp_suites.programs import litmus

pytestmark = pytest.mark.allow_weak("whether a device ever reorders these accesses is up to the device")
EVERYWHERE = ("message_passing", "store_buffering", "coherence", "lock_hand_over")
"""These share a kernel, which saves builds. The other needs a capability of its own."""


class Effort(NamedTuple):
    blocks: tuple[int, ...]
    rounds: int
    waits: tuple[tuple[int, int], ...]
    """Each a patience and a stress. With no patience the checker, which runs threads in turn, sees both orders."""
    repeats: int


EFFORTS = {
    "quick": Effort(blocks=(2,), rounds=4, waits=((0, 0), (16, 3)), repeats=4),
    "long": Effort(blocks=(2, 8), rounds=litmus.MOST_ROUNDS, waits=((0, 0), (64, 0), (64, 7)), repeats=50),
}


def full(*case):
    return pytest.param(*case, marks=pytest.mark.full)


@functools.cache
def build(target, names, scope, memory, style):
    func = litmus.kernel(names, scope, memory, style)
    return cw.build(func, None, target, options=cw.BuildOptions(insert_barriers=False))


def outcomes(dev, module, which, scope, effort):
    """In a block, a pair is neighbouring lanes or lies in two warps. In the grid, it is in near or distant blocks."""
    seen = Counter()
    for blocks, wait in itertools.product(effort.blocks, effort.waits):
        pairs = blocks * litmus.THREADS // 2
        shapes = (len(litmus.PLACES), effort.rounds, pairs), litmus.NOISE_WORDS, (effort.rounds, pairs, 2)
        distances = {1, litmus.THREADS // 2} if scope == "block" else {litmus.THREADS, pairs}
        for distance, _ in itertools.product(sorted(distances), range(effort.repeats)):
            arrays = [
                cw.nd.array(np.full(shape, at, "int32"), dev) for shape, at in zip(shapes, (0, 0, -1), strict=True)
            ]
            module(*arrays, which, distance, *wait)
            seen.update(map(tuple, arrays[2].numpy().reshape(-1, 2).tolist()))
    return seen


def forbidden(test, seen):
    return {outcome: count for outcome, count in seen.items() if outcome not in test.in_turn | test.overlapping}


def judge(test, seen, control):
    """`control` gives the outcomes without the orders, and is called only if they can tell more."""
    found = forbidden(test, seen)
    assert not found, f"{seen.total():,} pairs gave these forbidden outcomes: {found}\n{test.program.__doc__}"
    overlaps = sum(seen[outcome] for outcome in test.overlapping)
    testing.measure("litmus pairs", seen.total())
    testing.measure("litmus pairs that overlapped", overlaps)
    if not overlaps:
        testing.report_weak(f"the two threads were never seen to overlap in {seen.total():,} pairs")
    elif test.has_orders:
        testing.measure("forbidden outcomes without the orders", unordered := sum(forbidden(test, control()).values()))
        if not unordered:
            testing.report_weak("the forbidden outcome did not appear without the orders either")


@pytest.mark.parametrize(
    ("style", "effort"), [("orders", "quick"), full("orders", "long"), full("fences", "quick"), full("fences", "long")]
)
@pytest.mark.parametrize(("scope", "memory"), [("block", "shared"), full("block", "global"), ("device", "global")])
@pytest.mark.parametrize("name", [*EVERYWHERE, full("store_buffering_seq_cst")])
def test_no_outcome_is_forbidden(dev, name, scope, memory, style, effort):
    def run(style):
        names = EVERYWHERE if name in EVERYWHERE else (name,)
        names = tuple(each for each in names if style != "relaxed" or litmus.TESTS[each].has_orders)
        return outcomes(dev, build(dev.target, names, scope, memory, style), names.index(name), scope, EFFORTS[effort])

    judge(litmus.TESTS[name], run(style), lambda: run("relaxed"))
