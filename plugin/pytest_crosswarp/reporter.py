"""Gather the results of device tests, and write the reports."""

from collections.abc import Callable, Collection, Generator
from pathlib import Path
from typing import Any

import pytest

from crosswarp.engine.coverage import Coverage, CoveredFile
from crosswarp.errors import Error
from crosswarp.report import compilations, summary
from crosswarp.report.compilations import Compilation, CompilerInfo
from crosswarp.report.findings import ShownFinding, joined, joined_uses
from crosswarp.report.merge import admit
from crosswarp.report.model import BROKEN, OUTCOMES, DeviceInfo, Report, Result, from_plain, write_whole
from pytest_crosswarp import expectations, options
from pytest_crosswarp.expectations import Expectation
from pytest_crosswarp.selection import Selection


class Reporter:
    def __init__(self, config: pytest.Config) -> None:
        self._config = config
        self._is_worker = hasattr(config, "workerinput")
        self._report = Report([], [])
        self._results: dict[tuple[str, str], Result] = {}
        self._failures: list[pytest.TestReport] = []
        self._unfinished: set[tuple[str, str]] = set()
        self._named = False
        self._places: dict[str, int] = {}
        self._lines: list[str] = []
        self._used_expectations: set[int] = set()
        self.expectations: list[Expectation] = []

    def add_selection(self, plain: Any) -> None:
        selection, report = from_plain(Selection, plain), self._report
        self._named |= selection.named
        for device in selection.devices:
            self._places.setdefault(admit(report.devices, device), len(self._places))
        report.missing += [missing for missing in selection.missing if missing not in report.missing]
        for note in selection.notes:
            self.add_note(note)

    def add_note(self, note: str) -> None:
        if note not in self._report.notes:
            self._report.notes.append(note)

    def add_compilers(self, compilers: list[CompilerInfo]) -> None:
        self._report.compilers = compilers

    def add_compilations(self, plain: Any) -> None:
        if self._is_worker:
            return
        report = self._report
        for each in from_plain(list[Compilation], plain, "compilations"):
            report.compilations.append(each)
            # A worker on another machine may have another version.
            known = [compiler for compiler in report.compilers if compiler.name == each.compiler]
            if all(compiler.version != each.version for compiler in known):
                report.compilers.append(CompilerInfo(each.compiler, each.version, known[0].device))

    def add_coverage(self, plain: Any) -> None:
        if not self._is_worker:
            self._report.coverage = Coverage(
                [*self._report.coverage, *from_plain(list[CoveredFile], plain, "coverage")]
            ).files

    def add_findings(self, plain: Any, has_failed: bool) -> None:
        """A failure that was expected has lost its mark by now."""
        if not self._is_worker:
            findings = from_plain(list[ShownFinding], plain["findings"], "findings")
            self._report.findings += [each for each in findings if each.allowed or has_failed]
            self._report.allowances = joined_uses(self._report.allowances, plain["allowances"])

    def add(self, report: Any) -> None:
        if self._is_worker:
            return
        if hasattr(report, "crosswarp"):
            self._add(report, report.crosswarp, "")
            self._failures += [report] * report.failed
        for plain in getattr(report, "crosswarp_watched", ()):
            self._add(report, plain, str(plain["device"]))

    def _add(self, report: Any, plain: Any, column: str) -> None:
        """A test's result is the worst of its set-up, call, subtests and teardown."""
        device = from_plain(DeviceInfo, plain["device"])
        latest = from_plain(Result, plain["result"])
        latest.device = admit(self._report.devices, device)
        self._used_expectations.update(plain["expected"])
        # Under --dist=each, several workers run one test.
        key = (latest.nodeid, getattr(report, "worker_id", "") + column)
        earlier = self._results.get(key) if report.when != "setup" else None
        result = max(earlier or latest, latest, key=lambda each: OUTCOMES.index(each.outcome))
        result.duration = round((earlier.duration if earlier else 0) + report.duration, 6)
        if earlier is None or latest.launches >= earlier.launches:
            result.launches, result.checks = latest.launches, latest.checks
        if latest.outcome not in ("crashed", "timeout"):
            result.error_ratio, result.measurements = latest.error_ratio, latest.measurements
        if latest.modules and not result.lacks:
            result.modules = latest.modules
        if result.outcome == "passed":
            result.weak, result.weak_allowed = latest.weak, latest.weak_allowed
        self._results[key] = result
        (self._unfinished.add if report.when == "setup" and report.passed else self._unfinished.discard)(key)
        report.user_properties = [*report.user_properties, *_properties(result, device)]

    def pytest_report_teststatus(self, report: Any) -> tuple[str, str, str] | None:
        outcome = getattr(report, "crosswarp", {}).get("result", {}).get("outcome")
        return ("failed", "F", outcome.upper()) if report.failed and outcome in ("crashed", "timeout") else None

    # Before xdist waits for its workers, which a second Ctrl-C would cut short.
    @pytest.hookimpl(tryfirst=True)
    def pytest_sessionfinish(self, session: pytest.Session, exitstatus: int) -> None:
        if self._is_worker or self._config.getoption("collectonly") or exitstatus == pytest.ExitCode.USAGE_ERROR:
            return
        report = self._report
        # Results from xdist's workers bring their devices in any order.
        report.devices.sort(key=lambda device: self._places.get(device.id, len(self._places)))
        report.results = [self._results[key] for key in sorted(self._results.keys() - self._unfinished)]
        report.findings, report.compilations = joined(report.findings), compilations.joined(report.compilations)
        stopped = exitstatus in (pytest.ExitCode.INTERRUPTED, pytest.ExitCode.INTERNAL_ERROR)
        report.complete = not (stopped or session.shouldfail or session.shouldstop or self._unfinished)
        if report.complete:
            report.notes += self._idle_expectations()
        watched = dict.fromkeys(self._config.getoption("crosswarp_watch") or ())
        unused = [name for name in watched if all(device.id.partition("#")[0] != name for device in report.devices)]
        report.notes += [f"--watch={name} checked nothing: no test launched a kernel through it." for name in unused]
        self._compare_devices()
        written = [
            self._write("conformance_json", report.save),
            self._write("conformance_html", self._write_html),
            self._write("kernel_lcov", lambda path: write_whole(path, Coverage(report.coverage).lcov())),
            self._write("write_expectations", self._write_expectations),
        ]
        if exitstatus == pytest.ExitCode.OK:
            if not all(written):
                session.exitstatus = pytest.ExitCode.USAGE_ERROR
            elif self._a_named_device_was_skipped():
                session.exitstatus = pytest.ExitCode.NO_TESTS_COLLECTED
                self._lines.append("The exit status is 5, since every test of a named target was skipped.")
            elif watched and len(unused) == len(watched):
                session.exitstatus = pytest.ExitCode.NO_TESTS_COLLECTED
                self._lines.append("The exit status is 5, since nothing was watched.")
            elif watched and not self._has_checked(watched):
                session.exitstatus = pytest.ExitCode.NO_TESTS_COLLECTED
                self._lines.append("The exit status is 5, since no launch that was watched could be checked.")
            elif self._a_compiler_was_idle():
                session.exitstatus = pytest.ExitCode.NO_TESTS_COLLECTED
                self._lines.append("The exit status is 5, since a compiler that was asked for compiled nothing.")

    def _a_compiler_was_idle(self) -> bool:
        busy = {each.compiler for each in self._report.compilations if not each.lacks}
        return any(compiler.name not in busy for compiler in self._report.compilers)

    def _has_checked(self, libraries: Collection[str]) -> bool:
        results = (each for each in self._report.results if each.device.partition("#")[0] in libraries)
        return any(each.checks and (each.checks.full or each.checks.part) for each in results)

    def _a_named_device_was_skipped(self) -> bool:
        skipped = any(summary.tally(each).keys() == {"skipped"} for each in summary.by_device(self._report).values())
        return skipped and self._named and not self._config.getoption("crosswarp_allow_missing_targets")

    def _idle_expectations(self) -> list[str]:
        idle = [entry for entry in self.expectations if entry.line not in self._used_expectations]
        elsewhere = [entry for entry in idle if not any(map(entry.names_device, self._report.devices))]
        notes = [
            f"The expectation at line {entry.line} matched no test: {entry.test}"
            for entry in idle
            if entry not in elsewhere
        ]
        if elsewhere:
            lines = ", ".join(str(entry.line) for entry in elsewhere)
            notes.append(f"The expectations at these lines matched no device of this run: {lines}")
        return notes

    def _compare_devices(self) -> None:
        cases, labels = summary.by_case(self._report), {device.id: device.label for device in self._report.devices}
        for report in self._failures:
            others = [each for each in cases[report.crosswarp["result"]["case"]] if each.nodeid != report.nodeid]
            if others:
                lines = [f"{labels[each.device]}: {summary.describe(each)}" for each in others]
                report.sections.append(("on the other devices", "\n".join(lines)))

    def _write(self, option: str, write: Callable[[Path], None]) -> bool:
        if path := options.path(self._config, option):
            try:
                write(path)
            except (OSError, Error) as error:
                self._lines.append(f"ERROR: cannot write {path}: {error}")
                return False
            self._lines.append(f"Wrote {path}")
        return True

    def _write_html(self, path: Path) -> None:
        from crosswarp.report import html

        write_whole(path, html.render(self._report))

    def _write_expectations(self, path: Path) -> None:
        devices = {device.id: device for device in self._report.devices}
        broken = (result for result in self._report.results if result.outcome in BROKEN)
        added = expectations.append(path, (expectations.for_failure(each, devices[each.device]) for each in broken))
        self._lines.append(f"New expectations, each in need of a reason: {added}")

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_terminal_summary(self, terminalreporter: Any) -> Generator[None]:
        """Comes after the list of failures, so that a run ends with the table."""
        yield
        report = self._report
        shown = (
            report.results or report.missing or (report.devices and self._named and not self._config.option.collectonly)
        )
        if self._config.option.collectonly:
            report.compilers = []
        others = report.coverage or report.allowances or report.compilers or report.notes or self._lines
        if self._is_worker or not (shown or others):
            return
        from crosswarp.report.terminal import render, render_kernel_files

        terminalreporter.section("crosswarp")
        if shown:
            writer = self._config.get_terminal_writer()
            terminalreporter.line(render(report, writer.fullwidth, writer.hasmarkup))
        elif text := render_kernel_files(report).strip():
            terminalreporter.line(text)
        for line in self._lines if shown else [*report.notes, *self._lines]:
            terminalreporter.line(line)


def _properties(result: Result, device: DeviceInfo) -> list[tuple[str, object]]:
    checks = summary.checks([result])
    properties = {
        "suite": result.suite,
        "device": result.device,
        "device_name": device.name,
        "driver": device.driver,
        "emulated": str(device.emulated).lower(),
        "simulated": str(device.simulated).lower(),
        "outcome": result.outcome,
        "capability": result.capability,
        "lacks": summary.spelled(result.lacks) or None,
        "launches": result.launches,
        **{name.replace(" ", "_"): count for name, count in summary.check_counts(checks).items()},
        "check_gaps": "; ".join(f"{count} {gap}" for count, gap in summary.check_gaps(checks)) or None,
        "error_ratio": result.error_ratio,
        "weak": "; ".join(result.weak) or None,
        "weak_allowed": result.weak_allowed,
    }
    return [(name, value) for name, value in properties.items() if value is not None]
