import numpy as np
import pytest

from crosswarp.fuzz.lockstep import Undefined, run_in_lockstep
from crosswarp.fuzz.statements import Allocate, For, If, Let, Store

TILE = Allocate("a", "shared", "(2,)"), Store("a", "tx", ("x[g]",))
READ_OUT = Store("y", "g", ("a[tx]",))


def run(*body):
    g = np.arange(4)
    inputs = {"x": np.array([10, 20, 30, 40])}
    return run_in_lockstep(body, inputs, "y", {"n": 4}, {"g": g, "bx": g // 2, "tx": g % 2}).tolist()


def test_each_block_has_its_own_shared_memory():
    assert run(*TILE, Let("v", "a[1 - tx]"), Store("a", "tx", ("v", "1")), READ_OUT) == [21, 11, 41, 31]


def test_the_first_arm_runs_before_the_other():
    arms = If("tx > 0", (Store("a", "0", ("a[0] * 2",)),), (Store("a", "0", ("a[0]", "1")),))
    assert run(*TILE, arms, READ_OUT) == [21, 20, 61, 40]


def test_a_loop_has_its_own_length_in_each_thread():
    assert run(*TILE, For("k", "g", (Store("a", "tx", ("a[tx]", "k", "1")),)), READ_OUT) == [10, 21, 33, 46]


@pytest.mark.parametrize(
    ("statement", "reason"),
    [
        (Store("a", "tx", ("a[1 - tx]",)), "races"),
        (Store("a", "0", ("x[g]",)), "races"),
        (Store("y", "tx", ("x[g]",)), "races"),
        (Let("v", "y[g]"), "not set"),
        (Let("v", "a[tx - 1]"), "out of bounds"),
        (Let("v", "x[g] * 100000"), "exact"),
    ],
)
def test_a_statement_with_no_meaning_is_named(statement, reason):
    with pytest.raises(Undefined, match=reason) as raised:
        run(*TILE, If("g >= 0", (statement,)), READ_OUT)
    assert raised.value.statement is statement
