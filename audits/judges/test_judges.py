import os
import re
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import pytest

from audits.judges.plugin import JUDGES as EVERY_JUDGE

PLANTED = Path(__file__).with_name("planted_faults.py")
JUDGES = [name for name in EVERY_JUDGE if name != "engine"]  # It would take the others' drivers away.
ALL = f"--judges={','.join(JUDGES)}"


def run(*arguments, **environment):
    command = [sys.executable, "-m", "pytest", PLANTED, "--targets=cuda,opencl,vulkan", *arguments]
    inherited = {name: value for name, value in os.environ.items() if not name.startswith("PYTEST_")}
    return subprocess.run(command, env=inherited | environment, capture_output=True, text=True, timeout=300)


@pytest.mark.parametrize("workers", [0, 2])
def test_each_judge_fails_the_tests_with_its_fault_and_no_other(workers, tmp_path):
    done = run(ALL, "-k", "not results_are", f"-n{workers}", f"--junitxml={tmp_path / 'results.xml'}")
    assert done.returncode == 1, done.stdout + done.stderr
    signs = {
        "test_fault_spirv_val": ("spirv-val", "Shader"),
        "test_fault_spirv_barriers": ("spirv-barriers", "0x48"),
        "test_fault_nvrtc": ("nvrtc", "__nvvm_read"),
        "test_fault_oclgrind": ("oclgrind", "data race"),
        "test_fault_vulkan_layers": ("vulkan-layers", "SYNC-HAZARD"),
    }
    cases = [
        (case.get("name").partition("[")[0], case)
        for case in ElementTree.parse(tmp_path / "results.xml").iter("testcase")
    ]
    assert {name for name, _ in cases} == {*signs, "test_sound", "test_excused"}
    assert {judge for judge, _ in signs.values()} == set(JUDGES)
    for name, case in cases:
        message = "".join(failure.get("message") for failure in case if failure.tag in ("failure", "error"))
        judge, sign = signs.get(name, (None, ""))
        assert [each for each in JUDGES if f"{each}: " in message] == ([judge] if judge else []), done.stdout
        assert sign in message if judge else not message, done.stdout


def test_sound_kernels_pass_and_are_counted():
    done = run(ALL, "-k", "sound")
    assert done.returncode == 0, done.stdout + done.stderr
    assert "oclgrind: 2 launches judged, 0 complaints" in done.stdout


def test_the_engine_takes_the_place_of_a_driver_and_is_held_to_the_reference():
    done = run("--judges=engine", "--targets=vulkan", "-k", "results_are")
    assert "engine: 4 launches judged" in done.stdout
    assert re.findall(r"^FAILED \S+::(\S+)", done.stdout, re.MULTILINE) == ["test_results_are_right[engine-vulkan:0]"]


def test_a_judge_that_saw_nothing_fails_the_run():
    done = run("--judges=spirv-val", "--targets=opencl", "-k", "sound")
    assert done.returncode == 1
    assert "failed" not in done.stdout.splitlines()[-1]
    assert "spirv-val: judged nothing" in done.stdout


def test_an_xfail_mark_does_not_excuse_a_complaint():
    done = run("--judges=nvrtc", "--targets=cuda", "-k", "excused")
    assert done.returncode == 1
    assert "xfailed" in done.stdout.splitlines()[-1]


def test_a_layer_that_the_loader_cannot_find_fails_the_test(tmp_path):
    done = run("--judges=vulkan-layers", "--targets=vulkan", "-k", "sound", VK_LAYER_PATH=str(tmp_path))
    assert done.returncode == 1
    assert "vulkan-layers: it did not see the work of vulkan:0" in done.stdout


def test_an_unknown_judge_is_refused():
    done = run("--judges=valgrind")
    assert done.returncode == pytest.ExitCode.USAGE_ERROR
    assert "unknown judge 'valgrind'; there are spirv-val" in done.stderr
