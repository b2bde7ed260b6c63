import pytest

from crosswarp.cli import main

SCRIPT = """\
import sys
import numpy as np
import pyopencl as cl
from neighbour import SOURCE

context = cl.Context(cl.get_platforms()[0].get_devices()[:1])
queue, program = cl.CommandQueue(context), cl.Program(context, SOURCE).build()
if "binary" in sys.argv:
    program = cl.Program(context, context.devices, program.binaries).build()
try:
    program.fill(queue, (int(sys.argv[1]),), None, cl.Buffer(context, 0, 16)).wait()
except Exception:
    if "--swallow" not in sys.argv:
        raise
print(__name__, "ended")
sys.exit(3 if "fail" in sys.argv else None)
"""
SOURCE = "__kernel void fill(__global int* x) { x[get_global_id(0)] = 7; }"


@pytest.fixture
def run(tmp_path, capsys):
    (tmp_path / "neighbour.py").write_text(f"SOURCE = {SOURCE!r}")

    def run(*args, script=SCRIPT, options=()):
        (path := tmp_path / "my script.py").write_text(script)
        status = main(["run", *options, str(path), *args])
        return status, *capsys.readouterr()

    return run


@pytest.mark.parametrize(
    ("args", "status", "told", "ends"),
    [
        (["4"], 0, "Launches on pyopencl: 1 checked in full", True),
        (["5"], 1, 'my script.py", line 11', False),
        (["5", "--swallow"], 1, "The script went on after this:\nout-of-bounds access on global `x[4]`", True),
        (["4", "binary"], 2, "1 not checked: its program has no source", True),
        (["4", "fail"], 2, "The script ended with 3", True),
        (["four"], 2, "ValueError", False),
    ],
)
def test_the_status(run, args, status, told, ends):
    got, out, err = run(*args)
    assert (got, out) == (status, "__main__ ended\n" * ends)
    assert told in err


def test_a_script_that_launches_nothing_that_is_watched_proves_nothing(run):
    status, _, err = run("4", options=["--watch=triton"])
    assert (status, err) == (2, "Nothing was checked: the script launched no kernel through triton.\n")


def test_a_file_of_allowances(run, tmp_path):
    (path := tmp_path / "allow.toml").write_text('[[allow]]\nkind = "race"\nkernel = "fill"\nreason = "all store 7"')
    script = SCRIPT.replace("SOURCE).build()", "SOURCE.replace('get_global_id(0)', '0')).build()")
    status, _, err = run("4", script=script, options=[f"--allowances={path}"])
    assert (status, "all store 7" in err) == (0, True)
    status, _, err = run("4", script=script)
    assert status == 1, err


def test_crosswarps_own_launches_count_once_also_in_a_thread(run):
    script = f"""\
import contextlib, sys, threading, crosswarp as cw
def launch():
    with contextlib.suppress(cw.KernelFault):
        cw.load_source({SOURCE!r}, "opencl")(1, int(sys.argv[1]), cw.nd.empty(4, "int32", cw.device("opencl")))
threading.Thread(target=launch).start()
"""
    status, _, err = run("4", script=script)
    assert (status, err.count("Launches on"), "1 checked in full" in err) == (0, 1, True)
    status, _, err = run("5", script=script)
    assert (status, "`x[4]`" in err) == (1, True)


def test_a_missing_script(capsys):
    assert main(["run", "absent.py"]) == 2
    assert "there is no script absent.py" in capsys.readouterr().err


def test_work_that_a_pool_has_not_finished_is_waited_for(run):
    script = f"""\
import concurrent.futures, time, crosswarp as cw
fill, pool = cw.load_source({SOURCE!r}, "opencl"), concurrent.futures.ThreadPoolExecutor(1)
pool.submit(time.sleep, 0.1)
pool.submit(fill, 1, 5, cw.nd.empty(4, "int32", cw.device("opencl")))
"""
    status, _, err = run(script=script)
    assert (status, "`x[4]`" in err) == (1, True)


def test_a_script_that_is_cancelled_has_no_finding(run):
    status, _, err = run(script="import asyncio\nraise asyncio.CancelledError")
    assert (status, "CancelledError" in err) == (2, True)
