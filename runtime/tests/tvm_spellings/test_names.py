import importlib
import importlib.util
import sys

import numpy as np
import pytest

import crosswarp as cw
import crosswarp_tvm


def test_what_is_missing_is_named(tvm):
    with pytest.raises(AttributeError, match="no `tvm.topi.nn.winograd`"):
        _ = tvm.topi.nn.winograd
    with pytest.raises(ImportError, match="tvm.relay"):
        importlib.import_module("tvm.relay")


def test_the_import_at_the_top_of_tvm_s_tests_of_reductions_works(tvm):
    from tvm.driver.build_module import schedule_to_module

    a = tvm.te.placeholder((4,), name="a")
    b = tvm.te.compute((4,), lambda i: a[i] + 1, name="b")
    assert schedule_to_module(tvm.te.create_schedule(b.op), [a, b]).params == (a, b)


def test_an_imported_tvm_is_not_shadowed(monkeypatch):
    monkeypatch.setitem(sys.modules, "tvm", np)
    with pytest.raises(cw.Error, match="already imported"):
        crosswarp_tvm.install()
    assert not hasattr(cw.nd.empty((1,)), "asnumpy")


@pytest.mark.parametrize(
    ("older", "newer"),
    [("topi", "tvm.topi"), ("topi.util", "tvm.topi.utils"), ("topi.x86", "tvm.topi.x86"), ("tvm.ndarray", "tvm.nd")],
)
def test_an_older_path_is_the_same_module(tvm, older, newer):
    assert importlib.util.find_spec(older)
    assert importlib.import_module(older) is importlib.import_module(newer)


@pytest.mark.parametrize("wrong", [[1, 2.001], [1, np.nan], [1], [[1, 2]]])
def test_assert_allclose_can_fail(tvm, wrong):
    tvm.testing.assert_allclose(tvm.nd.array([1.0, 2.0]), [1, 2.00001], rtol=1e-5)
    with pytest.raises(AssertionError):
        tvm.testing.assert_allclose(np.array(wrong), [1, 2], rtol=1e-5)
