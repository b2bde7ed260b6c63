import json
import os
from dataclasses import replace

import numpy as np
import pytest

import crosswarp as cw
from benchmarks import contestants, kernels, publish, race, work
from benchmarks.__main__ import environment, main
from benchmarks.results import Result, Run


@pytest.fixture
def _no_clock(monkeypatch):
    monkeypatch.setattr(race, "ROUNDS", 2)
    monkeypatch.setattr(kernels, "add_roof", lambda *args: None)


def test_contestants_take_turns_and_are_compared_by_their_rates(monkeypatch):
    monkeypatch.setattr(race, "settle", lambda: None)
    order = []

    def contestant(name, seconds, flops):
        return race.Contestant(lambda: order.append(name) or seconds, flops)

    result = race.race({"a": contestant("a", 2, 10), "b": contestant("b", 1, 4)}, {"b": 1.3}, Result())
    assert "".join(order).startswith("abbaab")
    assert (result.ratios[0].value.median, result.ratios[0].met) == (1.25, False)


@pytest.mark.parametrize("wrong", [1, np.nan])
def test_a_wrong_result_is_never_timed(wrong):
    dense = work.dense(2, 3, 4)
    actual = dense.expected()
    actual[1, 1] += wrong
    with pytest.raises(contestants.WrongResult, match="peer is off"):
        contestants.verified("peer", contestants.Entry(list, lambda: actual), dense, dense.expected())


@pytest.mark.usefixtures("_no_clock")
def test_a_missing_peer_is_said_to_be_missing(monkeypatch):
    monkeypatch.setattr(contestants.ctypes.util, "find_library", lambda name: None)
    result = kernels.kernel_row("cpu", work.dense(2, 3, 4), {"NumPy": 1, "CLBlast": 3})
    assert [line[3] for line in publish.cells(result)] == ["NumPy", "CLBlast"]
    assert publish.cells(result)[1][4].startswith("missing: libclblast is not installed")


@pytest.mark.parametrize(("share", "verdict"), [(0.12, "met"), (0.03, "MISSED")])
def test_a_share_of_the_machine_is_held_to_its_goal(share, verdict):
    result = race.compare({"a": [1], "b": [2]}, {}, {}, Result(roof="a peak", share_of_roof=share, share_goal=0.1))
    assert publish.cells(result)[0][2] == f"{share:.0%} of a peak; goal 10%, {verdict}"


def test_the_float16_product_is_verified():
    dense = work.dense_float16(3, 40, 5)
    contestants.verified("ours", contestants.crosswarp(dense, cw.device("cpu"), (3, 5)), dense, dense.expected())


def test_peers_get_equal_threads_and_their_own_choice_of_kernels(monkeypatch):
    monkeypatch.setenv("OPENBLAS_CORETYPE", "Prescott")
    variables = environment(3, None)
    assert "OPENBLAS_CORETYPE" not in variables
    assert {variables[name] for name in ("OPENBLAS_NUM_THREADS", "POCL_MAX_PTHREAD_COUNT", "LP_NUM_THREADS")} == {"3"}
    assert variables["CROSSWARP_TUNING_LOG"] == os.devnull


def test_the_command_writes_json_from_which_the_docs_are_made(tmp_path):
    assert main(["launch-opencl", "--threads=1", f"--json={tmp_path}/run.json"]) == 0
    assert json.loads((tmp_path / "run.json").read_text())["format"] == 1
    run, page = Run.read(tmp_path / "run.json"), tmp_path / "page.md"
    page.write_text("before\n<!-- results -->\nstale\n<!-- end of results -->\nafter\n")
    publish.update_docs(run, ["launch-opencl", "other"], page)
    publish.update_docs(
        replace(run, results=[Result("other", "Other", not_run="no GPU")]), ["launch-opencl", "other"], page
    )
    text = page.read_text()
    assert text.startswith("before\n")
    assert text.endswith("after\n")
    assert "stale" not in text
    assert text.index("| A launch and a wait, opencl |") < text.index("| Other | not run: no GPU |")
    assert "a bare launch" in (tmp_path / "page.svg").read_text()


@pytest.mark.parametrize(("gpu", "rows"), [("one", ["first", "second"]), ("another", ["second"])])
def test_a_page_keeps_only_rows_of_the_same_device(tmp_path, gpu, rows):
    page = tmp_path / "page.md"
    page.write_text("<!-- results -->\n<!-- end of results -->\n")
    for row, device in (("first", "one"), ("second", gpu)):
        run = Run("2026-01-01", "processor", 2, 0.0, False, [Result(row, row, versions={"cuda": device})])
        publish.update_docs(run, ["first", "second"], page)
    assert [result.row for result in Run.read(tmp_path / "page.json").results] == rows
