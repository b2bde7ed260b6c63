"""`python -m crosswarp_tvm` and `pytest --tvm-compat`, on the examples and on tests that must not pass."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

import crosswarp as cw
from pytest_crosswarp.hooks import Conventions
from pytest_crosswarp.options import targets_in_environment
from pytest_crosswarp.selection import select

EXAMPLES = Path(__file__).parents[3] / "examples" / "from_tvm"
KINDS = ("cuda", "opencl", "vulkan")

OLD_TESTS = """
import numpy as np, pytest, tvm, tvm.testing

def copy(dev):
    A = tvm.te.placeholder((2,))
    B = A * 1
    out = tvm.nd.empty((2,), "float32", dev)
    tvm.build(tvm.te.create_schedule(B.op), [A, B], "llvm")(tvm.nd.array(np.float32([1, 2]), dev), out)
    return out.numpy()

def test_right(target, dev):
    tvm.testing.assert_allclose(copy(dev), [1, 2])

def test_wrong(target, dev):
    tvm.testing.assert_allclose(copy(dev), [1, 3])

@pytest.mark.parametrize("kinds", ["metal llvm", "metal cuda"])
def test_loop(kinds):
    for kind in kinds.split():
        if tvm.testing.device_enabled(kind):
            assert copy(tvm.device(kind))[0] == 1

def test_idle_return():
    if tvm.metal(0).exist:
        assert False

@tvm.testing.requires_rocm
def test_idle_mark():
    assert False
"""


def python(folder, *arguments, **variables):
    inherited = {name: value for name, value in os.environ.items() if not name.endswith("_TARGETS")}
    done = subprocess.run(
        [sys.executable, *arguments], cwd=folder, env=inherited | variables, capture_output=True, text=True, timeout=600
    )
    return done.returncode, done.stdout + done.stderr


def run_pytest(folder, *arguments, **variables):
    # The other installed plugins, and a second process, take longer to start than these runs take.
    options = "-p", "pytest_crosswarp.plugin", "-p", "no:cacheprovider", "--device-isolation=off", "-v", "-rs"
    return python(folder, "-m", "pytest", *options, *arguments, PYTEST_DISABLE_PLUGIN_AUTOLOAD="1", **variables)


@pytest.mark.parametrize("command", ["batched_matmul.py --batch=2 --depth=5", "lstm.py --steps=3 --hidden=48"])
def test_a_script_is_right_on_each_kind(command):
    status, output = python(EXAMPLES, "-m", "crosswarp_tvm", *command.split())
    assert (status, re.findall(r"(\w+): correct", output)) == (0, [*KINDS]), output


def test_dense_is_right_on_each_kind(tmp_path):
    cases = "2-bias and (int8 and (cuda or vulkan and templates) or float32 and (cpu or opencl and templates))"
    report = tmp_path / "report.json"
    arguments = "--tvm-compat", "test_dense.py", "-k", cases, f"--conformance-json={report}"
    status, output = run_pytest(EXAMPLES, *arguments, DENSE_SHAPE="64,40")
    assert status == 0, output
    results = json.loads(report.read_text())["results"]
    assert {result["device"].partition(":")[0] for result in results} == {*KINDS, "cpu"}
    assert all(result["outcome"] == "passed" and result["launches"] for result in results)


@pytest.fixture
def project(tmp_path):
    (tmp_path / "test_old.py").write_text(OLD_TESTS)
    return tmp_path


def test_only_a_test_that_ran_and_was_right_passes(project):
    status, output = run_pytest(project, "--tvm-compat", TVM_TEST_TARGETS="llvm;metal")
    assert status == 1
    assert dict(re.findall(r"::test_(.*) ([A-Z]{6,})", output)) == {
        "right[cpu:0]": "PASSED",
        "wrong[cpu:0]": "FAILED",
        "loop[metal llvm]": "PASSED",
        "loop[metal cuda]": "SKIPPED",
        "idle_return": "SKIPPED",
        "idle_mark": "SKIPPED",
    }
    assert "Not run: metal: crosswarp has no metal back end" in output
    assert "launched no kernel, having found no metal or cuda" in output


def test_a_run_in_which_nothing_passed_is_not_green(project):
    (project / "conftest.py").write_text(
        "from crosswarp import compat\ncompat.install()\npytest_plugins = ['tvm.testing.plugin']\n"
    )
    status, output = run_pytest(project, "-k", "idle", TVM_TEST_TARGETS="llvm")
    assert status == pytest.ExitCode.NO_TESTS_COLLECTED
    assert "since no test passed" in output


def test_a_run_with_no_device_does_not_start(project):
    status, output = run_pytest(project, "--tvm-compat", "-k", "loop", TVM_TEST_TARGETS="metal;rocm")
    assert status == pytest.ExitCode.USAGE_ERROR
    assert "no rocm back end" in output


@pytest.mark.parametrize(("kind", "for_tvm"), [("cudda", True), ("metal", False)])
def test_any_other_unknown_kind_is_an_error(kind, for_tvm):
    with pytest.raises(cw.Error, match=kind):
        select(f"llvm;{kind}", conventions=Conventions(allow_foreign_kinds=for_tvm))


def test_tvm_s_variable_counts_only_under_the_layer(monkeypatch, request):
    monkeypatch.setenv("TVM_TEST_TARGETS", "llvm")
    monkeypatch.delenv("CROSSWARP_TARGETS", raising=False)
    assert targets_in_environment() is None
    request.getfixturevalue("tvm")
    assert targets_in_environment() == "llvm"
    monkeypatch.setenv("CROSSWARP_TARGETS", "vulkan")
    assert targets_in_environment() == "vulkan"


def test_workers_follow_tvm_s_conventions_too(project):
    arguments = "-p", "xdist.plugin", "-n1", "--device-isolation=on", "--tvm-compat", "-k", "right or idle_return"
    status, output = run_pytest(project, *arguments, TVM_TEST_TARGETS="llvm;metal")
    assert (status, "1 passed, 1 skipped" in output) == (0, True), output


def test_an_idle_test_is_skipped_without_crosswarp_s_plugin(project):
    arguments = "-m", "pytest", "-p", "crosswarp_tvm.plugin", "-p", "no:crosswarp", "--tvm-compat", "-k", "idle_return"
    status, output = python(project, *arguments, PYTEST_DISABLE_PLUGIN_AUTOLOAD="1")
    assert (status, "1 skipped" in output) == (pytest.ExitCode.NO_TESTS_COLLECTED, True), output


def test_a_script_s_enabled_targets_come_from_tvm_s_variable(tmp_path):
    (tmp_path / "ask.py").write_text("import tvm.testing\nprint([dev.id for _, dev in tvm.testing.enabled_targets()])")
    assert python(tmp_path, "-m", "crosswarp_tvm", "ask.py", TVM_TEST_TARGETS="llvm -model=x;metal") == (
        0,
        "['cpu:0']\n",
    )


def test_the_plugin_is_light_to_import(tmp_path):
    code = "import sys, crosswarp_tvm.plugin; print({'crosswarp', 'numpy'} & sys.modules.keys())"
    assert python(tmp_path, "-c", code) == (0, "set()\n")
