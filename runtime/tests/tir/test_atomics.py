import json

import pytest

import crosswarp as cw
from crosswarp import tir
from crosswarp.tir.serialize import Decoder, Encoder


def builder():
    ib = tir.ir_builder.create()
    ints, floats = ib.argument("ints", (4, 8), "int32"), ib.argument("floats", (8,))
    return ib, ints, floats, ib.thread("threadIdx.x", 8)


def loop_on(ib, condition):
    with ib.while_loop(condition):
        pass


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda ib, a, f, tx: ib.atomic("sub", a, 0, 1), "unknown atomic operation 'sub'; the operations are add"),
        (lambda ib, a, f, tx: ib.atomic("add", a, 0, 1, scope="gpu"), "the scopes are block, device"),
        (lambda ib, a, f, tx: ib.atomic("add", a, 0, 1, order="consume"), "unknown atomic order 'consume'"),
        (lambda ib, a, f, tx: ib.atomic("add", a[0], 0, 1), "takes a buffer and then an index"),
        (lambda ib, a, f, tx: ib.atomic("add", a, 0), "add of `ints` takes a value"),
        (lambda ib, a, f, tx: ib.atomic("add", a, 0, 1, expected=0), "and no `expected`"),
        (lambda ib, a, f, tx: ib.atomic("add", a, 0, expected=0), "is given `expected`, but no value"),
        (lambda ib, a, f, tx: ib.atomic("compare_exchange", a, 0, 1), "takes a value and `expected`"),
        (lambda ib, a, f, tx: ib.atomic("add", a, 0, f[0]), "which holds int32, is given float32"),
        (lambda ib, a, f, tx: ib.atomic("add", a, 0, 0.5), "0.5 does not fit in int32"),
        (lambda ib, a, f, tx: ib.atomic("add", a, tir.Ramp(tx, tir.const(1), 2), 1), "one element"),
        (lambda ib, a, f, tx: ib.atomic("xor", f, 0, 1), "cannot work on float32; the types are int32, uint32, int64"),
        (lambda ib, a, f, tx: ib.atomic("add", ib.argument("b", (1,), "int8"), 0, 1), "cannot work on int8"),
        (lambda ib, a, f, tx: ib.atomic("add", ib.allocate("int32", (1,)), 0, 1), "global or shared memory"),
        (lambda ib, a, f, tx: ib.atomic("load", a, 0, order="release"), "cannot have the order release"),
        (lambda ib, a, f, tx: ib.atomic("store", a, 0, 1, order="acq_rel"), "cannot have the order acq_rel"),
        (lambda ib, a, f, tx: ib.fence("relaxed"), "orders nothing"),
        (lambda ib, a, f, tx: loop_on(ib, ib.atomic("load", a, 0) < 1), "reads no memory, so no turn can change it"),
        (lambda ib, a, f, tx: ib.subgroup("sum", tx), "unknown subgroup operation 'sum'"),
        (lambda ib, a, f, tx: ib.subgroup("reduce_add", tx, width=24), "power of two up to 128, not 24"),
        (lambda ib, a, f, tx: ib.subgroup("reduce_add", tx, width=0), "power of two up to 128, not 0"),
        (lambda ib, a, f, tx: ib.subgroup("reduce_or", f[tx]), "cannot work on float32"),
        (lambda ib, a, f, tx: ib.subgroup("reduce_add", f.vload(0, "float32x2")), "takes scalars"),
        (lambda ib, a, f, tx: ib.subgroup("reduce_max", f[tx].astype("float8_e5m2")), "cannot work on float8_e5m2"),
        (lambda ib, a, f, tx: ib.subgroup("broadcast", tx), "takes a value and a lane"),
        (lambda ib, a, f, tx: ib.subgroup("any", lane=tx), "a lane, but no value"),
        (lambda ib, a, f, tx: ib.subgroup("ballot", tx, word=4), "has no word 4"),
    ],
)
def test_a_mistake_is_named_where_it_is_made(mistake, message):
    with pytest.raises(cw.ScheduleError, match=message):
        mistake(*builder())


def test_the_nodes_are_printed_and_survive_being_saved():
    ib, ints, _, tx = builder()
    with ib.while_loop(ints[0, tx] < 3):
        old = ib.atomic("compare_exchange", ints, (1, tx), 5, expected=4, scope="block", order="acquire")
        ib.fence("release")
        ib.atomic("store", ints, (0, tx), ib.subgroup("ballot", old, width=64, word=1).astype("int32"))
    encoder = Encoder()
    root = encoder.encode(ib.function())
    restored = Decoder(json.loads(json.dumps(encoder.table)), typed=True).decode(root)
    assert [line.strip() for line in str(restored).splitlines()[2:]] == [
        "while ints[0, threadIdx.x] < 3:",
        "old = atomic_compare_exchange(ints[1, threadIdx.x], 5, 4, block, acquire)",
        "fence(device, release)",
        "ballot = subgroup_ballot(old != 0, width=64, word=1)",
        "atomic_store(ints[0, threadIdx.x], int32(ballot), device, relaxed)",
    ]
