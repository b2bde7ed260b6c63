import re
from pathlib import Path

import crosswarp as cw
from audits.profiles import misfits, mispredictions
from crosswarp.report.model import Report, Result


def result(case, device, capability=None):
    outcome = "xfailed" if capability else "passed"
    return Result(nodeid=case, case=case, suite="", device=device, outcome=outcome, capability=capability, launches=1)


def test_another_outcome_another_cause_and_a_missing_case_are_mispredictions():
    real = [result("same", "a", "int8"), result("outcome", "a"), result("cause", "a", "int8"), result("lost", "a")]
    simulated = [result("same", "b", "int8"), result("outcome", "b", "int8"), result("cause", "b", "int16")]
    found = mispredictions(Report([], real + simulated), "a", "b")
    assert [line.partition(":")[0] for line in found] == ["cause", "lost", "outcome"]
    assert [*mispredictions(Report([], []), "a", "b")] == ["no kernel ran on a"]


def test_only_an_operator_s_xfail_on_a_limit_is_a_misfit():
    cases = {"test_dense.py::a": "max_buffers", "test_dense.py::b": "int8", "test_sync.py::c": "max_buffers"}
    found = misfits(Report([], [result(case, "a", capability) for case, capability in cases.items()]))
    assert [line.partition(": ")[0] for line in found] == ["test_dense.py::a"]


def test_the_manual_s_table_has_each_profile_s_figures():
    page = (Path(__file__).parents[1] / "docs/profiles.md").read_text()
    rows = {
        name: row
        for row in re.findall(r"(?m)^\|.*", page)
        for name in re.findall(r"`([\w-]+)`", row.partition(" | ")[0])
    }
    for profile in cw.profiles():
        offered = profile.capabilities
        figures = f"| {offered.max_threads_per_block} | {offered.max_shared_memory_per_block // 1024} KiB |"
        assert figures in rows[profile.name]
        assert (f"**`{profile.name}`**" in page) == profile.in_fleet
