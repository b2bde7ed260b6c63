"""What the release stored opens whole.

The release itself wrote the files in stored/, and only the name of their folder was replaced. Never write them again.
"""

import json
import tomllib
from dataclasses import asdict
from pathlib import Path

import numpy as np
import pytest

import crosswarp as cw
from audits.released import history
from benchmarks.results import Run
from crosswarp import tune
from crosswarp.report import Report
from pytest_crosswarp import expectations

STORED = Path(__file__).with_name("stored")
X = np.arange(8, dtype="float32")
ROWS = np.arange(120, dtype="float32").reshape(3, 40)
REVERSED = X.reshape(2, 4)[:, ::-1].ravel()


def assert_holds(now, then):
    """Fields may have been added."""
    if isinstance(then, dict):
        for key, value in then.items():
            assert_holds(now[key], value)
    elif isinstance(then, list):
        for pair in zip(now, then, strict=True):
            assert_holds(*pair)
    else:
        assert now == then


def without_format(text):
    stored = json.loads(text)
    assert stored.pop("format") == 1
    return stored


@pytest.mark.parametrize(
    ("name", "kind", "arguments", "expected"),
    [
        *((f"row_sums_{kind}", kind, [ROWS], ROWS.sum(1)) for kind in ("cuda", "opencl", "vulkan", "cpu")),
        ("reverse_cu", "cuda", [X, 2.0], 2 * REVERSED + 3),
        ("reverse_cl", "opencl", [X, 2.0], 2 * REVERSED),
    ],
)
def test_a_saved_module_runs(name, kind, arguments, expected):
    assert np.array_equal(call(name, kind, *arguments, np.zeros_like(expected))[-1], expected)


def test_a_saved_shader_runs():
    assert np.array_equal(call("axpy_comp", "vulkan", X, REVERSED, np.zeros_like(X), 2.0, 8)[-1], 2 * X + REVERSED)


def call(name, kind, *arguments):
    """The arrays afterwards."""
    placed = [cw.nd.array(each, cw.device(kind)) if isinstance(each, np.ndarray) else each for each in arguments]
    try:
        cw.load_module(STORED / f"{name}.module")(*placed)
    except cw.UnsupportedError as error:
        pytest.fail(f"the plugin would take this for an xfail: {error}")
    return [each.numpy() for each in placed if isinstance(each, cw.nd.NDArray)]


def test_a_report_opens():
    assert_holds(asdict(Report.load(STORED / "report.json")), without_format((STORED / "report.json").read_text()))


def test_expectations_open_and_match_their_failure():
    path, report = STORED / "expectations.toml", Report.load(STORED / "report.json")
    (expectation,) = expectations.read(path)
    assert_holds([asdict(expectation)], tomllib.loads(path.read_text())["expect"])
    (failed,) = (result for result in report.results if result.outcome == "failed")
    assert expectation.names_test([failed.nodeid])
    assert expectation.names_device(report.devices[0])
    assert expectation.names_failure(failed.reason)


def test_a_tuning_log_opens():
    lines = [without_format(line) for line in (STORED / "tuning.jsonl").read_text().splitlines()]
    key = tuple(lines[0][part] for part in ("operator", "workload", "device"))
    log = tune.Log(STORED / "tuning.jsonl")
    assert_holds([asdict(record) for record in log.records(key)], lines)
    assert log.best(key).seconds == min(line["seconds"] for line in lines)


@pytest.mark.parametrize("name", ["benchmarks.json", "gpu.json"])
def test_benchmark_results_open(tmp_path, name):
    text = history.text(f"docs/{name}")
    (tmp_path / name).write_text(text)
    assert_holds(asdict(Run.read(tmp_path / name)), without_format(text))
