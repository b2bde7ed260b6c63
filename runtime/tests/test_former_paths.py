import subprocess
import sys
from importlib import import_module

import pytest

from crosswarp._former_paths import MOVED


def python(*arguments):
    done = subprocess.run([sys.executable, *arguments], capture_output=True, text=True, timeout=120)
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_no_released_path_leaves_the_table():
    assert MOVED.keys() >= {"crosswarp.backend", "crosswarp.compat", "crosswarp.npu"}


@pytest.mark.parametrize("former", MOVED)
def test_a_former_path_is_the_present_module(former):
    assert import_module(former) is import_module(MOVED[former])


@pytest.mark.parametrize("statement", ["import {0}; module = {0}", "from {1} import {3} as module"])
def test_a_new_process_can_import_each(statement):
    lines = [statement.format(former, *former.rpartition(".")) + "; print(module.__name__)" for former in MOVED]
    assert python("-c", "\n".join(lines)).split() == list(MOVED.values())


def test_the_former_command_runs_a_script(tmp_path):
    (script := tmp_path / "script.py").write_text("import sys, tvm\nprint(tvm.var('n'), sys.argv[1])")
    assert python("-m", "crosswarp.compat", script, "argument") == "n argument\n"
