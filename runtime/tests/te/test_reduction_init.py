import numpy as np
import pytest

import crosswarp as cw
from crosswarp import te, testing


def row_sums(dtype="int32", length=10):
    A, S = te.placeholder((4, length), dtype, "A"), te.placeholder((4,), dtype, "S")
    start = te.compute((4,), lambda i: S[i] * 100, "start")
    k = te.reduce_axis((0, length), "k")
    B = te.compute((4,), lambda i: te.sum(A[i, k], axis=k, where=k > 0, init=start[i]), "B")
    return te.create_schedule(B), [A, S, B], start, k


def in_two_steps(s, B, k):
    s.rfactor(B, s[B].split(k, 4)[1])


def across_threads(s, B, k):
    s[B].bind(s[B].split(k, 4)[1], te.thread_axis("threadIdx.x"))


def cached_and_reordered(s, B, k):
    cache = s.cache_write(B, "global")
    s[cache].reorder(*cache.op.reduce_axis, *cache.op.axis)


@pytest.mark.parametrize("schedule", [in_two_steps, across_threads, cached_and_reordered])
def test_an_init_counts_once_under_any_schedule(schedule):
    s, args, _, k = row_sums("float32")
    schedule(s, args[-1], k)
    dev, random = cw.device("cpu"), np.random.default_rng(0)
    inputs = [random.random(shape, "float32") for shape in ((4, 10), (4,))]
    module = cw.build(s, args, dev.target)
    testing.assert_conforms(module, dev, inputs, lambda a, start: a[:, 1:].sum(1) + start * 100)


def test_a_reduction_over_nothing_is_its_init():
    s, args, _, _ = row_sums(length=te.var("n"))
    dev, inputs = cw.device("cpu"), [np.zeros((4, 0), "int32"), np.arange(4, dtype="int32")]
    testing.assert_conforms(cw.build(s, args, dev.target), dev, inputs, lambda a, start: start * 100)


def test_an_init_cannot_come_from_inside_the_reduction():
    s, args, start, k = row_sums()
    with pytest.raises(cw.ScheduleError, match="init of `sum` cannot use `k`"):
        te.sum(k, axis=k, init=k + 1)
    s[start].compute_at(s[args[-1]], k)
    with pytest.raises(cw.ScheduleError, match="`start` gives `B` its init, so it must be computed outside `k`"):
        cw.lower(s, args)
