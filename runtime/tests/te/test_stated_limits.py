import re
import sys
from functools import partial, reduce
from itertools import pairwise
from pathlib import Path

import numpy as np
import pytest

import crosswarp as cw
from crosswarp import te, tir
from crosswarp.tir import limits

needs_a_deep_stack = pytest.mark.xfail(
    sys.version_info[:2] == (3, 12),
    reason="early releases of Python 3.12 cap the stack",
    raises=pytest.RaisesExc(cw.ScheduleError, match="fixed stack of Python 3.12"),
    strict=False,
)


def test_too_many_axes_are_refused():
    with pytest.raises(cw.ScheduleError, match="65 axes"):
        te.placeholder((1,) * 65)


@needs_a_deep_stack
def test_depth_is_refused_only_past_the_limit():
    A = te.placeholder((4,))

    def nested(depth):
        return te.compute((4,), lambda i: sum([A[i]] * depth, A[i]), name="B")

    B = nested(990)
    cw.build(te.create_schedule(B.op), [A, B], "vulkan")
    with pytest.raises(cw.ScheduleError, match="`B` nests more than 1000"):
        nested(1010)


@needs_a_deep_stack
@pytest.mark.parametrize(
    "restage",
    [
        lambda s, A, B: s.cache_read(A, "global", [B]),
        lambda s, A, B: s.cache_write(B, "global"),
        lambda s, A, B: s.rfactor(B, B.op.reduce_axis[0]),
    ],
    ids=["cache_read", "cache_write", "rfactor"],
)
def test_a_deep_expression_can_be_scheduled_and_printed(restage):
    A, k = te.placeholder((4,), name="A"), te.reduce_axis((0, 4), "k")
    B = te.compute((), lambda: te.sum(sum([A[k]] * 990, A[k]), k))
    s = te.create_schedule(B.op)
    restage(s, A, B)
    assert repr(B.op.body[0]).count("A[k]") == 991
    assert "A[" in str(cw.lower(s, [A, B]))


def chain(length, link, place=lambda stage, reader: stage.compute_inline()):
    tensors = [te.placeholder((4,), name="A")]
    for number in range(length):
        tensors.append(te.compute((4,), partial(link, tensors[-1]), name=f"B{number}"))
    s = te.create_schedule(tensors[-1].op)
    for tensor, reader in pairwise(tensors[1:]):
        place(s[tensor], s[reader])
    return s, [tensors[0], tensors[-1]]


def add_one(x, i):
    return x[i] + 1


@needs_a_deep_stack
def test_a_chain_of_inlined_stages_runs_up_to_the_limit():
    out = cw.nd.empty(4)
    cw.build(*chain(999, add_one), "cpu")(cw.nd.array(np.arange(4, dtype="float32")), out)
    assert out.numpy().tolist() == [999, 1000, 1001, 1002]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((1001, add_one), "`B1000` nests more than 2000 operations"),
        ((2001, lambda x, i: x[i]), "`B2000` nests more than 2000 operations"),
        ((30, lambda x, i: x[i // 2] + x[i // 3]), "`B29` reads them at more than 16384 places"),
        ((2049, add_one, lambda stage, reader: None), "computes 2049 stages; the limit is 2048"),
        ((258, add_one, lambda stage, reader: stage.compute_at(reader, reader.op.axis[0])), "more than 256 others"),
    ],
)
def test_a_longer_chain_is_refused(arguments, message):
    with pytest.raises(cw.ScheduleError, match=message):
        cw.lower(*chain(*arguments))


def test_a_derivative_through_a_longer_chain_is_refused():
    _, (A, B) = chain(1001, add_one)
    with pytest.raises(cw.ScheduleError, match="`B1000` nests more than 2000"):
        te.derivatives(B, A)


def test_a_statement_built_by_hand_is_held_to_the_same_depth():
    ib = tir.ir_builder.create()
    a = ib.argument("a", (2,))
    with pytest.raises(cw.ScheduleError, match="a statement nests more than 1000"):
        a[0] = sum([a[1]] * 1010)
    with pytest.raises(cw.ScheduleError, match="`extern` nests more than 1000"):
        te.extern((2,), te.placeholder((2,)), lambda ins, outs: outs[0].vstore(0, sum([ins[0][0]] * 1010)))


@pytest.mark.parametrize(
    "step",
    [lambda x: x * x, lambda x: x * x + 1, lambda x: x * x // 2, lambda x: x * (te.var() + 1)],
    ids=["factors", "both", "bounds", "terms"],
)
def test_an_endless_product_of_positions_is_refused(step):
    B = te.compute((4,), lambda i: reduce(lambda x, _: step(x), range(40), i))
    with pytest.raises(cw.ScheduleError, match="more than 128 factors, or multiplies out to more than 1024 terms"):
        cw.lower(te.create_schedule(B.op), [B])


def test_the_way_out_for_a_long_product_wraps_as_numpy_does():
    def squares(x):
        return reduce(lambda x, _: x * x + 1, range(40), x.astype("uint32"))

    B, out = te.compute((4,), lambda i: squares(i)), cw.nd.empty(4, "uint32")
    cw.build(te.create_schedule(B.op), [B], "cpu")(out)
    np.testing.assert_array_equal(out.numpy(), squares(np.arange(4)))


def with_local_memory(threads, *sizes):
    ib = tir.ir_builder.create()
    a, tx = ib.argument("a", (threads,), "int32"), ib.thread("threadIdx.x", threads)
    for size in sizes:
        table = ib.allocate("int32", (size // 4,), "table")
        with ib.for_range(0, size // 4) as i:
            table[i] = i + 1
        a[tx] = table[a[tx]]
    return ib.function()


def test_the_most_local_memory_runs_on_a_cpu_driver():
    dev = cw.device("opencl")
    a = cw.nd.array(np.arange(8, dtype="int32"), dev)
    cw.build(with_local_memory(8, 512 << 10), None, dev.target)(a)
    assert a.numpy().tolist() == list(range(1, 9))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((1, 512 << 10, 4), r"524292 bytes of local memory for each thread.*`table: int32\[131072\]`"),
        ((1024, 4100), "4198400 bytes of local memory for a block of 1024 threads"),
    ],
)
def test_more_local_memory_is_refused(arguments, message):
    with pytest.raises(cw.ScheduleError, match=message):
        cw.build(with_local_memory(*arguments), None, "opencl")


@pytest.mark.parametrize(
    ("attempt", "error", "message"),
    [
        (lambda: te.placeholder((2**40, 2**40), name="A"), cw.ScheduleError, f"`A` spans {2**80} elements"),
        (lambda: cw.nd.empty((0, 2**70)), cw.ArgumentError, f"spans {2**70} elements"),
        (lambda: cw.nd.empty((1,) * 65), cw.ArgumentError, "65 axes"),
        (lambda: te.placeholder((1,), "int8x1025"), cw.ArgumentError, "too many lanes"),
    ],
)
def test_an_absurd_size_is_refused(attempt, error, message):
    with pytest.raises(error, match=message):
        attempt()


def test_the_docs_state_every_limit_in_order():
    page = (Path(__file__).parents[3] / "docs" / "schedules.md").read_text()
    table = page.partition("| What | At most |")[2].partition("\n\n")[0]
    stated = re.findall(r"\| (?:2<sup>(\d+)</sup>|([\d,]+) ?(KiB|MiB)?) \|", table)
    units = {"": 1, "KiB": 2**10, "MiB": 2**20}
    values = [2 ** int(power) if power else int(count.replace(",", "")) * units[unit] for power, count, unit in stated]
    assert values == [value for name, value in vars(limits).items() if name.startswith("MOST_")]
