import json
import tomllib

import pytest

from audits import xfails

POCL = {"id": "opencl:0", "kind": "opencl", "name": "pthread-haswell", "driver": "PoCL 3.1+debian"}


def result(case, outcome="passed", capability=None):
    return {
        "nodeid": f"suites/test_a.py::{case}",
        "device": "opencl:0",
        "outcome": outcome,
        "capability": capability,
        "launches": int(outcome == "passed"),
    }


PASS = result("test_add[opencl:0-float32]")
XFAIL = result("test_add[opencl:0-float16]", "xfailed", "float16")


@pytest.fixture
def check(tmp_path, monkeypatch):
    """Compares results with a list that has accepted PASS and XFAIL."""
    monkeypatch.delenv("CI", raising=False)
    expected, report = tmp_path / "xfails.toml", tmp_path / "report.json"
    expected.write_text("")

    def run(results, *flags, device=POCL):
        report.write_text(json.dumps({"devices": [device], "results": results}))
        return xfails.main([str(report), f"--expected={expected}", *flags])

    assert run([PASS, XFAIL], "--update") == 0
    assert tomllib.loads(expected.read_text()) == {"pocl": {"float16": {"test_a.py::test_add": 1}}}
    return run


def test_the_same_xfails_pass_in_any_order_and_on_any_processor(check):
    assert check([XFAIL, PASS], device=POCL | {"name": "pthread-skylake-avx512"}) == 0


@pytest.mark.parametrize(
    "results",
    [
        pytest.param([PASS], id="one fewer"),
        pytest.param([PASS, XFAIL, result("test_add[opencl:0-int8]", "xfailed", "float16")], id="one more case"),
        pytest.param([PASS, XFAIL | {"capability": "int8"}], id="another capability"),
        pytest.param([PASS, result("test_sub[opencl:0-float16]", "xfailed", "float16")], id="another test"),
        pytest.param([PASS, XFAIL, result("test_sub[opencl:0]", "skipped")], id="a skip"),
        pytest.param([XFAIL], id="nothing launched"),
    ],
)
def test_any_difference_fails(check, results):
    assert check(results) == 1


def test_a_run_on_no_default_device_fails(check):
    assert check([PASS, XFAIL], device=POCL | {"driver": "PoCL 6.0+debian"}) == 1


def test_ci_needs_every_default_device(check, monkeypatch):
    monkeypatch.setenv("CI", "true")
    assert check([PASS, XFAIL]) == 1
