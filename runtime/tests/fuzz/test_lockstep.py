import numpy as np
import pytest

from crosswarp.fuzz.lockstep import Undefined, run_in_lockstep
from crosswarp.fuzz.statements import Allocate, Atomic, For, If, Let, Store, Subgroup, While

TILE = Allocate("a", "shared", "(2,)"), Store("a", "tx", ("x[g]",))
READ_OUT = Store("y", "g", ("a[tx]",))


def run(*body):
    g = np.arange(4)
    inputs = {"x": np.array([10, 20, 30, 40])}
    return run_in_lockstep(body, inputs, "y", {"n": 4}, {"g": g, "bx": g // 2, "tx": g % 2}).arrays["y"].tolist()


def atomic(op, value="x[g]", name="", array="a", index="0", expected="0", dtype="int32", scope="block"):
    return Atomic(name, op, array, index, value, expected, dtype, scope, "relaxed")


def test_each_block_has_its_own_shared_memory():
    assert run(*TILE, Let("v", "a[1 - tx]"), Store("a", "tx", ("v", "1")), READ_OUT) == [21, 11, 41, 31]


def test_the_first_arm_runs_before_the_other():
    arms = If("tx > 0", (Store("a", "0", ("a[0] * 2",)),), (Store("a", "0", ("a[0]", "1")),))
    assert run(*TILE, arms, READ_OUT) == [21, 20, 61, 40]


def test_a_loop_has_its_own_length_in_each_thread():
    assert run(*TILE, For("k", "g", (Store("a", "tx", ("a[tx]", "k", "1")),)), READ_OUT) == [10, 21, 33, 46]


def test_a_while_loop_ends_for_each_thread_on_its_own():
    assert run(*TILE, While("a[tx] < 35", (Store("a", "tx", ("a[tx] * 2",)),)), READ_OUT) == [40, 40, 60, 40]


@pytest.mark.parametrize(
    ("statements", "result"),
    [
        ([atomic("add"), atomic("add", "1")], [42, 20, 102, 40]),
        ([atomic("add"), Let("v", "a[0]"), atomic("min", "35")], [35, 20, 35, 40]),
        ([atomic("max", "tx - 1", dtype="uint32")], [-1, 20, -1, 40]),
        ([atomic("compare_exchange", "7", expected="30")], [10, 20, 7, 40]),
        ([atomic("exchange", "7", "old", index="tx"), atomic("add", "old", index="tx")], [17, 27, 37, 47]),
    ],
)
def test_atomics_that_commute_or_are_ordered_have_one_outcome(statements, result):
    assert run(*TILE, *statements, READ_OUT) == result


@pytest.mark.parametrize(
    "statements",
    [
        [atomic("add", name="old")],
        [atomic("exchange")],
        [atomic("add"), atomic("min")],
        [atomic("add", index="tx"), atomic("load", name="old", index="1 - tx")],
        [atomic("add", "1", array="x", scope="block")],
    ],
)
def test_atomics_whose_order_matters_have_no_meaning(statements):
    with pytest.raises(Undefined, match="order of threads"):
        run(*TILE, *statements, READ_OUT)


@pytest.mark.parametrize(
    ("op", "value", "dtype", "result"),
    [
        ("exclusive_add", "x[g]", "int32", [0, 10, 0, 0]),
        ("reduce_max", "x[g]", "int32", [20, 20, 30, 0]),
        ("exclusive_min", "x[g]", "float32", [224, 10, 224, 0]),
        ("inclusive_mul", "x[g]", "int8", [10, (200 - 256) % 1009, 30, 0]),
        ("ballot", "x[g] > 10", "bool", [2, 2, 1, 0]),
        ("all", "x[g] < 40", "bool", [1, 1, 1, 0]),
        ("broadcast", "x[g]", "int32", [20, 20, 0, 0]),
    ],
)
def test_a_subgroup_is_the_lanes_that_are_there(op, value, dtype, result):
    inside = Subgroup("v", op, value, dtype, 4, lane="1"), Store("y", "g", ("v",))
    assert run(Store("y", "g", ("0",)), If("g < 3", inside)) == result


def test_a_narrow_float_rounds_to_even():
    assert run(Store("y", "g", ("(x[g] + 1).astype('float8_e5m2')",))) == [12, 20, 32, 40]


@pytest.mark.parametrize(
    ("statement", "reason"),
    [
        (Store("a", "tx", ("a[1 - tx]",)), "races"),
        (Store("a", "0", ("x[g]",)), "races"),
        (Store("y", "tx", ("x[g]",)), "races"),
        (Let("v", "y[g]"), "not set"),
        (While("a[tx] > 0", ()), "may not end"),
        (Let("v", "a[tx - 1]"), "out of bounds"),
        (Let("v", "x[g] * 100000"), "exact"),
    ],
)
def test_a_statement_with_no_meaning_is_named(statement, reason):
    with pytest.raises(Undefined, match=reason) as raised:
        run(*TILE, If("g >= 0", (statement,)), READ_OUT)
    assert raised.value.statement is statement
