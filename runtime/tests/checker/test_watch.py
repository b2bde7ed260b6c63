"""Launches on real devices, with the checker in front of the driver."""

from collections import Counter

import numpy as np
import pytest

import crosswarp as cw
from crosswarp import te, testing, tir
from crosswarp.checker import Endless, checking
from crosswarp.conformance.second_opinion import SUSPECT
from crosswarp.runtime.observe import Observer, observing

on_drivers = testing.parametrize_targets("opencl", "vulkan")
X = np.arange(64, dtype="int32")


class Tally(Observer):
    def __init__(self):
        self.extents, self.reasons = Counter(), set()

    def checked(self, device, launches, extent, reason):
        self.extents[extent] += launches
        self.reasons |= {reason} - {""}


@pytest.fixture
def tally():
    with observing(tally := Tally()):
        yield tally


@pytest.fixture(scope="module")
def gather(target):
    """b[i] = a[at[i]], for the first n."""
    ib = tir.ir_builder.create()
    a, at, b = (ib.argument(name, (64,), "int32") for name in ("a", "at", "b"))
    n, i = ib.scalar("n"), ib.thread("threadIdx.x", 64)
    with ib.if_scope(i < n):
        b[i] = a[at[i]]
    return cw.build(ib.function(), None, target)


@pytest.fixture(scope="module")
def two_steps(target):
    """The first kernel has many blocks, and computes the indices that the second reads by."""
    ib = tir.ir_builder.create()
    a, b, shift = ib.argument("a", (4096,), "int32"), ib.argument("b", (1,), "int32"), ib.scalar("shift")
    at = ib.allocate("int32", (4096,), "at", "global")
    with ib.new_scope():
        i = ib.thread("blockIdx.x", 4096)
        at[i] = a[i] + shift
    with ib.new_scope():
        ib.thread("blockIdx.x", 1)
        b[0] = a[at[3001]]
    return cw.build(ib.function(), None, target)


@on_drivers
def test_a_finding_keeps_the_launch_from_the_driver(dev, gather, tally):
    a, at, b = (cw.nd.array(each, dev) for each in (X, X + 1, -X))
    with pytest.raises(cw.KernelFault, match=r"out-of-bounds access on global `a\[64\]`"):
        gather(a, at, b, 64)
    assert np.array_equal(b.numpy(), -X)
    gather(a, at, b, 63)
    assert b.numpy().tolist() == [*range(1, 64), -63]
    assert tally.extents == {"full": 2}


@on_drivers
def test_a_repeated_call_is_checked_on_what_the_device_now_holds(dev, gather):
    a, at, b = (cw.nd.array(each, dev) for each in (X + 60, X, X))
    gather(a, at, b, 8)
    gather(a, b, at, 4)  # Now `at` starts with 120.
    with pytest.raises(cw.KernelFault, match=r"`a\[120\]`"):
        gather(a, at, b, 8)


@on_drivers
def test_unwritten_memory_is_tracked_until_it_may_have_been_written_unseen(dev, gather):
    at, (a, b, c) = cw.nd.array(X, dev), (cw.nd.empty(64, "int32", dev) for _ in range(3))
    gather(at, at, a, 40)
    gather(a, at, b, 40)
    for _ in range(2):
        with pytest.raises(cw.KernelFault, match=r"uninitialized read of global `a\[40\]`"):
            gather(a, at, c, 41)
    gather(a.copyfrom(X), at, c, 64)
    with checking(False):
        gather(a, at, b, 64)
    gather(b, at, c, 64)
    assert np.array_equal(c.numpy(), X)


@on_drivers
def test_one_array_given_twice_is_aliased(dev, gather):
    both = cw.nd.array(X, dev)
    with pytest.raises(cw.KernelFault, match="race on global"):
        gather(both, cw.nd.array(X[::-1], dev), both, 64)


@on_drivers
@pytest.mark.parametrize(("budget", "extents"), [("1e9", {"full": 2}), ("1000", {"part": 1, "full": 1})])
def test_a_launch_after_a_sampled_one_gets_its_real_inputs(dev, two_steps, tally, monkeypatch, budget, extents):
    monkeypatch.setenv("CROSSWARP_CHECK_BUDGET", budget)
    a, b = cw.nd.array(np.arange(4096, dtype="int32"), dev), cw.nd.empty(1, "int32", dev)
    two_steps(a, b, 7)
    assert (b.numpy().item(), tally.extents) == (3008, extents)
    assert all("CROSSWARP_CHECK_BUDGET" in reason for reason in tally.reasons)
    with pytest.raises(cw.KernelFault, match=r"`a\[4096\]`"):
        two_steps(a, b, 4096 - 3001)


@testing.parametrize_targets("opencl")
def test_what_the_engine_cannot_run_is_launched_and_not_counted_as_checked(dev, tmp_path, tally, monkeypatch):
    (path := tmp_path / "k.cl").write_text("kernel void k(global int* a) { a[get_global_id(0)] = 7; }")
    a = cw.nd.empty(2**19, "int32", dev)
    monkeypatch.setenv("CROSSWARP_CHECK_MB", "1")
    cw.load_kernel(path)(1, 4, a)
    assert (a.numpy()[:4].tolist(), tally.extents) == ([7] * 4, {"none": 1})
    assert "raise CROSSWARP_CHECK_MB" in tally.reasons.pop()


@testing.parametrize_targets("opencl")
def test_an_endless_loop_never_reaches_the_driver(dev, tmp_path, monkeypatch):
    monkeypatch.setenv("CROSSWARP_CHECK_BLOCK_STEPS", "1e6")
    (path := tmp_path / "k.cl").write_text(
        "kernel void k(global int* a) { for (int i = 0; i < *a; i += 0) a[1] += 1; }"
    )
    kernel = cw.load_kernel(path)
    with pytest.raises(Endless, match="raise CROSSWARP_CHECK_BLOCK_STEPS"):
        kernel(1, 1, cw.nd.array(X + 1, dev))
    with pytest.raises(Endless):
        cw.check(kernel.bind(1, 1), X + 1)


@on_drivers
def test_timed_launches_follow_one_that_is_checked(dev, gather, tally):
    measure = gather.time_evaluator(gather.entry_name, dev, number=3, repeat=2)
    a, b = cw.nd.array(X, dev), cw.nd.array(X, dev)
    measure(a, a, b, 64)
    assert tally.extents == {"full": 1, "none": 6}
    with pytest.raises(cw.KernelFault):
        measure(a, cw.nd.array(X + 1, dev), b, 64)


@on_drivers
@pytest.mark.parametrize("culprit", ["driver", "reference"])
def test_the_driver_is_the_suspect_only_if_the_engine_passes(dev, target, monkeypatch, culprit):
    a = te.placeholder((64,), "int32", name="a")
    b = te.compute((64,), lambda i: a[i] * 3, name="b")
    schedule = te.create_schedule(b.op)
    schedule[b].bind(b.op.axis[0], te.thread_axis("threadIdx.x"))
    if culprit == "driver":
        monkeypatch.setattr(dev._driver, "record", lambda dispatches: lambda: None)
    with pytest.raises(AssertionError) as raised:
        testing.assert_conforms(cw.build(schedule, [a, b], target), dev, [X], lambda x: x * (2 + (culprit == "driver")))
    assert (SUSPECT in str(raised.value)) == (culprit == "driver")
