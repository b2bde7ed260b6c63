import math
import os
import subprocess
import sys
import time
from contextlib import closing

import pytest

from crosswarp.processes.worker import Died, Worker


@pytest.fixture
def worker():
    with closing(Worker(math.inf)) as made:
        yield made


def test_it_starts_with_what_windows_has(worker, monkeypatch):
    def popen(command, *, stdin, stdout):
        return real(command, stdin=stdin, stdout=stdout)

    real = subprocess.Popen
    monkeypatch.setattr(subprocess, "Popen", popen)
    data = bytes(range(256)) * 4096
    assert worker.call(bytes.upper, data) == data.upper()


def test_printing_and_reading_do_not_disturb_the_calls(worker, tmp_path, monkeypatch, capfd):
    (tmp_path / "sitecustomize.py").write_text("print('a line\\nand half of one', end='')")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    assert worker.call(os.write, 1, b"from a driver") == 13
    assert worker.call(os.read, 0, 1) == b""
    assert worker.call(abs, -2) == 2
    assert capfd.readouterr() == ("", "from a driver")


def test_an_error_ends_it_with_a_traceback_and_no_abort(worker, capfd):
    with pytest.raises(Died, match="crashed"):
        worker.call(int, "x")
    assert capfd.readouterr().err.splitlines()[-1].startswith("ValueError")


def test_a_call_that_hangs_is_given_up(worker):
    first = worker.call(os.getpid)
    worker.timeout = 0.05
    with pytest.raises(Died, match="timeout"):
        worker.call(time.sleep, 600)
    with pytest.raises(ProcessLookupError):
        os.kill(first, 0)


def test_a_busy_worker_ends_with_its_parent():
    call = "import os, time; os.kill(os.getppid(), 9); time.sleep(100)"
    script = f"from crosswarp.processes.worker import Worker; Worker(100).call(exec, {call!r})"
    # The worker holds the standard error open for as long as it lives.
    assert subprocess.run([sys.executable, "-c", script], capture_output=True, timeout=60).returncode == -9
