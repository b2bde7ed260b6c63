import itertools
import re
import runpy
from types import SimpleNamespace

import pytest

from crosswarp.cli import main
from crosswarp.errors import ScheduleError
from crosswarp.fuzz import trial
from crosswarp.fuzz.shrink import shrink
from crosswarp.fuzz.statements import If, walk
from crosswarp.passes.sync import reuse_shared
from crosswarp.passes.sync.hazards import Hazards
from crosswarp.passes.sync.overlap import Reach
from crosswarp.te import bounds
from crosswarp.tir.expr import TRUE
from crosswarp.tir.polynomial import is_index

PLAIN = ("te", "scan", "IR")


def cases(kind, count):
    numbers = (number for number in itertools.count() if trial.kind_of(0, number, PLAIN) == kind)
    return (trial.draw(0, number, PLAIN) for number in itertools.islice(numbers, count))


def test_a_seeded_run_passes_on_every_device(capsys, tmp_path):
    assert main(["fuzz", "--seed=1", "--count=12", "--kinds=te,scan,IR", "--jobs=1", f"--output={tmp_path}"]) == 0
    out = capsys.readouterr().out
    assert re.findall(r"^\d+ (\w+) programs: [1-9]\d* passed, 0 failed", out, re.MULTILINE) == ["te", "scan", "IR"]
    passed = re.findall(r"^(\w+):\d.*: (\d+) passed, 0 failed", out, re.MULTILINE)
    assert {kind for kind, count in passed if int(count) >= 8} == {"cuda", "opencl", "vulkan", "cpu"}
    assert not list(tmp_path.iterdir())


def test_a_case_depends_on_its_seed_and_number_alone():
    first, again = ([trial.draw(3, number).program() for number in order] for order in (range(8), range(7, -1, -1)))
    assert first == again[::-1]
    assert len(set(first)) == 8


@pytest.mark.parametrize(
    ("kind", "patterns"),
    [
        ("te", [r"T\d+\[.*X\d+\[i|X\d+\[.*X\d+\[i", r"astype\('int32'\) \* 5", "'shared'", "'local'"]),
        ("scan", [r"env_threads.*blockIdx", r"env_threads\(\[[^,]*, \d+\), 'thread", r"scan\(\[T\d+, ", "t - 2"]),
        (
            "IR",
            ["else_scope", "for_range", r"ib\.let", r"\[p\[tx\]\] =", r"z\[q\[g\]\]", r"te\.var", "    a.*'shared'"],
        ),
    ],
)
def test_each_kind_of_program_is_drawn_with_its_features(kind, patterns, monkeypatch):
    monkeypatch.setattr(trial, "_work", lambda case: 0)  # Lowering is the slow part of drawing.
    text = "".join(case.program() for case in cases(kind, 25))
    assert [pattern for pattern in patterns if not re.search(pattern, text)] == []


@pytest.mark.usefixtures("emulator")
def test_a_planted_fault_is_found_and_shrunk_to_a_script_that_shows_it(monkeypatch, tmp_path):
    def fails(case):
        return trial.run(case, ["cuda"])[0].verdict == "wrongly refused"

    with monkeypatch.context() as patch:
        patch.setattr(bounds, "all_of", lambda conditions: TRUE)  # No guard trims a ragged split.
        case = next(filter(fails, cases("te", 20)))
        small = shrink(case, fails)
        assert len(small.steps) <= 3 < len(case.steps)
        script = tmp_path / "script.py"
        script.write_text(small.program() + small.run_on("cuda"))
        with pytest.raises(Exception, match="out.of.bounds|race"):
            runpy.run_path(str(script))
    runpy.run_path(str(script))


@pytest.mark.usefixtures("emulator")
def test_a_kernel_is_shrunk_to_one_that_is_still_defined():
    def has_both_arms(case):
        return any(isinstance(stmt, If) and stmt.otherwise for stmt in walk(case.body))

    case = trial.draw(0, 74, PLAIN)
    small = shrink(case, has_both_arms)
    assert len(list(walk(small.body))) <= 5 < 15 < len(list(walk(case.body)))
    assert trial.run(small, ["cuda"])[0].verdict == "passed"


def test_a_refused_kernel_is_a_failure(monkeypatch):
    def refuse(*_):
        raise ScheduleError("no")

    kernel, schedule = next(cases("IR", 1)), next(cases("te", 1))
    monkeypatch.setattr(trial, "lower", refuse)
    assert trial.run(kernel, ["cpu"])[0].failed
    assert trial.run(schedule, ["cpu"])[0].verdict == "refused"


def blocks_on_their_own_where_data_picks(patch):
    accesses = Hazards._accesses

    def by_position(self, stmt, place):
        found = accesses(self, stmt, place)
        return (each for each in found if self._scope is not Reach.GRID or all(map(is_index, each.indices)))

    patch.setattr(Hazards, "_accesses", by_position)


def arms_that_share_memory_and_do_not_wait(patch):
    arm = Hazards._arm
    patch.setattr(Hazards, "_arm", lambda self, body, test, own, place, _: arm(self, body, test, own, place, own))
    patch.setattr(reuse_shared, "Uniformity", lambda kernel: SimpleNamespace(varies=lambda expr: False))


@pytest.mark.usefixtures("emulator")
@pytest.mark.parametrize(
    ("plant", "number", "kind", "finding"),
    [
        (blocks_on_their_own_where_data_picks, 48, "scan", r"race on global .* blocks \("),
        (arms_that_share_memory_and_do_not_wait, 74, "IR", r"race on shared `a\d+_a\d+"),
    ],
)
def test_a_missing_barrier_is_found(plant, number, kind, finding, monkeypatch):
    case = trial.draw(0, number, PLAIN)
    assert case.kind == kind
    with monkeypatch.context() as patch:
        plant(patch)
        assert re.search(finding, trial.run(case, ["cuda"])[0].detail)
    assert trial.run(case, ["cuda"])[0].verdict == "passed"


def test_a_hang_costs_one_case_and_fails_the_run(capsys, tmp_path):
    assert main(["fuzz", "--count=2", "--jobs=1", "--targets=cpu", "--timeout=0.001", f"--output={tmp_path}"]) == 1
    assert "2 cases from seed 0: 0 passed, 2 failed" in capsys.readouterr().out


def test_an_unknown_target_is_named(capsys):
    assert main(["fuzz", "--targets=metal"]) == 2
    assert "unknown target 'metal'" in capsys.readouterr().err


def test_an_unknown_kind_is_named(capsys):
    assert main(["fuzz", "--kinds=te,loop"]) == 2
    assert "unknown kind of program 'loop'" in capsys.readouterr().err
