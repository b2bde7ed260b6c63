import math
import os
from dataclasses import replace
from importlib import import_module
from pathlib import Path

import pytest

import crosswarp as cw
from crosswarp import ops, te, tune
from crosswarp.cli import main
from crosswarp.processes.worker import Died, Worker


@pytest.fixture(autouse=True)
def log(tmp_path, monkeypatch):
    monkeypatch.setenv("CROSSWARP_TUNING_LOG", str(tmp_path / "log"))
    return tune.Log()


@pytest.fixture
def task(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parent)
    monkeypatch.setenv("TUNING_PROCESS", str(os.getpid()))
    planted = import_module("planted")
    return tune.Task("double", "64", "opencl -max_threads_per_block=32", planted.template, planted.doubled)


def test_only_right_candidates_are_timed_and_a_later_run_goes_on(task, log):
    tune.tune(task, trials=2)
    assert len(log.records(task.key)) == 2
    (summary,) = tune.tune(task, trials=5)
    assert [(record.config["implementation"], record.outcome) for record in summary.records] == [
        ("right", "timed"),
        ("wrong", "wrong"),
        ("unwritten", "wrong"),
        ("crash", "crashed"),
        ("too_wide", "pruned"),
        ("raise", "failed"),
    ]
    assert summary.best == summary.untuned == summary.records[0]
    assert "8 of the 64" in summary.records[2].reason

    # Only the candidate that hangs is left. The budget's end is not its fault, but its own timeout is.
    assert len(tune.tune(task, seconds=0.3)[0].records) == 6
    assert [record.outcome for record in tune.tune(task, timeout=0.3)[0].records[6:]] == ["timeout"]


def test_a_worker_is_replaced_after_it_dies():
    worker = Worker(math.inf)
    first = worker.call(os.getpid)
    with pytest.raises(Died, match="crashed"):
        worker.call(os._exit, 1)
    assert worker.call(os.getpid) not in (first, os.getpid())
    worker.close()


def test_what_cannot_be_tuned_says_why(task):
    with pytest.raises(cw.ArgumentError, match="functions of a module"):
        tune.tune(replace(task, reference=lambda x: x))
    with pytest.raises(cw.ArgumentError, match="must be positive"):
        tune.tune(task, trials=0)
    if cw.device("cuda").emulated:
        with pytest.raises(cw.DeviceError, match="emulated"):
            tune.tune(replace(task, target="cuda"))


def dense(rows, target):
    x, w = te.placeholder((rows, 16)), te.placeholder((24, 16))
    with target:
        y = ops.dense(x, w)
    return y, str(cw.lower(ops.schedule([y], target), [x, w, y]))


@pytest.mark.filterwarnings("ignore:the tuning log")
def test_ops_follows_the_log_for_that_shape_and_device_alone(log):
    target = cw.device("cpu").target
    (task,) = ops.extract_tasks(dense(4, target)[0])
    log.append(tune.Record(*task.key, {"implementation": "dense_pack.cpu", "height": 999, "gone": 1}, "timed", 1.0))
    assert "panels" in dense(4, target)[1]
    assert "panels" not in dense(5, target)[1]
    assert "panels" not in dense(4, cw.device("opencl").target)[1]
    with tune.using(os.devnull):
        assert "panels" not in dense(4, target)[1]


def test_each_distinct_problem_of_fixed_size_is_a_task():
    x, w, rows = te.placeholder((8, 8)), te.placeholder((8, 8)), te.placeholder((te.var("n"), 8))
    with cw.Target("cpu"):
        outs = [ops.matmul(ops.dense(ops.relu(ops.dense(x, w)), w), w), ops.dense(rows, w)]
    assert [task.workload for task in ops.extract_tasks(outs)] == [
        "float32 [8,8] by [8,8] into float32",
        "float32 [8,8] by [8,8]T into float32",
    ]


def test_the_command_tunes_a_computation_from_a_file(tmp_path, log, capsys):
    (tmp_path / "model.py").write_text(
        "from crosswarp import ops, te\n"
        "def layer():\n"
        "    return ops.relu(ops.matmul(te.placeholder((2, 8)), te.placeholder((8, 4))))\n"
    )
    assert main(["tune", f"{tmp_path}/model.py:layer", "--target=cpu", "--trials=2"]) == 0
    assert "float32 [2,8] by [4,8]T into float32: 2 timed" in capsys.readouterr().out
    assert log.path.read_text().count("\n") == 2
    assert main(["tune", "dense:1x2", "--target=cpu"]) == 2
    assert "ROWSxDEPTHxCOLUMNS" in capsys.readouterr().err


def test_the_command_refuses_a_function_that_needs_arguments(tmp_path, capsys):
    (tmp_path / "model.py").write_text("def layer(x):\n    return x\n")
    assert main(["tune", f"{tmp_path}/model.py:layer", "--target=cpu"]) == 2
    assert "must take no arguments" in capsys.readouterr().err
